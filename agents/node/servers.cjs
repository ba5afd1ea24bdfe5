// The process's HTTP servers and their connections. A request costs nothing here: what is in
// flight is read off the sockets, and only once the delay is ending.
"use strict";

const http = require("node:http");
const { performance } = require("node:perf_hooks");
const { watch } = require("./orders.cjs");
const { retireConnections } = require("./responses.cjs");

// For the request on a connection that was accepted, or answered, a moment ago.
const TO_ARRIVE_MS = 250;

/**
 * A socket with what Node's HTTP server adds. A WebSocket and an HTTP/2 session have no parser.
 * @typedef {import("node:net").Socket & {
 *   parser?: object | null,
 *   _httpMessage?: http.ServerResponse | null,
 * }} Connection
 */

/** @type {Set<Connection>} */
const connections = new Set();
/** @type {WeakMap<Connection, { since: number, bytesRead: number }>} */
const idle = new WeakMap();
const noticed = new WeakSet();
let watching = false;

/**
 * @param {import("node:net").Server} server One that has been told to listen.
 * @param {string} directory
 */
function notice(server, directory) {
  const event = connectionEvent(server);
  if (!event || noticed.has(server)) return;
  if (!watching) watch(directory, retireConnections(), sweep);
  watching = true;
  noticed.add(server);
  server.on(event, remember);
}

/**
 * The event that brings this server its HTTP/1 connections, if it takes any.
 * @param {import("node:net").Server} server
 */
function connectionEvent(server) {
  if (server instanceof http.Server) return "connection";
  // https, and http2 with allowHTTP1. Asking this way spares a plain server the loading of TLS.
  const secure = "setSecureContext" in server;
  const offered = String(Reflect.get(server, "ALPNProtocols"));
  const http1 = "httpAllowHalfOpen" in server || ("updateSettings" in server && /http\/1/.test(offered));
  return secure && http1 ? "secureConnection" : undefined;
}

/** @param {Connection} socket */
function remember(socket) {
  connections.add(socket);
  socket.on("close", forget);
}

/** @this {Connection} */
function forget() {
  connections.delete(this);
}

/**
 * Close what stayed idle past the delay, and tell whether any HTTP/1 connection is left.
 * Node's closeIdleConnections() would also cut a response that is ended but not yet flushed.
 * @param {import("./orders.cjs").Order} order
 */
function sweep({ state, seconds }) {
  if (seconds * 1000 > TO_ARRIVE_MS) return true;
  const now = performance.now();
  let busy = false;
  for (const socket of connections) {
    if (!socket.parser || socket.destroyed) continue;
    if (idleFor(socket, now) >= TO_ARRIVE_MS && state !== "leaving") socket.destroy();
    else busy = true;
  }
  return busy;
}

/**
 * @param {Connection} socket
 * @param {number} now
 */
function idleFor(socket, now) {
  const { bytesRead } = socket;
  const seen = idle.get(socket);
  const answering = socket._httpMessage || socket.writableLength > 0;
  if (answering) idle.delete(socket);
  else if (seen?.bytesRead === bytesRead) return now - seen.since;
  else idle.set(socket, { since: now, bytesRead });
  return 0;
}

module.exports = { notice };

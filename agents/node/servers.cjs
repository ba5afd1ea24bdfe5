// The process's HTTP servers and their connections. A request costs nothing here: what is in
// flight is read off the sockets, and only once the hook has given an order.
"use strict";

const { performance } = require("node:perf_hooks");
const { isMainThread } = require("node:worker_threads");
const { arrivals } = require("./arrivals.cjs");
const { exitWhenDone } = require("./exit.cjs");
const http1 = require("./http1.cjs");
const { Departure } = require("./http2.cjs");
const { hasUnsent, hidden } = require("./internals.cjs");
const { guarded } = require("./log.cjs");
const { Look } = require("./look.cjs");
const { watch } = require("./orders.cjs");
const { endWebSocket } = require("./streams.cjs");

/**
 * @typedef {import("./internals.cjs").Connection} Connection
 * @typedef {import("node:net").Server} Server
 * @typedef {import("node:http2").ServerHttp2Session} Session
 */

/** @type {Set<Server>} */
const servers = new Set();
/** @type {Map<Connection, Session | undefined>} */
const connections = new Map();
/** @type {Session | undefined} Node announces it just before we hear of its socket. */
let newSession;
/** @type {WeakMap<Connection, Departure>} */
const departures = new WeakMap();
const noticed = new WeakSet();
// Servers that hand connections to another process, where their work cannot be counted.
const handingOver = new WeakSet();
let pruneAt = 64;
let watching = false;
let state = "serving";
/** @type {((socket: Connection) => void) | undefined} Set by the first order. */
let follow;

/**
 * @param {Server} server One that has been told to listen.
 * @param {string} directory
 */
function notice(server, directory) {
  if (!watching) {
    http1.checkVersion();
    watch(directory, () => leave(directory), sweep);
    watching = true;
  }
  servers.add(server);
  if (noticed.has(server)) return;
  noticed.add(server);
  server.on("connection", remember).on("secureConnection", rememberSecure);
  server.on("session", (session) => (newSession = session));
  server.on("close", () => servers.delete(server));
}

/** @param {Connection} socket */
function remember(socket) {
  connections.set(socket, newSession);
  newSession = undefined;
  socket.on("close", forget);
  if (connections.size > pruneAt) prune();
  follow?.(socket);
}

/** @param {Connection} socket It takes the place of the socket that did the handshake. */
function rememberSecure(socket) {
  if (socket._parent) connections.delete(socket._parent);
  remember(socket);
}

/** @this {Connection} */
function forget() {
  connections.delete(this);
}

// A socket that is sent to another process loses its handle, and never says that it has closed.
function prune() {
  for (const socket of connections.keys()) {
    if (!socket.destroyed && socket._handle !== null) continue;
    if (!socket.destroyed && socket.server) handingOver.add(socket.server);
    connections.delete(socket);
  }
  pruneAt = 2 * connections.size + 64;
}

/** @param {string} directory */
function leave(directory) {
  const arrived = arrivals(directory, () => state === "leaving");
  http1.retireConnections();
  follow = guarded((socket) => {
    const session = connections.get(socket);
    if (session) departures.set(socket, new Departure(socket, session, arrived, state !== "serving"));
    else if (socket.parser) http1.follow(socket, socket.parser, arrived);
  });
  for (const socket of connections.keys()) follow(socket);
  if (process.pid === 1 && isMainThread) exitWhenDone(servers, () => state !== "leaving");
}

/**
 * Do for each connection what the order asks, and count those that are left.
 * @param {string} ordered
 * @param {boolean} hasRead Whether the kernel's queues were read a moment ago.
 * @returns {import("./orders.cjs").Report}
 */
function sweep(ordered, hasRead) {
  state = ordered;
  prune();
  const look = new Look(performance.now(), state !== "leaving", hasRead);
  const isArriving = http1.arriving();
  for (const socket of connections.keys()) {
    if (socket.parser) http1.visit(socket, isArriving(socket, socket.parser), look);
    else visit(socket, look);
  }
  const ports = [...servers].flatMap((server) => {
    const address = handingOver.has(server) ? null : server.address();
    return address && typeof address === "object" ? [address.port] : [];
  });
  return { ports: [...new Set(ports)], busy: look.busy, open: look.open };
}

/**
 * @param {Connection} socket One that does not speak HTTP/1, yet or any longer.
 * @param {Look} look
 */
function visit(socket, look) {
  if (socket.writableEnded) return look.closeIfIdle(socket, hasUnsent(socket));
  const departure = departures.get(socket);
  if (departure) return departure.visit(look);
  const websocket = hidden(socket, "_closeFrameSent");
  if (websocket) return endWebSocket(socket, websocket, look);
  const inHandshake = !socket.encrypted && socket.server && "setSecureContext" in socket.server;
  if (inHandshake) return look.closeIfIdle(socket, socket.bytesRead > 0);
  // A tunnel, or another library's WebSocket. Until it has been answered it is a request.
  if (socket.bytesWritten === 0) look.busy++;
  else look.open++;
}

module.exports = { notice };

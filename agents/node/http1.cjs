// Makes each HTTP/1 response the last on its connection, and tells when a connection is at work.
"use strict";

const { ServerResponse } = require("node:http");
const { hasUnsent, hidden } = require("./internals.cjs");
const { guarded } = require("./log.cjs");
const { endEventStream, isEventStream } = require("./streams.cjs");

const CONNECTION_HEADERS = /\r\n(?:connection|keep-alive):[^\r]*/gi;
const REQUEST_LINES = / HTTP\/1\.[01]\r\n/g;

/**
 * @typedef {import("./internals.cjs").Connection} Connection
 * @typedef {import("./internals.cjs").Parser} Parser
 * @typedef {import("./internals.cjs").Response} Response
 */

const prototype = /** @type {Response} */ (ServerResponse.prototype);
/** @type {WeakMap<Connection, { bytesRead: number, requests: number }>} */
const latestRead = new WeakMap();
/** @type {WeakSet<Connection>} */
const retired = new WeakSet();

function checkVersion() {
  if (typeof prototype._storeHeader !== "function") {
    throw new Error(`it does not know the HTTP server of Node ${process.versions.node}`);
  }
}

/**
 * The patch edits the head once Node has made it. Before that the app's headers come in four
 * shapes, its own keep-alive wins, and setHeader() can make writeHead() drop a Set-Cookie.
 */
function retireConnections() {
  const storeHeader = prototype._storeHeader;
  const guardedRetire = guarded(retire);
  /** @this {Response} */
  prototype._storeHeader = function (...args) {
    storeHeader.apply(this, args);
    guardedRetire(this);
  };
}

/** @param {Response} response */
function retire(response) {
  const { req: request } = response;
  /** @type {Connection | undefined} */
  const socket = request?.socket;
  if (typeof response._header !== "string" || !socket?.parser) return;
  if (response.statusCode < 200 || hasMoreRequests(socket, socket.parser, request)) return;
  const head = response._header.replace(CONNECTION_HEADERS, "");
  response._header = `${head.slice(0, -2)}Connection: close\r\n\r\n`;
  retired.add(socket);
  // An app may answer before the body has arrived, and go on to read it. And only our side is
  // closed, since bytes that met a closed socket would bring a reset, which can erase the answer.
  response.once("finish", () => {
    if (request.complete) socket.end();
    else request.once("end", () => socket.end());
  });
}

/**
 * Node runs pipelined requests at once, so only the answer to the latest may close. An answer
 * that is given at once comes before the parser has reached the rest of what was read.
 * @param {Connection} socket
 * @param {Parser} parser
 * @param {import("node:http").IncomingMessage} request
 */
function hasMoreRequests(socket, parser, request) {
  if (parser.incoming && parser.incoming !== request) return true;
  const inThisRead = parser.getCurrentBuffer().toString("latin1").match(REQUEST_LINES)?.length ?? 0;
  return inThisRead > (latestRead.get(socket)?.requests ?? 0);
}

/**
 * See each request of this connection before the app does.
 * @param {Connection} socket
 * @param {Parser} parser
 * @param {import("./arrivals.cjs").Arrived} arrived
 */
function follow(socket, parser, arrived) {
  const { onIncoming } = parser;
  let isFirst = socket.bytesRead === 0;
  parser.onIncoming = (request, keepAlive) => {
    // Its client has been told that this one will get no answer, so it must not be run.
    if (retired.has(socket)) {
      Reflect.set(request.resume(), "upgrade", false);
      return 0;
    }
    if (isFirst) arrived(request.url, request.headers["user-agent"]);
    isFirst = false;
    const { bytesRead } = socket;
    const seen = latestRead.get(socket);
    const requests = seen?.bytesRead === bytesRead ? seen.requests + 1 : 1;
    latestRead.set(socket, { bytesRead, requests });
    return onIncoming.call(parser, request, keepAlive);
  };
}

/** Gives a test, good for one look, of whether a request's head or body has begun to arrive. */
function arriving() {
  /** @type {Map<object, Set<Parser>>} */
  const betweenRequests = new Map();
  return (/** @type {Connection} */ socket, /** @type {Parser} */ parser) => {
    // Node starts a request's clock when it accepts the connection.
    if (socket.bytesRead === 0) return false;
    if (parser.duration) return parser.duration() > 0;
    const server = /** @type {object} */ (socket.server);
    if (!betweenRequests.has(server)) {
      betweenRequests.set(server, new Set(hidden(server, "expired")?.idle()));
    }
    return !betweenRequests.get(server)?.has(parser);
  };
}

/**
 * @param {Connection} socket
 * @param {boolean} isArriving
 * @param {import("./look.cjs").Look} look
 */
function visit(socket, isArriving, look) {
  const response = socket.writableEnded ? null : socket._httpMessage;
  if (response && isEndless(response)) endEventStream(response, () => end(socket, response), look);
  else look.closeIfIdle(socket, Boolean(response) || isArriving || hasUnsent(socket));
}

/** @param {Response} response */
function isEndless(response) {
  if (response.writableEnded || header(response, "content-length")) return false;
  return isEventStream(response.req.method, header(response, "content-type"));
}

/**
 * getHeader() does not know what was given to writeHead().
 * @param {Response} response
 * @param {string} name
 */
const header = (response, name) => RegExp(`\r\n${name}: (.*)`, "i").exec(`${response._header}`)?.[1];

/**
 * The client gets the response's end, and the app sees what it would if the client had gone.
 * @param {Connection} socket
 * @param {Response} response
 */
function end(socket, response) {
  if (/gzip|deflate|br|zstd/.test(`${header(response, "content-encoding")}`)) {
    // Only the app's compressor can end its own format. The app may yet write, to no effect.
    response.on("error", () => {}).end();
    return;
  }
  response.flushHeaders();
  if (response.chunkedEncoding) socket.write("0\r\n\r\n");
  socket.destroySoon();
}

module.exports = { arriving, checkVersion, follow, retireConnections, visit };

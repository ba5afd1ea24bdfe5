// What the agent needs of Node and of `ws` beyond their public interfaces.
"use strict";

/**
 * A socket with what Node's servers add. A WebSocket and an HTTP/2 session have no parser.
 * @typedef {import("node:net").Socket & {
 *   server?: import("node:net").Server,
 *   parser?: Parser | null,
 *   encrypted?: boolean,
 *   _httpMessage?: Response | null,
 *   _handle?: { fd: number, writeQueueSize: number, bytesWritten: number } | null,
 *   _parent?: Connection,
 * }} Connection
 *
 * @typedef {object} Parser
 * @property {import("node:http").IncomingMessage | null} incoming The latest request.
 * @property {(request: import("node:http").IncomingMessage, keepAlive: boolean) => number} onIncoming
 * @property {() => Buffer} getCurrentBuffer What it is in the middle of parsing, if anything.
 * @property {() => number} [duration] For how long a request has been arriving.
 *
 * @typedef {import("node:http").ServerResponse & {
 *   _storeHeader(...args: unknown[]): void,
 *   _header: unknown,
 *   _last: boolean,
 * }} Response
 */

/**
 * The object with this property that `owner` keeps under a symbol. The symbols themselves are
 * private, and their names change between versions.
 * @param {object} owner
 * @param {string} property
 * @returns {any}
 */
function hidden(owner, property) {
  return Object.getOwnPropertySymbols(owner)
    .map((symbol) => Reflect.get(owner, symbol))
    .find((value) => value && typeof value === "object" && property in value);
}

/** @param {Connection} socket */
const hasUnsent = (socket) => socket.writableLength > 0 || Boolean(socket._handle?.writeQueueSize);

module.exports = { hasUnsent, hidden };

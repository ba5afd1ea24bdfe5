// Makes each HTTP/1 response the last on its connection.
"use strict";

const { ServerResponse } = require("node:http");

const CONNECTION_HEADERS = /\r\n(?:connection|keep-alive):[^\r]*/gi;

/**
 * @typedef {ServerResponse & {
 *   _storeHeader(...args: unknown[]): void,
 *   _header: unknown,
 *   _last: boolean,
 * }} Response
 */

/**
 * Check that this Node can be patched, and return the function that does it.
 *
 * The patch edits the head once Node has made it. Before that the app's headers come in four
 * shapes, its own keep-alive wins, and setHeader() can make writeHead() drop a Set-Cookie.
 */
function retireConnections() {
  const prototype = /** @type {Response} */ (ServerResponse.prototype);
  if (typeof prototype._storeHeader !== "function") {
    throw new Error(`it does not know the HTTP server of Node ${process.versions.node}`);
  }
  return () => {
    const storeHeader = prototype._storeHeader;
    /** @this {Response} */
    prototype._storeHeader = function (...args) {
      storeHeader.apply(this, args);
      if (typeof this._header !== "string" || !mayClose(this)) return;
      const head = this._header.replace(CONNECTION_HEADERS, "");
      this._header = `${head.slice(0, -2)}Connection: close\r\n\r\n`;
      this.shouldKeepAlive = false;
      if (this.req?.complete === false) this.once("finish", closeAfterBody);
      else this._last = true;
    };
  };
}

/**
 * An app may answer before the body has arrived, and go on to read it.
 * @this {Response}
 */
function closeAfterBody() {
  const { req: request } = this;
  const { socket } = request;
  if (request.complete) socket.destroySoon();
  else request.once("end", () => socket.destroySoon());
}

/** @param {Response} response */
function mayClose({ statusCode, req: request }) {
  if (statusCode < 200 || request?.method === "CONNECT") return false;
  // Node runs pipelined requests at once, so only the answer to the latest may close.
  const latest = Reflect.get(request?.socket ?? {}, "parser")?.incoming;
  return !latest || latest === request;
}

module.exports = { retireConnections };

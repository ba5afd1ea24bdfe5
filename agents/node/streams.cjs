// Ends WebSockets and event streams, which would never end by themselves.
"use strict";

const { hasUnsent } = require("./internals.cjs");

const SPREAD_MS = 2800;
const TO_ANSWER_MS = 2000;
const SERVICE_RESTART = 1012;
const OPEN = 1;
// Its multiples, less their whole part, lie evenly between 0 and 1 however many are taken.
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

const keep = process.env.K8S_GRACE_STREAMS === "keep";
const notice = process.env.K8S_GRACE_WEBSOCKET_NOTICE;

/**
 * @typedef {import("./look.cjs").Look} Look
 * @typedef {object} WebSocket Of the package `ws`, which Socket.IO and most others stand on.
 * @property {number} readyState
 * @property {{ _firstFragment: boolean }} _sender
 * @property {(text: string) => void} send
 * @property {(code: number) => void} close
 */

/** @type {WeakMap<object, number>} */
const moments = new WeakMap();
/** @type {WeakMap<WebSocket, number>} */
const closingSince = new WeakMap();
let count = 0;

/**
 * Count a stream, and say whether its moment has come. Each has its own, so that their clients
 * do not all come back at once.
 * @param {object} stream
 * @param {Look} look
 */
function isDue(stream, look) {
  if (keep) look.open++;
  else look.busy++;
  if (keep || !look.draining) return false;
  const moment = moments.get(stream) ?? look.now + ((count++ * GOLDEN_RATIO) % 1) * SPREAD_MS;
  moments.set(stream, moment);
  return look.now >= moment;
}

/**
 * Only the client of a GET reconnects. Any other stream is an answer, and gets the drain.
 * @param {string | undefined} method
 * @param {unknown} type
 */
const isEventStream = (method, type) => method === "GET" && /^text\/event-stream/i.test(`${type}`);

/**
 * @param {object} stream
 * @param {() => void} end
 * @param {Look} look
 */
function endEventStream(stream, end, look) {
  if (!isDue(stream, look)) return;
  moments.set(stream, Infinity);
  end();
}

/**
 * Our frames go through the library's own queue, so they never land inside one of the app's.
 * @param {import("./internals.cjs").Connection} socket
 * @param {WebSocket} websocket
 * @param {Look} look
 */
function endWebSocket(socket, websocket, look) {
  if (!isDue(websocket, look)) return;
  if (websocket.readyState === OPEN) {
    if (!websocket._sender._firstFragment) return; // The app has sent only part of a message.
    if (notice) websocket.send(notice);
    websocket.close(SERVICE_RESTART);
  }
  const since = hasUnsent(socket) ? look.now : (closingSince.get(websocket) ?? look.now);
  closingSince.set(websocket, since);
  if (look.now - since >= TO_ANSWER_MS) socket.destroy();
}

module.exports = { endEventStream, endWebSocket, isEventStream };

// Tells each HTTP/2 client, and so each gRPC client, to go elsewhere. The listener stays open.
//
// Even a GOAWAY that refuses nothing fails the calls that a client has queued and not yet sent.
// A gRPC client sends those again, and a plain one may not. So a plain client that keeps calling is
// told only once, when a sleep would have ended. And it is told just as a call has arrived, since
// a client that waits for its answers then has none on the way.
"use strict";

const { writeSync } = require("node:fs");
const { performance } = require("node:perf_hooks");
const { setImmediate } = require("node:timers");
const { hasUnsent, hidden } = require("./internals.cjs");
const { guarded } = require("./log.cjs");
const { endEventStream, isEventStream } = require("./streams.cjs");

// A GOAWAY with no error, whose last stream is the highest that there can be (RFC 9113, 6.8).
const NOTICE = Buffer.from("000008" + "07" + "00" + "00000000" + "7fffffff" + "00000000", "hex");
// A client may come straight back, and must not be spun in a loop.
const LEAST_AGE_MS = 1000;
// For a stream that the client had begun, but not yet written, when it answered the ping.
const AFTER_PING_MS = 100;
const TO_ANSWER_MS = 2000;

/**
 * @typedef {import("./internals.cjs").Connection} Connection
 * @typedef {import("./look.cjs").Look} Look
 * @typedef {import("node:http2").ServerHttp2Stream} Stream
 */

class Departure {
  draining = false;
  /** @type {number | undefined} Set once the client has had the first of two GOAWAYs. */
  closeAt;

  /**
   * @param {Connection} socket
   * @param {import("node:http2").ServerHttp2Session} session
   * @param {import("./arrivals.cjs").Arrived} arrived
   * @param {boolean} cameLate Whether it connected after the first order.
   */
  constructor(socket, session, arrived, cameLate) {
    this.socket = socket;
    this.session = session;
    this.cameLate = cameLate;
    this.due = cameLate ? performance.now() + LEAST_AGE_MS : 0;
    // Node serves no new stream after a GOAWAY of its own, so the first of two is written past
    // Node. That cannot be done under TLS, where the one GOAWAY refuses the streams that cross it.
    this.hasTwoSteps = !socket.encrypted && Boolean(socket._handle);
    /** @type {Map<number, Stream>} */
    this.streams = hidden(session, "pendingStreams").streams;
    let overlaps = false;
    let isFirst = !session.state.lastProcStreamID;
    const onStream = guarded((/** @type {import("node:http2").IncomingHttpHeaders} */ headers) => {
      if (isFirst) arrived(headers[":path"], headers["user-agent"]);
      isFirst = false;
      const retries = `${headers["content-type"]}`.startsWith("application/grpc");
      overlaps ||= this.streams.size > 1;
      if (!this.draining && !(retries && this.hasTwoSteps)) return;
      // Node would refuse the calls that it has read with this one.
      if (overlaps && !this.hasTwoSteps) setImmediate(guarded(() => this.tell()));
      else this.tell();
    });
    finishWritesBeforeDestroying(session);
    session.on("stream", (_, headers) => onStream(headers));
  }

  /** @param {Look} look */
  visit(look) {
    const { socket, session, streams } = this;
    if (session.destroyed) return look.closeIfIdle(socket, hasUnsent(socket));
    for (const stream of streams.values()) {
      // The app may yet write, to no effect.
      if (isEndless(stream)) endEventStream(stream, () => stream.on("error", () => {}).end(), look);
      else look.busy++;
    }
    if (!session.closed || streams.size === 0) look.busy++;

    this.draining = look.draining;
    const isQuiet = look.isQuiet(session, session.state.lastProcStreamID ?? 0);
    if (look.now >= (this.closeAt ?? Infinity)) session.close();
    else if (isQuiet && (look.draining || this.hasTwoSteps || !this.cameLate)) this.tell();
  }

  tell() {
    const { session } = this;
    const now = performance.now();
    if (session.closed || session.destroyed || this.closeAt || now < this.due) return;
    const written = this.hasTwoSteps ? writeNotice(this.socket) : 0;
    if (written === NOTICE.length) {
      this.closeAt = now + TO_ANSWER_MS;
      // The answer shows that the client has read the notice.
      session.ping((error) => {
        if (!error) this.closeAt = performance.now() + AFTER_PING_MS;
      });
    } else if (written) {
      session.destroy(); // Its client has stopped reading, and the kernel took half a frame.
    } else if (this.draining || !this.hasTwoSteps) {
      session.close();
    }
  }
}

/**
 * Node 18 destroys a closed session as it makes the last frame, and never sends that frame. For
 * gRPC it holds the call's status.
 * @param {import("node:http2").ServerHttp2Session} session
 */
function finishWritesBeforeDestroying(session) {
  const { destroy } = session;
  session.destroy = (...args) => {
    if (session.closed && !args[0]) setImmediate(() => destroy.apply(session, args));
    else destroy.apply(session, args);
  };
}

/**
 * Node hands the socket only whole frames, so with none waiting this one falls between two.
 * @param {Connection} socket
 * @returns {number} How many bytes were written.
 */
function writeNotice({ _handle: handle }) {
  try {
    return handle?.bytesWritten && !handle.writeQueueSize ? writeSync(handle.fd, NOTICE) : 0;
  } catch {
    return 0; // The kernel's queue is full, or the client has gone.
  }
}

/** @param {Stream} stream */
function isEndless(stream) {
  if (!stream.headersSent || stream.writableEnded) return false;
  // Only the interface that resembles HTTP/1's keeps the request.
  const method = hidden(stream, "method")?.method ?? (stream.endAfterHeaders ? "GET" : "POST");
  const sent = Object.entries(stream.sentHeaders ?? {});
  return isEventStream(method, sent.find(([name]) => /^content-type$/i.test(name))?.[1]);
}

module.exports = { Departure };

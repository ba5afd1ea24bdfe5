// One pass over the connections, and the clock that says when a connection is idle.
"use strict";

// For the request on a connection that was accepted, or answered, a moment ago.
const TO_ARRIVE_MS = 250;

/** @type {WeakMap<object, { since: number, progress: number }>} */
const quiet = new WeakMap();

class Look {
  busy = 0;
  // Streams that are left open, and do not hold the hook.
  open = 0;

  /**
   * @param {number} now
   * @param {boolean} draining Whether callers have stopped coming.
   * @param {boolean} hasRead Whether the kernel's queues were read a moment ago.
   */
  constructor(now, draining, hasRead) {
    this.now = now;
    this.draining = draining;
    this.hasRead = hasRead;
  }

  /**
   * Whether `progress` has stayed the same for long enough. NaN never does.
   * @param {object} subject
   * @param {number} progress
   */
  isQuiet(subject, progress) {
    const seen = quiet.get(subject);
    if (seen?.progress === progress) return this.hasRead && this.now - seen.since >= TO_ARRIVE_MS;
    quiet.set(subject, { since: this.now, progress });
    return false;
  }

  /**
   * Node's closeIdleConnections() would also cut a response that is ended but not yet flushed.
   * @param {import("node:net").Socket} socket
   * @param {boolean} atWork
   */
  closeIfIdle(socket, atWork) {
    if (!this.isQuiet(socket, atWork ? NaN : socket.bytesRead)) this.busy++;
    else if (this.draining) socket.destroy();
  }
}

module.exports = { Look };

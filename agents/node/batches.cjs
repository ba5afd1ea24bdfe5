// A library that sends in batches unrefs its timer, so Node would exit with the last batch unsent.
"use strict";

const { clearTimeout, setTimeout } = require("node:timers");

// Tracers and log shippers send a batch within a few seconds. A longer timer is a timeout.
const LONGEST_BATCH_MS = 10_000;

/**
 * @typedef {NodeJS.Timeout & {
 *   _idleStart: number, _idleTimeout: number, _repeat: unknown, _destroyed: boolean,
 * }} Timer
 */

/** @type {Set<Timer>} */
const timers = new Set();
let pruneAt = 64;
let wantsTimeouts = false;

/** A timer that will not fire. Its start is the event loop's own time. */
function sample() {
  const timer = /** @type {Timer} */ (setTimeout(() => {}));
  clearTimeout(timer);
  return timer;
}

/** From the process's start, since that is when most intervals are set. */
function noteIntervals() {
  const prototype = Object.getPrototypeOf(sample());
  const { unref } = prototype;
  /** @this {Timer} */
  prototype.unref = function () {
    if ((wantsTimeouts || this._repeat) && this._idleTimeout <= LONGEST_BATCH_MS) note(this);
    return unref.call(this);
  };
}

/** Only from the first order on, since an app may set one for each request. */
function noteTimeouts() {
  wantsTimeouts = true;
}

/** @param {Timer} timer */
function note(timer) {
  if (timers.add(timer).size < pruneAt) return;
  for (const each of timers) if (each._destroyed) timers.delete(each);
  pruneAt = 2 * timers.size + 64;
}

/** The ms until each such timer that is set now has fired once. */
function untilBatchesAreSent() {
  const now = sample()._idleStart;
  let last = now;
  for (const timer of timers) {
    if (!timer._destroyed) last = Math.max(last, timer._idleStart + timer._idleTimeout);
  }
  return last - now + 1;
}

module.exports = { noteIntervals, noteTimeouts, untilBatchesAreSent };

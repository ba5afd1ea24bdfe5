// The agent's side of the directory that ../README.md describes.
"use strict";

const fs = require("node:fs");
const { basename, join } = require("node:path");
const { performance } = require("node:perf_hooks");
const { setImmediate, setTimeout } = require("node:timers");
const { isMainThread } = require("node:worker_threads");
const { guarded, log, whenOff } = require("./log.cjs");

const SERVING_MS = 100;
const LEAVING_MS = 20;
// With many connections a sweep is slow, and the app then gets this many times as long.
const APPS_SHARE = 10;
const LONGEST_PAUSE_MS = 250;
const ORDER = /^(leaving|draining|stopped) \S+ \S+ (.*)\n$/;

/**
 * @typedef {{ state: string, message: string }} Order
 * @typedef {{ ports: number[], busy: number, open: number }} Report
 */

/**
 * Follow the hook's orders for the rest of the process's life, which this never prolongs.
 * @param {string} directory
 * @param {() => void} leave Called on the first order.
 * @param {(state: string, hasRead: boolean) => Report} sweep Called again and again from then on.
 */
function watch(directory, leave, sweep) {
  const file = join(directory, "order");
  const read = () => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "");
  const leftOver = read();
  /** @type {Order | undefined} */
  let order;
  let reportFile = "";
  let reported = "";
  let said = "";
  let nextSweep = 0;

  /** @param {number} woke When the event loop went to read its sockets. */
  function look(woke) {
    const text = read();
    if (text && text !== leftOver) order = parse(text);
    if (!order) return;
    if (!reportFile) {
      reportFile = join(directory, `report.${ownId()}`);
      whenOff(() => fs.unlink(reportFile, () => {}));
      leave();
    }
    const now = performance.now();
    if (order.state === said && now < nextSweep) return;
    const counts = sweep(order.state, now - woke < LEAVING_MS);
    nextSweep = now + Math.min((performance.now() - now) * (1 + APPS_SHARE), LONGEST_PAUSE_MS);
    report(order.state, counts);
    if (order.state !== said) sayOnce(directory, order);
    said = order.state;
  }

  /**
   * @param {string} state
   * @param {Report} counts
   */
  function report(state, { ports, busy, open }) {
    const line = `state=${state} ports=${ports} busy=${busy}${open ? ` open=${open}` : ""}\n`;
    if (line === reported) return;
    fs.writeFileSync(`${reportFile}.new`, line);
    fs.renameSync(`${reportFile}.new`, reportFile);
    reported = line;
  }

  const guardedLook = guarded((/** @type {number} */ woke) => {
    unlessOutOfFiles(() => look(woke));
    lookLater();
  });
  // Timers run before the event loop reads its sockets, and immediates after.
  const wake = () => (order ? setImmediate(guardedLook, performance.now()) : guardedLook(-Infinity));
  const lookLater = () => setTimeout(wake, order ? LEAVING_MS : SERVING_MS).unref();
  lookLater();
}

/**
 * An app that has used up its file descriptors may well recover.
 * @param {() => void} work
 */
function unlessOutOfFiles(work) {
  try {
    work();
  } catch (error) {
    if (codeOf(error) !== "EMFILE") throw error;
  }
}

/** @param {string} text */
function parse(text) {
  const match = ORDER.exec(text);
  if (!match) throw new Error(`cannot read the order ${JSON.stringify(text.slice(0, 80))}`);
  return { state: match[1], message: match[2] };
}

/**
 * @param {string} directory
 * @param {Order} order
 */
function sayOnce(directory, { state, message }) {
  try {
    fs.writeFileSync(join(directory, `said.${state}`), "", { flag: "wx" });
    log(message);
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
  }
}

// Each worker thread has its own copy of the agent. /proc knows a thread's id as it does a PID.
const ownId = () => (isMainThread ? process.pid : basename(fs.readlinkSync("/proc/thread-self")));

const codeOf = (/** @type {unknown} */ error) => /** @type {NodeJS.ErrnoException} */ (error).code;

module.exports = { watch };

// The agent's side of the directory that ../README.md describes.
"use strict";

const { existsSync, readFileSync, readlinkSync, rmSync, writeFileSync } = require("node:fs");
const { basename, join } = require("node:path");
const { setTimeout } = require("node:timers");
const { isMainThread } = require("node:worker_threads");
const { guarded, log } = require("./log.cjs");

const SERVING_MS = 100;
const LEAVING_MS = 20;
const ORDER = /^(leaving|draining|stopped) ([0-9.]+) \S+ (.*)\n$/;

/**
 * @typedef {object} Order
 * @property {string} state
 * @property {number} seconds What is left of the delay.
 * @property {string} message
 */

/**
 * Follow the hook's orders for the rest of the process's life, which this never prolongs.
 * @param {string} directory
 * @param {() => void} leave Called on the first order.
 * @param {(order: Order) => boolean} busy Called on every look from then on.
 */
function watch(directory, leave, busy) {
  const file = join(directory, "order");
  const read = () => (existsSync(file) ? readFileSync(file, "utf8") : "");
  const leftOver = read();
  /** @type {Order | undefined} */
  let order;
  /** @type {string | undefined} */
  let busyFile;

  function release() {
    const held = busyFile;
    busyFile = undefined;
    if (held) rmSync(held, { force: true });
  }

  function look() {
    const previous = order;
    const text = unlessOutOfFiles(read);
    if (text && text !== leftOver) order = parse(text);
    if (order) {
      if (!previous) {
        busyFile = join(directory, `busy.${ownId()}`);
        writeFileSync(busyFile, "");
        leave();
      }
      if (order.state !== previous?.state) sayOnce(directory, order);
      if (!busy(order) && order.state !== "leaving") release();
    }
    lookLater();
  }

  const guardedLook = guarded(look, guarded(release));
  const lookLater = () => setTimeout(guardedLook, order ? LEAVING_MS : SERVING_MS).unref();
  lookLater();
}

/**
 * An app that has used up its file descriptors may well recover.
 * @param {() => string} read
 */
function unlessOutOfFiles(read) {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === "EMFILE") return "";
    throw error;
  }
}

/** @param {string} text */
function parse(text) {
  const match = ORDER.exec(text);
  if (!match) throw new Error(`cannot read the order ${JSON.stringify(text.slice(0, 80))}`);
  return { state: match[1], seconds: Number(match[2]), message: match[3] };
}

/**
 * @param {string} directory
 * @param {Order} order
 */
function sayOnce(directory, { state, message }) {
  try {
    writeFileSync(join(directory, `said.${state}`), "", { flag: "wx" });
    log(message);
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
  }
}

// Each worker thread has its own copy of the agent. /proc knows a thread's id as it does a PID.
const ownId = () => (isMainThread ? process.pid : basename(readlinkSync("/proc/thread-self")));

const codeOf = (/** @type {unknown} */ error) => /** @type {NodeJS.ErrnoException} */ (error).code;

module.exports = { watch };

// Tells the hook of requests on new connections. The hook judges which of them are real.
"use strict";

const { closeSync, constants, openSync, writeSync } = require("node:fs");
const { join } = require("node:path");
const { performance } = require("node:perf_hooks");

const LINES_A_SECOND = 50;
const FIELD_BYTES = 200;

/** @typedef {(target: string | undefined, userAgent: string | undefined) => void} Arrived */

/**
 * @param {string} directory
 * @param {() => boolean} isWanted
 * @returns {Arrived}
 */
function arrivals(directory, isWanted) {
  const written = new Set();
  let secondBegan = -Infinity;
  return (target = "", userAgent = "") => {
    if (!isWanted()) return;
    if (performance.now() - secondBegan >= 1000) {
      secondBegan = performance.now();
      written.clear();
    }
    const path = field(target.split("?", 1)[0]).replaceAll(" ", "") || "/";
    const line = `${path} ${field(userAgent)}`;
    if (written.has(line) || written.size >= LINES_A_SECOND) return;
    written.add(line);
    append(join(directory, "arrivals"), `${(Date.now() / 1000).toFixed(3)} ${line}\n`);
  };
}

// Node reads a head as Latin-1, so a character is a byte.
const field = (/** @type {string} */ text) => text.replace(/\p{Cc}/gu, "").slice(0, FIELD_BYTES);

/**
 * @param {string} file
 * @param {string} line
 */
function append(file, line) {
  try {
    const descriptor = openSync(file, constants.O_WRONLY | constants.O_APPEND);
    try {
      writeSync(descriptor, line, null, "latin1");
    } finally {
      closeSync(descriptor);
    }
  } catch {
    // The hook has not asked for arrivals, or there is no room. The request must go on.
  }
}

module.exports = { arrivals };

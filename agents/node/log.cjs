"use strict";

const { writeSync } = require("node:fs");

/**
 * Not console.error: apps replace it, and what it buffers is lost at exit.
 * @param {string} message
 */
function log(message) {
  try {
    writeSync(2, `k8s-grace: ${message}\n`);
  } catch {
    // Standard error is closed or full, and there is nowhere else to say so.
  }
}

/**
 * The same work, whose first failure is one line in the log and the end of it.
 * @template {unknown[]} Args
 * @param {(...args: Args) => void} work
 * @param {() => void} [cleanUp]
 * @returns {(...args: Args) => void}
 */
function guarded(work, cleanUp) {
  let failed = false;
  return (...args) => {
    if (failed) return;
    try {
      work(...args);
    } catch (error) {
      failed = true;
      const cause = error instanceof Error ? error.message : String(error);
      log(`the agent is off: ${cause.split("\n")[0]}`);
      cleanUp?.();
    }
  };
}

module.exports = { guarded, log };

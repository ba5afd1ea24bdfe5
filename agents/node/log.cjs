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

let isOff = false;
let cleanUp = () => {};

/**
 * The same work, whose failure is one line in the log and the end of all guarded work.
 * @template {unknown[]} Args
 * @param {(...args: Args) => void} work
 * @returns {(...args: Args) => void}
 */
function guarded(work) {
  return (...args) => {
    if (isOff) return;
    try {
      work(...args);
    } catch (error) {
      isOff = true;
      const cause = error instanceof Error ? error.message : String(error);
      log(`the agent is off: ${cause.split("\n")[0]}`);
      cleanUp();
    }
  };
}

/** @param {() => void} work It must not throw. */
function whenOff(work) {
  cleanUp = work;
}

module.exports = { guarded, log, whenOff };

// The kernel gives PID 1 no default action, so an app with no handler would wait for SIGKILL.
"use strict";

const { readFileSync, readdirSync } = require("node:fs");
const { join } = require("node:path");
const { setTimeout } = require("node:timers");
const { noteTimeouts, untilBatchesAreSent } = require("./batches.cjs");
const { guarded } = require("./log.cjs");

const HOOK = join(__dirname, "../hook");
const KILLED_BY_SIGTERM = 143;
const LOOK_AGAIN_MS = 100;

/**
 * After a SIGTERM that the app does not handle, these servers no longer keep the process alive.
 * They serve on, and Node exits by its own rule: when no connection, timer, call or other server
 * is left. What that rule overlooks is waited for first.
 * @param {Iterable<import("node:net").Server>} servers
 * @param {() => boolean} callersHaveGone
 */
function exitWhenDone(servers, callersHaveGone) {
  noteTimeouts();
  const release = guarded(() => {
    if (hasChildren()) return void setTimeout(release, LOOK_AGAIN_MS).unref();
    process.exitCode ??= KILLED_BY_SIGTERM;
    for (const server of servers) server.unref();
  });
  onUnhandledSigterm(() => {
    if (callersHaveGone()) setTimeout(release, untilBatchesAreSent()).unref();
  });
}

// They would end with PID 1. Node does not know of those that a start script left running.
const hasChildren = () => readdirSync("/proc").some((name) => /^\d+$/.test(name) && isChild(name));

/** @param {string} pid */
function isChild(pid) {
  try {
    // After the program's name come its state, which is Z once it has ended, and its parent.
    if (!/\) [^Z] 1 [^)]*$/.test(readFileSync(`/proc/${pid}/stat`, "latin1"))) return false;
    // The hook may leave a process of its own behind, to keep the time.
    return !readFileSync(`/proc/${pid}/cmdline`, "latin1").startsWith(`${HOOK}\0`);
  } catch {
    return false; // It has just ended.
  }
}

/**
 * A listener of ours would mislead code that counts them, as signal-exit does. So we have Node
 * open its signal handle with none. It binds the handle to what process.emit is at that moment.
 * @param {() => void} act
 */
function onUnhandledSigterm(act) {
  /** @type {NodeJS.EventEmitter} */
  const events = process;
  const open = events.listeners("newListener").find(({ name }) => name === "startListeningIfSignal");
  const unhandled = () => events.listenerCount("SIGTERM") === 0;

  /** @type {typeof events.emit} */
  const deliver = (...args) => {
    if (unhandled()) act();
    return events.emit(...args);
  };

  function openHandle() {
    const own = Object.getOwnPropertyDescriptor(events, "emit");
    if (!Reflect.set(events, "emit", deliver)) return;
    try {
      open?.call(events, "SIGTERM");
    } finally {
      if (own) Object.defineProperty(events, "emit", own);
      else Reflect.deleteProperty(events, "emit");
    }
  }

  openHandle();
  // Node closes the handle with the last listener, which may be about to raise the signal again.
  events.on("removeListener", (event) => {
    if (event === "SIGTERM" && unhandled()) openHandle();
  });
}

module.exports = { exitWhenDone };

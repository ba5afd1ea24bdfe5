// The kernel gives PID 1 no default action, so an app with no handler would wait for SIGKILL.
"use strict";

const KILLED_BY_SIGTERM = 143;

/**
 * After a SIGTERM that the app does not handle, these servers no longer keep the process alive.
 * They serve on, and Node exits by its own rule: when no connection, timer, child process, call or
 * other server is left.
 * @param {Iterable<import("node:net").Server>} servers
 * @param {() => boolean} callersHaveGone
 */
function exitWhenDone(servers, callersHaveGone) {
  onUnhandledSigterm(() => {
    if (!callersHaveGone()) return;
    process.exitCode ??= KILLED_BY_SIGTERM;
    for (const server of servers) server.unref();
  });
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

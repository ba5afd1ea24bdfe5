// The kernel gives PID 1 no default action, so an app with no handler would wait for SIGKILL.
"use strict";

const KILLED_BY_SIGTERM = 143;

// A listener of ours would mislead code that counts them, as signal-exit does. So we have Node
// open its signal handle with none. It binds the handle to what process.emit is at that moment.
function exitIfUnhandled() {
  /** @type {NodeJS.EventEmitter} */
  const events = process;
  const nodesOwn = events.listeners("newListener");
  const unhandled = () => events.listenerCount("SIGTERM") === 0;

  // once() removes its listener first, so signal-exit thinks itself alone and raises the signal
  // again. PID 1 has always ignored that, and the app's handler may still be at work.
  let mayBeHandling = false;

  /** @type {typeof events.emit} */
  const deliver = (...args) => {
    if (unhandled() && !mayBeHandling) process.exit(KILLED_BY_SIGTERM);
    const listeners = events.rawListeners("SIGTERM");
    mayBeHandling ||= listeners.length > 1 && listeners.some((each) => "listener" in each);
    return events.emit(...args);
  };

  function openHandle() {
    const own = Object.getOwnPropertyDescriptor(events, "emit");
    if (!Reflect.set(events, "emit", deliver)) return;
    try {
      for (const listener of nodesOwn) listener.call(events, "SIGTERM");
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

module.exports = { exitIfUnhandled };

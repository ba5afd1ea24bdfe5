// Ways in which apps treat SIGTERM. It prints what it sees, and never ends by itself.
const again = () => process.kill(process.pid, "SIGTERM");

const ways = {
  none() {},
  handler: () => process.on("SIGTERM", () => setTimeout(() => process.exit(7), 100)),
  once: () => process.once("SIGTERM", () => setTimeout(() => process.exit(7), 100)),
  raises: () =>
    process.once("SIGTERM", () => {
      console.log("cleaned up");
      again();
    }),
  removed: () => process.on("SIGTERM", again).removeAllListeners("SIGTERM"),
  "signal-exit": () => require("signal-exit").onExit(() => console.log("cleaned up")),
  "once-beside-signal-exit": () => {
    ways.once();
    ways["signal-exit"]();
  },
};

console.log(`${process.listenerCount("SIGTERM")} listeners, emit ${Object.hasOwn(process, "emit")}`);
ways[process.argv[2]]();
setInterval(() => {}, 1000);
console.log("ready");

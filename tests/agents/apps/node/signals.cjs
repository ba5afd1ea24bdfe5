// A server with one way of treating SIGTERM, or with work that its first request begins.
const { spawn } = require("node:child_process");
const http = require("node:http");

const again = () => process.kill(process.pid, "SIGTERM");
const finish = () => console.log("finished");
const exitSoon = () => setTimeout(() => process.exit(7), 100);

let unsent = false;
function flush() {
  if (unsent) finish();
  unsent = false;
}
if (process.argv[2] === "flushes") setInterval(flush, 3000).unref();

const ways = {
  none() {},
  handler: () => process.on("SIGTERM", exitSoon),
  once: () => process.once("SIGTERM", exitSoon),
  raises: () => process.once("SIGTERM", finish).once("SIGTERM", again),
  removed: () => process.on("SIGTERM", again).removeAllListeners("SIGTERM"),
  "signal-exit": () => require("signal-exit").onExit(finish),
  "once-beside-signal-exit": () => ways.once() && ways["signal-exit"](),
  child: () => spawn("sh", ["-c", "sleep 2.5; echo finished"], { stdio: "inherit" }).unref(),
  batch: () => setTimeout(() => setTimeout(finish, 2000).unref(), 700),
  flushes: () => (unsent = true),
  call: () => fetch(process.env.SLOW).then(finish),
  interval: () => setInterval(() => {}, 1000),
};

http
  .createServer((request, response) => {
    ways[process.argv[2]]();
    response.end();
  })
  .listen(process.env.PORT, "127.0.0.1");

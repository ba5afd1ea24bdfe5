// A Node server that drains itself. Needs Node 18.2 or later.
const http = require("node:http");
const { setTimeout: sleep } = require("node:timers/promises");

// The app's own variable, or else the one that the webhook sets.
function milliseconds(name, fallback) {
  const text = process.env[`K8S_GRACE_${name}`] || process.env[`K8S_GRACE_PLANNED_${name}`];
  const match = /^\s*(\d{1,9}(?:\.\d+)?)([sm]?)\s*$/.exec(text || fallback);
  if (!match) throw new Error(`K8S_GRACE_${name} must be a duration such as 10, 10s or 1.5m`);
  return match[1] * (match[2] === "m" ? 60_000 : 1000);
}

const delay = milliseconds("DELAY", "10");
const drain = milliseconds("DRAIN", "15");
console.error(`on SIGTERM: serving on for ${delay / 1000} s, then draining for ${drain / 1000} s`);
let leaving = false;

const server = http.createServer(async (request, response) => {
  // Each kept-alive client is told to reconnect, and its next connection goes to another Pod.
  if (leaving) response.setHeader("Connection", "close");
  if (request.url === "/healthz/ready") {
    response.writeHead(leaving ? 503 : 200).end();
    return;
  }
  await sleep(20); // Your app goes here.
  response.end("ok\n");
});
server.listen(process.env.PORT || 8080, process.env.HOST);

process.on("SIGTERM", async () => {
  if (leaving) return;
  leaving = true;
  await sleep(delay);
  server.close(() => process.exit(0)); // Close your pools here, before the exit.
  server.closeIdleConnections(); // Before Node 19, close() waits for these.
  await sleep(drain);
  console.error("cutting the requests that are still in flight");
  process.exit(1);
});

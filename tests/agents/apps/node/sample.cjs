// The routes that the agent's tests ask for, under the kind of server that the argument names.
// Files in the working directory tell when a request is held, and when it may go on.
const cluster = require("node:cluster");
const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { Worker, isMainThread } = require("node:worker_threads");

const kind = process.argv[2];

async function hold() {
  fs.writeFileSync("held", "");
  while (!fs.existsSync("release")) await sleep(10);
}

async function answer(request, response) {
  if (request.url === "/work") await sleep(20);
  if (request.url === "/held") await hold();
  if (request.url === "/big") {
    response.end(Buffer.alloc(32 << 20));
    return hold();
  }
  if (request.url === "/stream") {
    response.write("do");
    await hold();
    return response.end("ne");
  }
  if (request.url === "/own") {
    const cookies = ["Set-Cookie", "a=1", "Set-Cookie", "b=2"];
    response.writeHead(200, ["Connection", "keep-alive", "Keep-Alive", "timeout=9", ...cookies]);
  }
  if (request.url === "/accepted") {
    let size = 0;
    request.on("data", (part) => (size += part.length));
    request.on("end", () => console.log(`stored ${size}`));
  }
  if (request.url === "/hints") response.writeEarlyHints({ link: "</a.css>; rel=preload" });
  response.end("done");
}

function upgrade(request, socket) {
  const response = new (require("node:http").ServerResponse)(request);
  response.assignSocket(socket);
  response.writeHead(101, { Connection: "Upgrade", Upgrade: "websocket" }).flushHeaders();
  socket.on("error", () => {});
}

function create() {
  if (kind !== "https" && kind !== "http2") return require("node:http").createServer();
  const tls = { key: fs.readFileSync("tls.pem"), cert: fs.readFileSync("tls.pem") };
  if (kind === "https") return require("node:https").createServer(tls);
  return require("node:http2").createSecureServer({ ...tls, allowHTTP1: true });
}

if (kind === "cluster" && cluster.isPrimary) {
  cluster.fork();
  cluster.fork();
  cluster.on("exit", () => cluster.fork());
} else if (kind === "threads" && isMainThread) {
  new Worker(__filename, { argv: [kind] });
  new Worker("setInterval(() => {}, 1000)", { eval: true });
} else {
  const server = create().on("request", answer).on("upgrade", upgrade);
  server.keepAliveTimeout = 600_000;
  server.listen(process.env.PORT, "127.0.0.1", () => fs.writeFileSync(`worker.${process.pid}`, ""));
  if (kind === "closing") process.on("SIGTERM", () => server.close());
}

// The routes of ../../against_a_sleep/README.md, under the kind of server that the argument names.
const { fork } = require("node:child_process");
const cluster = require("node:cluster");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const net = require("node:net");
const { Worker, isMainThread } = require("node:worker_threads");

const kind = process.argv[2];
const inHome = (name) => `${process.env.HOME}/${name}`;

function answer(request, response) {
  const { pathname, searchParams } = new URL(request.url, "http://web");
  const mark = () => searchParams.has("mark") && fs.writeFileSync(inHome(searchParams.get("mark")), "");
  const ms = Number(searchParams.get("ms"));
  const wait = (then) => (ms ? setTimeout(then, ms) : then());
  const done = () => response.end("done");

  if (pathname === "/work") {
    mark();
    if (!Number(request.headers["content-length"])) return wait(done);
    return request.resume().on("end", () => wait(done));
  }
  if (pathname === "/big") return response.end(Buffer.alloc(16 << 20));
  if (pathname === "/stream") {
    response.writeHead(200, { "Content-Type": "text/event-stream" }).write("do");
    return wait(() => response.end("ne"));
  }
  if (pathname === "/events") {
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    const ticks = setInterval(() => response.write("data: tick\n\n"), 100);
    return response.on("close", mark).on("close", () => clearInterval(ticks));
  }
  if (pathname === "/after") {
    response.statusCode = 202;
    wait(mark);
  }
  if (pathname === "/at-exit") process.on("exit", mark);
  if (pathname === "/own") {
    const cookies = ["Set-Cookie", "a=1", "Set-Cookie", "b=2"];
    response.writeHead(200, ["Connection", "keep-alive", "Keep-Alive", "timeout=9", ...cookies]);
  }
  done();
}

function create() {
  const pem = fs.existsSync(inHome("tls.pem")) && fs.readFileSync(inHome("tls.pem"));
  const tls = pem && { key: pem, cert: pem };
  if (kind === "http2") {
    const http2 = require("node:http2");
    return tls ? http2.createSecureServer({ ...tls, allowHTTP1: true }) : http2.createServer();
  }
  const server = tls ? require("node:https").createServer(tls) : http.createServer();
  new (require("ws").WebSocketServer)({ server }).on("connection", (socket) =>
    socket.on("message", (data, binary) => socket.send(data, { binary })),
  );
  return server;
}

const listen = (server) => server.listen(process.env.PORT, "127.0.0.1");
const serve = () => Object.assign(create().on("request", answer), { keepAliveTimeout: 60_000 });

// Such an app has an HTTP/1 port too, for health checks.
if (kind === "tcp" || kind === "http2") http.createServer().listen(0, "127.0.0.1");

if (kind === "tcp") {
  const reply = (socket, line) => setTimeout(() => socket.end("done"), Number(line));
  listen(net.createServer((socket) => socket.on("data", (line) => reply(socket, line))));
} else if (kind === "handing" && !process.send) {
  const child = fork(__filename, [kind]);
  const server = net.createServer({ pauseOnConnect: true }, (socket) => child.send("", socket));
  once(child, "message").then(() => listen(server));
} else if (kind === "handing") {
  const server = serve();
  process.on("message", (_, socket) => server.emit("connection", socket)).send("ready");
} else if (kind === "cluster" && cluster.isPrimary) {
  cluster.on("exit", () => cluster.fork());
  cluster.fork();
  cluster.fork();
} else if (kind === "threads" && isMainThread) {
  new Worker(__filename, { argv: [kind] });
} else {
  listen(serve());
  if (kind === "exiting") process.on("SIGTERM", () => process.exit());
}

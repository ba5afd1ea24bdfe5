// Node's HTTP/2 server, which treats a request as the last word of its path says. It answers gRPC
// calls too. With a directory as its argument it serves TLS. It prints its port.
const fs = require("node:fs");
const http2 = require("node:http2");

const { NGHTTP2_REFUSED_STREAM, NGHTTP2_INTERNAL_ERROR } = http2.constants;
const certs = process.argv[2];
const server = certs
  ? http2.createSecureServer({
      cert: fs.readFileSync(`${certs}/tls.crt`),
      key: fs.readFileSync(`${certs}/tls.key`),
    })
  : http2.createServer();
const sockets = new Map();
const ignore = () => {};

server.on("connection", (socket) => sockets.set(socket.remotePort, socket));
server.on("sessionError", ignore);
server.on("stream", (stream, head) => {
  const { session } = stream;
  const socket = sockets.get(session.socket.remotePort);
  const answer = (status = 200, body = Buffer.alloc(5), more = {}) => {
    stream.respond(
      { ":status": status, "content-type": "application/grpc", ...more },
      { waitForTrailers: true },
    );
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": 0 }));
    stream.end(body);
  };
  const whenReused = (act) => (stream.id > 1 ? act() : answer());
  stream.on("error", ignore);
  const acts = {
    ok: () => answer(),
    echo: () => {
      let size = 0;
      stream.on("data", (chunk) => (size += chunk.length));
      stream.on("end", () => {
        const whole = size === Number(head["content-length"]);
        const told = head["x-key"] === "1" && head.authorization === "Basic YTpi";
        answer(whole && told && head[":method"] === "PUT" ? 200 : 400, Buffer.alloc(size));
      });
    },
    cached: () => answer(200, "", { age: 5 }),
    503: () => stream.respond({ ":status": 503 }, { endStream: true }),
    page: () => (stream.respond({ ":status": 200 }), stream.end("<html>")),
    silent: ignore,
    abort: () => stream.close(NGHTTP2_INTERNAL_ERROR),
    refuse: () => stream.close(NGHTTP2_REFUSED_STREAM),
    cut: () => whenReused(() => socket.resetAndDestroy()),
    crossed: () => whenReused(() => session.goaway(0, 1)),
    "goaway-and-cut": () => {
      session.goaway(0, 2 ** 31 - 1);
      session.ping(() => socket.destroy());
    },
    // The answer comes only after the GOAWAY, and only if the client has answered the ping.
    "two-steps": () => {
      session.goaway(0, 2 ** 31 - 1);
      session.ping(() => (session.goaway(0, stream.id), answer()));
    },
    "close-silently": () => (answer(), stream.on("close", () => session.ping(() => socket.destroy()))),
  };
  acts[head[":path"].split("/").pop()]();
  stream.resume();
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));

// Streams that are harder to end than those of routes.cjs, on one server.
const { createServer } = require("node:http");
const compress = require("compression")({ threshold: 0 });
const { WebSocketServer } = require("ws");

const server = createServer((request, response) =>
  compress(request, response, () => {
    response.setHeader("Content-Type", "text/event-stream");
    // It goes on writing whatever happens, as a careless app does.
    setInterval(() => {
      response.write("data: tick\n\n");
      response.flush();
    }, 20).unref();
  }),
);
new (require("socket.io").Server)(server, { destroyUpgrade: false });

const sockets = new WebSocketServer({ noServer: true, perMessageDeflate: { threshold: 0 } });
server.on("upgrade", (request, socket, head) => {
  if (request.url.startsWith("/socket.io/")) return;
  sockets.handleUpgrade(request, socket, head, (peer) => {
    // Its answer to a message comes in two fragments, so many ms apart.
    peer.on("message", (ms) => {
      peer.send("do", { fin: false });
      setTimeout(() => peer.send("ne"), Number(ms));
    });
  });
});
server.listen(process.env.PORT, "127.0.0.1");

// An app that knows nothing of k8s-grace, and has no SIGTERM handler. A WebSocket on any path gets
// each of its messages back, and any other request is answered at once.
const { createServer } = require("node:http");
const { WebSocketServer } = require("ws");

const server = createServer((request, response) => response.end("ready\n"));
new WebSocketServer({ server }).on("connection", (socket) => {
  socket.on("message", (data, binary) => socket.send(data, { binary }));
  socket.on("error", console.error);
});
server.listen(process.env.PORT, process.env.HOST ?? "127.0.0.1");

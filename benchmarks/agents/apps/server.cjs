// /cost passes requests through this very server in memory, each on a connection of its own, and
// answers with the microseconds of CPU time that one took.
const { once } = require("node:events");
const { createServer } = require("node:http");
const { Duplex } = require("node:stream");

const REQUESTS = 500;
const REQUEST = Buffer.from("GET / HTTP/1.1\r\nHost: a\r\n\r\n");

function exchange() {
  const socket = new Duplex({
    read() {},
    write(chunk, encoding, done) {
      done();
      process.nextTick(() => socket.destroy());
    },
  });
  server.emit("connection", socket);
  socket.push(REQUEST);
  return once(socket, "close");
}

async function cost() {
  const before = process.cpuUsage();
  for (let i = 0; i < REQUESTS; i++) await exchange();
  const { user, system } = process.cpuUsage(before);
  return String((user + system) / REQUESTS);
}

const server = createServer(async (request, response) => {
  response.end(request.url === "/cost" ? await cost() : "done");
});
server.listen(process.argv[2], "127.0.0.1");

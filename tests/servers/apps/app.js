const server = require("node:http").createServer((request, response) => {
  const seconds = Number(request.url.slice(1));
  if (seconds) require("node:fs").writeFileSync("began", "");
  setTimeout(() => response.end("done"), seconds * 1000);
});
server.listen(process.env.PORT, "127.0.0.1");
for (const signal of ["SIGTERM", "SIGINT"]) {
  process.on(signal, () => server.close(() => process.exit(0)));
}

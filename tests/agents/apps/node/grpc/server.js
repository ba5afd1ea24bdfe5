// A grpc-js app that knows nothing of k8s-grace, and has no SIGTERM handler.
// Its messages are plain bytes, so it needs no .proto file. With the argument "tls" it uses TLS.
const { readFileSync } = require("node:fs");
const grpc = require("@grpc/grpc-js");

const SERVING = Buffer.from([8, 1]);
const same = (bytes) => bytes;
const server = new grpc.Server();
const unary = (path, handler) => server.register(path, handler, same, same, "unary");

unary("/grpc.health.v1.Health/Check", (call, reply) => reply(null, SERVING));
unary("/sample.Sample/Work", ({ request }, reply) =>
  setTimeout(reply, Number(request.toString() || 20), null, Buffer.from("done")),
);

const pem = process.argv[2] === "tls" && readFileSync(`${process.env.HOME}/tls.pem`);
const credentials = pem
  ? grpc.ServerCredentials.createSsl(null, [{ private_key: pem, cert_chain: pem }])
  : grpc.ServerCredentials.createInsecure();
server.bindAsync(`${process.env.HOST ?? "127.0.0.1"}:${process.env.PORT}`, credentials, (error) => {
  if (error) throw error;
});

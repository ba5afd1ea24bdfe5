// A Fastify app that knows nothing of k8s-grace, and closes itself on SIGTERM.
const { setTimeout: sleep } = require("node:timers/promises");

const app = require("fastify")();
app.get("/ready", async () => "ready\n");
app.post("/work", () => sleep(20, "done\n"));
app.listen({ port: process.env.PORT, host: "127.0.0.1" });
process.once("SIGTERM", () => app.close());

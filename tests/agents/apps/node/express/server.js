// An Express app that knows nothing of k8s-grace, and has no SIGTERM handler.
const express = require("express");

const app = express();
app.get("/ready", (request, response) => response.send("ready\n"));
app.post("/work", (request, response) => setTimeout(() => response.send("done\n"), 20));
app.listen(process.env.PORT, process.env.HOST ?? "127.0.0.1");

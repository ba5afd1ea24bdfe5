// Answers whether a tracer is tracing the request, and what NODE_OPTIONS holds.
const { trace } = require("@opentelemetry/api");

const isTraced = () => Boolean(trace.getActiveSpan() ?? globalThis._ddtrace?.scope().active());

require("node:http")
  .createServer((request, response) => response.end(`${isTraced()} ${process.env.NODE_OPTIONS}`))
  .listen(process.env.PORT, "127.0.0.1");

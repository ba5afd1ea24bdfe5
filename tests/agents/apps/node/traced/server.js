// Answers whether OpenTelemetry is tracing the request.
const { trace } = require("@opentelemetry/api");

require("node:http")
  .createServer((request, response) => response.end(String(trace.getActiveSpan()?.isRecording())))
  .listen(process.env.PORT, "127.0.0.1");

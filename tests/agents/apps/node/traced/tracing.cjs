// For --require, as OpenTelemetry's own setup is.
const { HttpInstrumentation } = require("@opentelemetry/instrumentation-http");
const { NodeTracerProvider } = require("@opentelemetry/sdk-trace-node");

new NodeTracerProvider().register();
new HttpInstrumentation().enable();

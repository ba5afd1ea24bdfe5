// The Node agent, loaded by --require into every Node process of a container.
// An error that left this file would stop the app, so its syntax is that of any Node.
"use strict";

/** @param {unknown} cause */
function sayOff(cause) {
  console.error("k8s-grace: the agent is off: " + String(cause).split("\n")[0]);
}

// Only a process that serves says so: a probe or a tool must print nothing.
function sayTooOldOnListen() {
  var server = require("net").Server.prototype;
  var listen = server.listen;
  var said = false;
  server.listen = function () {
    if (!said) sayOff("it needs Node 18 or later");
    said = true;
    return Reflect.apply(listen, this, arguments);
  };
}

// The app sees the variable as it would without us. The loader gives each child the agent anew.
function restoreOptions() {
  var options = " " + (process.env.NODE_OPTIONS || "") + " ";
  var theirs = options.replace(" --require=" + __filename + " ", " ");
  if (theirs === options) return;
  if (theirs === " ") delete process.env.NODE_OPTIONS;
  else process.env.NODE_OPTIONS = theirs.slice(1, -1);
}

var directory = process.env.K8S_GRACE_AGENT_DIR;

try {
  restoreOptions();
  if (directory && parseInt(process.versions.node, 10) < 18) sayTooOldOnListen();
  else if (directory) require("./start.cjs").start(directory);
} catch (error) {
  sayOff(error);
}

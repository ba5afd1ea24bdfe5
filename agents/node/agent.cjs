// The Node agent, loaded by --require into every Node process of a container.
// An error that left this file would stop the app, so its syntax is that of any Node.
"use strict";

var directory = process.env.K8S_GRACE_AGENT_DIR;

if (directory) {
  try {
    if (parseInt(process.versions.node, 10) < 18) throw new Error("it needs Node 18 or later");
    require("./start.cjs").start(directory);
  } catch (error) {
    console.error("k8s-grace: the agent is off: " + String(error).split("\n")[0]);
  }
}

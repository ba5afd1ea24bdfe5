// What the agent does in every process. The rest is loaded only when a server listens.
"use strict";

const net = require("node:net");
const { guarded } = require("./log.cjs");

/** @param {string} directory */
function start(directory) {
  if (process.pid === 1) require("./batches.cjs").noteIntervals();
  const notice = guarded((/** @type {net.Server} */ server) => {
    // `http` and `https` have the first, and `http2` the second. Asking so loads none of them.
    if ("httpAllowHalfOpen" in server || "updateSettings" in server) {
      require("./servers.cjs").notice(server, directory);
    }
  });
  net.Server.prototype.listen = new Proxy(net.Server.prototype.listen, {
    apply(listen, server, args) {
      const result = Reflect.apply(listen, server, args);
      notice(server);
      return result;
    },
  });
}

module.exports = { start };

// What the agent does in every process. The rest is loaded only when a server listens.
"use strict";

const net = require("node:net");
const { guarded, log } = require("./log.cjs");

// Kubernetes leaves the webhook's reference as text when the container has no such variable.
const UNEXPANDED = "$(NODE_OPTIONS)";

/** @param {string} directory */
function start(directory) {
  dropUnexpandedReference();
  if (process.pid === 1 && require("node:worker_threads").isMainThread) {
    require("./sigterm.cjs").exitIfUnhandled();
  }

  const notice = guarded((/** @type {net.Server} */ server) =>
    require("./servers.cjs").notice(server, directory),
  );
  net.Server.prototype.listen = new Proxy(net.Server.prototype.listen, {
    apply(listen, server, args) {
      const result = Reflect.apply(listen, server, args);
      notice(server);
      return result;
    },
  });
}

// Node ignores every option after the reference, also those that a child process appends.
function dropUnexpandedReference() {
  const [before, ...after] = (process.env.NODE_OPTIONS ?? "").split(UNEXPANDED);
  if (after.length === 0) return;
  const ignored = after.join("").trim();
  process.env.NODE_OPTIONS = `${before.trim()} ${ignored}`.trim();
  if (ignored) {
    log(
      `Node ignored the options that were added to NODE_OPTIONS after ${UNEXPANDED}. ` +
        `Set NODE_OPTIONS in the container's env, even to ""`,
    );
  }
}

module.exports = { start };

"""A real HTTP server that misbehaves on request, and a fake API server with a scripted rollout."""

import json
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    served = 0  # on this connection

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers, self.body))
        self.server.behave(self)
        self.served += 1

    do_POST = do_PUT = do_DELETE = do_PATCH = do_GET

    def answer(self, status=200, body=b"ok", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.close_connection = True

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()
        self.hang_up()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serving(behave=Exchange.answer, tls=None):
    with Server(("127.0.0.1", 0), Exchange) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.behave, server.requests = behave, []
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def pod(name, stamp=None, ready=True, deleted=False, exit=None, owner="pay-abc", **container):
    state = {"terminated": exit} if exit else {"running": {}}
    status = {"name": "app", "image": "i", "imageID": "", "ready": ready, "restartCount": 0}
    return {
        "metadata": {
            "name": name,
            "uid": name,
            "resourceVersion": "1",
            "labels": {"app": "pay", "pod-template-hash": "abc"},
            "annotations": {RESTARTED_AT: stamp} if stamp else {},
            "ownerReferences": [
                {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": "r"}
            ],
            **({"deletionTimestamp": "2030-01-01T00:00:00Z"} if deleted else {}),
        },
        "spec": {"containers": [{"name": "app", "image": "i", **container}]},
        "status": {
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": [{**status, "state": state}],
        },
    }


class FakeApi:
    """deployment/pay, of one Pod. A restart replaces it, once `may_finish` is set."""

    def __init__(self):
        self.old_name = "pay-old"
        self.deployment = {
            "metadata": {"name": "pay", "generation": 1},
            "spec": {
                "replicas": 1,
                "selector": {"matchLabels": {"app": "pay"}},
                "strategy": {"rollingUpdate": {"maxSurge": 1}},
                "template": {"metadata": {"labels": {"app": "pay"}}},
            },
            "status": dict.fromkeys(
                "observedGeneration replicas updatedReplicas availableReplicas".split(), 1
            ),
        }
        self.services = []
        self.exit_code = 0
        self.new_annotations = {}
        self.forbidden = None  # a test of the request
        self.breaks_watch = False
        self.pods, self.events = None, []
        self.restarted, self.deleted, self.may_finish, self.gone, self.closed = (
            threading.Event() for _ in range(5)
        )
        self.may_finish.set()

    def __call__(self, exchange):
        if self.pods is None:
            self.pods = {self.old_name: pod(self.old_name), "x": pod("x", owner="pay-canary-abc")}
            if self.exit_code == 137:  # which is the kubelet's doing only as the grace period ends
                self.pods[self.old_name]["spec"]["terminationGracePeriodSeconds"] = 1
        url = urlsplit(exchange.path)
        query, resource = parse_qs(url.query), url.path.rpartition("/")[2]
        status, body = 200, self.deployment
        if self.forbidden and self.forbidden(exchange):
            status, body = 403, {"code": 403, "message": "it is forbidden"}
        elif "watch" in query:
            return self._watch(exchange, int(query["resourceVersion"][0]))
        elif resource in ("pods", "services"):
            items = list(self.pods.values()) if resource == "pods" else self.services
            body = {"metadata": {"resourceVersion": str(len(self.events))}, "items": items}
        elif resource != "pay" or not self.deployment["metadata"]["name"]:
            status, body = 404, {"code": 404, "message": f"{resource} not found"}
        elif exchange.command == "PATCH" and "dryRun" not in query:
            annotations = json.loads(exchange.body)["spec"]["template"]["metadata"]["annotations"]
            self.deployment["spec"]["template"]["metadata"]["annotations"] = annotations
            self.deployment["metadata"]["generation"] = 2
            self.restarted.set()
            threading.Thread(target=self._roll, args=(annotations[RESTARTED_AT],)).start()
        return exchange.answer(status, json.dumps(body).encode())

    def _watch(self, exchange, seen):
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        exchange.hang_up()
        while not self.closed.wait(0.01):
            if self.breaks_watch and self.restarted.is_set():
                self.breaks_watch = False
                return
            for event in self.events[seen:]:
                line = json.dumps(event).encode() + b"\n"
                exchange.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
                seen += 1

    def _emit(self, change, found):
        self.pods[found["metadata"]["name"]] = found
        if change == "DELETED":
            del self.pods[found["metadata"]["name"]]
        self.events.append({"type": change, "object": found})

    def _roll(self, stamp):
        new = pod("pay-new", stamp, readinessProbe={"tcpSocket": {"port": 80}})
        new["metadata"]["annotations"] |= self.new_annotations
        self._emit("ADDED", new)
        self._emit("MODIFIED", pod(self.old_name, deleted=True))
        self.deployment["status"]["observedGeneration"] = 2
        self.deleted.set()
        time.sleep(0.2)
        self.may_finish.wait()
        self._emit("DELETED", pod(self.old_name, deleted=True, exit={"exitCode": self.exit_code}))
        self.gone.set()


def kubeconfig(server, name="fake", user=None, **context):
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
        "clusters": [{"name": name, "cluster": {"server": server}}],
        "users": [{"name": name, "user": user or {}}],
    }

"""`k8s-grace status --watch` as a process, and a stand-in for the controllers and the kubelet."""

import copy
import json
import re
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from .manifests import deployment, pod
from .programs import ours, wait_for


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def reference_to(owner):
    named = {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **named, "controller": True}


class Stage:
    """One namespace of an API server that runs alone."""

    def __init__(self, server, namespace, **metadata):
        self.http, self.namespace = server.http, namespace
        body = {"metadata": {"name": namespace, **metadata}}
        self.http.post("/api/v1/namespaces", json=body).raise_for_status()

    def path(self, item):
        version, kind = item["apiVersion"], item["kind"].lower()
        root = "apis" if "/" in version else "api"
        return f"/{root}/{version}/namespaces/{self.namespace}/{kind}{'e' * (kind[-1] == 's')}s"

    def create(self, item, name=None, owner=None):
        item = copy.deepcopy(item)
        item["metadata"]["name"] = name or item["metadata"]["name"]
        if owner:
            item["metadata"]["ownerReferences"] = [reference_to(owner)]
        reply = self.http.post(self.path(item), json=item)
        assert reply.status_code == 201, reply.text
        return reply.json()

    def patch(self, item, patch, part=""):
        headers = {"Content-Type": "application/merge-patch+json"}
        path = f"{self.path(item)}/{item['metadata']['name']}{part}"
        reply = self.http.patch(path, content=json.dumps(patch), headers=headers)
        assert reply.is_success, reply.text
        return reply.json()

    def delete(self, item, **options):
        path = f"{self.path(item)}/{item['metadata']['name']}"
        return self.http.delete(path, params=options).raise_for_status().json()

    def run(self, item, name=None, owner=None, node=None, phase="Running"):
        """A Pod, on a node of its own unless one is named."""
        name = name or item["metadata"]["name"]
        stored = self.create(
            {**item, "spec": {**item["spec"], "nodeName": node or name}}, name, owner
        )
        return self.patch(stored, {"status": {"phase": phase}}, "/status")

    def deploy(self, name, *pods, node=None, **outer):
        """A Deployment, its ReplicaSet, and these Pods as NAME-0, NAME-1..."""
        top = self.create(deployment(outer={"replicas": len(pods), **outer}), name)
        middle = self.create(deployment(kind="ReplicaSet"), f"{name}-5d9c7b", top)
        started = [self.run(x, f"{name}-{at}", middle, node) for at, x in enumerate(pods)]
        return top, middle, started

    def stop(self, item, code=0, after=10, reason="Completed", remove=True, message=""):
        """Delete a Pod, and report its containers' end as a kubelet does."""
        metadata = self.delete(item)["metadata"]
        deadline = datetime.fromisoformat(metadata["deletionTimestamp"]).timestamp()
        at = deadline - metadata["deletionGracePeriodSeconds"] + after
        end = {"exitCode": code, "reason": reason, "finishedAt": stamp(at), "message": message}
        self.end(item, end)
        if remove:
            self.delete(item, gracePeriodSeconds=0)

    def end(self, item, terminated, **status):
        same = {"state": {"terminated": terminated}, "ready": False, "restartCount": 0}
        ends = [
            {"name": x["name"], "image": x["image"], **same} for x in item["spec"]["containers"]
        ]
        phase = "Failed" if terminated["exitCode"] else "Succeeded"
        status |= {"phase": phase, "containerStatuses": ends}
        self.patch(item, {"status": status}, "/status")

    def report(self, item, key, **states):
        """The states of its containers or init containers, by name."""
        same = {"image": "i", "ready": False, "restartCount": 0}
        entries = [{"name": name, **same, **state} for name, state in states.items()]
        self.patch(item, {"status": {key: entries}}, "/status")

    def inspect(self, item, words):
        """End the init step that looks at the image of the container "web"."""
        end = {"exitCode": 0, "message": f"k8s-grace: container=web {words}\n"}
        states = {"k8s-grace-inspect-web": {"state": {"terminated": end}}}
        self.report(item, "initContainerStatuses", **states)

    def fail_hook(self, item, ago=0):
        about = {key: item["metadata"][key] for key in ("namespace", "name", "uid")}
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": f"{about['name']}.{ago}"},
            "involvedObject": {**about, "kind": "Pod", "fieldPath": "spec.containers{web}"},
            "reason": "FailedPreStopHook",
            "lastTimestamp": stamp(time.time() - ago),
        }
        self.create(event)

    def bare(self, name, item=None):
        return self.run(item or pod(), name)


class Watcher:
    def __init__(self, process, out, err):
        self.process, self._out, self._err = process, out, err

    @property
    def said(self):
        return self._err.read_text()

    def lines(self):
        return self._out.read_text().split("\n")[:-1]

    def stops(self, count=0):
        """The JSON lines, once there are this many."""

        def enough():
            assert not self.process.poll(), self.said
            return len(self.lines()) >= count

        wait_for(enough, f"{count} stops")
        return [json.loads(line) for line in self.lines()]

    def scrape(self):
        port = re.search(r"metrics on port (\d+)", self.said)[1]
        return httpx2.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text

    def series(self, name, by, **labels):
        """The values of a metric's series that have these labels, by one more label."""
        return {
            sample.labels[by]: sample.value
            for family in text_string_to_metric_families(self.scrape())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        }


@contextmanager
def watching(directory, *flags, start=None):
    """`start` is a whole cluster's, for a watcher that must run beside it."""
    out, err = directory / "stops", directory / "said"
    command = [ours("k8s-grace"), "status", "--watch", *map(str, flags)]
    with out.open("w") as stdout, err.open("w") as stderr:
        streams = {"stdout": stdout, "stderr": stderr}
        with (
            start(*command, **streams) if start else subprocess.Popen(command, **streams) as process
        ):
            watcher = Watcher(process, out, err)

            def has_begun():
                assert process.poll() is None, watcher.said
                return "Watching for Pods" in watcher.said

            try:
                wait_for(has_begun, "the watcher")
                yield watcher
            finally:
                process.kill()

"""A real etcd and kube-apiserver on loopback."""

import os
import select
import signal
import ssl
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx2
import yaml

from . import ROOT
from .programs import conda_bin, unavailable, wait_for

CURRENT = "1.34.3"
WITHOUT_NATIVE_SLEEP = "1.29.4"
TESTCLUSTER = ROOT / "tests/cluster/testcluster"


def binaries(version):
    """The directory with etcd, kube-apiserver and kubectl. The user's serves as the current one."""
    if version == CURRENT and (given := os.environ.get("KUBEBUILDER_ASSETS")):
        return Path(given)
    packages = ("etcd", f"kubernetes-server={version}", f"kubernetes-client={version}")
    return conda_bin(f"kubernetes-{version}", *packages) or unavailable(
        f"needs Kubernetes {version}: install micromamba, or set KUBEBUILDER_ASSETS to a "
        "directory with etcd, kube-apiserver and kubectl"
    )


class ApiServer:
    def __init__(self, state, programs):
        self._state = state
        self.kubeconfig = state / "kubeconfig"
        self.ca = state / "pki/ca.crt"
        self._kubectl = [programs / "kubectl", "--kubeconfig", self.kubeconfig]
        self._kubectl += ["--cache-dir", state / "kubecache"]
        tls = ssl.create_default_context(cafile=self.ca)
        tls.load_cert_chain(state / "pki/admin.crt", state / "pki/admin.key")
        url = yaml.safe_load(self.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        self.http = httpx2.Client(base_url=url, verify=tls, trust_env=False, timeout=60)

    def kubectl(self, *arguments, stdin=None):
        return subprocess.run([*self._kubectl, *arguments], input=stdin, capture_output=True)

    def apply(self, objects, *flags):
        text = yaml.safe_dump_all(objects).encode()
        done = self.kubectl("apply", "--filename", "-", *flags, stdin=text)
        assert done.returncode == 0, done.stderr.decode()
        return done.stderr.decode()

    def as_in_a_pod(self, directory, namespace, account):
        """Write the service account's files, and return the variables that name this server."""
        token = self.kubectl("create", "token", account, "--namespace", namespace)
        assert token.returncode == 0, token.stderr.decode()
        (directory / "token").write_bytes(token.stdout)
        (directory / "ca.crt").write_bytes(self.ca.read_bytes())
        url = self.http.base_url
        return {"KUBERNETES_SERVICE_HOST": url.host, "KUBERNETES_SERVICE_PORT": str(url.port)}

    def kubeconfig_for(self, path, namespace, account):
        """Write one that has only a service account's rights."""
        request = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        token = self.http.post(request, json={}).raise_for_status().json()["status"]["token"]
        config = yaml.safe_load(self.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": token}
        path.write_text(yaml.safe_dump(config))
        return path

    def _process(self):
        pid = int((self._state / "pid/kube-apiserver").read_text().split()[0])
        return pid, Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]

    def restart(self):
        """Kill the API server and start it again, on the same port and the same etcd."""
        pid, command = self._process()
        program = os.readlink(f"/proc/{pid}/exe")
        ended = os.pidfd_open(pid)
        signal.pidfd_send_signal(ended, signal.SIGKILL)
        select.select([ended], [], [])
        os.close(ended)
        with (self._state / "log/kube-apiserver.log").open("ab") as log:
            self._restarted = process = subprocess.Popen(
                command, executable=program, env={}, stdout=log, stderr=log
            )
        started = Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2].split()[19]
        (self._state / "pid/kube-apiserver").write_text(f"{process.pid} {started}\n")  # for `down`

        def is_ready():
            assert process.poll() is None
            try:
                return self.http.get("/readyz").is_success
            except httpx2.TransportError:
                return False

        wait_for(is_ready, "the API server", seconds=90)

    def forget_history(self):
        """Compact etcd, after which every earlier resourceVersion has expired."""
        command = self._process()[1]
        etcd = command[command.index("--etcd-servers") + 1]
        now = self.http.get("/api/v1/namespaces?limit=1").json()["metadata"]["resourceVersion"]
        compaction = {"revision": now, "physical": True}
        httpx2.post(f"{etcd}/v3/kv/compaction", json=compaction, trust_env=False).raise_for_status()

    def create_namespace(self, name, labels=None):
        namespace = {"metadata": {"name": name, "labels": labels or {}}}
        self.http.post("/api/v1/namespaces", json=namespace).raise_for_status()

    def try_pod(self, pod, namespace):
        """Send a Pod through admission and validation, and store nothing."""
        return self.http.post(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", json=pod)


@contextmanager
def api_server(version=CURRENT, flags=()):
    programs = binaries(version)
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch) / "state"
        env = {**os.environ, "TESTCLUSTER_STATE": str(state), "TESTCLUSTER_BIN": str(programs)}
        env["TESTCLUSTER_APISERVER_FLAGS"] = " ".join(flags)
        subprocess.run([TESTCLUSTER, "up", "--control-plane-only"], env=env, check=True)
        try:
            server = ApiServer(state, programs)
            with server.http:
                yield server
        finally:
            subprocess.run([TESTCLUSTER, "down"], env=env, check=True)

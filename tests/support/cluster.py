"""A whole cluster, with a kubelet, and this project installed in it.

    with whole_cluster() as cluster:
        cluster.python_image("localhost/app:1", "python3", "/app/main.py", files={"app": source})
        with installed(cluster):
            cluster.apply(manifest)

The cluster is a new one from tests/cluster/testcluster, unless the user names another:

    E2E_CONTEXT      the context to use; the current one is never taken
    E2E_KUBECONFIG   the file that holds it; neither KUBECONFIG nor ~/.kube/config is read
    E2E_LOAD_IMAGE   a command that loads the image archive given as its last argument
"""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import yaml

from . import ROOT
from .agents import image_files
from .apiserver import TESTCLUSTER
from .chart import CHART
from .images import project_layers, write_layer
from .programs import need, unavailable, wait_for

NAMESPACE = "k8s-grace"
INSTALL_YAML = ROOT / "manifests/install.yaml"
_USER = "65532:65532"  # as in both Dockerfiles
_NAMED_BY = ("E2E_CONTEXT", "E2E_KUBECONFIG", "E2E_LOAD_IMAGE")


class Cluster:
    """`http` speaks to the API server as its administrator."""

    def __init__(self, scratch, env, context, load_image=None):
        self.scratch, self.env, self.context = scratch, env, context
        self.is_ours = load_image is None
        self.has_webhook_image = False
        self._load_image = load_image
        socket = httpx2.HTTPTransport(uds=str(scratch / "api.sock"))
        self.http = httpx2.Client(base_url="http://localhost", transport=socket, timeout=60)

    def command(self, *arguments):
        """A command line that, given `env`, runs where Pods and Services can be reached."""
        return [*map(str, [TESTCLUSTER, "exec", *arguments] if self.is_ours else arguments)]

    def run(self, *arguments, stdin=None, check=True):
        command = self.command(*arguments)
        done = subprocess.run(command, env=self.env, input=stdin, capture_output=True, text=True)
        assert not (check and done.returncode), f"{shlex.join(command)}\n{done.stdout}{done.stderr}"
        return done

    @contextmanager
    def start(self, *arguments, **options):
        """A command in the background, ended on the way out together with its children."""
        command = self.command(*arguments)
        with subprocess.Popen(command, env=self.env, start_new_session=True, **options) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", "--context", self.context, *arguments, **options)

    def helm(self, *arguments, **options):
        return self.run(need("helm"), "--kube-context", self.context, *arguments, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output", "json").stdout)

    def apply(self, manifest, namespace=None):
        """Apply YAML text, or one object."""
        text = manifest if isinstance(manifest, str) else json.dumps(manifest)
        where = ["--namespace", namespace] if namespace else []
        return self.kubectl("apply", *where, "--filename", "-", stdin=text)

    def image(self, name, layers, *entrypoint, user="", variables=()):
        """Load an image whose layers are these directories, with `variables` as its ENV."""
        arguments = [name, ":".join(map(str, layers)), *entrypoint]
        env = self.env | {"IMAGE_USER": user, "IMAGE_ENV": "\n".join(variables)}
        if self.is_ours:
            subprocess.run([TESTCLUSTER, "image", *arguments], env=env, check=True)
            return
        with tempfile.NamedTemporaryFile(dir=self.scratch, suffix=".tar") as archive:
            pack = [sys.executable, TESTCLUSTER.with_name("mkimage.py"), *arguments]
            subprocess.run(pack, env=env, stdout=archive, check=True)
            self.run(*shlex.split(self._load_image), archive.name)

    def python_image(self, name, *entrypoint, files=None, **options):
        """Load an image of Python, this project and its dependencies, with no shell or `sleep`.

        `files` maps further paths in the image to text, or to a file or directory to copy.
        """
        layers = project_layers(self.scratch)
        with tempfile.TemporaryDirectory(dir=self.scratch) as extra:
            write_layer(Path(extra), files or {})
            self.image(name, [*layers, extra] if files else layers, *entrypoint, **options)


@contextmanager
def whole_cluster():
    with tempfile.TemporaryDirectory(prefix="e2e-") as directory:
        scratch = Path(directory)
        make = _named if any(map(os.environ.get, _NAMED_BY)) else _disposable
        with make(scratch) as cluster, cluster.http:
            socket = scratch / "api.sock"
            proxy = ["kubectl", "--context", cluster.context, "proxy", "--unix-socket", socket]
            with cluster.start(*proxy, stdout=subprocess.DEVNULL):
                wait_for(socket.exists, "kubectl proxy")
                yield cluster


@contextmanager
def _named(scratch):
    missing = [name for name in _NAMED_BY if not os.environ.get(name)]
    assert not missing, f"to use a cluster of your own, also set {' and '.join(missing)}"
    context, kubeconfig, load_image = (os.environ[name] for name in _NAMED_BY)
    yield Cluster(scratch, {**os.environ, "KUBECONFIG": kubeconfig}, context, load_image)


@contextmanager
def _disposable(scratch):
    if os.geteuid() or not Path("/sys/fs/cgroup/memory").is_dir():
        unavailable(f"the test cluster needs root and cgroup v1; or set {', '.join(_NAMED_BY)}")
    env = {**os.environ, "TESTCLUSTER_STATE": str(scratch / "state")}
    subprocess.run([TESTCLUSTER, "install"], env=env, check=True)
    try:
        subprocess.run([TESTCLUSTER, "up"], env=env, check=True)
        yield Cluster(scratch, env, "test")
    finally:
        subprocess.run([TESTCLUSTER, "down"], env=env, check=True)


def load_webhook_image(cluster):
    """Load the working tree under the name that the manifests give the image."""
    if not cluster.has_webhook_image:
        repository = yaml.safe_load((CHART / "values.yaml").read_text())["image"]["repository"]
        tag = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
        cluster.python_image(f"{repository}:{tag}", "k8s-grace-webhook", user=_USER)
        cluster.has_webhook_image = True


def load_agents_image(cluster, *runtimes):
    """Load the image of these runtimes' agents, and return the chart's values that name it."""
    with tempfile.TemporaryDirectory(dir=cluster.scratch) as root:
        files = {f"agents/{name}": source for name, source in image_files(*runtimes).items()}
        write_layer(Path(root), files)
        cluster.image("localhost/k8s-grace-agents:1", [root], "/agents/hook", user=_USER)
    return "agents.image.repository=localhost/k8s-grace-agents", "agents.image.tag=1"


def install(cluster, *values, plain=False):
    """Install or upgrade the chart with `values` ("delay=5"), or else apply install.yaml."""
    load_webhook_image(cluster)
    if plain:
        cluster.kubectl("apply", "--filename", INSTALL_YAML)
    else:
        release = ["k8s-grace", CHART, "--namespace", NAMESPACE, "--create-namespace"]
        cluster.helm("upgrade", "--install", *release, *(f"--set={value}" for value in values))
    status = ["rollout", "status", "deployment/k8s-grace", "--timeout=120s"]
    if cluster.kubectl("--namespace", NAMESPACE, *status, check=False).returncode:
        pods = cluster.kubectl("--namespace", NAMESPACE, "describe", "pods").stdout
        raise AssertionError(f"the webhook did not become ready\n{pods}{webhook_log(cluster)}")
    if "namespaces.optIn=true" not in values:
        wait_until_called(cluster)


def wait_until_called(cluster, namespace="default"):
    """A ready replica is not reached until kube-proxy has caught up with it."""
    name = f"probe-{uuid.uuid4()}"
    pod = {"metadata": {"name": name}, "spec": {"containers": [{"name": "app", "image": "app"}]}}

    def called():
        cluster.http.post(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", json=pod)
        return name in webhook_log(cluster)

    wait_for(called, "the API server to reach the webhook")


def uninstall(cluster, plain=False):
    """Returns once the webhook is out of the path of new Pods. Its own may still be draining."""
    if plain:
        cluster.kubectl("delete", "--filename", INSTALL_YAML, "--ignore-not-found")
    else:
        cluster.helm("uninstall", "k8s-grace", "--namespace", NAMESPACE, "--ignore-not-found")


def webhook_pods(cluster):
    ours = {"labelSelector": "app.kubernetes.io/name=k8s-grace"}
    return cluster.http.get(f"/api/v1/namespaces/{NAMESPACE}/pods", params=ours).json()["items"]


def webhook_log(cluster):
    logs = ["logs", "--selector=app.kubernetes.io/name=k8s-grace", "--tail=-1"]
    return cluster.kubectl("--namespace", NAMESPACE, *logs, check=False).stdout


@contextmanager
def installed(cluster, *values, plain=False):
    try:
        install(cluster, *values, plain=plain)
        yield
    finally:
        uninstall(cluster, plain)

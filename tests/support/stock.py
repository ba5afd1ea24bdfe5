"""Unmodified apps as images with no shell, and Pods for them under the restricted profile."""

import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from . import ROOT, runtimes, spring
from .agents import cached
from .images import write_layer
from .programs import need, unavailable

PORT = 8080
_JAVA_MODULES = (
    "java.se,jdk.httpserver,jdk.unsupported,jdk.management,jdk.net,jdk.crypto.ec,jdk.zipfs"
)


JEMALLOC = next(Path("/usr/lib").glob("*/libjemalloc.so.2"), None)


class Stock(NamedTuple):
    """Each answers POST /work, or its protocol's like, in about 20 ms.

    Its image has the command as its entry point, and sets its runtime's variable, as many do.
    """

    image: str
    command: list[str]
    ready: str = "/ready"  # "" for a server that does not speak HTTP/1


def express(cluster, shell=False):
    return node_app(cluster, "express", shell=shell)


def node_app(cluster, name, ready="/ready", shell=False):
    if not JEMALLOC:
        unavailable("needs jemalloc: apt-get install libjemalloc2")
    node = Path(runtimes.node("18"))
    files = {"app": runtimes.node_app(name), "nodejs/bin/node": node, str(JEMALLOC): JEMALLOC}
    # conda's Node looks for its libraries beside itself.
    for path, library in _libraries(node, JEMALLOC).items():
        files[path.replace(str(node.parents[1]), "/nodejs")] = library
    files |= _shell() if shell else {}
    command = ["/nodejs/bin/node", "/app/server.js"]
    variables = ["NODE_OPTIONS=--max-old-space-size=200", f"LD_PRELOAD={JEMALLOC}"]
    return Stock(_load(cluster, name, files, command, variables), command, ready)


def python_app(cluster, name, *arguments, ready="/ready"):
    """It cannot start without its image's PYTHONPATH."""
    image, command = f"localhost/{name}:1", ["python3", *arguments]
    files = {"app": runtimes.python_project(name)}
    cluster.python_image(image, *command, files=files, variables=["PYTHONPATH=/app"])
    return Stock(image, command, ready)


def flask(cluster):
    serve = ["-m", "gunicorn", "--workers=2", "--threads=4", f"--bind=0.0.0.0:{PORT}", "app:app"]
    # With its default of 2 s it closes a proxy's idle connections, rollout or not.
    return python_app(cluster, "flask", *serve, "--keep-alive=75")


def java_app(cluster, name, app, *arguments, ready="", options=spring.QUICK, shell=False):
    jre = cluster.scratch / "jre-layer"
    if not jre.exists():
        home = jre / "jre"
        link = [spring.jdk("jlink"), "--add-modules", _JAVA_MODULES, "--output", home]
        subprocess.run(link, check=True)
        subprocess.run([home / "bin/java", "-Xshare:dump"], check=True, capture_output=True)
        needed = _libraries(home / "bin/java", *home.glob("lib/**/*.so"))
        write_layer(jre, {k: v for k, v in needed.items() if not v.is_relative_to(jre)})
    command = ["/jre/bin/java", "-cp", "/app/*", app.main, *arguments]
    variables = [f"JAVA_TOOL_OPTIONS={' '.join(options)}", "_JAVA_OPTIONS=-Duser.home=/tmp"]
    files = {"app": app.directory} | (_shell() if shell else {})
    return Stock(_load(cluster, name, files, command, variables, jre), command, ready)


def spring_app(cluster, name, app, **options):
    probes = "--management.endpoint.health.probes.enabled=true"
    return java_app(cluster, name, app, probes, ready=spring.READINESS, **options)


def go_app(cluster, shell=False):
    """One static program, with no runtime beside it."""

    def build(source, out):
        command = [need("go", "golang-go"), "build", "-o", out / "server", "main.go"]
        subprocess.run(command, cwd=source, env=os.environ | {"CGO_ENABLED": "0"}, check=True)

    files = {"app": cached("go-server", ROOT / "examples/recipes/go", build)}
    files |= _shell() if shell else {}
    quick = [] if shell else ["K8S_GRACE_DELAY=1"]  # behind a shell, it never sees SIGTERM
    image = _load(cluster, "go", files, ["/app/server"], quick)
    return Stock(image, ["/app/server"], "/healthz/ready")


def _shell():
    return {"bin/sh": Path("/bin/dash"), **_libraries("/bin/dash")}


def _libraries(*programs):
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {os.path.normpath(name): Path(name) for name in re.findall(r"(/\S+) \(0x", listed)}


def _load(cluster, name, files, entrypoint, variables, *below):
    with tempfile.TemporaryDirectory(dir=cluster.scratch) as root:
        write_layer(Path(root), files)
        cluster.image(f"localhost/{name}:1", [*below, root], *entrypoint, variables=variables)
    return f"localhost/{name}:1"


def pod_spec(app, *arguments, **variables):
    check = (
        {"httpGet": {"path": app.ready, "port": PORT}}
        if app.ready
        else {"tcpSocket": {"port": PORT}}
    )
    variables = {"HOST": "0.0.0.0", "PORT": str(PORT), **variables}
    container = {
        "name": "app",
        "image": app.image,
        "args": list(arguments),
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "ports": [{"containerPort": PORT}],
        "readinessProbe": check | {"periodSeconds": 1, "timeoutSeconds": 5},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    user = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
    return {
        "containers": [container],
        "securityContext": user,
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }


def under_a_shell(app, **variables):
    """A Pod whose PID 1 passes no signal on. The image must have been made with a shell."""
    spec = pod_spec(app, **variables)
    spec["containers"][0]["command"] = ["/bin/sh", "-c", f"{shlex.join(app.command)}; exit"]
    return spec

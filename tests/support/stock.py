"""Unmodified apps as images with no shell, and Pods for them under the restricted profile."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from . import runtimes, spring
from .images import write_layer

PORT = 8080
_JAVA_MODULES = "java.se,jdk.unsupported,jdk.management,jdk.net,jdk.crypto.ec,jdk.zipfs"


class Stock(NamedTuple):
    """Each answers POST /work in about 20 ms."""

    runtime: str
    image: str
    command: list[str]
    ready: str = "/ready"


def express(cluster):
    node = Path(runtimes.node("18"))
    files = {"app": runtimes.express_app(), str(node): node, **_libraries(node)}
    image = _load(cluster, "express", files)
    return Stock("node", image, [str(node), "/app/server.js"])


def flask(cluster):
    cluster.python_image("localhost/flask:1", files={"app": runtimes.flask_app()})
    # Python looks in its working directory first, which is where this gunicorn is.
    serve = ["-m", "gunicorn", "--workers=2", "--threads=4", f"--bind=0.0.0.0:{PORT}", "app:app"]
    # With its default of 2 s it closes a proxy's idle connections, rollout or not.
    return Stock("python", "localhost/flask:1", ["python3", *serve, "--keep-alive=75"])


def spring_app(cluster, name, app):
    jre = cluster.scratch / "jre-layer"
    if not jre.exists():
        home = jre / "jre"
        link = [spring.jdk("jlink"), "--add-modules", _JAVA_MODULES, "--output", home]
        subprocess.run(link, check=True)
        subprocess.run([home / "bin/java", "-Xshare:dump"], check=True, capture_output=True)
        needed = _libraries(home / "bin/java", *home.glob("lib/**/*.so"))
        write_layer(jre, {k: v for k, v in needed.items() if not v.is_relative_to(jre)})
    image = _load(cluster, name, {"app": app.directory}, jre)
    command = ["/jre/bin/java", *spring.QUICK, "-cp", "/app/*", app.main]
    probes = "--management.endpoint.health.probes.enabled=true"
    return Stock("java", image, [*command, probes], spring.READINESS)


def _libraries(*programs):
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {os.path.normpath(name): Path(name) for name in re.findall(r"(/\S+) \(0x", listed)}


def _load(cluster, name, files, *below):
    with tempfile.TemporaryDirectory(dir=cluster.scratch) as root:
        write_layer(Path(root), files)
        cluster.image(f"localhost/{name}:1", [*below, root])
    return f"localhost/{name}:1"


def pod_spec(app, *arguments):
    container = {
        "name": "app",
        "image": app.image,
        "command": [*app.command, *arguments],
        "workingDir": "/app",
        "env": [{"name": "HOST", "value": "0.0.0.0"}, {"name": "PORT", "value": str(PORT)}],
        "ports": [{"containerPort": PORT}],
        "readinessProbe": {
            "httpGet": {"path": app.ready, "port": PORT},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
        },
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

"""The agents, built from the working tree, and a container's worth of them on loopback."""

import hashlib
import os
import shutil
import subprocess

from filelock import FileLock

from . import ROOT
from .programs import CACHE, need

AGENTS = ROOT / "agents"
_NOT_SOURCE = ("target", "node_modules", "__pycache__")


def cached(name, source, build):
    """A directory that `build(copy, directory)` fills, once for each state of `source`."""
    digest = hashlib.sha256()
    for path in sorted(source.rglob("*")):
        relative = path.relative_to(source)
        if path.is_file() and not set(relative.parts).intersection(_NOT_SOURCE):
            digest.update(bytes(relative) + path.read_bytes())
    home = CACHE / "built" / f"{name}-{digest.hexdigest()[:12]}"
    home.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{home}.lock"):
        if not (home / ".complete").exists():
            shutil.rmtree(home, ignore_errors=True)
            shutil.copytree(source, home / "source", ignore=shutil.ignore_patterns(*_NOT_SOURCE))
            (home / "out").mkdir()
            build(home / "source", home / "out")
            shutil.rmtree(home / "source")
            (home / ".complete").touch()
    return home / "out"


def built_hook(architecture=""):
    go = need("go", "golang-go")

    def build(source, out):
        command = [go, "build", "-trimpath", "-ldflags=-s -w", "-o", out / "hook", "."]
        env = os.environ | {"CGO_ENABLED": "0", "GOARCH": architecture}
        subprocess.run(command, cwd=source, env=env, check=True)

    return cached(f"hook{architecture}", AGENTS / "hook", build) / "hook"


def maven(source, *arguments):
    command = [need("mvn", "maven"), "--batch-mode", "--quiet", *map(str, arguments)]
    options = f"-XX:TieredStopAtLevel=1 -XX:+UseSerialGC {os.environ.get('MAVEN_OPTS', '')}"
    with FileLock(CACHE / "maven.lock"):  # Two that download one file spoil it for each other.
        subprocess.run(command, cwd=source, env=os.environ | {"MAVEN_OPTS": options}, check=True)


def built_jar():
    def build(source, out):
        maven(source, "package")
        shutil.copy(source / "target/agent.jar", out)

    return cached("java-agent", AGENTS / "java", build) / "agent.jar"


def image_files(*runtimes):
    """What the Dockerfile puts under /agents: the hook, and these runtimes' agents."""
    files = {"hook": built_hook()}
    if "java" in runtimes:
        files["java/agent.jar"] = built_jar()
    for runtime, pattern in ("node", "*.cjs"), ("python", "**/*.py"):
        for path in (AGENTS / runtime).glob(pattern) if runtime in runtimes else ():
            files[str(path.relative_to(AGENTS))] = path
    return files


class Volume:
    """The Pod's volume as one container sees it, filled by the hook's own `install`."""

    def __init__(self, directory, runtime):
        image, self.path = directory / "image", directory / "k8s-grace"
        for name, source in image_files(runtime).items():
            (image / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, image / name)
        self.path.mkdir()
        subprocess.run([image / "hook", "install", self.path], check=True)
        self.runtime, self.state = runtime, self.path / "state/app"
        loaders = {
            "java": {"_JAVA_OPTIONS": f"-javaagent:{self.path}/java/agent.jar"},
            "node": {"NODE_OPTIONS": f"--require {self.path}/node/agent.cjs"},
            "python": {"PYTHONPATH": f"{self.path}/python"},
        }
        self.env = {"K8S_GRACE_AGENT_DIR": str(self.state), **loaders.get(runtime, {})}

    def hook_command(self, delay, drain):
        flags = [f"--runtime={self.runtime}", f"--delay={delay}", f"--drain={drain}"]
        return [self.path / "hook", "leave", *flags]

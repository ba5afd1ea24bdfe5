"""The agents, built from the working tree, and a container's worth of them on loopback."""

import hashlib
import os
import shutil
import subprocess
from contextlib import nullcontext

from filelock import FileLock

from . import ROOT
from .programs import CACHE, need

AGENTS = ROOT / "agents"
RUNTIMES = ("java", "node", "python")
_BUILT_WITH = {
    "hook": {"go": "golang-go"},
    "loader": {"go": "golang-go", "gcc": "gcc"},
    "java": {"mvn": "maven"},
}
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


def maven(source, *arguments):
    command = [need("mvn", "maven"), "--batch-mode", "--quiet", *map(str, arguments)]
    options = f"-XX:TieredStopAtLevel=1 -XX:+UseSerialGC {os.environ.get('MAVEN_OPTS', '')}"
    with FileLock(CACHE / "maven.lock"):  # Two that download one file spoil it for each other.
        subprocess.run(command, cwd=source, env=os.environ | {"MAVEN_OPTS": options}, check=True)


def built(part, architecture=""):
    """What `make agents` builds of one part, which is a folder of agents/."""
    for program, package in _BUILT_WITH.get(part, {}).items():
        need(program, package)

    def build(source, out):
        source.rename(source.with_name(part))
        source.mkdir()
        command = ["make", "--silent", "-f", AGENTS / "Makefile", part, f"OUT={out}"]
        command += [f"ARCH={architecture}"] * bool(architecture)
        with FileLock(CACHE / "maven.lock") if part == "java" else nullcontext():
            subprocess.run(command, cwd=source.parent, check=True)
        shutil.rmtree(source.with_name(part))

    recipe = hashlib.sha256((AGENTS / "Makefile").read_bytes()).hexdigest()[:6]
    return cached(f"agents-{part}{architecture}-{recipe}", AGENTS / part, build)


def built_jar():
    return built("java") / "java/agent.jar"


def image_files(*runtimes, architecture=""):
    """What the image has at /agents, with the agents of these runtimes. "auto" stands for all."""
    chosen = [name for name in RUNTIMES if name in runtimes or "auto" in runtimes]
    trees = [built("hook", architecture), built("loader", architecture), *map(built, chosen)]
    paths = ((tree, path) for tree in trees for path in tree.rglob("*") if path.is_file())
    return {str(path.relative_to(tree)): path for tree, path in paths}


class Volume:
    """The Pod's volume as one container sees it, filled by the hook's own two init steps."""

    def __init__(self, directory, runtime):
        image, self.path = directory / "image", directory / "k8s-grace"
        for name, source in image_files(runtime).items():
            (image / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, image / name)
        self.path.mkdir()
        subprocess.run([image / "hook", "install", self.path], check=True)
        self.runtime, self.state = runtime, self.path / "state/app"
        self.message = directory / "termination-log"
        self.env = {"K8S_GRACE_AGENT_DIR": str(self.state), "K8S_GRACE_MESSAGE_PATH": ""}
        inspect = [self.path / "hook", "inspect", f"--runtime={runtime}"]
        subprocess.run(inspect, env=self.env, check=True, stdout=subprocess.DEVNULL)
        self.message.touch()
        self.env["K8S_GRACE_MESSAGE_PATH"] = str(self.message)
        self.env["LD_PRELOAD"] = f"{self.path}/loader.so"

    def hook_command(self, delay, drain):
        flags = [f"--runtime={self.runtime}", f"--delay={delay}", f"--drain={drain}"]
        return [self.path / "hook", "leave", *flags]

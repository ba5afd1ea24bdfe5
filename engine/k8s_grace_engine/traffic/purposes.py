"""What a container is for, as far as its command line, its image and its name show."""

import re
from functools import lru_cache
from itertools import dropwhile, pairwise
from typing import Literal

from ..hooks.argv import SHELLS, WRAPPERS
from ..model.ports import is_side_port, words_in
from ..model.workload import Container

# "server": it declares no port, and yet it listens for callers. "": nothing shows.
Purpose = Literal[
    "", "server", "worker", "controller", "idle", "load", "exporter", "agent", "helper"
]

_LONGEST_LINE = 4096
_WRAPPERS = {*SHELLS, *WRAPPERS, "exec", "while", "until", "do", "then", "if"}
# What a Pod that is only there to be entered, or to hold a volume, runs.
_IDLE_PROGRAMS = {
    *("sleep", "tail", "cat", "pause", "true", ":", "echo", "date", "trap", "wait", "touch"),
    *("printenv", "ls", "df", "hostname", "set", "done", "fi", "for", "read"),
}
_IDLE_IMAGES = {
    *("busybox", "alpine", "ubuntu", "debian", "centos", "fedora", "pause"),
    *("netshoot", "dnsutils", "jessie-dnsutils", "toolbox"),
}
_CALLERS = {"curl", "wget", "wrk", "wrk2", "k6", "hey", "ab", "vegeta", "siege", "ghz", "jmeter"}
_LOAD_NAMES = ("loadgen", "loadtest", "trafficgen", "gatling")
# Queue workers beyond those in the table of servers: a program, or two words in a row.
_WORKER_PROGRAMS = {
    *("dramatiq", "huey_consumer", "huey_consumer.py", "arq", "rqworker"),
    *("shoryuken", "good_job", "resque-pool"),
}
_WORKER_PHRASES = {
    *[(program, "worker") for program in ("rq", "taskiq", "celery")],
    *[("manage.py", task) for task in ("rqworker", "qcluster", "run_huey", "rundramatiq")],
    *[("artisan", task) for task in ("queue:work", "queue:listen", "horizon")],
    *[
        (runner, task)
        for runner in ("rake", "rails")
        for task in ("resque:work", "jobs:work", "solid_queue:start", "sneakers:run")
    ],
    ("console", "messenger:consume"),
}
_SERVER_WORDS = {"serve", "server", "runserver", "http.server"}
_PORT_VARIABLES = ("PORT", "SERVER_PORT", "HTTP_PORT", "GRPC_PORT", "LISTEN_PORT")
_CONTROLLER_ENDINGS = ("controller", "operator", "controllermanager", "provisioner")
_EXPORTER_ENDINGS = ("exporter", "metrics")
_HELPER_ENDINGS = (
    *("rbacproxy", "reloader", "configmapreload", "livenessprobe"),
    *("csiregistrar", "driverregistrar"),
)
_AGENT_WORDS = {
    *("agent", "csi", "cni", "calico", "cilium", "flannel", "plugin", "fluentd", "fluent"),
    *("fluentbit", "filebeat", "metricbeat", "promtail", "falco", "cadvisor"),
}

Command = list[str]  # from its program on, each word without its directory


def purpose_of(container: Container) -> Purpose:
    if container.shutdown.is_queue_worker:
        return "worker"
    commands = _commands(container)
    if commands and (purpose := _by_commands(container, commands)):
        return purpose
    if elects_a_leader(container) or "WATCH_NAMESPACE" in container.env:
        return "controller"
    image = container.image_name
    if image in _IDLE_IMAGES and not commands:
        return "idle"
    purpose = _by_name(container.name[:64], image)
    # A name is the weakest sign, and many an app is called a controller or an agent.
    if purpose in ("", "controller", "agent") and not container.ports:
        return "server" if _listens(container, commands) else purpose
    return purpose


def _commands(container: Container) -> list[Command]:
    """The simple commands in its command line. A rough reading, which need only know a few."""
    if not (container.command or container.args):
        return []
    line = " ".join([*container.command, *container.args])
    if len(line) > _LONGEST_LINE:
        return [["script"]]
    line = re.sub(r"[0-9]?>&[0-9]|(?m:(^| )#.*)|\\\n", " ", line)
    parts = [part.split() for part in re.split(r"[;&|\n]|\$\(|`", line) if part.strip()]
    if not container.command and not re.fullmatch(r"[\w/.]+", container.args[0]):
        return [["entrypoint", *line.split()]]  # they are for the image's own program
    commands = []
    for part in parts:
        words = [word.strip("'\"()").rpartition("/")[2] for word in part]
        if command := list(dropwhile(_leads_up, words)):
            commands.append(command)
        elif SHELLS.intersection(words):
            # Alone, a shell waits for its terminal. After a pipe it runs what it is fed.
            commands.append(["read" if len(parts) == 1 else "script"])
    return commands


def _leads_up(word: str) -> bool:
    return word in _WRAPPERS or word[:1] in ("", "-") or "=" in word


def _by_commands(container: Container, commands: list[Command]) -> Purpose:
    working = [command for command in commands if command[0] not in _IDLE_PROGRAMS]
    if not working:
        return "idle"
    if all(command[0] in _CALLERS for command in working):
        return "load"
    last = working[-1]
    if _WORKER_PROGRAMS.intersection(last[:3]) or _WORKER_PHRASES.intersection(pairwise(last)):
        # With a process in the background, it may well serve too.
        line = " ".join([*container.command, *container.args])
        return "" if re.search(r"(?<![&>])&(?![&>])", line) else "worker"
    return "helper" if last[0] == "celery" and "beat" in last else ""


@lru_cache(maxsize=1024)
def _by_name(*names: str) -> Purpose:
    joined = ["".join(words_in(name)) for name in names]
    if any(sign in name for name in joined for sign in _LOAD_NAMES) or names[-1] in _CALLERS:
        return "load"
    if any(name.endswith(_HELPER_ENDINGS) for name in joined):
        return "helper"
    if any(name.endswith(_EXPORTER_ENDINGS) for name in joined):
        return "exporter"
    if any(name.endswith(_CONTROLLER_ENDINGS) for name in joined):
        return "controller"
    is_agent = "kubeproxy" in joined or _AGENT_WORDS.intersection(words_in(" ".join(names)))
    return "agent" if is_agent else ""


def flags_of(container: Container) -> list[tuple[str, str]]:
    """Each flag's name, in lower case with no leading dash, and the word after it."""
    if not (container.command or container.args):
        return []
    line = " ".join([*container.command, *container.args])[:_LONGEST_LINE].lower()
    return re.findall(r"(?<!\S)--?([a-z][\w.-]*)(?:[= ]([^\s-]\S*))?", line)


def elects_a_leader(container: Container) -> bool:
    """Only one replica works at a time, so no caller is balanced over them."""
    settings = [*flags_of(container), *container.env.items()]
    said = {
        value.lower() != "false"
        for name, value in settings
        if "leader" in name.lower() and "leaderelect" in "".join(words_in(name))
        if "disable" not in name.lower()
    }
    return said == {True}


def admits(container: Container) -> bool:
    """Whether its flags set up an admission webhook, which the API server calls."""
    return any(
        ("webhook" in name or "admission" in name)
        and {"port", "cert", "enable", "enabled"}.intersection(words_in(name))
        and value not in ("false", "0")
        for name, value in flags_of(container)
    )


def ports_for_probes(container: Container) -> set[int]:
    """Those that its flags give to metrics or health, as --metrics-bind-address=:8080 does."""
    return {
        int(port)
        for name, value in flags_of(container)
        if is_side_port(name) and {"port", "addr", "address"}.intersection(words_in(name))
        if (port := value.rpartition(":")[2]).isdecimal() and len(port) <= 5
    }


def _listens(container: Container, commands: list[Command]) -> bool:
    # Spring Boot is known by its settings alone, and they are a consumer's as much as a server's.
    server = container.shutdown.server
    return (
        bool(server and server.role != "launcher" and server.agent != "java")
        or any(name in container.env for name in _PORT_VARIABLES)
        or any(_SERVER_WORDS.intersection(command[:4]) for command in commands)
        or any(
            {"port", "listen", "bind"}.intersection(words_in(name)) and not is_side_port(name)
            for name, _ in flags_of(container)
        )
    )

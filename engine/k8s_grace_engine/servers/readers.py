"""A server's settings, as its flags and variables spell them."""

import re
from math import ceil

from .model import Launch, Option, Server, Shutdown, Timeout

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"


def _seconds(text: str, unit: float = 1) -> int | None:
    """A number of `unit`s, or a duration such as 1m30s, rounded up."""
    text = text.strip("'\" ").lower()
    if re.fullmatch(_NUMBER, text):
        return ceil(round(float(text) * unit, 6))
    if not re.fullmatch(rf"(?:{_NUMBER}(?:ms|s|m|h)){{1,4}}", text):
        return None
    parts = re.findall(r"([0-9.]+)([a-z]+)", text)
    return ceil(round(sum(float(number) * _UNITS[name] for number, name in parts), 6))


def _value(option: Option, launch: Launch) -> str | None:
    """What is written for an option. Of two flags, the later counts."""
    value = launch.variables.get(option.variable)
    words = launch.arguments
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, equals, rest = word.partition("=")
        if flag in option.flags:
            value = rest if equals else following
        elif word[:2] in option.flags and word[2:].isdigit():
            value = word[2:]
    return value


def _has(launch: Launch, *flags: str) -> bool:
    return any(word.partition("=")[0] in flags for word in launch.arguments)


def _timeout(server: Server, launch: Launch) -> Timeout | None:
    if not (option := server.timeout):
        return None
    seconds = _seconds(_value(option, launch) or "", option.unit)
    written = next((flag for flag in option.flags if _has(launch, flag)), "")
    name = written or option.variable or option.flags[0]
    return Timeout(seconds, f"{server.name}'s {name}") if seconds else None


def plain(server: Server, launch: Launch) -> Shutdown:
    """Only what is written down counts: a server's default is a limit, and not a need."""
    return Shutdown(server, 0, _timeout(server, launch))


def gunicorn(server: Server, launch: Launch) -> Shutdown:
    words = [*launch.variables.get("GUNICORN_CMD_ARGS", "").split(), *launch.arguments]
    return plain(server, launch._replace(arguments=words))


def uvicorn(server: Server, launch: Launch) -> Shutdown:
    assert server.wait
    waits = _seconds(_value(server.wait, launch) or "") or 0
    timeout = _timeout(server, launch)
    if not waits or launch.program or _has(launch, *server.wait.flags):
        return Shutdown(server, waits, timeout)
    # uvicorn.run() reads no variable, so the wait must be allowed for, and not be relied on.
    seconds = waits + (timeout.seconds if timeout else 0)
    return Shutdown(server, 0, Timeout(seconds, "uvicorn's UVICORN_TIMEOUT_ variables"))


def spring(server: Server, launch: Launch) -> Shutdown:
    # Spring binds a property however it is cased or separated. The later source wins.
    variables = sorted(launch.variables.items(), key=lambda item: _spring_rank(item[0]))
    text = " ".join([*(f"{name}={value}" for name, value in variables), *launch.arguments]).lower()
    if "shutdown" not in text:
        return Shutdown(server)
    name = r"""(?<![\w.-])(?:-d|--)?server(?:[._]|"\s*:\s*\{[^{}]{0,200}")shutdown"""
    mode = ["", *re.findall(name + r"""["'=:\s]{1,6}(\w+|\W)""", text)][-1]
    if mode == "immediate":
        return Shutdown(server, cuts="Spring's server.shutdown is immediate")
    name = r"timeout[-_]?per[-_]?shutdown[-_]?phase"
    if written := re.findall(name + r"""["'=:\s]{1,6}(?:pt)?([^\s"',}]*)""", text):
        seconds = _seconds(written[-1], 0.001)
        source = "Spring's timeout-per-shutdown-phase"
        return Shutdown(server, 0, Timeout(seconds, source) if seconds else None)
    if mode == "graceful":
        return Shutdown(server, 0, Timeout(30, "Spring's server.shutdown=graceful"))
    return Shutdown(server)


def _spring_rank(variable: str) -> int:
    """A variable yields to a system property, and that to the JSON."""
    return 2 if variable == "SPRING_APPLICATION_JSON" else int("_OPT" in variable)


def celery(server: Server, launch: Launch) -> Shutdown | None:
    words = launch.arguments
    commands = [
        word
        for before, word in zip(["", *words], words, strict=False)
        if word in ("worker", "beat", "flower", "events", "inspect", "control", "multi")
        and before not in ("-A", "--app", "--workdir", "--config")
    ]
    return plain(server, launch) if commands[:1] == ["worker"] else None


def sidekiq(server: Server, launch: Launch) -> Shutdown:
    assert server.timeout
    if _value(server.timeout, launch) is not None or _has(launch, "-C", "--config"):
        return plain(server, launch)
    # This default is a need: only when it has run out do unfinished jobs go back to the queue.
    # With no -C it still reads that file, which is in the image and out of sight.
    source = "Sidekiq's default timeout, unless config/sidekiq.yml sets another,"
    return Shutdown(server, 0, Timeout(25, source))


def traefik(server: Server, launch: Launch) -> Shutdown:
    """Each entry point waits and then drains by itself, all at the same time."""
    if _has(launch, "--configFile", "--configfile"):
        return Shutdown(server)  # it takes its configuration from one source alone
    words = [word.lower() for word in launch.arguments]
    pairs = [
        (flag[2:], value if equals else following)
        for word, following in zip(words, [*words[1:], ""], strict=False)
        for flag, equals, value in [word.partition("=")]
        if flag.startswith("--")
    ] or [
        (name[8:].lower().replace("_", "."), value)
        for name, value in launch.variables.items()
        if name.startswith("TRAEFIK_")
    ]
    entry_points: dict[str, dict[str, str]] = {}
    for key, value in pairs:
        section, name, *rest = [*key.split("."), ""]
        if section == "entrypoints" and len(rest) > 1:
            entry_points.setdefault(name, {})[rest[-2]] = value
    waits, ends = [], []
    for name, told in entry_points.items():
        wait = _seconds(told.get("requestacceptgracetimeout", "")) or 0
        if name not in ("traefik", "metrics", "ping"):
            waits.append(wait)
        if wait or "gracetimeout" in told:
            ends.append(wait + (_seconds(told.get("gracetimeout", "10")) or 0))
    wait = min(waits, default=0)
    seconds = max(ends, default=wait) - wait
    return Shutdown(server, wait, Timeout(seconds, "Traefik's graceTimeOut") if seconds else None)


def uwsgi(server: Server, launch: Launch) -> Shutdown:
    names = [name for name in launch.variables if name.startswith("UWSGI_")]
    told = " ".join([*launch.arguments, *names, *map(launch.variables.__getitem__, names)])
    # Any option may stand in a file, or in a variable whose value is out of sight.
    hidden = r"(?i)\.(ini|ya?ml|json|xml)\b|(--|UWSGI_)(ini|ya?ml|json|xml|emperor|config)|[$\0]"
    if not launch.program or "gracefully_kill_them_all" in told or re.search(hidden, told):
        return plain(server, launch)
    return Shutdown(server, cuts="uWSGI kills its workers at once on SIGTERM")


def envoy(server: Server, launch: Launch) -> Shutdown:
    return Shutdown(server, cuts="Envoy exits at once on SIGTERM, whatever --drain-time-s says")


def pm2(server: Server, launch: Launch) -> Shutdown | None:
    if launch.program == "pm2" and not _has(launch, "--no-daemon"):
        return None  # it hands the app to a daemon, and exits
    assert server.timeout
    has_file = re.search(r"\.(config\.[cm]?js|json5?|ya?ml)\b|\$", " ".join(launch.arguments))
    if launch.program != "pm2":
        launch = launch._replace(arguments=())  # pm2-runtime takes the flag, and ignores it
    if has_file or _value(server.timeout, launch) is not None:
        return plain(server, launch)
    return Shutdown(server, cuts="pm2 kills the app 1.6 s after SIGTERM")


def npm(server: Server, launch: Launch) -> Shutdown | None:
    """pnpm too. bash and BusyBox exec a script's command, so there the signal reaches the app."""
    if not _runs_a_script(launch):
        return None
    shell = Option(("--script-shell",), "NPM_CONFIG_SCRIPT_SHELL")
    variables = {name.upper(): value for name, value in launch.variables.items()}
    if _value(shell, launch._replace(variables=variables)) or has_busybox(launch.image):
        return Shutdown(server)
    why = f"{launch.program} passes SIGTERM only to the sh that runs its script, and then exits"
    return Shutdown(server, cuts=why)


def yarn(server: Server, launch: Launch) -> Shutdown | None:
    why = "Yarn 1, which Node's images have, exits on SIGTERM without waiting for the app"
    return Shutdown(server, cuts=why) if _runs_a_script(launch) else None


def has_busybox(image: str) -> bool:
    return "alpine" in image or "busybox" in image


def _runs_a_script(launch: Launch) -> bool:
    words = [word for word in launch.arguments if not word.startswith("-")]
    return bool(words) and words[0] not in ("install", "ci", "i", "add", "config", "cache")

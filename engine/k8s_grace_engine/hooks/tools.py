"""What we know of the programs that hooks call. Any other program is opaque."""

import re
from collections.abc import Sequence
from math import inf

from ..base.fields import is_placeholder
from ..base.spelling import shown
from .effect import JOB_PID, OPAQUE, OWN_PID, UNKNOWN, Effect, Event, Status, broken, waiting

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
# Each returns at once.
_SUCCEED = frozenset({":", "true", "echo", "printf", "date", "hostname", "pwd", "sync"})
_ACT = frozenset(
    "awk basename cat cd chmod chown cp cut dirname head ln logger mkdir mv netstat rm rmdir sed "
    "seq sort ss tail tee touch tr umask uniq wc".split()
)
_ASK = frozenset(
    "[ test egrep expr fgrep grep id jq ls lsof pgrep pidof printenv ps stat type which".split()
)
_SIGNALS_THAT_STOP = frozenset({"TERM", "15", "INT", "2", "QUIT", "3", "KILL", "9"})
_STOP_ON_USR1 = ("memcached", "haproxy")
_SERVER_CONTROL = {
    "nginx": r"-s (quit|stop)",
    "openresty": r"-s (quit|stop)",
    "apachectl": r"\b(graceful-)?stop",
    "apache2ctl": r"\b(graceful-)?stop",
    "httpd": r"-k (graceful-)?stop",
    "nats-server": r"(-sl|--signal)[= ](ldm|quit|stop|term)",
}
_REGISTRIES = (
    ("eureka", r"/eureka/(v2/)?apps/", r"DELETE|OUT_OF_SERVICE|=DOWN"),
    ("nacos", r"/v[123]/(client/|admin/)?ns/instance", r"DELETE|enabled=false"),
    ("spring", r"/service-?registry", r"DOWN|OUT_OF_SERVICE"),
    ("ops", r"/ops/v1/down", r""),
)


def seconds_in(word: str) -> float | None:
    """A duration as sleep and timeout take it."""
    if word.lower() in ("inf", "infinity"):
        return inf
    match = re.fullmatch(r"\+?((?:[0-9]{1,30}\.?[0-9]*|\.[0-9]+)(?:e[0-9])?)([smhd]?)", word)
    return float(match[1]) * _UNITS[match[2]] if match else None


def effect_of(program: str, arguments: Sequence[str]) -> Effect:
    text = " ".join(arguments)
    if program == "sleep":
        return _sleep(arguments)
    if program in ("kill", "pkill", "killall"):
        return _signal(program, arguments, text)
    if program in ("curl", "wget"):
        return _request(program, text)
    if program == "xargs" and arguments[:1] in ([], ["kill"]):
        return effect_of("kill", [*arguments[1:], UNKNOWN]) if arguments else Effect()
    if program in _SERVER_CONTROL and re.search(_SERVER_CONTROL[program], text):
        return Effect(events=(Event("stop"),))
    if program == "tail" and re.search(r"(^| )(-\w*[fF]|--follow|--pid)", text):
        return waiting(inf) if text == "-f /dev/null" else OPAQUE
    if program in _SUCCEED:
        return Effect(status=Status.SUCCEEDS)
    if program == "false":
        return Effect(status=Status.FAILS)
    if program in _ACT or program in _ASK:
        return Effect(status=Status.ACTS if program in _ACT else Status.ASKS)
    return OPAQUE


def _sleep(arguments: Sequence[str]) -> Effect:
    advice = 'write [sleep, "10"] or [sh, -c, "sleep 10"]'
    if not arguments:
        return broken("sleep gets no duration, and fails at once", advice)
    total = 0.0
    for word in arguments:
        if UNKNOWN in word or is_placeholder(word) or word == "$?" or word.startswith(("--", "0x")):
            return OPAQUE
        seconds = seconds_in(word)
        if seconds is None:
            return broken(f"sleep does not take {shown(word)}, and fails at once", advice)
        total += seconds
    return waiting(total)


def _signal(program: str, arguments: Sequence[str], text: str) -> Effect:
    if program == "killall" and ("-w" in arguments or "--wait" in arguments):
        return OPAQUE._replace(events=(Event("stop"), Event("opaque")))
    named = re.match(r"(?:-s |--signal[ =]|-)(?:SIG)?([A-Z]{3,}[12]?|[0-9]+|\x00)(?: |$)", text)
    signal = named[1] if named else "TERM"
    if signal == "0":
        return Effect(status=Status.ASKS)
    targets = text[named.end() :].split() if named else text.split()
    if {OWN_PID, "0", "-1", "sleep", "sh", "bash"}.intersection(targets):
        return Effect(events=(Event("abort"),))
    if all(target == JOB_PID or target.startswith("%") for target in targets):
        return Effect()
    stops = signal in _SIGNALS_THAT_STOP or (
        signal in ("USR1", "10") and any(server in text for server in _STOP_ON_USR1)
    )
    events = [Event("stop")] if stops else []
    # The hook's own shell has the pattern in its command line, unless it is written to avoid that.
    by_line = program == "pkill" and any(re.fullmatch(r"-[a-z]*f[a-z]*|--full", t) for t in targets)
    if by_line and not re.search(r"[\[^]", text):
        events.append(Event("abort"))
    return Effect(events=tuple(events))


def _request(program: str, text: str) -> Effect:
    if re.search(r"--retry|--tries|--wait", text):
        return OPAQUE
    flag = r"--max-time|-[a-zA-Z]*m" if program == "curl" else r"--timeout|-[a-zA-Z]*T"
    limit = re.search(rf"(?:^| )(?:{flag})[ =]?([0-9]{{1,9}}(?:\.[0-9]+)?|\x00)(?: |$)", text)
    most = 0.0 if not limit else inf if limit[1] == UNKNOWN else float(limit[1])
    events = [Event("request", detail="" if most else "untimed")]
    events += [
        Event("deregister", detail=registry)
        for registry, route, verb in _REGISTRIES
        if re.search(route, text) and re.search(verb, text)
    ]
    # A GET that turns an HTTP error into an exit status is there to ask something.
    checks = program == "wget" or re.search(r"(^| )(-[a-zA-Z]*f|--fail)", text)
    sends = re.search(r"POST|PUT|DELETE|--post|--data|(^| )-d", text)
    return Effect(0, most, Status.ASKS if checks and not sends else Status.ACTS, tuple(events))

"""The commands that change the shell itself: its variables, options, jobs and course."""

import re
from math import inf

from ..argv import LONG_OPTIONS
from ..effect import JOB_PID, UNKNOWN, Status, TooComplex
from .flow import Ending, Flow, Moment, ending_with
from .words import OPEN


def builtin(argv: list[str], moment: Moment) -> Flow | None:
    """What one of these commands does; None for any other."""
    name, arguments = argv[0], argv[1:]
    if name in ("exit", "return"):
        ok: Ending = "exit-ok" if name == "exit" else "return-ok"
        failed: Ending = "exit-failed" if name == "exit" else "return-failed"
        if arguments and re.fullmatch(r"0|[1-9][0-9]?", arguments[0]):
            return {ok if arguments[0] == "0" else failed: moment}
        return {ok: moment, failed: moment}
    if name in ("break", "continue"):
        if arguments not in ([], ["1"]):
            raise TooComplex
        return {"break" if name == "break" else "continue": moment}
    if name == "set":
        return {"ok": _set(arguments, moment)}
    if name == "shift":
        return {"ok": _forget_parameters(moment), "exit-failed": moment}
    if name == "wait":
        least = {(): moment.jobs_least, (JOB_PID,): moment.last_job_least}.get(tuple(arguments), 0)
        waited = moment._replace(
            least=max(moment.least, least), most=max(moment.most, moment.jobs_most)
        )
        return ending_with(Status.ASKS if arguments else Status.SUCCEEDS, waited)
    return None


def anything(moment: Moment) -> Flow:
    """After `eval` or a sourced file, nothing is known but the time already spent."""
    unknown = dict.fromkeys([*moment.variables, OPEN, "-e"], UNKNOWN)
    moment = moment.after(0, inf).assigning(unknown)
    return {"ok": moment, "failed": moment, "exit-ok": moment, "exit-failed": moment}


def assigned_by(argv: list[str]) -> dict[str, str]:
    """The variables that `read` and its like fill."""
    if argv[0] in ("read", "getopts", "mapfile", "readarray") or argv[:2] == ["printf", "-v"]:
        return dict.fromkeys(filter(str.isidentifier, argv[1:]), UNKNOWN)
    return {}


def _set(arguments: list[str], moment: Moment) -> Moment:
    rest = list(arguments)
    while rest and re.fullmatch(r"[-+][a-zA-Z]+", rest[0]):
        sign, *letters = list(rest.pop(0))
        if "o" in letters and rest:
            letters.append(LONG_OPTIONS.get(rest.pop(0), "o"))
        if "n" in letters:
            raise TooComplex
        moment = moment.assigning({f"-{letter}": "on" if sign == "-" else "" for letter in letters})
    return _forget_parameters(moment) if rest else moment


def _forget_parameters(moment: Moment) -> Moment:
    return moment.assigning(dict.fromkeys("123456789", UNKNOWN))

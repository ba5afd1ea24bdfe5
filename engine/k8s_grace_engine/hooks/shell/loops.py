"""How long loops run."""

import re
from collections.abc import Callable, Sequence
from math import inf

from tree_sitter import Node

from ..effect import UNKNOWN
from .arithmetic import integer
from .flow import Flow, Moment, add, either
from .syntax import text
from .words import Expansion

# One pass from a moment: it adds the ways out to the flow, and gives the next pass's moment.
Pass = Callable[[Moment, Flow], Moment | None]

# A `for` over more values than this is multiplied out instead of followed value by value.
_MAX_FOLLOWED_VALUES = 20
_MAX_FOLLOWED_PASSES = 1000
_CLOCK = r"\bdate\b|SECONDS"


class Caps:
    """Notices tests that look at a counter or the clock: the mark of a loop with a cap."""

    def __init__(self, script: str) -> None:
        stepped = r"\b(\w+)(?:\+\+|--(?![a-z-])| *[-+]=)|(?:\+\+|\(\( *--)(\w+)"
        recomputed = rf"\b(\w+) *=[^;\n&|]{{0,80}}?(?:\b\3\b *\}}? *[-+]|\+ *\$?\3\b|{_CLOCK})"
        names = {name for found in re.findall(f"{stepped}|{recomputed}", script) for name in found}
        self._pattern = re.compile("|".join([_CLOCK, *(rf"\b{name}\b" for name in names if name)]))
        self.seen = 0

    def notice(self, test: str) -> None:
        self.seen += self._pattern.search(test) is not None


def while_loop(one_pass: Pass, start: Moment, caps: Caps) -> tuple[Flow, bool]:
    """The ways out of a conditional loop, and whether it has a cap."""
    flow: Flow = {}
    moment, capped = start, False
    for _ in range(_MAX_FOLLOWED_PASSES):
        seen = caps.seen
        following = one_pass(moment, flow)
        if following is None:
            return flow, True
        capped = caps.seen > seen
        settled = following.variables == moment.variables
        moment = following
        if settled or not capped:
            break
    any_number(one_pass, moment, flow)
    return flow, capped


def any_number(one_pass: Pass, moment: Moment, flow: Flow) -> Moment:
    """Add the ways out of every further pass, and give a moment that covers their starts."""
    moment = moment._replace(most=inf)
    while (following := one_pass(moment, flow)) is not None:
        widened = either(moment, following)
        if widened == moment:
            break
        moment = widened._replace(jobs_most=inf if widened.jobs_most else 0)
    return moment


def for_loop(one_pass: Pass, start: Moment, name: str, values: Sequence[object] | None) -> Flow:
    flow: Flow = {}
    if values is None:
        end = any_number(one_pass, start.assigning({name: UNKNOWN}), flow)
        add(flow, "ok", end)
        add(flow, "failed", end)
        return flow
    moment = start
    follow = len(values) <= _MAX_FOLLOWED_VALUES
    done = 0
    while done < len(values):
        moment = moment.assigning({name: str(values[done]) if follow else UNKNOWN})
        following = one_pass(moment, flow)
        if following is None:
            return flow
        done += 1
        if not follow and following.variables != moment.variables:
            following = following._replace(variables=either(moment, following).variables)
        elif not follow and (skipped := len(values) - done - 1) > 0:
            # Every pass is now like this one. The last is still followed, for its ways out.
            most = following.most - moment.most if following.most < inf else inf
            least = following.least - moment.least if not following.jobs_most else 0
            following = following.after(skipped * least, skipped * most)
            done += skipped
        moment = following
    add(flow, "ok", moment)
    if values:
        add(flow, "failed", moment)
    return flow


def for_values(nodes: list[Node], words: Expansion, is_bash: bool) -> Sequence[object] | None:
    """What a `for` goes through; None when we cannot count that."""
    values = [word for node in nodes for word in words.fields(node)]
    if len(nodes) == 1:
        braces = re.fullmatch(r"\{(\d{1,9})\.\.(\d{1,9})\}", text(nodes[0]))
        if braces and is_bash:
            first, last = int(braces[1]), int(braces[2])
            return range(first, last + 1) if first <= last else range(first, last - 1, -1)
        command = words.inner_command(nodes[0])
        if command[:1] == ["seq"]:
            return _seq([integer(word) for word in command[1:] if word != "-w"])
    if not nodes or any(re.search(r"[\0*?[{]", value) for value in values):
        return None
    return values


def _seq(numbers: list[int | None]) -> range | None:
    match numbers:
        case [int(last)]:
            return range(1, last + 1)
        case [int(first), int(last)]:
            return range(first, last + 1)
        case [int(first), int(step), int(last)] if step:
            return range(first, last + (1 if step > 0 else -1), step)
    return None

"""Simple commands, assignments and tests: the leaves of a script."""

import re
from collections.abc import Callable, Sequence
from math import inf

from tree_sitter import Node

from ..effect import UNKNOWN, Effect, Environment, Event, Fuel, Mistake, Status
from ..references import is_variable, run_as_a_command
from .arithmetic import decide
from .builtins import anything, assigned_by, builtin
from .flow import Flow, Moment, add, ending_with, status_of_test
from .loops import Caps
from .syntax import text
from .words import OPEN, Expansion

# The effect of a command line that a script hands to another program.
RunProgram = Callable[[Sequence[str], Environment, Fuel], Effect]


class Leaves:
    """Runs the leaves of one script, and notes what they did."""

    def __init__(
        self,
        script: str,
        is_bash: bool,
        environment: Environment,
        fuel: Fuel,
        run_program: RunProgram,
        call: Callable[[list[str], Moment, bool], Flow | None],
    ) -> None:
        self.is_bash = is_bash
        self.events: dict[tuple[str, str], Event] = {}  # the first of each, in order
        self.problem: Mistake | None = None
        self.calls = 0  # how many functions we are inside
        self.locals: set[str] = set()  # what a function may have declared for itself
        self.caps = Caps(script)
        self._environment = environment
        self._fuel = fuel
        self._run_program = run_program
        self._call = call

    def note(self, name: str, at: float, detail: str = "") -> None:
        self.events.setdefault((name, detail), Event(name, at, detail))

    def anything(self, moment: Moment) -> Flow:
        self.note("opaque", moment.least)
        return anything(moment)

    def run(self, node: Node, words: Expansion, extra: list[str], doubt: bool) -> Flow:
        kind = node.type
        if kind == "command":
            return self._command(node, words, extra, doubt)
        if kind == "test_command":
            return self._test(node, words)
        if not self.calls and node.children and node.children[0].type == "local":
            return self.anything(words.moment)  # outside a function, it fails or ends the shell
        if kind == "unset_command":
            names = [text(child) for child in node.named_children]
            return {"ok": words.moment.assigning(dict.fromkeys(names, UNKNOWN))}
        if kind in ("variable_assignment", "variable_assignments", "declaration_command"):
            keyword = node.children[0].type if kind == "declaration_command" else "export"
            # An option such as -i changes what is assigned, and dash has no `declare`.
            plain = not re.search(r"^\w+ +[-+]", text(node)) and (
                self.is_bash or keyword in ("export", "readonly", "local")
            )
            for child in [node] if kind == "variable_assignment" else node.named_children:
                assigned = _assignment(child, words)
                if keyword != "export":
                    self.locals.update(assigned)
                words.moment = words.moment.assigning(
                    assigned if plain else dict.fromkeys(assigned, UNKNOWN)
                )
            status = words.status
            if kind == "declaration_command":
                status = Status.SUCCEEDS if plain else Status.ASKS
            return ending_with(status, words.moment, doubt)
        return self.anything(words.moment)

    def arithmetic(self, source: str, words: Expansion) -> Flow:
        if re.search(r"[<>]|[=!]=", source):
            self.caps.notice(source)
        value = words.calculate(source)
        return ending_with(status_of_test(None if value is None else value != 0), words.moment)

    def _test(self, node: Node, words: Expansion) -> Flow:
        source = text(node)
        if source.startswith("(("):
            return self.arithmetic(source[2:-2], words)
        self.caps.notice(source)
        double = source.startswith("[[")
        operands = [w for child in node.children[1:-1] for w in words.operands(child, not double)]
        # dash has no [[, and every shell wants spaces inside the brackets.
        runs = (self.is_bash or not double) and re.fullmatch(r"(?s)\[+\s.*\s\]+", source)
        return ending_with(status_of_test(self._decide(operands) if runs else None), words.moment)

    def _decide(self, operands: list[str]) -> bool | None:
        return decide(["=" if self.is_bash and word == "==" else word for word in operands])

    def _command(self, node: Node, words: Expansion, extra: list[str], doubt: bool) -> Flow:
        exported: dict[str, str] = {}
        argv: list[str] = []
        for child in node.named_children:
            if child.type == "variable_assignment":
                exported |= _assignment(child, words)
            elif child.type.endswith("_redirect"):
                words.value(child)
            else:
                argv += words.fields(child.children[0] if child.type == "command_name" else child)
        argv += extra
        moment = words.moment
        if argv[:1] == ["command"]:
            argv = ["which"] if argv[1:2] in (["-v"], ["-V"]) else argv[1:]
        if not argv or argv == ["exec"]:
            return {"ok": moment}
        name = argv[0]
        if UNKNOWN in name or name in ("eval", "source", ".", "builtin", "alias", "trap"):
            return self._unreadable(argv, moment)
        if name == "test":
            self.caps.notice(text(node))
            return ending_with(status_of_test(self._decide(argv[1:])), moment)
        if name == "let":
            return self._let(argv[1:], words)
        if (flow := self._call(argv, moment, doubt)) is None:
            flow = builtin(argv, moment)
        if flow is not None:
            return flow
        if self._is_a_reference(node):
            if _user_of(node) not in ("echo", "printf", "logger"):
                self.problem = self.problem or run_as_a_command(name)
            return {"failed": moment}
        if name == "exec":
            flow = self._program(argv[1:], exported, moment, doubt)
            return {
                "exit-ok" if ending == "ok" else "exit-failed": at for ending, at in flow.items()
            }
        return self._program(argv, exported, moment.assigning(assigned_by(argv)), doubt)

    def _is_a_reference(self, node: Node) -> bool:
        """Whether this is the NAME of a $(NAME) that was meant for the kubelet."""
        name, outer = text(node), node.parent
        if not (outer and text(outer).strip() == f"$({name})"):
            return False
        # A variable in lower case may share its name with a program, as hostname does.
        return is_variable(name, self._environment) and (
            not name.islower() or "_" in name or _user_of(node) == "sleep"
        )

    def _unreadable(self, argv: list[str], moment: Moment) -> Flow:
        flow = self.anything(moment)
        if argv[0] == "trap" and not re.search(r"ERR|DEBUG|CHLD", " ".join(argv[2:])):
            return {"ok": moment.after(0, inf)}  # it can add to the end, and take nothing away
        return flow

    def _let(self, expressions: list[str], words: Expansion) -> Flow:
        before = words.moment
        flow: Flow = {"failed": before}
        for expression in expressions:
            flow = self.arithmetic(expression, words)
        if not self.is_bash:
            add(flow, "failed", before)
        return flow

    def _program(
        self, argv: list[str], exported: dict[str, str], moment: Moment, doubt: bool
    ) -> Flow:
        # We do not track which variables are exported, so a child knows only the unchanged ones.
        inherited = {
            name: value if self._environment.variables.get(name) == value else UNKNOWN
            for name, value in moment.variables.items()
            if name.isidentifier()
        }
        is_open = OPEN in moment.variables
        effect = self._run_program(argv, Environment(inherited | exported, is_open), self._fuel)
        for event in effect.events:
            self.note(event.name, moment.least + event.at, event.detail)
        if effect.problem and not doubt:
            self.problem = self.problem or effect.problem
        moment = moment.after(effect.least, effect.most)
        if argv[0].endswith(("kill", "killall", "disown")):
            moment = moment._replace(jobs_least=0, last_job_least=0)
        if effect.endless:
            return {}
        return ending_with(effect.status, moment, doubt)


def _user_of(inner: Node) -> str:
    """The program that is given what a substituted command prints."""
    outer = inner.parent
    while outer and outer.type in ("command_substitution", "string", "concatenation"):
        outer = outer.parent
    name = outer.child_by_field_name("name") if outer and outer.type == "command" else None
    return text(name).rpartition("/")[2] if name else ""


def _assignment(node: Node, words: Expansion) -> dict[str, str]:
    name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
    if node.type != "variable_assignment" or name is None:
        return {}
    if text(name) == "IFS" and node.parent and node.parent.type != "command":
        words.may_exit = True  # words now split in ways that we do not follow
    new = words.value(value) if value else ""
    plain = name.type == "variable_name" and node.children[1].type == "="
    return {text(name).partition("[")[0]: new if plain else UNKNOWN}

"""The effect of a shell script, by following every way through it at once.

Nothing is run. Each statement maps the moment before it to the ways in which it may end, and
where ways meet, the earliest and the latest time are kept.
"""

from itertools import takewhile
from math import inf

from tree_sitter import Node

from ..argv import Invocation
from ..effect import OPAQUE, UNKNOWN, Effect, Environment, Fuel, Status, TooComplex, broken
from .control import CONSTRUCTS
from .flow import Context, Flow, Moment, absorb, add, ending_with, status_of, take
from .simple import Leaves, RunProgram
from .syntax import (
    BadSyntax,
    Pipeline,
    Stage,
    and_or_list,
    field,
    needs_bash,
    parse,
    statements,
    text,
)
from .words import OPEN, Expansion


def read_script(
    script: str, call: Invocation, environment: Environment, fuel: Fuel, run_program: RunProgram
) -> Effect:
    fuel.burn(len(script) // 4)
    try:
        root = parse(script)
    except BadSyntax as error:
        return broken(f"the shell cannot parse it: {error}", "check it with sh -n", inf)
    except TooComplex:
        return OPAQUE

    variables = {
        **environment.variables,
        **{str(index): word for index, word in enumerate(call.operands[1:])},
        **{f"-{letter}": "on" for letter in call.options},
        **({OPEN: UNKNOWN} if environment.open else {}),
    }
    reader = _Reader(script, call.shell == "bash", environment, fuel, run_program)
    flow = reader.whole(root, Moment(0, 0, variables))
    status, leaves = status_of(flow), reader.leaves
    end = take(flow)
    # The runtime waits for the hook's output to close, which a background job can hold open.
    least, most = (end.least, max(end.most, end.jobs_most)) if end else (reader.endless_after, inf)
    if reader.may_be_endless:
        most = inf
    certain = call.shell == "bash" or not (needs_bash(root) or "|" in call.options)
    return Effect(
        least if certain else 0,
        most,
        status if certain else Status.ASKS,
        tuple(leaves.events.values()),
        endless=end is None and certain,
        problem=leaves.problem,
    )


class _Reader:
    def __init__(
        self,
        script: str,
        is_bash: bool,
        environment: Environment,
        fuel: Fuel,
        run_program: RunProgram,
    ) -> None:
        self.leaves = Leaves(script, is_bash, environment, fuel, run_program, self._call)
        self.endless_after = inf  # the earliest that a part which never ends may begin
        self._fuel = fuel
        self._functions: dict[str, Node] = {}
        self._context = Context()

    @property
    def may_be_endless(self) -> bool:
        return self.endless_after < inf

    def whole(self, root: Node, start: Moment) -> Flow:
        """Where a statement defeats us, the time before it still stands."""
        flow: Flow = {"ok": start}
        for node in statements(root):
            if (moment := take(flow, "ok", "failed")) is None:
                break
            try:
                absorb(flow, self.block([node], moment, Context()))
            except (TooComplex, RecursionError):
                absorb(flow, self.leaves.anything(moment))
                break
        return flow

    def block(self, nodes: list[Node], moment: Moment, context: Context) -> Flow:
        flow: Flow = {"ok": moment}
        self._fuel.burn(len(nodes) // 4)
        for node in nodes:
            if not node.is_named or node.type == "comment":
                continue
            if (start := take(flow, "ok", "failed")) is None:
                break
            if node.next_sibling and node.next_sibling.type == "&":
                add(flow, "ok", self._background(node, start))
            else:
                absorb(flow, self._statement(node, start, context))
        return flow

    def expansion(self, moment: Moment) -> Expansion:
        return Expansion(moment, self._fuel, self._substitute)

    def _background(self, node: Node, start: Moment) -> Moment:
        end = take(self._statement(node, start, Context(doubt=True))) or start.after(0, inf)
        return start._replace(
            jobs_least=max(start.jobs_least, end.least),
            jobs_most=max(start.jobs_most, end.most, end.jobs_most),
            last_job_least=end.least,
        )

    def _statement(self, node: Node, moment: Moment, context: Context) -> Flow:
        pipelines = and_or_list(node)
        last_or = max((i for i, item in enumerate(pipelines) if item.operator == "||"), default=0)
        flow: Flow = {"ok": moment}
        for index, pipeline in enumerate(pipelines):
            start = take(flow, "failed" if pipeline.operator == "||" else "ok")
            if start is not None:
                inner = context._replace(
                    tested=context.tested or pipeline.negated or index < len(pipelines) - 1,
                    doubt=context.doubt or pipeline.negated or index < last_or,
                )
                absorb(flow, self._pipeline(pipeline, start, inner))
        return flow

    def _pipeline(self, pipeline: Pipeline, start: Moment, context: Context) -> Flow:
        stages = pipeline.stages
        if len(stages) == 1:
            flow = self._stage(stages[0], start, context)
        else:
            flow = self._together(stages, start, context)
        if pipeline.negated:
            ok, failed = take(flow, "ok"), take(flow, "failed")
            add(flow, "failed", ok)
            add(flow, "ok", failed)
        elif "failed" in flow and not context.tested and flow["failed"].may_have("e"):
            # A compound command's failure ends the shell only where a command inside it does.
            leaf = len(stages) > 1 or not stages[0].node.type.endswith("_statement")
            if leaf or text(stages[0].node).startswith("(("):
                add(flow, "exit-failed", flow["failed"])
                if flow["failed"].surely_has("e") and stages[0].node.type == "command":
                    del flow["failed"]
        return flow

    def _together(self, stages: list[Stage], start: Moment, context: Context) -> Flow:
        """The commands of a pipeline run at once, and the shell waits for them all."""
        context = context._replace(in_loop=False)
        flows = [self._apart(self._stage(stage, start, context), start) for stage in stages]
        statuses = [status_of(flow) for flow in flows]
        least, most, jobs_most = start.least, start.most, start.jobs_most
        for index, flow in enumerate(flows):
            # A command that writes dies when its reader has gone.
            outlives_reader = text(stages[index].node).startswith("sleep ") or all(
                text(later.node).split()[0] == "tee" and not later.redirects
                for later in stages[index + 1 :]
            )
            end = take(flow) or start.after(0, inf)
            least = max(least, end.least) if outlives_reader else least
            most, jobs_most = max(most, end.most), max(jobs_most, end.jobs_most)
        status = statuses[-1]
        if start.may_have("|") and set(statuses) != {Status.ACTS}:
            status = Status.ASKS
        end = start._replace(least=least, most=most, jobs_most=jobs_most)
        return ending_with(status, end, context.doubt)

    def _apart(self, inner: Flow, start: Moment) -> Flow:
        """How a subshell looks from outside: only its time and its status."""
        flow: Flow = {}
        for ending, end in inner.items():
            outside = start._replace(least=end.least, most=end.most, jobs_most=end.jobs_most)
            add(flow, "failed" if ending.endswith("failed") else "ok", outside)
        return flow

    def _substitute(self, node: Node, start: Moment) -> tuple[Moment, Status]:
        # It may stand in a part of a word that is never expanded, so its time is not certain.
        context = Context(tested=True, doubt=self._context.doubt)
        flow = self.block(node.children, start, context)
        status = (
            Status.ASKS if start.may_have("e") and len(statements(node)) > 1 else status_of(flow)
        )
        end = take(flow) or start.after(0, inf)
        return start._replace(most=max(end.most, end.jobs_most)), status

    def _stage(self, stage: Stage, start: Moment, context: Context) -> Flow:
        self._fuel.burn(1 + len(start.variables) // 16)
        self._context = context
        words = self.expansion(start)
        extra: list[str] = []  # the grammar gives the words after a redirection to it
        for redirect in stage.redirects:
            targets = redirect.children_by_field_name("destination")
            bodies = [child for child in redirect.children if child.type == "heredoc_body"]
            for node in targets[:1] or bodies:
                words.value(node)
            extra += [word for node in targets[1:] for word in words.fields(node)]
        flow = self._compound(stage.node, words, context)
        if flow is None:
            flow = self.leaves.run(stage.node, words, extra, context.doubt)
        if not flow:
            self.endless_after = min(self.endless_after, start.least)
        # Out of place, these end some shells and are passed over by others.
        if not context.in_loop and take(flow, "break", "continue"):
            raise TooComplex
        if not self.leaves.calls and take(flow, "return-ok", "return-failed"):
            raise TooComplex
        if words.may_exit:
            add(flow, "exit-failed", start)
        if stage.redirects and context.doubt and "/dev/tcp" in text(stage.redirects[0]):
            add(flow, "failed", start)
        if not self.leaves.is_bash and any(text(r).startswith("&>") for r in stage.redirects):
            add(flow, "ok", start)  # to dash, that is "&" and then ">"
        return flow

    def _compound(self, node: Node, words: Expansion, context: Context) -> Flow | None:
        kind, start = node.type, words.moment
        if kind == "compound_statement":
            if node.children[0].type == "((":
                return self.leaves.arithmetic(text(node)[2:-2], words)
            return self.block(node.children, start, context)
        if kind == "subshell":
            fresh = start._replace(jobs_least=0, last_job_least=0)
            inner = context._replace(in_loop=False)
            return self._apart(self.block(node.children, fresh, inner), start)
        if kind == "function_definition":
            name = text(field(node, "name"))
            if self._functions.setdefault(name, node) != node:
                raise TooComplex
            return {"ok": start.assigning({f"{name}()": "defined"})}
        construct = CONSTRUCTS.get(kind)
        return construct(self, node, words, context) if construct else None

    def _call(self, argv: list[str], start: Moment, doubt: bool) -> Flow | None:
        name = argv[0]
        if name not in self._functions:
            return None
        if start.variables.get(f"{name}()") != "defined":
            return self.leaves.anything(start)
        body = field(self._functions[name], "body")
        known = takewhile(lambda word: UNKNOWN not in word, argv[1:])  # it may be several words
        unknown = dict.fromkeys("123456789", UNKNOWN)
        inside = start.assigning(unknown | dict(zip(unknown, known, strict=False)))
        self.leaves.calls += 1
        flow = self._stage(Stage(body, []), inside, Context(self._context.tested, doubt))
        self.leaves.calls -= 1
        add(flow, "ok", take(flow, "return-ok"))
        add(flow, "failed", take(flow, "return-failed"))
        outside = {number: start.variables.get(number, UNKNOWN) for number in unknown}
        outside |= dict.fromkeys(self.leaves.locals, UNKNOWN)
        return {ending: end.assigning(outside) for ending, end in flow.items()}

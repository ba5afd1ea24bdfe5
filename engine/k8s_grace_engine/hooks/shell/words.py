"""Expanding the words of one command."""

import re
from collections.abc import Callable

from tree_sitter import Node

from ..effect import JOB_PID, MAX_HOOK_CHARACTERS, OWN_PID, UNKNOWN, Fuel, Status
from .arithmetic import calculate, integer, spelled
from .flow import Moment
from .syntax import statements, text

# In the variables: one that we have not seen may be set all the same.
OPEN = "*"
_ALWAYS_SET = frozenset({"HOME", "HOSTNAME", "PATH", "PWD", "RANDOM", "SECONDS", "PPID"})
_EXPRESSIONS = ("binary_expression", "unary_expression", "parenthesized_expression")


class Expansion:
    """Expands words at one moment. That can take time, assign variables, or end the shell."""

    def __init__(
        self,
        moment: Moment,
        fuel: Fuel,
        substitute: Callable[[Node, Moment], tuple[Moment, Status]],
    ) -> None:
        self.moment = moment
        self.may_exit = False
        self.status = Status.SUCCEEDS  # of the last command substitution
        self._fuel = fuel
        self._substitute = substitute

    def fields(self, node: Node) -> list[str]:
        value = self.value(node)
        parts = node.children if node.type == "concatenation" else [node]
        split = [part.type.endswith(("expansion", "substitution")) for part in parts]
        if all(split):
            return value.split()
        if node.type == "string" and re.search(r"\$\{?@", text(node)):
            return [UNKNOWN]
        return [re.sub(r"\s", UNKNOWN, value) if any(split) else value]

    def operands(self, node: Node, split: bool) -> list[str]:
        """The words of a test, which the grammar has made into a tree."""
        if node.type in _EXPRESSIONS:
            return [word for child in node.children for word in self.operands(child, split)]
        return self.fields(node) if split else [self.value(node)]

    def value(self, node: Node) -> str:
        self._fuel.burn()
        value = self._value(node)
        return value if len(value) <= MAX_HOOK_CHARACTERS else UNKNOWN

    def _value(self, node: Node) -> str:
        kind, source = node.type, text(node)
        if not node.is_named or kind in ("number", "test_operator", "variable_name"):
            return source if not node.named_child_count else self._unknown(node)
        if kind == "word":
            return re.sub(r"\\(.)", r"\1", source)
        if kind == "raw_string":
            return source[1:-1]
        if kind in ("concatenation", "command_name"):
            return "".join(map(self.value, node.children))
        if kind == "string":
            return self._quoted(node, source)
        if kind in ("simple_expansion", "expansion"):
            return self._parameter(node, source.strip())
        if kind == "arithmetic_expansion":
            self._unknown(node)
            return spelled(self.calculate(source.strip()[3:-2]))
        if kind in ("command_substitution", "process_substitution"):
            self.moment, self.status = self._substitute(node, self.moment)
            return self._output(node)
        return self._unknown(node)

    def calculate(self, source: str) -> int | None:
        value, assigned = calculate(source, self.moment.variables)
        self.moment = self.moment.assigning(assigned)
        return value

    def _unknown(self, node: Node) -> str:
        """We cannot give the value, but the commands inside still run."""
        for child in node.named_children:
            if child.type in ("command_substitution", "process_substitution"):
                self.value(child)
            else:
                self._unknown(child)
        return UNKNOWN

    def _quoted(self, node: Node, source: str) -> str:
        pieces, position = [], source.index('"') + 1
        for child in node.named_children:
            if child.type != "string_content":
                # The grammar counts the spaces before an expansion as part of it.
                start = child.end_byte - node.start_byte - len(text(child).lstrip())
                pieces += [_unescaped(source[position:start]), self.value(child)]
                position = child.end_byte - node.start_byte
        return "".join([*pieces, _unescaped(source[position:-1])])

    def _parameter(self, node: Node, source: str) -> str:
        variables = self.moment.variables
        match = re.fullmatch(r"\$(\w+|[$!])|\$\{(\w+)(?:(:?[-=])\"?(\$?[\w./:-]*)\"?)?\}", source)
        if not match:
            self.may_exit |= "?" in source[2:]
            if assigned := re.match(r"\$\{(\w+):?=", source):
                self.moment = self.moment.assigning({assigned[1]: UNKNOWN})
            return self._unknown(node)
        name, operator, default = match[1] or match[2], match[3], match[4]
        if name in ("$", "!"):
            return OWN_PID if name == "$" else JOB_PID
        if name[0].isdigit() and len(match[1] or "") > 1:
            return UNKNOWN  # $10 is $1 and then a zero
        value = variables.get(name)
        always_set = name in _ALWAYS_SET or name.startswith("KUBERNETES_")
        # An empty default is a way to ask whether the variable is set, not a value for it.
        if value is None and (OPEN in variables or always_set or default == ""):
            self.may_exit |= self.moment.may_have("u") and not operator and not always_set
            return UNKNOWN
        if not operator:
            self.may_exit |= value is None and self.moment.may_have("u")
            return UNKNOWN if value is None else value
        if value is None or (value == "" and operator[0] == ":"):
            value = self._parameter(node, default) if default.startswith("$") else default
            if operator[-1] == "=":
                self.moment = self.moment.assigning({name: value})
        return value

    def _output(self, node: Node) -> str:
        """What a substitution prints: known only for `expr`, with which old scripts count."""
        match self.inner_command(node):
            case ["expr", left, "+" | "-" as sign, right]:
                a, b = integer(left), integer(right)
                if a is not None and b is not None:
                    return str(a + b if sign == "+" else a - b)
        return UNKNOWN

    def inner_command(self, node: Node) -> list[str]:
        """The words of a substitution that holds one plain command."""
        inner = statements(node) if node.type == "command_substitution" else []
        if (
            len(inner) != 1
            or inner[0].type != "command"
            or re.search(r"\$\((?!\()|`|[+-][-+=]", text(inner[0]))
        ):
            return []
        return [word for child in inner[0].children for word in self.fields(child)]


def _unescaped(source: str) -> str:
    return re.sub(r'\\([$`"\\])|\\\n', r"\1", source)

"""Shell arithmetic and `test`, as far as counting loops and choosing branches need them."""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from ..effect import UNKNOWN

_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "-eq": operator.eq,
    "-ne": operator.ne,
    "-lt": operator.lt,
    "-le": operator.le,
    "-gt": operator.gt,
    "-ge": operator.ge,
}
# Python parses these as the shell does. Division rounds the same way for what is not negative.
_OPERATORS: dict[type[ast.AST], Callable[[int, int], int | None]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: a // b if a >= 0 and b > 0 else None,
    ast.Mod: lambda a, b: a % b if a >= 0 and b > 0 else None,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def integer(word: str) -> int | None:
    """A decimal number. A leading zero may mean octal, so it is left unknown."""
    return int(word) if re.fullmatch(r"-?(0|[1-9][0-9]{0,15})", word) else None


def calculate(source: str, variables: Mapping[str, str]) -> tuple[int | None, dict[str, str]]:
    """The value of an arithmetic expression, and the variables that it assigns."""
    source = re.sub(r"\$\{(\w+)\}|\$(?=[A-Za-z_])", r"\1", source).strip()
    if step := re.fullmatch(r"(\+\+|--)? *([A-Za-z_]\w*) *(\+\+|--)?", source):
        before, name, after = step.groups()
        old = integer(variables.get(name, UNKNOWN))
        if not (before or after):
            return old, {}
        new = None if old is None else old + (1 if "+" in source else -1)
        return new if before else old, {name: spelled(new)}
    if assignment := re.fullmatch(r"([A-Za-z_]\w*) *([-+*]?)=([^=,]+)", source):
        name, sign, right = assignment.groups()
        value, assigned = calculate(f"{name} {sign} ({right})" if sign else right, variables)
        return value, {**assigned, name: spelled(value)}
    if re.search(r"\+\+|--|[^<>=!]=[^=]|<<=|>>=", source):
        return None, dict.fromkeys(re.findall(r"[A-Za-z_]\w*", source), UNKNOWN)
    return _value(_parsed(source), variables), {}


def spelled(value: int | None) -> str:
    return UNKNOWN if value is None else str(value)


@lru_cache(maxsize=256)
def _parsed(source: str) -> ast.expr | None:
    if len(source) > 200 or not re.fullmatch(r"[\w ()+*/%<>=!-]+", source):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body
    except SyntaxError:
        return None


def _value(node: ast.expr | None, variables: Mapping[str, str]) -> int | None:
    match node:
        case ast.Constant(int() as number):
            return integer(str(number))
        case ast.Name(name):
            return integer(variables.get(name, UNKNOWN))
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            a, b = _value(left, variables), _value(right, variables)
            if a is not None and b is not None and type(sign) in _OPERATORS:
                result = _OPERATORS[type(sign)](a, b)
                return None if result is None else integer(str(int(result)))
    return None


def decide(words: Sequence[str]) -> bool | None:
    """What `test` says of these words; None when only running it would tell."""
    for joiners, decisive in (("||", "-o"), True), (("&&", "-a"), False):
        at = next((i for i, word in enumerate(words) if word in joiners), 0)
        if 2 <= at <= len(words) - 3 and "(" not in words:
            sides = {decide(words[:at]), decide(words[at + 1 :])}
            return decisive if decisive in sides else None if None in sides else not decisive
    if any(UNKNOWN in word for word in words):
        return None
    match words:
        case [left, "=" | "==" | "!=" as sign, right] if not re.search(r"[*?[(]", right):
            # dash's test has no "==".
            return None if sign == "==" else (left == right) == (sign == "=")
        case [left, sign, right] if sign in _COMPARISONS:
            a, b = integer(left), integer(right)
            return None if a is None or b is None else _COMPARISONS[sign](a, b)
        case ["-z" | "-n" as sign, word]:
            return bool(word) == (sign == "-n")
        case ["!", *rest] if rest and len(rest) < 4:
            holds = decide(rest)
            return None if holds is None else not holds
    return None

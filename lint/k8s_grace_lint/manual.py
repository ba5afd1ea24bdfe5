"""What the engine says of itself, for --list-rules, --explain and two pages of the manual."""

from k8s_grace_engine.base.settings import SettingError
from k8s_grace_engine.base.spelling import unknown
from k8s_grace_engine.rules import DEFAULT_RULES, RULES, Rule
from k8s_grace_engine.servers.model import Option, Server
from k8s_grace_engine.servers.table import SERVERS


def rule_list() -> str:
    return "".join(
        f"{rule.name:<27} {rule.severity:<8} {_traits(rule):<8} {rule.summary}\n"
        for rule in RULES.values()
    )


def explanation(name: str) -> str:
    if name not in RULES:
        raise SettingError(f"--explain: {unknown('rule', name, RULES)}")
    return f"# {_heading(RULES[name])}\n\n{RULES[name].manual}\n"


def page() -> str:
    rows = [
        f"| [`{rule.name}`](#{rule.name}) | {rule.severity} | {_traits(rule)} | {rule.summary} |"
        for rule in RULES.values()
    ]
    sections = [
        f"## {rule.name}\n\n" + rule.manual.replace("\n## ", "\n### ") for rule in RULES.values()
    ]
    introduction = (
        "# Rules\n\n<!-- Made from the rules' docstrings by `make docs`. -->\n\n"
        "A rule marked `off` runs only when [selected](configuration.md). The examples show only "
        "the fields that matter, most of them from a Pod spec.\n\n"
        "| Rule | Level | | Reported when |\n|---|---|---|---|\n"
    )
    return introduction + "\n".join(rows) + "\n\n" + "\n\n".join(sections) + "\n"


def servers_table() -> str:
    head = "Server|Known by|On SIGTERM|Waits by itself|Its timeout|To finish its work|Agent|Run"
    rows = [head.split("|"), ["---"] * 8, *map(_server_row, SERVERS)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _server_row(server: Server) -> list[str]:
    signs = [
        *(f"`{program}`" for program in server.programs),
        *(f"image `{image}`" for image in server.images),
        *["its settings"] * bool(server.signs),
    ]
    return [
        server.name,
        ", ".join(signs),
        server.on_sigterm,
        _spellings(server.wait) or "No",
        _spellings(server.timeout),
        server.finish[:1].upper() + server.finish[1:],
        server.agent and f"`{server.agent}`",
        server.confirmed,
    ]


def _spellings(option: Option | None) -> str:
    return ", ".join(f"`{x}`" for x in (*option.flags, option.variable) if x) if option else ""


def _traits(rule: Rule) -> str:
    return "fixable" if rule.fixable else "" if rule.name in DEFAULT_RULES else "off"


def _heading(rule: Rule) -> str:
    return f"{rule.name} ({', '.join(filter(None, (rule.severity, _traits(rule))))})"

"""From the configuration and the flags to one policy."""

import argparse
import os
import re
from typing import Any

from k8s_grace_engine.base.config import Config, load
from k8s_grace_engine.base.settings import SPELLINGS, SettingError, changed
from k8s_grace_engine.base.spelling import shown, unknown
from k8s_grace_engine.model.ignoring import ALL, rule_names
from k8s_grace_engine.rules import DEFAULT_RULES, RULES
from k8s_grace_engine.rules.findings import SEVERITIES, Severity

from .policy import FAIL_ON, Override, PathTest, Policy, Render

_GROUPS = {ALL: frozenset(RULES), "default": DEFAULT_RULES}
_MATCHERS = ("paths", "names", "images")
# The configuration is part of the repository, so these are flags that run no program. A final =
# marks one that takes a value.
_HELM_FLAGS = (
    "--api-versions= --kube-version= --namespace= --name-template= --set= --set-string= "
    "--set-json= --set-literal= --include-crds --is-upgrade --no-hooks --skip-schema-validation"
).split()
_KUSTOMIZE_FLAGS = (
    "--load-restrictor= --enable-helm --helm-api-versions= --helm-kube-version=".split()
)


def policy_from(flags: argparse.Namespace) -> Policy:
    """Raises SettingError."""
    config = load(flags)
    table, origin = config.linter, config.path
    base = os.path.dirname(origin or "")
    selected = _rules(table.get("select", ["default"]), f"{origin}: select")
    ignored = _rules(table.get("ignore", []), f"{origin}: ignore")
    if flags.select:
        selected, ignored = _rules(flags.select, "--select"), frozenset()
    if not selected - ignored:
        raise SettingError(f"{'--select' if flags.select else f'{origin}: select'} leaves no rule")
    fail_on = table.get("fail-on", "error")
    if fail_on not in FAIL_ON:
        raise SettingError(f"{origin}: fail-on: {unknown('level', str(fail_on), FAIL_ON)}")
    baseline = _typed(table.get("baseline", ""), str, f"{origin}: baseline", "a path")
    assume = _typed(
        table.get("assume-webhook", False), bool, f"{origin}: assume-webhook", "a boolean"
    )
    strict = _typed(table.get("strict", False), bool, f"{origin}: strict", "a boolean")
    overrides = _typed(table.get("overrides", []), list, f"{origin}: overrides", "[[overrides]]")
    charts = _typed(table.get("charts", []), list, f"{origin}: charts", "[[charts]]")
    baseline = baseline and os.path.join(base, baseline)
    if flags.baseline is not None:
        baseline = flags.baseline
    for path in flags.values or ():
        if not os.path.exists(path):
            raise SettingError(f"--values {path}: no such file")
    return Policy(
        paths=[path for path in flags.paths if path != "-"],
        named=() if flags.as_found else set(map(os.path.abspath, flags.paths)),
        reads_stdin="-" in flags.paths,
        excluded=_either(
            _path_test(table.get("exclude", []), base, f"{origin}: exclude"),
            _path_test(flags.exclude or [], ".", "--exclude"),
        ),
        as_found=flags.as_found,
        with_repository=flags.with_repository,
        renders=[_render(item, base, f"{origin}: chart {n}") for n, item in enumerate(charts, 1)],
        helm_values=flags.values or [],
        helm_assignments=flags.set or [],
        helm_flags=_flags(table.get("helm-flags", []), _HELM_FLAGS, f"{origin}: helm-flags"),
        kustomize_flags=_flags(
            table.get("kustomize-flags", []), _KUSTOMIZE_FLAGS, f"{origin}: kustomize-flags"
        ),
        offline=flags.offline,
        settings=config.settings,
        assume_webhook=assume if flags.assume_webhook is None else flags.assume_webhook,
        # What does not render hides the findings of whichever rules were selected.
        rules=(selected | {"unrendered-template"})
        - ignored
        - _rules(flags.ignore or [], "--ignore"),
        severity=_severities(table.get("severity", {}), f"{origin}: severity"),
        overrides=[
            _override(item, config, f"{origin}: override {n}")
            for n, item in enumerate(overrides, 1)
        ],
        baseline=None if flags.write_baseline else baseline,
        fix="write" if flags.fix else "diff" if flags.diff else None,
        new_baseline=flags.write_baseline,
        timeline=flags.timeline,
        format=flags.format,
        output=flags.output,
        color=flags.color,
        quiet=flags.quiet,
        statistics=flags.statistics,
        fail_on=flags.fail_on or fail_on,
        # The file's setting is for CI, and must not keep anyone from committing.
        strict=flags.strict or (strict and not flags.as_found),
        home=base or ".",
        allow_unchecked=_texts(table.get("allow-unchecked", []), f"{origin}: allow-unchecked"),
    )


def _typed(value: Any, kind: type, origin: str, wanted: str) -> Any:
    if not isinstance(value, kind):
        raise SettingError(f"{origin} cannot be {shown(value)}: write {wanted}")
    return value


def _texts(value: object, origin: str) -> list[str]:
    items = [value] if isinstance(value, str) else _typed(value, list, origin, "a list of text")
    return [_typed(item, str, origin, "a list of text") for item in items]


def _flags(value: object, allowed: list[str], origin: str) -> list[str]:
    """Each as one word, whether its value came after =, after a space or as the next item."""
    flags, items = [], iter(_texts(value, origin))
    for item in items:
        name, *rest = re.split(r"[= ]", item.strip(), maxsplit=1)
        if name in allowed and not rest:
            flags.append(name)
        elif f"{name}=" not in allowed:
            choices = ", ".join(flag.rstrip("=") for flag in allowed)
            raise SettingError(f"{origin} cannot have {shown(item)}: choose from {choices}")
        elif (given := rest[0] if rest else next(items, "")) and "\0" not in given:
            flags.append(f"{name}={given}")
        else:
            raise SettingError(f"{origin}: {name} needs a value")
    return flags


def _rules(value: object, origin: str) -> frozenset[str]:
    rules: set[str] = set()
    for name in rule_names(",".join(_texts(value, origin))):
        if name not in RULES and name not in _GROUPS:
            raise SettingError(f"{origin}: {unknown('rule', name, RULES)}")
        rules |= _GROUPS.get(name, {name})
    return frozenset(rules)


def _severities(value: object, origin: str) -> dict[str, Severity]:
    severities: dict[str, Severity] = {}
    for name, level in _typed(value, dict, origin, 'a table of rule = "warning"').items():
        if level not in SEVERITIES:
            raise SettingError(f"{origin}: {unknown('level', str(level), SEVERITIES)}")
        severities |= dict.fromkeys(_rules(name, origin), level)
    return severities


def _path_test(value: object, base: str, origin: str) -> PathTest | None:
    """Patterns as in .gitignore, from the configuration's directory."""
    if not (patterns := _texts(value, origin)):
        return None
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines(patterns)
    except ValueError as error:
        raise SettingError(f"{origin}: {error}") from None
    return lambda file: spec.match_file(os.path.relpath(file, base or "."))


def _either(first: PathTest | None, second: PathTest | None) -> PathTest | None:
    return (lambda file: first(file) or second(file)) if first and second else first or second


def _render(value: object, base: str, origin: str) -> Render:
    table = _typed(value, dict, origin, "a table")
    for name in table.keys() - {"path", "values"}:
        raise SettingError(f"{origin}: {unknown('setting', name, ['path', 'values'])}")
    names = [_typed(table.get("path"), str, f"{origin}: path", "the chart's directory")]
    names += _texts(table.get("values", []), f"{origin}: values")
    chart, *values = (os.path.normpath(os.path.join(base, name)) for name in names)
    for path in os.path.join(chart, "Chart.yaml"), *values:
        if not os.path.isfile(path):
            raise SettingError(f"{origin}: {path}: no such file")
    return Render(chart, tuple(values))


def _override(value: object, config: Config, origin: str) -> Override:
    table = _typed(value, dict, origin, "a table")
    known = {*_MATCHERS, "ignore", "severity", *SPELLINGS}
    for name, item in table.items():
        if name not in known:
            raise SettingError(f"{origin}: {unknown('setting', name, known)}")
        if name in SPELLINGS:
            changed(config.settings, name, item, f"{origin}: {name}")
    if not any(table.get(matcher) for matcher in _MATCHERS):
        raise SettingError(f"{origin} needs paths, names or images")
    return Override(
        _path_test(table.get("paths", []), os.path.dirname(config.path or ""), f"{origin}: paths"),
        _texts(table.get("names", []), f"{origin}: names"),
        _texts(table.get("images", []), f"{origin}: images"),
        _rules(table.get("ignore", []), f"{origin}: ignore"),
        _severities(table.get("severity", {}), f"{origin}: severity"),
        {name: table[name] for name in table.keys() & SPELLINGS.keys() - config.pinned},
    )

"""Findings that a team has accepted for now. They are known by what they are about, not by line."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from k8s_grace_engine.base.fields import dig
from k8s_grace_engine.base.settings import SettingError
from k8s_grace_engine.base.wording import counted

from ..files import decoded, replace_file
from ..model.report import IDENTITY, Diagnostic, Identity, Report
from ..policy import Policy
from ..terminal import say

VERSION = 1


class Baseline(NamedTuple):
    directory: str  # from which its files count
    known: Counter[Identity]

    def has(self, diagnostic: Diagnostic) -> bool:
        return diagnostic.identity(self.directory) in self.known

    def excusing(self, report: Report, policy: Policy) -> Report:
        """An entry excuses one finding, so a second of the same kind is still reported."""
        left, new = self.known.copy(), []
        for diagnostic in report.diagnostics:
            key = diagnostic.identity(self.directory)
            left[key] -= 1
            if left[key] < 0:
                new.append(diagnostic)

        # A release renames a chart's objects, which the baseline may know by their old names.
        unused = defaultdict(list)
        for key in left.elements():
            unused[_nameless(key)].append(key)

        def is_renamed(diagnostic: Diagnostic) -> bool:
            keys = diagnostic.released and unused[_nameless(diagnostic.identity(self.directory))]
            return bool(keys and keys.pop())

        new = [diagnostic for diagnostic in new if not is_renamed(diagnostic)]
        stale = self._looked_for([key for keys in unused.values() for key in keys], report, policy)
        excused = len(report.diagnostics) - len(new)
        return report._replace(diagnostics=new, baselined=excused, stale=sorted(stale))

    def _looked_for(
        self, keys: list[Identity], report: Report, policy: Policy
    ) -> Iterator[Identity]:
        """Those that this run would have found, each with its file as the run names it."""
        tops = _tops(policy.paths)
        unread = {os.path.abspath(item.file) for item in report.problems}
        unread |= {os.path.abspath(item.file) for item in report.unchecked}
        checked = {os.path.abspath(workload.file) for workload in report.workloads} - unread
        for name, *about, rule in keys:
            file = os.path.abspath(os.path.join(self.directory, name))
            # A failed render is listed under its Chart.yaml, and not under its templates.
            is_known = not os.path.exists(file) or not unread or file in checked
            if rule in policy.rules and (file + os.sep).startswith(tops) and is_known:
                yield os.path.relpath(file), *about, rule

    def apart_from(self, paths: list[str], files: set[str]) -> Iterator[Identity]:
        """The entries of files that exist, and are neither among `files` nor under `paths`."""
        tops, seen = _tops(paths), set(map(os.path.abspath, files))
        for key in self.known.elements():
            file = os.path.abspath(os.path.join(self.directory, key[0]))
            if os.path.exists(file) and file not in seen and not (file + os.sep).startswith(tops):
                yield key


def _tops(paths: list[str]) -> tuple[str, ...]:
    return tuple(os.path.join(os.path.abspath(path), "") for path in paths)


def _nameless(key: Identity) -> Identity:
    return *key[:2], key[-1]


def read_baseline(path: str) -> Baseline:
    """Raises SettingError."""
    import json  # which a plain run never loads

    try:
        with open(path, "rb") as file:
            stored = json.loads(decoded(file.read()))
    except OSError as error:
        raise SettingError(f"baseline {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise SettingError(f"baseline {path} is not JSON: {error}") from None
    version, findings = dig(stored, "version"), dig(stored, "findings")
    if isinstance(version, int) and version > VERSION:
        raise SettingError(f"baseline {path} has version {version}: upgrade k8s-grace")
    if version != VERSION or not isinstance(findings, list):
        raise SettingError(f"{path} is not a baseline: make one with --write-baseline")
    known = Counter(tuple(str(dig(item, field) or "") for field in IDENTITY) for item in findings)
    return Baseline(os.path.dirname(path) or ".", known)


def accept_all(report: Report, path: str, paths: list[str]) -> Report:
    """Write the baseline at `path`, and excuse every finding. Raises SettingError.

    A run whose `paths` are part of a tree keeps the entries of the rest.
    """
    keys = [diagnostic.identity(os.path.dirname(path) or ".") for diagnostic in report.diagnostics]
    try:
        if os.path.isfile(path) and os.path.getsize(path):
            files = {w.file for w in report.workloads} | {d.at.file for d in report.diagnostics}
            keys += read_baseline(path).apart_from(paths, files)
        replace_file(path, [_text_of(keys).encode()])
    except OSError as error:
        raise SettingError(f"--write-baseline {path}: {error.strerror}") from None
    say(f"Wrote {counted(len(report.diagnostics), 'finding')} to {path}.")
    return report._replace(diagnostics=[], baselined=len(report.diagnostics))


def _text_of(keys: list[Identity]) -> str:
    """One finding a line, sorted, so that it diffs and merges well."""
    import json

    entries = (json.dumps(dict(zip(IDENTITY, key, strict=True))) for key in sorted(keys))
    lines = ",".join(f"\n    {entry}" for entry in entries)
    return f'{{\n  "version": {VERSION},\n  "findings": [{lines}\n  ]\n}}\n'

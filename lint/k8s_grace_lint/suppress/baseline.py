"""Findings that a team has accepted for now. They are known by what they are about, not by line."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator

from k8s_grace_engine.fields import dig
from k8s_grace_engine.settings import SettingError

from ..files import replace_file
from ..model.report import Diagnostic, Report
from ..parsing.source import decoded

VERSION = 1
_FIELDS = ("file", "kind", "namespace", "name", "container", "rule")

Identity = tuple[str, ...]


def identity(item: Diagnostic, base: str = ".") -> Identity:
    file = os.path.relpath(item.at.file, base).replace(os.sep, "/")
    about = (item.kind, *(item.written or (item.namespace, item.name)), item.container)
    return (file, *(part or "" for part in about), item.rule)


class Baseline:
    def __init__(self, path: str) -> None:
        """Raises SettingError."""
        self._base = os.path.dirname(path) or "."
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
        self._known = Counter(
            tuple(str(dig(item, field) or "") for field in _FIELDS) for item in findings
        )

    def has(self, item: Diagnostic) -> bool:
        return identity(item, self._base) in self._known

    def new_among(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        """An entry excuses one finding, so a second of the same kind is still reported."""
        left = self._known.copy()
        new = []
        for item in diagnostics:
            key = identity(item, self._base)
            left[key] -= 1
            if left[key] < 0:
                new.append(item)
        return new

    def apart_from(self, checked: list[str], files: set[str]) -> Iterator[Identity]:
        """The entries of files that exist, and are neither among `files` nor under `checked`."""
        tops = tuple(os.path.join(os.path.abspath(path), "") for path in checked)
        seen = set(map(os.path.abspath, files))
        for key in self._known.elements():
            file = os.path.abspath(os.path.join(self._base, key[0]))
            if os.path.exists(file) and file not in seen and not (file + os.sep).startswith(tops):
                yield key


def write_baseline(path: str, report: Report, checked: list[str]) -> None:
    """One finding a line, sorted, so that it diffs and merges well. Raises SettingError.

    A run on part of a tree keeps the entries of the rest.
    """
    keys = [identity(item, os.path.dirname(path) or ".") for item in report.diagnostics]
    if os.path.isfile(path) and os.path.getsize(path):
        files = {item.file for item in report.workloads} | {d.at.file for d in report.diagnostics}
        keys += Baseline(path).apart_from(checked, files)
    keys.sort()
    lines = ",".join(f"\n    {json.dumps(dict(zip(_FIELDS, key, strict=True)))}" for key in keys)
    text = f'{{\n  "version": {VERSION},\n  "findings": [{lines}\n  ]\n}}\n'
    replace_file(path, [text.encode()])

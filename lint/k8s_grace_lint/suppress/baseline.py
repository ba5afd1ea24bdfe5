"""Findings that a team has accepted for now. They are known by what they are about, not by line."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from k8s_grace_engine.base.fields import dig
from k8s_grace_engine.base.settings import SettingError
from k8s_grace_engine.base.wording import counted

from ..files import decoded, replace_file
from ..model.objects import Scope
from ..model.report import ENTRY, IDENTITY, Diagnostic, Identity, Report, in_builds
from ..policy import Policy
from ..terminal import say

VERSION = 2
# The scope of an entry of version 1, which did not say for which overlay or release it was written.
_ANY = ("*", "")


class Baseline(NamedTuple):
    directory: str  # from which its files count
    known: Counter[Identity]  # each with its scope

    def has(self, diagnostic: Diagnostic) -> bool:
        identity = diagnostic.identity(self.directory)
        if (*identity, *_ANY) in self.known:
            return not diagnostic.removed
        return _key(diagnostic, self.directory) in self.known

    def excusing(self, report: Report, policy: Policy) -> Report:
        """An entry excuses one finding, so a second of the same kind is still reported."""
        left = self.known.copy()

        def take(key: Identity) -> bool:
            left[key] -= (found := left[key] > 0)
            return found

        unmatched = [
            (item, [build for build in _builds(item) if not take(_key(build, self.directory))])
            for item in report.diagnostics
        ]
        # A base or a chart that is checked alone is excused by the entry of any of its overlays.
        # A release renames a chart's objects, so their names may differ from the entry's.
        scoped: dict[Identity, list[Identity]] = defaultdict(list)
        renamed: dict[Identity, list[Identity]] = defaultdict(list)
        for key in left:
            scoped[_nameless(key) if key[-1] else key[: len(IDENTITY)]].append(key)
            renamed[_nameless(key)] += [key] * (key[len(IDENTITY) :] == _ANY)

        new, widely = [], 0
        for item, builds in unmatched:
            identity = item.identity(self.directory)
            if builds and not any(build.scope.path for build in builds):
                builds = (
                    [] if any(map(take, scoped[identity] + scoped[_nameless(identity)])) else builds
                )
            elif builds and (
                take((*identity, *_ANY))
                or (item.released and any(map(take, renamed[_nameless(identity)])))
            ):
                # Overlays that each take a hook away have a fault each, and one entry excuses one.
                widely += len(builds) > 1
                own = [build for build in builds if build.removed]
                builds = own[len(own) == len(builds) :]
            if builds:
                is_whole = len(builds) == len(_builds(item))
                new.append(
                    item if is_whole else in_builds(builds, True)._replace(fixable=item.fixable)
                )
        if widely and not policy.quiet:
            say(
                f"{policy.baseline} does not say for which overlay or release it excuses "
                f"{counted(widely, 'finding')}. To narrow it, write it again with --write-baseline."
            )
        stale = self._looked_for(list(left.elements()), report, policy)
        excused = len(report.diagnostics) - len(new)
        return report._replace(diagnostics=new, baselined=excused, stale=sorted(stale))

    def _looked_for(
        self, keys: list[Identity], report: Report, policy: Policy
    ) -> Iterator[Identity]:
        """Those that this run would have found, each with its file as the run names it."""
        tops = _tops(policy.paths)
        unread = {os.path.abspath(item.file) for item in report.problems}
        unread |= {os.path.abspath(item.file) for item in report.unchecked}
        checked = self._checked(report)
        files = {file for file, _, _ in checked} - unread
        for key in keys:
            file, (*about, rule), scope = self._absolute(key[0]), key[1:-2], key[-2:]
            place = self._place_of(key)
            # A failed render is listed under its Chart.yaml, and not under its templates.
            was_checked = (file, *scope) in checked if place != file else file in files
            is_known = was_checked or not unread or not all(map(os.path.exists, (file, place)))
            if rule in policy.rules and (place + os.sep).startswith(tops) and is_known:
                yield os.path.relpath(file), *about, rule, *scope

    def apart_from(self, paths: list[str], report: Report) -> Iterator[Identity]:
        """The entries for what exists, and is neither in the report nor under `paths`."""
        tops, checked = _tops(paths), self._checked(report)
        for key in self.known.elements():
            file, place = self._absolute(key[0]), self._place_of(key)
            is_covered = (file, *key[-2:]) in checked or (place + os.sep).startswith(tops)
            if os.path.exists(file) and os.path.exists(place) and not is_covered:
                yield key

    def _checked(self, report: Report) -> set[tuple[str, ...]]:
        """Each file with each scope in which it was checked."""
        builds = [build for item in report.diagnostics for build in _builds(item)]
        pairs = [
            *((x.file, x.scope) for x in report.workloads),
            *((x.at.file, x.scope) for x in builds),
        ]
        return {(os.path.abspath(file), *_written(scope, self.directory)) for file, scope in pairs}

    def _place_of(self, key: Identity) -> str:
        """What a run must be given, for it to find the entry's fault."""
        return self._absolute(key[0] if key[-2] in ("", _ANY[0]) else key[-2])

    def _absolute(self, name: str) -> str:
        return os.path.abspath(os.path.join(self.directory, name))


def _builds(diagnostic: Diagnostic) -> list[Diagnostic]:
    """One for each object that is deployed. A kustomization may make several of one base."""
    deployed = {(build.scope, build.namespace, build.name): build for build in diagnostic.builds}
    return list(deployed.values()) or [diagnostic]


def _key(diagnostic: Diagnostic, directory: str) -> Identity:
    return *diagnostic.identity(directory), *_written(diagnostic.scope, directory)


def _written(scope: Scope, directory: str) -> tuple[str, str]:
    path = scope.path and os.path.relpath(scope.path, directory).replace(os.sep, "/")
    return path, scope.release


def _tops(paths: list[str]) -> tuple[str, ...]:
    return tuple(os.path.join(os.path.abspath(path), "") for path in paths)


def _nameless(key: Identity) -> Identity:
    return *key[:2], key[IDENTITY.index("rule")]


def read_baseline(path: str) -> Baseline:
    """Raises SettingError."""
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
    if version not in (1, VERSION) or not isinstance(findings, list):
        raise SettingError(f"{path} is not a baseline: make one with --write-baseline")
    keys = [tuple(str(dig(item, field) or "") for field in ENTRY) for item in findings]
    known = Counter((*key[: len(IDENTITY)], *_ANY) if version == 1 else key for key in keys)
    return Baseline(os.path.dirname(path) or ".", known)


def accept_all(report: Report, path: str, paths: list[str]) -> Report:
    """Write the baseline at `path`, and excuse every finding. Raises SettingError.

    A run whose `paths` are part of a tree keeps the entries of the rest.
    """
    directory = os.path.dirname(path) or "."
    keys = [_key(build, directory) for item in report.diagnostics for build in _builds(item)]
    try:
        if os.path.isfile(path) and os.path.getsize(path):
            keys += read_baseline(path).apart_from(paths, report)
        replace_file(path, [_text_of(keys).encode()])
    except OSError as error:
        raise SettingError(f"--write-baseline {path}: {error.strerror}") from None
    say(f"Wrote {counted(len(report.diagnostics), 'finding')} to {path}.")
    return report._replace(diagnostics=[], baselined=len(report.diagnostics))


def _text_of(keys: list[Identity]) -> str:
    """One finding a line, sorted, so that it diffs and merges well."""
    fields = (zip(ENTRY, key, strict=True) for key in sorted(keys))
    entries = (json.dumps({k: v for k, v in pairs if v or k in IDENTITY}) for pairs in fields)
    lines = ",".join(f"\n    {entry}" for entry in entries)
    return f'{{\n  "version": {VERSION},\n  "findings": [{lines}\n  ]\n}}\n'

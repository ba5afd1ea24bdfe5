"""Sorting files into plain ones, parts of a chart, helmfiles, and a kustomization's."""

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ..files import text_of, with_lf
from ..model.objects import Problem
from ..policy import Policy, Render
from .directories import KUSTOMIZATION_NAMES, TEMPLATE_SUFFIXES, ancestors, repository_of, walk
from .fixtures import fixtures_around, holds_fixtures

UNRESTRICTED = "--load-restrictor=LoadRestrictionsNone"
_VALUES = r"(?i).*values.*\.(ya?ml|json)"


class Inputs(NamedTuple):
    files: dict[str, bool]  # outside charts -> whether it was named, rather than found
    charts: list[Render]
    chart_files: int
    kustomizations: list[str]  # directories in the trees that were named
    near_kustomizations: list[str]  # named files that one may refer to
    under_kustomizations: list[str]  # for a fix: files that were found, and that one may refer to
    helmfiles: list[str]
    templates: list[str]  # by their names
    problems: list[Problem]
    stdin: bytes | None
    fixtures: dict[str, int]  # the real directories that were left alone, and their files
    renderable: list[str]  # the directories whose walk found a chart or a kustomization


def find_inputs(policy: Policy, stdin: bytes | None = None) -> Inputs:
    found = _Discovery(policy)
    for path in policy.paths:
        found.add(path, named=not policy.as_found)
    named = set(map(os.path.realpath, policy.paths if found.fixtures else ()))
    return Inputs(
        found.files,
        list(found.charts),
        found.chart_files,
        found.kustomizations,
        found.near_kustomizations,
        found.under_kustomizations,
        found.helmfiles,
        found.templates,
        found.problems,
        stdin,
        {directory: n for directory, n in found.fixtures.items() if directory not in named},
        found.renderable,
    )


class _Discovery:
    def __init__(self, policy: Policy) -> None:
        self.files: dict[str, bool] = {}
        self.charts: dict[Render, None] = {}
        self.chart_files = 0
        self.kustomizations: list[str] = []
        self.near_kustomizations: list[str] = []
        self.under_kustomizations: list[str] = []
        self.helmfiles: list[str] = []
        self.templates: list[str] = []
        self.problems: list[Problem] = []
        self.fixtures: dict[str, int] = {}
        self.renderable: list[str] = []
        self._excluded, self._fixing = policy.excluded, bool(policy.fix)
        self._fixtures_around = cache(fixtures_around)
        # By the real path of a chart or a values file, what the configuration renders for it.
        self._configured: dict[str, list[Render]] = {}
        for render in policy.renders:
            for path in render.chart, *render.values:
                self._configured.setdefault(os.path.realpath(path), []).append(render)
        self._seen: set[str] = set()
        self._real_directory = cache(os.path.realpath)
        self._chart_of = cache(_chart_of)
        self._under_kustomization = cache(_under_kustomization)
        # Under Flux, too, a kustomization may use a file that does not lie below it.
        self._unrestricted = (
            UNRESTRICTED in policy.kustomize_flags or policy.with_repository or self._fixing
        )

    def add(self, path: str, named: bool) -> None:
        path = os.path.normpath(path)
        if os.path.isdir(path):
            wants_fixtures = path != "." and holds_fixtures(path)
            before = self.chart_files, len(self.kustomizations)
            for file in walk(path, self._unlistable):
                if wants_fixtures or not self._leaves(file, path):
                    self._add_file(file, named=False, alone=False)
            if before != (self.chart_files, len(self.kustomizations)):
                self.renderable.append(path)
        elif named or not os.path.exists(path) or not self._leaves(path, repository_of(".") or "."):
            self._add_file(path, named, alone=True)

    def _leaves(self, path: str, top: str) -> bool:
        """Whether it is test data. helm itself knows which of a chart's templates are tests."""
        directory = os.path.dirname(path)
        fixtures = self._fixtures_around(directory, top)
        if not fixtures or self._chart_of(os.path.dirname(fixtures))[1] in ("templates", "charts"):
            return False
        if os.path.realpath(path) in self._configured:
            return False
        real = self._real_directory(fixtures)
        self.fixtures[real] = self.fixtures.get(real, 0) + 1
        return True

    def _unlistable(self, error: OSError) -> None:
        self.problems.append(Problem(error.filename, 1, error.strerror or "cannot be listed"))

    def _add_file(self, path: str, named: bool, alone: bool) -> None:
        directory, name = os.path.split(path)
        if self._excluded and self._excluded(path):
            return
        real = os.path.join(self._real_directory(directory), name)
        if os.path.islink(path):
            real = os.path.realpath(path)
        if real in self._seen:
            return
        self._seen.add(real)

        if renders := self._configured.get(real) or self._renders_for(path, directory, alone):
            self.charts |= dict.fromkeys(renders)
            self.chart_files += 1
            return
        if "helmfile" in path and is_helmfile(path):
            self.helmfiles.append(path)
            return
        if name.endswith(TEMPLATE_SUFFIXES) and not alone:
            self.templates.append(path)
            return
        self.files[path] = named
        if name in KUSTOMIZATION_NAMES and not alone:
            self.kustomizations.append(directory or ".")
        elif (alone or self._fixing) and (
            self._unrestricted or self._under_kustomization(directory)
        ):
            (self.near_kustomizations if alone else self.under_kustomizations).append(path)

    def _renders_for(self, path: str, directory: str, alone: bool) -> list[Render]:
        """Empty for a file that is no part of a chart."""
        chart, inner = self._chart_of(directory)
        if not chart or not os.path.exists(path):
            return []
        own = r"Chart\..*|requirements\.yaml|values\.yaml|values\.schema\.json|\.argocd-source.*"
        name = os.path.basename(path)
        if inner not in ("templates", "charts") and (inner or not re.fullmatch(own, name)):
            if not _holds_values(path, chart, inner):
                return []
            if alone:
                return [Render(chart, (path,))]
        return self._configured.get(self._real_directory(chart)) or [Render(chart, ())]


def is_helmfile(path: str) -> bool:
    """By its name or its directory's, unless it is a manifest or values that merely look so."""
    directory, name = os.path.split(path)
    if not (name.startswith("helmfile") or os.path.basename(directory) == "helmfile.d"):
        return False
    return not _top_keys(path).isdisjoint(["releases", "helmfiles", "bases"])


def _holds_values(path: str, chart: str, inner: str) -> bool:
    """By its name or place, or else by having mostly the keys of the chart's own values."""
    keys = _top_keys(path)
    if {"apiVersion", "kind"} <= keys:
        return False
    if inner in ("ci", "values") or re.fullmatch(_VALUES, os.path.basename(path)):
        return True
    return 2 * len(keys & _top_keys(os.path.join(chart, "values.yaml"))) > len(keys)


def _top_keys(path: str) -> set[str]:
    return set(re.findall(r"(?m)^([\w-]+):", with_lf(text_of(path))))


def _chart_of(directory: str) -> tuple[str | None, str]:
    """The chart that a directory lies in, and the first step from there towards it.

    A subchart is rendered with its parent, which may give it values.
    """
    found: tuple[str | None, str] = None, ""
    for parent, step in _steps_up(directory):
        if os.path.isfile(os.path.join(parent, "Chart.yaml")) and (
            not found[0] or step == "charts"
        ):
            found = parent if os.path.isabs(directory) else os.path.relpath(parent), step
    return found


def _steps_up(directory: str) -> Iterator[tuple[str, str]]:
    step = ""
    for parent in ancestors(directory):
        yield parent, step
        step = os.path.basename(parent)


def _under_kustomization(directory: str) -> bool:
    """By default, kustomize reads files only at or below a kustomization's own directory."""
    return any(
        os.path.isfile(os.path.join(parent, name))
        for parent in ancestors(directory)
        for name in KUSTOMIZATION_NAMES
    )

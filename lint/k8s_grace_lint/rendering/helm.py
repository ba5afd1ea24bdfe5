"""A chart, rendered by helm, with each workload traced to its template."""

import os
import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from glob import escape, glob
from itertools import starmap
from tempfile import TemporaryDirectory, mkdtemp

from k8s_grace_engine.base.fields import dig, dig_text

from ..files import text_of
from ..model.objects import (
    SERVING_KIND,
    LocatedWorkload,
    Manifest,
    ObjectSet,
    Renders,
    Scope,
    Unchecked,
)
from ..model.source import Source
from ..parsing.manifests import read_file
from ..policy import Policy, Render
from ..releases import Inline, Release
from ..terminal import with_progress
from .dependencies import (
    Dependency,
    all_dependencies,
    copy_with_dependencies,
    dependencies,
    description,
    subcharts,
)
from .outputs import traced_deployers, traced_neighbours
from .programs import Job, NotRendered, rendering, write_scratch
from .templates import object_in, site_in
from .values_keys import values_key

_Templates = Callable[[str], Source]
_RELEASE_NAME = r"[a-z0-9]([-.a-z0-9]{0,51}[a-z0-9])?"


def run_helm(
    charts: Sequence[Render | Release], policy: Policy, renders: Renders
) -> list[ObjectSet]:
    """A set for each, in order. A library chart makes nothing."""
    needs = cache(all_dependencies)
    keys = [_inputs(item) for item in charts]
    due = {
        key: item
        for key, item in zip(keys, charts, strict=True)
        if key not in renders.charts and dig(description(item.chart), "type") != "library"
    }
    with TemporaryDirectory() as scratch:

        @cache
        def prepared(chart: str, own_values: bool) -> str:
            if own_values and all(item.fetched for item in needs(chart)):
                return chart
            copy = os.path.join(mkdtemp(dir=scratch), "chart")
            copy_with_dependencies(chart, copy)
            if not own_values:
                write_scratch(copy, "values.yaml", "")
            return copy

        def job(number: int, item: Render | Release) -> Job:
            chart = prepared(item.chart, not isinstance(item, Release) or item.own_values)
            return _job(item, chart, policy, scratch, number)

        with rendering(starmap(job, enumerate(due.values()))) as outputs:
            renders.charts.update(zip(due, with_progress(outputs, len(due), "charts"), strict=True))
    return [
        _objects(item, output, needs(item.chart), policy)
        if isinstance(output := renders.charts.get(key), Manifest | NotRendered)
        else ObjectSet()
        for key, item in zip(keys, charts, strict=True)
    ]


def _inputs(item: Render | Release) -> str:
    if isinstance(item, Release):
        given = item.chart, item.name, item.namespace, item.values, item.flags, item.own_values
        return repr(given)
    return repr(item)


def _job(item: Render | Release, chart: str, policy: Policy, scratch: str, number: int) -> Job:
    # Left to itself, helm takes the namespace of the current context, which differs by developer.
    flags = ["--skip-tests", f"--namespace={os.environ.get('HELM_NAMESPACE') or 'default'}"]
    if version := policy.settings.kube_version:
        flags.append(f"--kube-version={version[0]}.{version[1]}.0")
    flags += policy.helm_flags
    if policy.offline and _has_remote_schema(chart):
        flags.append("--skip-schema-validation")
    # An absolute path cannot be taken for a chart in a repository, nor for a URL.
    operands = [os.path.abspath(chart)]
    if isinstance(item, Release):
        flags += [*item.flags, *[f"--namespace={item.namespace}"] * bool(item.namespace)]
        if re.fullmatch(_RELEASE_NAME, item.name):
            flags = [flag for flag in flags if not flag.startswith("--name-template")]
            operands.insert(0, item.name)
    for place, values in enumerate([*item.values, *policy.helm_values]):
        if isinstance(values, Inline):
            values = write_scratch(scratch, f"{number}-{place}.yaml", values.text)
        # helm splits this flag's value as CSV.
        flags.append('--values="{}"'.format(os.path.abspath(values).replace('"', '""')))
    flags += [f"--set={assignment}" for assignment in policy.helm_assignments]
    advice = "give it what it needs with --values, --set or helm-flags"
    command = ["helm", "template", *operands, *flags]
    return Job(command, _chart_file(item.chart), advice, policy.offline)


def _has_remote_schema(chart: str) -> bool:
    """helm downloads what a schema refers to."""
    schemas = glob(os.path.join(escape(chart), "**", "values.schema.json"), recursive=True)
    return any(re.search(r'"\$ref"\s*:\s*"https?:', text_of(path)) for path in schemas)


def _objects(
    item: Render | Release, output: Manifest | NotRendered, needs: list[Dependency], policy: Policy
) -> ObjectSet:
    @cache
    def template(name: str) -> Source:
        path = os.path.normpath(_on_disk(item.chart, name))
        return read_file(path if os.path.isfile(path) else _chart_file(item.chart)).source  # packed

    whole = Unchecked(
        _chart_file(item.chart), 1, "Chart", dig_text(description(item.chart), "name"), ""
    )
    about = item.written if isinstance(item, Release) else whole
    absent = [x for x in needs if not (x.fetched or x.directory)]
    names = ", ".join(dict.fromkeys(x.name for x in absent))
    fetch = f"run helm dependency build {item.chart}"
    if isinstance(output, NotRendered):
        if absent and output.ran and not _is_bad_template(output):
            reason = f"it needs {names}, which was not fetched: {output.cause}"
            return ObjectSet(unchecked=[about._replace(reason=reason, help=fetch)])
        return _failure(item, about, output, template, policy)

    rendered, release = output.source, item if isinstance(item, Release) else None
    marks = list(re.finditer(r"(?m)^# Source: [^/\n]+/(.+?)\r?$", rendered.text))
    lines = [rendered.line_of(mark.start()) for mark in marks]

    def template_at(line: int) -> str:
        return marks[before - 1][1] if (before := bisect(lines, line)) else "Chart.yaml"

    def trace(kind: str, name: str, line: int) -> tuple[Source, int]:
        source = template(template_at(line))
        return source, source.line_of(object_in(source, kind, name))

    unchecked = []
    if output.templates:
        reason = "helm's output is itself a template"
        unchecked.append(about._replace(reason=reason, help="pipe in its final form"))
    if absent:
        reason = f"it is checked without {names}, which was not fetched"
        unchecked.append(whole._replace(reason=reason, help=fetch))
    if release and release.lacks:
        unchecked.append(about._replace(reason=f"it is checked without {release.lacks}"))
    if not (release or output.entries or output.templates or output.deployers) and _has_workloads(
        item.chart
    ):
        unchecked.append(whole._replace(reason="its values turn no workload on"))
    scope = release.scope if release else Scope()
    if not release and item.values and item in policy.renders:
        scope = Scope(str(item.values[-1]))
    unsure = bool(release and release.lacks) or any(x.imported for x in absent)
    return ObjectSet(
        workloads=[
            located._replace(scope=scope, unsure=unsure)
            for located in _workloads(output, template_at, template, release)
        ],
        unchecked=unchecked,
        neighbours=list(traced_neighbours(output, trace)),
        deployers=list(traced_deployers(output, trace)),
        passed_over=output.passed_over,
        problems=[
            problem._replace(
                line=1, message=f"line {problem.line} of helm's output: {problem.message}"
            )
            for problem in output.problems
        ],
    )


def _has_workloads(chart: str) -> bool:
    paths = glob(os.path.join(escape(chart), "templates", "**", "*.y*ml"), recursive=True)
    return any(re.search(SERVING_KIND, read_file(x, named=False).source.text) for x in paths)


def _workloads(
    output: Manifest,
    template_at: Callable[[int], str],
    template: _Templates,
    release: Release | None,
) -> Iterator[LocatedWorkload]:
    made = Counter[object]()
    for entry in output.entries:
        workload, name = entry.workload, template_at(output.source.line_of(entry.start))
        source = template(name)
        start = object_in(source, workload.kind, workload.name)
        # A subchart's values stand under its name.
        prefix = "".join(f"{step}." for step in re.findall(r"charts/([^/]+)/", name))
        made[name, start] += 1
        yield LocatedWorkload(
            output.source,
            entry,
            partial(site_in, source, start, workload),
            built_by=release.built_by if release else "",
            release=release.reference if release else None,
            place=(
                source.name if source.name.endswith(os.path.basename(name)) else name,
                start,
                made[name, start],
            ),
            values_key=partial(values_key, source, start, workload, prefix),
        )


def _failure(
    item: Render | Release,
    about: Unchecked,
    error: NotRendered,
    template: _Templates,
    policy: Policy,
) -> ObjectSet:
    """It is an error if helm had all the values that the chart is deployed with."""
    about = about._replace(reason=error.cause, help=error.advice)
    if not error.ran:
        return ObjectSet(unchecked=[about._replace(fails=True)])
    if isinstance(item, Release):
        is_broken = item.is_whole
    else:
        given = item in policy.renders or policy.helm_values or policy.helm_assignments
        is_broken = bool(given) or _is_bad_template(error)
    if blamed := re.search(r"YAML parse error on [^/\s]+/(\S+): ", error.cause):
        about = about._replace(help="run helm template --debug to see the YAML that it makes")
        if not isinstance(item, Release):
            about = about._replace(file=template(blamed[1]).name)
    if policy.offline and "proxyconnect" in error.cause:
        is_broken = False
    paths = [_on_disk(item.chart, "values.yaml"), *item.values, *policy.helm_values]
    files = (os.path.normpath(x) for x in paths if isinstance(x, str) and os.path.isfile(x))
    return ObjectSet(
        problems=[problem for path in files for problem in read_file(path).problems],
        unchecked=[about._replace(severity="error") if is_broken else about],
    )


def _is_bad_template(error: NotRendered) -> bool:
    """No value and no dependency can mend a template's syntax."""
    return re.search(r"(?<!YAML )parse error (at|in) ", error.cause) is not None


def _on_disk(chart: str, name: str) -> str:
    """helm calls a subchart by its alias or its name, and neither need be its directory's."""
    if step := re.match(r"charts/([^/]+)/(.*)", name):
        directories = subcharts(chart) | {x.alias: x.directory for x in dependencies(chart)}
        if directory := directories.get(step[1]):
            return _on_disk(directory, step[2])
    return os.path.join(chart, name)


def _chart_file(chart: str) -> str:
    return os.path.normpath(os.path.join(chart, "Chart.yaml"))

"""A chart, rendered by helm, with each workload traced to its template."""

import os
import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from glob import escape, glob
from tempfile import TemporaryDirectory

from k8s_grace_engine.base.fields import dig, dig_list, dig_text
from k8s_grace_engine.rules.unrendered_template import not_rendered

from ..model.objects import (
    SERVING_KIND,
    FileFinding,
    LocatedWorkload,
    Manifest,
    ObjectSet,
    Unchecked,
)
from ..model.source import Source
from ..parsing.manifests import first_value, read_file
from ..policy import Policy, Render
from ..releases import Inline, Release
from ..terminal import with_progress
from .outputs import traced_deployers, traced_neighbours
from .programs import Job, NotRendered, rendering, write_scratch
from .templates import object_in, site_in, values_key

_Templates = Callable[[str], Source]
_RELEASE_NAME = r"[a-z0-9]([-.a-z0-9]{0,51}[a-z0-9])?"


def run_helm(charts: Sequence[Render | Release], policy: Policy) -> list[ObjectSet]:
    """A set for each, in order. A library chart makes nothing."""
    described = [_chart_file(item.chart) for item in charts]
    due = [
        (number, item, source)
        for number, (item, source) in enumerate(zip(charts, described, strict=True))
        if "library" not in source.text or dig(first_value(source.text), "type") != "library"
    ]
    sets = [ObjectSet()] * len(charts)
    with TemporaryDirectory() as scratch:
        jobs = (_job(item, x.name, policy, scratch, number) for number, item, x in due)
        with rendering(jobs) as outputs:
            shown = with_progress(outputs, len(due), "charts")
            for (number, item, source), output in zip(due, shown, strict=True):
                sets[number] = _objects(item, source, output, policy)
    return sets


def _job(item: Render | Release, name: str, policy: Policy, scratch: str, number: int) -> Job:
    # Left to itself, helm takes the namespace of the current context, which differs by developer.
    flags = ["--skip-tests", f"--namespace={os.environ.get('HELM_NAMESPACE') or 'default'}"]
    if version := policy.settings.kube_version:
        flags.append(f"--kube-version={version[0]}.{version[1]}.0")
    flags += policy.helm_flags
    # An absolute path cannot be taken for a chart in a repository, nor for a URL.
    operands = [os.path.abspath(item.chart)]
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
    advice = "give it what it needs with --values or --set, or run helm dependency build"
    return Job(["helm", "template", *operands, *flags], name, advice)


def _objects(
    item: Render | Release, chart: Source, output: Manifest | NotRendered, policy: Policy
) -> ObjectSet:
    @cache
    def template(name: str) -> Source:
        path = os.path.normpath(_on_disk(item.chart, name))
        return read_file(path).source if os.path.isfile(path) else chart  # a packed subchart

    if isinstance(output, NotRendered):
        if isinstance(item, Release):
            return ObjectSet(unchecked=[item.written._replace(reason=output.cause)])
        given = [_on_disk(item.chart, "values.yaml"), *item.values, *policy.helm_values]
        files = (read_file(os.path.normpath(path)) for path in given if os.path.isfile(path))
        broken = [problem for file in files for problem in file.problems]
        return _failure(output, chart, template)._replace(problems=broken)

    rendered, release = output.source, item if isinstance(item, Release) else None
    marks = list(re.finditer(r"(?m)^# Source: [^/\n]+/(.+?)\r?$", rendered.text))
    lines = [rendered.line_of(mark.start()) for mark in marks]

    def template_at(line: int) -> str:
        return marks[before - 1][1] if (before := bisect(lines, line)) else "Chart.yaml"

    def trace(kind: str, name: str, line: int) -> tuple[Source, int]:
        source = template(template_at(line))
        return source, source.line_of(object_in(source, kind, name))

    objects = ObjectSet()
    if output.templates:
        cause = NotRendered("helm's output is itself a template", "pipe in its final form")
        objects = _failure(cause, chart, template)
    if release and release.lacks:
        reason = f"it is checked without {release.lacks}"
        objects = objects._replace(
            unchecked=[*objects.unchecked, release.written._replace(reason=reason)]
        )
    if not (release or output.entries or output.templates) and _has_workloads(item.chart):
        name, reason = dig_text(_description(item.chart), "name"), "its values turn no workload on"
        objects = ObjectSet(unchecked=[Unchecked(chart.name, 1, "Chart", name, reason)])
    return objects._replace(
        workloads=list(_workloads(output, template_at, template, release)),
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
        subcharts = "".join(f"{step}." for step in re.findall(r"charts/([^/]+)/", name))
        made[name, start] += 1
        yield LocatedWorkload(
            output.source,
            entry,
            partial(site_in, source, start, workload),
            built_by=release.built_by if release else "",
            unsure=bool(release and release.lacks),
            release=release.reference if release else None,
            place=(name, start, made[name, start]),
            values_key=partial(values_key, source, start, workload, subcharts),
        )


def _failure(error: NotRendered, chart: Source, template: _Templates) -> ObjectSet:
    """At the template that helm blames for making bad YAML; for anything else, at the chart."""
    source, advice = chart, error.advice
    if blamed := re.search(r"YAML parse error on [^/\s]+/(\S+): ", error.cause):
        source, advice = (
            template(blamed[1]),
            "run helm template --debug to see the YAML that it makes",
        )
    name = dig_text(first_value(chart.text), "name")
    return ObjectSet(
        unrendered=[FileFinding(source, 0, not_rendered(error.cause, advice))],
        unchecked=[Unchecked(source.name, 1, "Chart", name, error.cause)],
    )


def _on_disk(chart: str, name: str) -> str:
    """helm calls a subchart by its alias or its name, and neither need be its directory's."""
    step = re.match(r"charts/([^/]+)/(.*)", name)
    if not step:
        return os.path.join(chart, name)
    dependencies = dig_list(_description(chart), "dependencies")
    wanted = next((dig(d, "name") for d in dependencies if dig(d, "alias") == step[1]), step[1])
    for path in sorted(glob(os.path.join(escape(chart), "charts", "*", "Chart.yaml"))):
        if dig(_description(os.path.dirname(path)), "name") == wanted:
            return _on_disk(os.path.dirname(path), step[2])
    return os.path.join(chart, name)


def _chart_file(chart: str) -> Source:
    return read_file(os.path.normpath(os.path.join(chart, "Chart.yaml"))).source


def _description(chart: str) -> object:
    return first_value(_chart_file(chart).text)

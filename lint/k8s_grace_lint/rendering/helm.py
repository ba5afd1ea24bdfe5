"""A chart, rendered by helm, with each workload traced to its template."""

import os
import re
from bisect import bisect
from collections.abc import Callable, Sequence
from functools import cache, partial
from glob import escape, glob

from k8s_grace_engine.fields import dig, dig_list
from k8s_grace_engine.rules.unrendered_template import not_rendered

from ..model.objects import FileFinding, LocatedWorkload, ObjectSet
from ..model.source import Source
from ..parsing.manifests import first_value, read_file
from ..policy import Policy, Render
from ..terminal import with_progress
from .programs import NotRendered, render
from .templates import object_in, site_in


def render_charts(charts: Sequence[Render], policy: Policy) -> list[ObjectSet]:
    arguments = [f"--set={assignment}" for assignment in policy.helm_assignments]
    if version := policy.settings.kube_version:
        arguments.append(f"--kube-version={version[0]}.{version[1]}.0")
    return [
        _render_chart(directory, [*values, *policy.helm_values], arguments)
        for directory, values in with_progress(charts, len(charts), "charts")
    ]


def _render_chart(directory: str, values: Sequence[str], arguments: Sequence[str]) -> ObjectSet:
    chart = read_file(os.path.normpath(os.path.join(directory, "Chart.yaml"))).source
    if dig(first_value(chart.text), "type") == "library":
        return ObjectSet()

    @cache
    def template(name: str) -> Source:
        path = os.path.normpath(_on_disk(directory, name))
        return read_file(path).source if os.path.isfile(path) else chart  # a packed subchart

    # An absolute path cannot be taken for a flag, or for a chart in a repository.
    command = ["helm", "template", os.path.abspath(directory), "--skip-tests"]
    # Left to itself, helm takes the namespace of the current context, which differs by developer.
    command.append(f"--namespace={os.environ.get('HELM_NAMESPACE') or 'default'}")
    command += [*(f"--values={path}" for path in values), *arguments]
    advice = "give it what it needs with --values or --set, or run helm dependency build"
    try:
        rendered = render(command, chart.name, advice)
    except NotRendered as error:
        given = filter(os.path.isfile, [_on_disk(directory, "values.yaml"), *values])
        broken = [p for path in given for p in read_file(os.path.normpath(path)).problems]
        return ObjectSet(problems=broken, unrendered=[_failure(error, chart, template)])

    marks = list(re.finditer(r"(?m)^# Source: [^/\n]+/(.+?)\r?$", rendered.source.text))
    starts = [mark.start() for mark in marks]
    workloads = []
    for entry in rendered.entries:
        before = bisect(starts, entry.start)
        source = template(marks[before - 1][1]) if before else chart
        trace = partial(site_in, source, object_in(source, entry.workload), entry.workload)
        workloads.append(LocatedWorkload(rendered.source, entry, trace))
    problems = [
        problem._replace(line=1, message=f"line {problem.line} of helm's output: {problem.message}")
        for problem in rendered.problems
    ]
    unrendered = []
    if rendered.template_at is not None:
        finding = not_rendered("helm's output is itself a template", "pipe in its final form")
        unrendered.append(FileFinding(chart, 0, finding))
    return ObjectSet(workloads, rendered.neighbours, problems, unrendered)


def _failure(error: NotRendered, chart: Source, template: Callable[[str], Source]) -> FileFinding:
    """At the template that helm blames for making bad YAML; for anything else, at the chart."""
    if blamed := re.search(r"YAML parse error on [^/\s]+/(\S+): ", error.cause):
        advice = "run helm template --debug to see the YAML that it makes"
        return FileFinding(template(blamed[1]), 0, not_rendered(error.cause, advice))
    return FileFinding(chart, 0, not_rendered(error.cause, error.advice))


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


def _description(chart: str) -> object:
    return first_value(read_file(os.path.join(chart, "Chart.yaml")).source.text)

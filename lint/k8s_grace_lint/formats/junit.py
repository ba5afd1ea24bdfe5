"""JUnit XML: a failed test for each finding, and a passed one for each clean workload."""

from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..model.report import Report, title
from ..terminal import printable
from .ci import UNREADABLE, everything


def write(report: Report, stream: TextIO) -> None:
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name="k8s-grace-lint")
    # XML has no way to write most control characters, hence printable().
    for item in everything(report):
        file, name = printable(item.at.file), printable(f"{item.rule} {item.subject}".rstrip())
        case = SubElement(suite, "testcase", classname=file, name=name, file=file)
        tag = "error" if item.rule == UNREADABLE else "failure"
        failure = SubElement(case, tag, type=item.severity, message=printable(item.message))
        failure.text = f"{file}:{item.at.line}:{item.at.column}: {printable(item.sentence)}"
    faulty = {(d.at.file, d.kind, d.namespace, d.name) for d in report.diagnostics}
    for clean in (checked for checked in report.workloads if checked[:4] not in faulty):
        name = printable(title(clean.kind, clean.namespace, clean.name))
        SubElement(suite, "testcase", classname=printable(clean.file), name=name)
    for element in suite, suites:
        element.set("tests", str(len(suite)))
        element.set("failures", str(len(report.diagnostics)))
        element.set("errors", str(len(report.problems)))
    indent(suites)
    body = tostring(suites, encoding="us-ascii").decode()
    stream.write(f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n')

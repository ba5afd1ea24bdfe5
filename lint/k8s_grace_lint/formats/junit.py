"""JUnit XML: a failed test for each finding, and a passed one for each clean workload."""

from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from k8s_grace_engine.base.wording import printable

from ..model.report import Report, title
from .ci import UNCHECKED, UNREADABLE, everything


def write(report: Report, stream: TextIO) -> None:
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name="k8s-grace-lint")
    # XML has no way to write most control characters, hence printable().
    for item in everything(report):
        file, name = printable(item.at.file), printable(f"{item.rule} {item.subject}".rstrip())
        case = SubElement(suite, "testcase", classname=file, name=name, file=file)
        tag = "error" if item.rule == UNREADABLE else "failure"
        if item.rule == UNCHECKED and item.severity == "note":
            tag = "skipped"
        failure = SubElement(case, tag, type=item.severity, message=printable(item.message))
        failure.text = f"{file}:{item.at.line}:{item.at.column}: {printable(item.sentence)}"
    faulty = {(d.at.file, d.kind, d.namespace, d.name) for d in report.diagnostics}
    for clean in (checked for checked in report.workloads if checked[:4] not in faulty):
        name = printable(title(clean.kind, clean.namespace, clean.name))
        SubElement(suite, "testcase", classname=printable(clean.file), name=name)
    for element in suite, suites:
        element.set("tests", str(len(suite)))
        for count, tag in ("failures", "failure"), ("errors", "error"), ("skipped", "skipped"):
            element.set(count, str(len(suite.findall(f"testcase/{tag}"))))
    indent(suites)
    body = tostring(suites, encoding="us-ascii").decode()
    stream.write(f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n')

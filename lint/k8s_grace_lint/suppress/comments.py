"""`# k8s-grace: ignore[rule]` comments."""

import re
from collections import defaultdict

from k8s_grace_engine.base.spelling import unknown
from k8s_grace_engine.model.ignoring import ALL, rule_names
from k8s_grace_engine.rules import RULES
from k8s_grace_engine.rules.findings import Finding

from ..model.objects import Entry
from ..model.source import Source

_COMMENT = r"(?<!\S)#[ \t]*k8s-grace:[ \t]*(?:ignore[ \t]*\[([^\]\n]*)\]|ignore|disable|skip)"
_FIELD = r"(?m)^(?![ \t]*(#|\r?$)|---)"
_WHOLE_OBJECT = (("apiVersion",), ("kind",), ("metadata",), ("metadata", "name"))


class Comments:
    """A comment covers the field on its line, or else on the next line, and all under it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._by_line: dict[int, set[str]] = defaultdict(set)
        self.mistakes: list[tuple[int, str]] = []
        text = source.text
        if "k8s-grace:" not in text:
            return
        target, last_break, trails = -1, -1, False
        for comment in re.finditer(_COMMENT, text):
            names = rule_names(comment[1] or "")
            wrong = [name for name in names if name != ALL and name not in RULES]
            if wrong or not names:
                why = unknown("rule", wrong[0], RULES) if wrong else "it names no rule"
                self.mistakes.append((comment.start(), why))
            location = source.locate(comment.start())
            line_start = comment.start() - location.column + 1
            if line_start > target:  # comments in a row share the field below them
                found = re.compile(_FIELD).search(text, line_start)
                target = found.start() if found else len(text)
                last_break = text.rfind("\n---", line_start, target)
                trails = last_break >= 0 and _follows_content(text, comment.start())
            # One that ends a document says nothing of the next.
            if not (trails and comment.start() < last_break):
                self._by_line[source.line_of(target)].update(names)

    def anywhere(self, rule: str) -> bool:
        return any(rule in names or ALL in names for names in self._by_line.values())

    def cover(self, entry: Entry, finding: Finding) -> bool:
        if not self._by_line:
            return False
        paths = [finding.at.path, *_WHOLE_OBJECT]
        if finding.related:
            paths.append(finding.related.path)
        depth = len(entry.workload.pod.path) + 2
        if finding.container and len(finding.at.path) >= depth:
            paths += [(*finding.at.path[:depth], key) for key in ("name", "image")]
        indexes = {index for path in paths for index in entry.indexes(path)}
        return self.cover_any(sorted(indexes), finding.rule)

    def cover_any(self, indexes: list[int], rule: str) -> bool:
        lines = map(self._source.line_of, indexes if self._by_line else ())
        return any({rule, ALL} & self._by_line.get(line, set()) for line in lines)


def _follows_content(text: str, index: int) -> bool:
    start = text.rfind("\n---", 0, index) + 1
    found = re.compile(_FIELD).search(text, start)
    return found is not None and found.start() < index

"""The annotation with which a workload turns rules off."""

import re

from .annotations import IGNORE
from .workload import Workload

ALL = "all"


def rule_names(value: str) -> list[str]:
    return re.findall(r"[^,\s]+", value)


def ignored_by_annotation(workload: Workload, rule: str, container: str | None) -> bool:
    for annotations in filter(None, (workload.annotations, workload.pod.annotations)):
        for key in (IGNORE, f"{IGNORE}.{container}") if container else (IGNORE,):
            if key in annotations and {rule, ALL}.intersection(rule_names(annotations[key])):
                return True
    return False

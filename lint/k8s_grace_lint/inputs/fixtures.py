"""Telling test data from an environment that happens to be called test."""

import os
import re

from .directories import KUSTOMIZATION_NAMES

_TEST_DATA = (
    r"(?i)[._]*(test[-_]?(data|files|cases|resources)|(test[-_]?)?fixtures?|golden|chainsaw-tests?)_*"
    r"|__(snapshots?|tests)__"
)
_TESTS = ("test", "tests", "e2e")
_ENVIRONMENT = (
    r"(?i)(.*[-_])?(base|dev(elopment)?|stag(e|ing)|stg|(pre)?prod(uction)?|prd|qa|uat|acc|live)"
    r"([-_].*)?"
)
_ENVIRONMENTS = r"(?i)(overlay|env|environment|cluster|stage|namespace|app)s?"


def holds_fixtures(directory: str) -> bool:
    """In doubt it does not, since a workload that is left alone passes unchecked."""
    parent, name = os.path.split(os.path.abspath(directory))
    if re.fullmatch(_TEST_DATA, name):
        return True
    if name not in _TESTS or re.fullmatch(_ENVIRONMENTS, os.path.basename(parent)):
        return False
    if any(
        os.path.exists(os.path.join(directory, x)) for x in ("Chart.yaml", *KUSTOMIZATION_NAMES)
    ):
        return False
    return not any(
        entry.is_dir() and re.fullmatch(_ENVIRONMENT, entry.name) for entry in os.scandir(parent)
    )


def fixtures_around(directory: str, top: str) -> str | None:
    """The outermost directory of test data on the way down from `top`, which does not count."""
    steps = os.path.relpath(directory or ".", top).split(os.sep)
    if steps[0] in (os.curdir, os.pardir):
        return None
    below = (os.path.join(top, *steps[:depth]) for depth in range(1, len(steps) + 1))
    return next(filter(holds_fixtures, below), None)

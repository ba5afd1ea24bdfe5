"""Real manifests and hooks from public repositories. They are others' data, and not kept here."""

import os
from pathlib import Path

import pytest

from k8s_grace_lint.files import decoded
from k8s_grace_lint.parsing.manifests import documents_in
from k8s_grace_lint.parsing.values import Document

from . import ROOT

CORPUS = Path(os.environ.get("K8S_GRACE_TEST_CORPUS") or ROOT / "../shared/corpus").resolve()
needs_corpus = pytest.mark.skipif(
    not CORPUS.is_dir(), reason="set K8S_GRACE_TEST_CORPUS to a directory of real manifests"
)


def objects_under(directory):
    """Every readable object, with its file."""
    for path in sorted(directory.rglob("*")):
        if path.suffix in (".yaml", ".yml", ".json"):
            for document in documents_in(decoded(path.read_bytes())):
                if isinstance(document, Document) and isinstance(document.value, dict):
                    yield path, document.value

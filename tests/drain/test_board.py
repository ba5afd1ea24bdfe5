"""The file in which the workers of one instance share their state."""

import json
from contextlib import closing

import pytest

from k8s_grace_drain._board import SharedBoard


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with closing(SharedBoard()) as opened:
        yield opened


def test_a_newer_releases_fields_outlast_an_older_workers_edit(board, tmp_path):
    (file,) = tmp_path.glob("k8s-grace-*/*")
    newer = json.loads(file.read_text()) | {"order": "on", "zone": {"name": "east"}}
    file.write_text(json.dumps(newer))

    with board.edit() as record:
        assert record.order == "on"
        record.order = "down"

    assert json.loads(file.read_text()) == newer | {"order": "down"}

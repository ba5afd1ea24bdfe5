"""kubectl is the reference for what a file means, and the API server for what a fix may write."""

import json
import re
import shutil
from collections import deque

import pytest

from k8s_grace_lint.files import decoded
from k8s_grace_lint.parsing.errors import Unreadable
from k8s_grace_lint.parsing.manifests import documents_in
from support.corpus import CORPUS, needs_corpus, objects_under
from support.lint import lint
from support.manifests import GRACE, holds_all_of

HEAD = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\n"
ONE_JSON = '{"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}, "x": 1e3}'
SCALARS = (
    "yes off y N Null nULL ~ = << 010 0x10 0b11 1_000 +30 -7 0o10 08 1e3 12:30 30.0 .5 1. 1.2.3 "
    "2024-01-02 2024-13-45 100m 0x _1 - . .inf 1e999"
).split()
FORMS = [
    *(f"{HEAD}x: [{scalar} ]\n" for scalar in SCALARS if scalar != "-"),
    f"{HEAD}x: [!foo 12, !Ref [a], !!binary aGk=, !!str 1, !!int '3', '1', \"y\"]\n",
    f"{HEAD}x: 1\nx: 2\n",
    f"{HEAD}x: {{on: a, 1: b, 'no': c}}\n",
    f"{HEAD}a: &a {{k: 1, p: 1}}\nb: &b {{k: 2, q: 2}}\nx: {{<<: [*a, *b], p: 3}}\n",
    f"{HEAD}a: &a {{k: 1}}\nx: {{k: 2, <<: *a}}\n",
    f"{HEAD}a: &a 1\nb: &a 2\nx: *a\n",
    f"{HEAD}a: &a 1\n---\n{HEAD}x: *a\n",
    f"{HEAD}x:\ta\tb\n",
    f"{HEAD}x:\n\ta: b\n",
    f"{HEAD}x: {{{{ .Values.x }}}}\n",
    f"{HEAD}---#comment\n{HEAD}x: 1\n",
    f"{HEAD}---\n\ufeff{HEAD}x: 1\n",
    f"{HEAD}...\nx: 1\n",
    f"{HEAD}...\n---\n---\nnull\n---\n{HEAD}",
    f"--- !!map\n{HEAD}",
    f"%YAML 1.1\n---\n{HEAD}",
    f"{HEAD}# \x1b\n",
    f"{ONE_JSON}{ONE_JSON}\n{ONE_JSON}",
    ONE_JSON.replace("1e3", "1,"),
    f"{HEAD}x: a\n".replace("\n", "\r\n").encode("utf-16"),
    f"{HEAD}x: a # 注释\n".encode("gbk"),
]


@pytest.mark.parametrize("form", FORMS, ids=lambda form: ascii(form[-28:]))
def test_a_file_means_what_it_means_to_kubectl(server, form):
    data = form.encode() if isinstance(form, str) else form
    theirs = server.kubectl("label", "--local", "-f-", "-ojson", "absent-", stdin=data)
    ours = list(documents_in(decoded(data)))
    assert any(isinstance(item, Unreadable) for item in ours) == bool(theirs.returncode), theirs
    if not theirs.returncode:
        printed = json.loads("[" + theirs.stdout.decode().replace("}\n{", "},{") + "]")
        assert [item.value.get("x") for item in ours] == [item.get("x") for item in printed]


ROUTES = {
    "Pod": "/api/v1/namespaces/default/pods",
    "ReplicationController": "/api/v1/namespaces/default/replicationcontrollers",
    **{
        kind: f"/apis/apps/v1/namespaces/default/{kind.lower()}s"
        for kind in ("Deployment", "DaemonSet", "StatefulSet", "ReplicaSet")
    },
}
OURS = re.compile(r'\s*"?(lifecycle|preStop|sleep|seconds)"?:|\s*},?$')


def is_accepted(server, subject):
    subject = {**subject, "metadata": {**subject["metadata"], "namespace": "default"}}
    return server.http.post(f"{ROUTES[subject['kind']]}?dryRun=All", json=subject).is_success


@needs_corpus
def test_fixing_real_files_changes_only_our_lines_and_the_server_still_accepts_them(
    server, tmp_path
):
    copy = shutil.copytree(CORPUS, tmp_path / "copy", copy_function=shutil.copyfile)
    for directory in (copy, *filter(lambda path: path.is_dir(), copy.rglob("*"))):
        directory.chmod(0o755)
    before = lint("--format", "json", cwd=copy).json
    fixing = lint("--fix", "--format", "json", cwd=copy)
    assert before["unreadable"] == fixing.json["unreadable"] == []
    left = [item for item in fixing.json["findings"] if item["fixable"]]
    assert all(f"{item['file']}: {item['kind']}" in fixing.err for item in left)
    assert lint("--diff", cwd=copy).out == ""

    for path in filter(lambda path: path.is_file(), CORPUS.rglob("*")):
        old, new = (p.read_bytes().decode() for p in (path, copy / path.relative_to(CORPUS)))
        # Each old line but a grace period must still be there, in order, with only ours between.
        kept = deque(line for line in old.splitlines(True) if GRACE not in line)
        for line in new.splitlines(True):
            if kept and line.rstrip("\r\n") == kept[0].rstrip("\r\n"):
                kept.popleft()
            else:
                assert OURS.match(line) or GRACE in line, (path, line)
        assert not kept, path

    accepted = 0
    for (path, old), (_, new) in zip(objects_under(CORPUS), objects_under(copy), strict=True):
        assert holds_all_of(new, old), path
        if old != new and old.get("kind") in ROUTES and is_accepted(server, old):
            assert is_accepted(server, new), path
            accepted += 1
    fixable = sum(item["fixable"] for item in before["findings"])
    print(f"{fixable} fixable, {len(left)} left, {accepted} accepted again\n{fixing.err}")
    assert accepted > 150

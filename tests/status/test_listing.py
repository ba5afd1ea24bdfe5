"""Paging and watching, on a real API server."""

import asyncio
from contextlib import aclosing

import pytest

from k8s_grace_kube import listing, watching
from k8s_grace_kube.clients import json_client
from k8s_grace_kube.kubeconfig import from_kubeconfig
from k8s_grace_kube.listing import Selection, as_it_is, list_all
from support.manifests import pod


@pytest.fixture
def http(server):
    return json_client(from_kubeconfig(str(server.kubeconfig), None, None))


def test_a_list_comes_in_pages_and_begins_again_if_it_expires(server, stage, http, monkeypatch):
    monkeypatch.setattr(listing, "_PAGE", 2)
    for name in "abcde":
        stage.create(pod(), name)
    seen = []

    def keep(item):
        seen.append(item["metadata"]["name"])
        if seen == ["a"]:
            stage.create(pod(), "f")
            server.forget_history()
        return seen[-1]

    listed = asyncio.run(list_all(http, Selection("v1", "pods", stage.namespace), keep))
    assert ("".join(seen), "".join(listed.items)) == ("ababcdef", "abcdef")


def test_a_watch_goes_on_after_the_server_ends_it_and_reads_any_text(stage, http, monkeypatch):
    monkeypatch.setattr(watching, "_WATCH_SECONDS", 1)
    notes = {"note": "a\x85b\u2028c\n" * 10_000}

    async def news():
        kinds = []
        selection = Selection("v1", "pods", stage.namespace, metadata_only=True)
        async with aclosing(watching.follow(http, selection, as_it_is)) as items:
            async for item in items:
                kinds.append(type(item).__name__)
                if len(kinds) == 3:
                    stage.create(pod(annotations=notes))
                elif len(kinds) == 4:
                    break
        return kinds, item.item

    kinds, item = asyncio.run(news())
    assert kinds == ["Listed", "Watching", "Watching", "Changed"]
    assert item["metadata"]["annotations"] == notes and "spec" not in item

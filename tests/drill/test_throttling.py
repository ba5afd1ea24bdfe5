"""An API server under load answers 429, and says when to ask again."""

import asyncio

import httpx2
import pytest

from drill.servers import serving
from k8s_grace_kube.errors import ClusterError
from k8s_grace_kube.listing import Selection, as_it_is, list_all


def pods_of(server):
    async def run():
        async with httpx2.AsyncClient(base_url=server.url, trust_env=False) as http:
            return (await list_all(http, Selection("v1", "pods"), as_it_is)).items

    return asyncio.run(run())


def throttling(times, **headers):
    def behave(exchange):
        if len(exchange.server.requests) <= times:
            return exchange.answer(429, b'{"code": 429, "message": "slow down"}', **headers)
        return exchange.answer(200, b'{"kind": "PodList", "items": [{}]}')

    return serving(behave)


def test_a_throttled_list_is_asked_for_again_after_the_time_that_was_named(monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    with throttling(2, Retry_After="3") as server:
        assert pods_of(server) == [{"apiVersion": "v1", "kind": "Pod"}]
    assert [seconds for seconds in waits if seconds] == [3, 3]


@pytest.mark.parametrize(("headers", "asked"), [({"Retry_After": "0"}, 5), ({}, 1)])
def test_a_list_that_stays_throttled_fails_in_the_servers_words(headers, asked):
    with throttling(99, **headers) as server, pytest.raises(ClusterError, match="slow down"):
        pods_of(server)
    assert len(server.requests) == asked

"""What the webhook gives a Pod that takes no requests."""

import pytest
import yaml

from k8s_grace_engine.base.settings import Settings
from support import ROOT
from support.manifests import GRACE, admit, companion, container, pod

CELERY = companion("jobs", command=["celery", "-A", "shop", "worker"])
SIDEKIQ = companion("jobs", command=["bundle", "exec", "sidekiq", "-t", "120"])


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("celery-worker", "queue-worker"),
        ("sidekiq", "queue-worker"),
        ("controller", "no-traffic"),
        ("exporter", "no-traffic"),
        ("debug-pod", "no-traffic"),
        ("traefik", "already-safe"),
        ("lone-portless-deployment", "injected"),
    ],
)
def test_it_shares_the_linters_judgement(name, reason):
    first = next(yaml.safe_load_all((ROOT / f"tests/cases/quiet/{name}.yaml").read_text()))
    result = admit(first["spec"].get("template", first))
    assert (result.reason, bool(result.patch)) == (reason, reason == "injected")


@pytest.mark.parametrize(
    ("subject", "sleeps", "grace"),
    [
        (pod(SIDEKIQ), {}, 125),
        (pod(SIDEKIQ, **{GRACE: 600}), {}, 600),
        (pod(CELERY | {"ports": [{"containerPort": 8000}]}), {}, 30),
        (pod(CELERY, companion("logs")), {}, 30),
        (pod(CELERY, companion("cloud-sql-proxy")), {"cloud-sql-proxy": 25}, 30),
        (pod(CELERY, companion("istio-proxy"), **{GRACE: 3600}), {"istio-proxy": 25}, 3600),
        (pod(container(), CELERY), {"web": 10}, 40),
        (pod(container(), SIDEKIQ), {"web": 10}, 125),
        (pod(CELERY, labels={"k8s-grace/inject": "true"}), {"jobs": 10}, 40),
        (pod(SIDEKIQ, annotations={"k8s-grace/inject": "true"}), {"jobs": 10}, 135),
        (pod(SIDEKIQ, labels={"k8s-grace/inject": "false"}), {}, 30),
    ],
)
def test_a_queue_worker_gets_no_sleep_but_the_grace_period_that_it_needs(subject, sleeps, grace):
    result = admit(subject)
    assert (result.sleeps, result.grace, result.warnings) == (sleeps, grace, [])
    assert admit(result.pod).patch == []


def test_a_worker_with_no_grace_period_keeps_it_and_is_warned():
    result = admit(pod(SIDEKIQ, **{GRACE: 0}))
    assert (result.reason, result.patch) == ("zero-grace", [])
    assert [line.split()[1] for line in result.warnings] == ["[short-drain]"]


def test_a_workers_timeout_is_held_to_max_grace():
    assert admit(pod(SIDEKIQ), Settings(max_grace=60)).grace == 30


def test_it_does_not_matter_when_a_workers_proxy_arrived():
    late = admit(pod(SIDEKIQ)).pod
    late["spec"]["containers"].append(companion("istio-proxy"))
    assert admit(late).pod["spec"] == admit(pod(SIDEKIQ, companion("istio-proxy"))).pod["spec"]

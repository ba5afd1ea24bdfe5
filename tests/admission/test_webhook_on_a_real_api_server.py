"""A real kube-apiserver calls the real webhook, which it must not be able to do without."""

import base64
import json
from collections import Counter

import pytest
from hypothesis import given

from k8s_grace_engine.base.fields import dig
from k8s_grace_engine.base.settings import PROXIES
from k8s_grace_engine.reading.kinds import workloads_in
from support.apiserver import CURRENT, WITHOUT_NATIVE_SLEEP, api_server
from support.corpus import CORPUS, needs_corpus, objects_under
from support.generated import native_sleeps, pods
from support.manifests import GRACE, container, holds_all_of, pod, run, sleep, sleeps_of
from support.programs import wait_for
from support.webhook import webhook

STATUS = "k8s-grace/status"
WITH, WITHOUT = "injected", "untouched"


def registration(name, hook):
    opted_out = {"key": "k8s-grace/inject", "operator": "NotIn", "values": ["false"]}
    entry = {
        "name": "pods.k8s-grace.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "clientConfig": {
            "url": f"{hook.url}/mutate",
            "caBundle": base64.b64encode(hook.ca).decode(),
        },
        "namespaceSelector": {"matchExpressions": [opted_out]},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods"]}
        ],
    }
    return {"metadata": {"name": name}, "webhooks": [entry]}


@pytest.fixture(scope="module", params=[(CURRENT, "auto"), (WITHOUT_NATIVE_SLEEP, "exec")], ids=str)
def cluster(request, tmp_path_factory):
    version, form = request.param
    with (
        api_server(version) as server,
        webhook(tmp_path_factory.mktemp("w"), "--hook", form, "--agent-image=agents") as hook,
    ):
        server.create_namespace(WITH)
        server.create_namespace(WITHOUT, {"k8s-grace/inject": "false"})
        # Registered twice, so that every Pod also gets a second pass.
        for name in ("first", "second"):
            url = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
            server.http.post(url, json=registration(name, hook)).raise_for_status()
        wait_for(lambda: STATUS in server.try_pod(pod(), WITH).text, "the registration")
        server.native = form == "auto"
        yield server


def both_ways(cluster, subject):
    """The Pod as admitted without the webhook and with it; None if it is refused anyway."""
    plain = cluster.try_pod(subject, WITHOUT)
    if not plain.is_success:
        return None
    injected = cluster.try_pod(subject, WITH)
    assert injected.is_success, injected.text
    return plain.json(), injected.json()


def assert_as_designed(before, after):
    """The design's promises, stated without the engine."""
    old, new = before["spec"], after["spec"]
    assert holds_all_of(new, old)
    assert new.get("initContainers") == old.get("initContainers")
    hookless = {c["name"] for c in old["containers"] if not dig(c, "lifecycle", "preStop")}
    added = {name: seconds for name, seconds in sleeps_of(new).items() if name in hookless}
    assert new[GRACE] >= old[GRACE] + max(added.values(), default=0)
    if new != old:
        record = json.loads(after["metadata"]["annotations"][STATUS])
        assert (record["originalGrace"], record["grace"]) == (old[GRACE], new[GRACE])
        assert record["sleeps"] == added
    return hookless, added


def test_a_pod_gets_the_sleep_in_the_form_that_the_server_knows(cluster):
    _, after = both_ways(cluster, pod(container(), container("istio-proxy")))
    wanted = [sleep(10), sleep(25)] if cluster.native else [run("sleep", "10"), run("sleep", "25")]
    assert [item["lifecycle"] for item in after["spec"]["containers"]] == wanted
    assert after["spec"][GRACE] == 55


def test_kube_system_and_an_opted_out_namespace_are_left_alone(cluster):
    for namespace in "kube-system", WITHOUT:
        assert sleeps_of(cluster.try_pod(pod(), namespace).json()["spec"]) == {}


def test_an_update_is_never_patched(cluster):
    url = f"/api/v1/namespaces/{WITH}/pods"
    cluster.http.post(url, json=pod(labels={"k8s-grace/inject": "false"})).raise_for_status()
    updated = cluster.http.patch(
        f"{url}/web",
        content='{"metadata": {"labels": {"k8s-grace/inject": null}}}',
        headers={"content-type": "application/merge-patch+json"},
    )
    assert (updated.status_code, updated.json()["spec"][GRACE]) == (200, 30)
    cluster.http.delete(f"{url}/web").raise_for_status()


@pytest.mark.parametrize("first", [["apply"], ["apply", "--server-side"], ["create"]], ids=" ".join)
def test_a_bare_pod_that_states_its_grace_period_can_be_applied_again(cluster, first):
    def kubectl(*words, manifest):
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifest}).encode()
        done = cluster.kubectl(*words, "-n", WITH, "--validate=false", "-f-", stdin=text)
        assert done.returncode == 0, done.stderr
        return done

    manifest = [pod(**{GRACE: grace}) for grace in (30, 120, 10)] + [pod()]
    for at, item in enumerate(manifest):
        item["metadata"]["name"] = f"{first[-1].strip('-')}-{at}"
    warnings = kubectl(*first, manifest=manifest).stderr.decode()
    assert f"it needs a {GRACE} of 30" in warnings
    again = kubectl("apply", *first[1:], "-ojson", manifest=manifest)
    specs = [item["spec"] for item in json.loads(again.stdout)["items"]]
    unstated = 30 if first == ["create"] else 40  # there a default cannot be told from a stated 30
    assert [x[GRACE] for x in specs] == [30, 120, 10, unstated]
    assert [sleeps_of(x) for x in specs] == [{"web": 10}, {"web": 10}, {}, {"web": 10}]


@pytest.mark.parametrize("form", ["client", "server"])
def test_no_agent_or_warm_up_changes_what_a_bare_pods_manifest_states(cluster, form):
    probe = {"tcpSocket": {"port": 8080}}
    apps = [
        container(),
        container(lifecycle=run("sleep", "10")),
        container(env=[{"name": "LD_PRELOAD", "value": "/jemalloc.so"}]),
        container(startupProbe=probe),
    ]
    asks = {"k8s-grace/agent": "auto", "k8s-grace/warm-up": "GET /"}
    items = [pod(app, annotations=asks) for app in apps]
    for at, item in enumerate(items):
        item["metadata"]["name"] = f"asks-{form}-{at}"
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}).encode()
    flags = f"--server-side={form == 'server'}", "-n", WITH, "--validate=false", "-ojson", "-f-"
    first, again = (cluster.kubectl("apply", *flags, stdin=text) for _ in range(2))
    assert (first.returncode, again.returncode) == (0, 0), again.stderr
    assert first.stderr.count(b"next kubectl apply refused") == 3
    admitted = [item["spec"]["containers"][0] for item in json.loads(again.stdout)["items"]]
    assert ["leave" in str(x["lifecycle"]) for x in admitted] == [True, False, False, True]
    assert ["warm-up" in str(x["startupProbe"]) for x in admitted] == [True, True, True, False]


@pytest.mark.parametrize("room", [0, 98, 100, 200])
def test_a_pod_whose_annotations_are_nearly_full_is_still_accepted(cluster, room):
    subject = pod(annotations={"a": "é" * ((256 * 1024 - 2 - room) // 2)})
    assert bool(sleeps_of(both_ways(cluster, subject)[1]["spec"])) == (room > 98)


@given(subject=pods())
def test_no_generated_pod_is_made_invalid(cluster, subject):
    pair = both_ways(cluster, subject)
    assert pair or (not cluster.native and any(native_sleeps(subject["spec"])))
    if pair:
        assert_as_designed(*pair)


def long_running_templates():
    for path, document in objects_under(CORPUS):
        for workload in workloads_in(document):
            spec = dict(dig(document, *workload.pod.path))
            if spec.get("restartPolicy", "Always") != "Always":
                continue
            metadata = dig(document, *workload.pod.path[:-1], "metadata") or {}
            metadata = {key: metadata.get(key) for key in ("labels", "annotations")}
            # What the controller would add.
            claims = dig(document, "spec", "volumeClaimTemplates") or []
            volumes = [{"name": claim["metadata"]["name"], "emptyDir": {}} for claim in claims]
            spec["volumes"] = [*(spec.get("volumes") or []), *volumes]
            if workload.kind in ("DaemonSet", "StatefulSet"):
                owner = {"apiVersion": "apps/v1", "kind": workload.kind, "name": "x", "uid": "1"}
                metadata["ownerReferences"] = [{**owner, "controller": True}]
            yield path, {"metadata": {"name": "sample", **metadata}, "spec": spec}


@needs_corpus
def test_every_real_template_that_is_accepted_without_the_webhook_is_accepted_with_it(cluster):
    outcomes = Counter()
    for path, subject in long_running_templates():
        if not (pair := both_ways(cluster, subject)):
            outcomes["refused anyway"] += 1
            continue
        hookless, added = assert_as_designed(*pair)
        containers = [c for c in subject["spec"]["containers"] if c["name"] not in PROXIES]
        if added:
            assert added.keys() == hookless, path
            assert min(added.values()) >= 10, path
            assert pair[1]["spec"][GRACE] >= max(added.values()) + 5, path
        elif hookless and subject["spec"].get(GRACE) != 0:
            # Left alone, so nothing in it may plainly take traffic.
            names = [port.get("name", "") for c in containers for port in c.get("ports") or ()]
            assert not {"", "http", "https", "grpc"}.intersection(names), path
        outcomes["injected" if added else "left alone" if hookless else "had hooks"] += 1
    print(dict(outcomes))
    assert outcomes["injected"] > 200

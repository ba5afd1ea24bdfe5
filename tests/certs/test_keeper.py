"""Replicas keeping the Secret and the caBundle on a real API server, with the chart's RBAC.

Each round is run by hand, and the clock is the test's, so that every order of events is exact.
"""

import base64
import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from k8s_grace_certs import keeper
from k8s_grace_certs.configurations import authorities_in
from k8s_grace_certs.issuing import covers, is_signed_by, new_authority
from k8s_grace_certs.keeper import Keeper
from k8s_grace_certs.keyring import Lifetimes, NewerFormat
from k8s_grace_certs.serving import out_of_date
from k8s_grace_kube.access import from_service_account
from k8s_grace_kube.clients import client
from k8s_grace_kube.errors import ClusterError
from support.apiserver import api_server
from support.chart import one, rendered
from support.programs import wait_for

GROUP = "/apis/admissionregistration.k8s.io/v1"
MERGE = {"Content-Type": "application/merge-patch+json"}
YEAR = 365 * 86400


@pytest.fixture(scope="module")
def server():
    with api_server() as running:
        yield running


class Release:
    def __init__(self, server, account, monkeypatch):
        self.server, self.account, self.apis = server, account, []
        self.name = f"k8s-grace-{uuid.uuid4().hex[:8]}"
        self.secret = f"/api/v1/namespaces/{self.name}/secrets/{self.name}-certs"
        kinds = ("mutatingwebhookconfigurations", "validatingwebhookconfigurations")
        self.configurations = [f"{GROUP}/{kind}/{self.name}" for kind in kinds]
        # Opted in by no namespace, so that the API server never calls it.
        objects = rendered("namespaces.optIn=true", release=self.name, namespace=self.name)
        self.objects = [item for item in objects if item["kind"] != "Service"]
        server.create_namespace(self.name)
        server.apply(self.objects)
        for name, value in server.as_in_a_pod(account, self.name, self.name).items():
            monkeypatch.setenv(name, value)

        # The past, so that all that is issued is already valid.
        self.now = (datetime.now(UTC) - timedelta(days=20 * 365)).timestamp()
        clock = SimpleNamespace(now=lambda zone: datetime.fromtimestamp(self.now, zone))
        for module in ("issuing", "keeper", "serving"):
            monkeypatch.setattr(f"k8s_grace_certs.{module}.datetime", clock)
        monkeypatch.setattr(keeper, "time", SimpleNamespace(monotonic=lambda: self.now))

    def replica(self, *lifetimes):
        self.apis.append(api := client(from_service_account(self.account)))
        return Keeper(api, self.name, f"{self.name}-certs", self.name, Lifetimes(*lifetimes))

    def running(self):
        replicas = [self.replica(), self.replica()]
        self.rounds(replicas, 2, trusted=False)
        assert [replica.distrust for replica in replicas] == ["", ""]
        return replicas

    def rounds(self, replicas, count=1, seconds=5, trusted=True):
        for _ in range(count):
            self.now += seconds
            for replica in replicas:
                replica.refresh()
                assert not trusted or all(map(self.trusts, replicas))

    def bundles(self):
        hooks = [self.server.http.get(path).json()["webhooks"][0] for path in self.configurations]
        return [base64.b64decode(hook["clientConfig"].get("caBundle", "")) for hook in hooks]

    def trusts(self, replica):
        served = replica.presented.certificate
        return covers(served, [f"{self.name}.{self.name}.svc"]) and all(
            any(is_signed_by(served, authority) for authority in authorities_in(bundle))
            for bundle in self.bundles()
        )

    def data(self):
        return self.server.http.get(self.secret).json().get("data")

    def edit(self, path, patch):
        self.server.http.patch(path, json=patch, headers=MERGE).raise_for_status()


@pytest.fixture
def release(server, tmp_path, monkeypatch):
    made = Release(server, tmp_path, monkeypatch)
    ask = ["auth", "can-i", "--as", f"system:serviceaccount:{made.name}:{made.name}"]
    for right in f"secret/{made.name}-certs", f"mutatingwebhookconfiguration/{made.name}":
        can = [*ask, "get", right, "--namespace", made.name]
        wait_for(lambda can=can: not server.kubectl(*can).returncode, "RBAC to take effect")
    yield made
    for api in made.apis:
        api.close()


def served(replicas):
    (certificate,) = {replica.presented.certificate for replica in replicas}
    return certificate


def test_replicas_that_all_find_the_secret_empty_agree(release, monkeypatch):
    def all_at_once(*arguments):
        together.wait(60)
        return new_keyring(*arguments)

    replicas = [release.replica() for _ in range(3)]
    together, new_keyring = threading.Barrier(3), keeper.new_keyring
    monkeypatch.setattr(keeper, "new_keyring", all_at_once)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(Keeper.refresh, replicas))
    assert all(replica.distrust for replica in replicas)
    release.rounds(replicas, trusted=False)
    assert served(replicas) and all(map(release.trusts, replicas))
    assert not any(replica.distrust for replica in replicas)
    assert [len(authorities_in(bundle)) for bundle in release.bundles()] == [1, 1]


def test_nothing_is_written_while_nothing_is_due(release):
    def versions():
        paths = [release.secret, *release.configurations]
        return [release.server.http.get(p).json()["metadata"]["resourceVersion"] for p in paths]

    replicas, before = release.running(), versions()
    release.rounds(replicas, seconds=0.66 * YEAR)
    assert versions() == before


def test_the_serving_pair_is_renewed_under_the_same_ca(release):
    replicas = release.running()
    first, bundles = served(replicas), release.bundles()
    release.rounds(replicas, seconds=0.67 * YEAR)
    assert served(replicas).not_valid_after_utc > first.not_valid_after_utc
    assert release.bundles() == bundles


def test_a_new_ca_is_trusted_before_it_is_used_and_the_old_one_long_after(release):
    replicas = release.running()
    release.rounds(replicas, seconds=6.6 * YEAR)
    old = served(replicas)
    release.rounds(replicas, seconds=0.1 * YEAR)
    assert [len(authorities_in(bundle)) for bundle in release.bundles()] == [2, 2]
    assert served(replicas) == old
    release.rounds(replicas, 3)
    assert served(replicas).issuer != old.issuer
    release.rounds(replicas, seconds=3000)
    assert len(authorities_in(release.bundles()[0])) == 2
    release.rounds(replicas, seconds=700)
    assert [len(authorities_in(bundle)) for bundle in release.bundles()] == [1, 1]


def test_replicas_with_different_lifetimes_rotate_with_no_gap_in_trust(release):
    old, _ = release.running()
    release.now += 100
    new = release.replica(timedelta(seconds=30), timedelta(seconds=60))
    due = {new: release.now, old: release.now + old.pause}
    for _ in range(40):
        replica = min(due, key=due.get)
        release.now = due[replica]
        replica.refresh()
        due[replica] += replica.pause
        assert release.trusts(old)
        assert not out_of_date(old.presented.certificate)
    assert not new.distrust


def test_a_replica_with_an_outdated_view_cannot_undo_a_rotation(release, monkeypatch):
    slow, quick = replicas = release.running()
    release.edit(release.secret, {"data": None})
    slow.refresh()
    release.server.kubectl("replace", "--filename", "-", stdin=mutating(release))
    publish = keeper.publish

    def overtaken(*arguments):
        monkeypatch.setattr(keeper, "publish", publish)
        release.edit(release.secret, {"data": None})
        quick.refresh()
        publish(*arguments)

    monkeypatch.setattr(keeper, "publish", overtaken)
    slow.refresh()
    assert set(release.bundles()) == {base64.b64decode(release.data()["ca.crt"])}
    assert all(map(release.trusts, replicas))


def mutating(release):
    return json.dumps(one(release.objects, "MutatingWebhookConfiguration")).encode()


@pytest.mark.parametrize("how", [[], ["--server-side"]], ids=["client-side", "server-side"])
def test_applying_the_manifests_again_disturbs_nothing(release, how):
    release.running()
    before = release.data(), release.bundles()
    release.server.apply(release.objects, *how)
    assert (release.data(), release.bundles()) == before


def test_a_ca_bundle_that_was_wiped_is_put_back(release):
    replicas = release.running()
    release.server.kubectl("replace", "--filename", "-", stdin=mutating(release))
    assert release.bundles()[0] == b""
    release.rounds(replicas)
    assert not replicas[0].distrust


@pytest.mark.parametrize("damage", [None, {"tls.key": "AAAA"}, {"ca.crt": ""}, {"ca.key": None}])
def test_a_wiped_or_damaged_secret_is_replaced_with_no_gap_in_trust(release, damage):
    replicas = release.running()
    old = served(replicas)
    release.edit(release.secret, {"data": damage})
    release.replica().refresh()  # one that has never seen the old CA
    release.rounds(replicas, 4)
    assert served(replicas).issuer != old.issuer


def test_the_secret_of_a_later_release_is_left_alone(release):
    replicas = release.running()
    release.edit(release.secret, {"data": {"version": "Mg==", "ca.key": None}})
    before = release.data()
    with pytest.raises(NewerFormat):
        replicas[0].refresh()
    assert release.data() == before
    assert not replicas[0].distrust


def test_with_the_secret_gone_the_last_pair_stays(release):
    replica, _ = release.running()
    release.server.http.delete(release.secret).raise_for_status()
    with pytest.raises(ClusterError, match="not found"):
        replica.refresh()
    assert release.trusts(replica) and not replica.distrust


def test_a_replica_that_cannot_repair_the_ca_bundle_says_that_it_is_not_trusted(release):
    replica, _ = release.running()
    release.server.http.delete(release.secret).raise_for_status()
    release.server.kubectl("replace", "--filename", "-", stdin=mutating(release))
    with pytest.raises(ClusterError):
        replica.refresh()
    assert "caBundle lacks" in replica.distrust


def test_the_certificate_follows_the_name_that_the_api_server_calls(release):
    replicas = release.running()
    rename = [{"op": "add", "path": "/webhooks/0/clientConfig/service/name", "value": "other"}]
    patch = ["patch", "mutatingwebhookconfiguration", release.name, "--type=json"]
    release.server.kubectl(*patch, "--patch", json.dumps(rename))
    release.rounds(replicas)
    assert covers(served(replicas), [f"other.{release.name}.svc"])


def test_after_a_change_of_source_the_old_replicas_leave_the_ca_bundle_alone(release):
    replica, _ = release.running()
    theirs = new_authority().certificate_pem
    values = ["certificates.source=secret", "certificates.secretName=a", "namespaces.optIn=true"]
    values.append(f"certificates.caBundle={theirs.decode()}")
    objects = rendered(*values, release=release.name, namespace=release.name)
    release.server.apply([item for item in objects if "webhooks" in item])
    with pytest.raises(ClusterError, match="now takes its certificates from secret"):
        replica.refresh()
    assert release.bundles() == [theirs, theirs]

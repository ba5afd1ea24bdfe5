"""A namespace's own settings, with the webhook as the chart installs it."""

import time

import pytest

from support.cluster import installed
from support.manifests import GRACE, deployment, pod, sleeps_of
from support.programs import wait_for

pytestmark = pytest.mark.cluster


def test_a_namespaces_delay_reaches_its_new_pods_within_seconds(cluster, namespace):
    def admitted(where):
        path = f"/api/v1/namespaces/{where}/pods?dryRun=All"
        return sleeps_of(cluster.http.post(path, json=pod()).json()["spec"])

    with installed(cluster):
        assert admitted(namespace) == {"web": 10}
        cluster.kubectl("annotate", "namespace", namespace, "k8s-grace/delay=60s")
        began = time.monotonic()
        wait_for(lambda: admitted(namespace) == {"web": 60}, "the namespace's delay", seconds=10)
        print(f"It took {time.monotonic() - began:.2f} s")
        assert admitted("default") == {"web": 10}

        cluster.apply(deployment(), namespace)
        pods = wait_for(lambda: cluster.get("pods", "--namespace", namespace)["items"], "a Pod")
        assert (sleeps_of(pods[0]["spec"]), pods[0]["spec"][GRACE]) == ({"web": 60}, 90)

"""Strategies for Pods that an API server would accept, and for settings."""

import json

from hypothesis import strategies as st

from k8s_grace_engine.base.settings import Settings

from .manifests import GRACE, container, pod, run, sh, sleep

SECONDS = st.sampled_from([1, 3, 10, 29, 30, 45, 280, 281, 999])
SETTINGS = st.builds(
    Settings,
    delay=st.sampled_from([0, 1, 10, 10, 10, 120, 400]),
    drain=st.sampled_from([0, 15, 15, 60]),
    margin=st.sampled_from([0, 5, 5]),
    min_delay=st.just(5),
    max_grace=st.sampled_from([0, 60, 300, 300]),
    hook=st.sampled_from(["auto", "native", "exec"]),
    proxies=st.just(Settings().proxies),
    kube_version=st.none(),
    agent=st.just("none"),
    max_delay=st.sampled_from([0, 120, 120]),
    delay_is_stated=st.just(False),
)
_POST_START = {"postStart": {"exec": {"command": ["true"]}}}
_LIFECYCLES = st.one_of(
    st.sampled_from([None, None, None, {}, _POST_START]),
    st.sampled_from([None, run("/stop"), sh("until test -e /x; do sleep 1; done"), run("sleep 5")]),
    SECONDS.flatmap(
        lambda n: st.sampled_from(
            [sleep(n), run("sleep", str(n)), sh(f"sleep {n}.5"), sh(f"pgrep a && sleep {n}")]
        )
    ),
)
_PORTS = st.sampled_from(
    [None, [{"containerPort": 8080}], [{"name": "metrics", "containerPort": 9090}]]
)
_ANNOTATIONS = st.dictionaries(
    st.sampled_from(["k8s-grace/delay", "k8s-grace/drain", "k8s-grace/status", "a/b"]),
    st.sampled_from(["0", "5", "2m", "9999", "soon", "{}"]),
    max_size=2,
) | st.sampled_from([{}, {"k8s-grace/self-draining": "true"}, {"k8s-grace/inject": "true"}])


def containers(name):
    env = st.sampled_from([None, None, [{"name": "K8S_GRACE_DELAY", "value": "40"}]])
    return st.builds(container, st.just(name), lifecycle=_LIFECYCLES, ports=_PORTS, env=env)


def native_sleeps(spec):
    for item in (*spec["containers"], *spec.get("initContainers", ())):
        if native := item.get("lifecycle", {}).get("preStop", {}).get("sleep"):
            yield native["seconds"]


@st.composite
def pods(draw, fewest=1):
    names = st.sampled_from(["web", "admin", "logs", "istio-proxy", "cloud-sql-proxy"])
    chosen = draw(st.lists(names, min_size=fewest, max_size=4, unique=True))
    subject = pod(*(draw(containers(name)) for name in chosen), annotations=draw(_ANNOTATIONS))
    spec = subject["spec"]
    if draw(st.booleans()):
        sidecar = {**draw(containers("sidecar")), "restartPolicy": "Always"}
        spec["initContainers"] = [{"name": "migrate", "image": "shop/web:1.0"}, sidecar]
    spec[GRACE] = max([draw(st.sampled_from([0, 1, 30, 30, 30, 120, 2**40])), *native_sleeps(spec)])
    return json.loads(json.dumps(subject))  # so that no two places share one object

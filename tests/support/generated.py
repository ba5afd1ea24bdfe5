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


SERVING_SETTINGS = st.builds(
    Settings,
    delay=st.sampled_from([10, 10, 10, 3, 45]),
    drain=st.sampled_from([15, 15, 60]),
    hook=st.sampled_from(["auto", "auto", "exec"]),
    agent=st.sampled_from(["none", "none", "auto"]),
    **{
        name: st.just(value)
        for name, value in Settings()._asdict().items()
        if name not in ("delay", "drain", "hook", "agent")
    },
)
_APPS = [
    {"env": [{"name": "EUREKA_CLIENT_SERVICEURL_DEFAULTZONE", "value": "http://eureka"}]},
    {"command": ["npm", "start"]},
    {"command": ["sh", "-c", "./migrate && ./serve"]},
    {"command": ["gunicorn", "--graceful-timeout", "600"]},
    {"command": ["gunicorn", "--graceful-timeout", "60"]},
    {"image": "distroless/web"},
]
_HOOKS = [
    *(sleep(1), sleep(10), sh("sleep 20"), sh("sleep 999"), sh("nginx -s quit; sleep 10")),
    *(run("/stop"), run("sleep 5")),
]
_MARKS = {
    "k8s-grace/agent": ["auto", "java", "node", "none"],
    "k8s-grace/delay": ["0", "20", "120"],
    "k8s-grace/ignore": ["all", "short-prestop", "cuts-requests"],
    "k8s-grace/self-draining": ["true"],
}
_GATE = {"conditionType": "cloud.google.com/load-balancer-neg-ready"}


@st.composite
def serving_pods(draw):
    """Pods of a ReplicaSet that take traffic, with each fault that loses requests."""
    # Hypothesis's own choices favour the first of a list, and the rarer faults would not come up.
    chance = draw(st.randoms(use_true_random=True))

    def sometimes(share, choices, otherwise=None):
        return chance.choice(choices) if chance.random() < share else otherwise

    def app(name):
        return container(name, lifecycle=sometimes(0.4, _HOOKS), **sometimes(0.4, _APPS, {}))

    others = [app("admin"), container("istio-proxy", lifecycle=sometimes(0.5, _HOOKS))]
    marks = {key: value for key, values in _MARKS.items() if (value := sometimes(0.2, values))}
    subject = pod(app("web"), *[x for x in others if chance.random() < 0.25], annotations=marks)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}
    subject["metadata"]["ownerReferences"] = [owner]
    spec = subject["spec"]
    spec["readinessGates"] = sometimes(0.1, [[_GATE]], [])
    spec[GRACE] = max([sometimes(0.3, [0, 5, 120], 30), *native_sleeps(spec)])
    return json.loads(json.dumps(subject))

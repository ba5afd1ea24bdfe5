"""How the linter reads the agent's annotation and its hook."""

import pytest

from support.manifests import admit, brief, container, deployment, findings, pod, sh

AGENT = "k8s-grace/agent"
EUREKA = {"EUREKA_CLIENT_SERVICEURL_DEFAULTZONE": "http://eureka:8761/eureka"}
NACOS = {"SPRING_CLOUD_NACOS_DISCOVERY_SERVER_ADDR": "nacos:8848"}


def app(variables=(), **fields):
    return container(env=[{"name": k, "value": v} for k, v in dict(variables).items()], **fields)


@pytest.mark.parametrize(
    ("annotations", "subject", "expected"),
    [
        ({AGENT: "java"}, app(), []),
        ({f"{AGENT}.web": "python"}, app(), []),
        ({AGENT: "node"}, app(command=["sh", "-c", "./migrate && node a.js"]), []),
        ({AGENT: "none"}, app(), ["error missing-prestop web"]),
        ({AGENT: "jav"}, app(), ["error missing-prestop web", "error invalid-field"]),
        ({AGENT: "java", f"{AGENT}.wbe": "node"}, app(), ["error invalid-field"]),
        ({AGENT: "java"}, app(lifecycle=sh("./bye; sleep 10")), ["warning missing-agent web"]),
        (
            {AGENT: "java", "k8s-grace/inject": "false"},
            app(),
            ["error missing-prestop web", "warning missing-agent web"],
        ),
    ],
)
def test_the_annotation_counts_as_a_wait_where_it_will_have_effect(annotations, subject, expected):
    assert brief(deployment(subject, annotations=annotations)) == expected


@pytest.mark.parametrize("key", [AGENT, f"{AGENT}.web"])
def test_the_annotation_on_the_workload_itself_has_no_effect(key):
    subject = deployment()
    subject["metadata"]["annotations"] = {key: "java"}
    assert "move it to the Pod template" in findings(subject, rules={"invalid-field"})[0].help


@pytest.mark.parametrize(
    ("runtime", "variables", "needed"),
    [
        ("java", EUREKA, 95),
        ("java", NACOS, 45),
        ("java", {"SPRING_CLOUD_CONSUL_DISCOVERY_PREFER_IP_ADDRESS": "true"}, 35),
        ("java", EUREKA | {"EUREKA_CLIENT_REGISTERWITHEUREKA": "false"}, None),
        ("java", {"SPRING_CLOUD_NACOS_CONFIG_SERVER_ADDR": "nacos:8848"}, None),
        ("java", {"SPRING_PROFILES_ACTIVE": "prod"}, None),
    ],
)
def test_the_java_agent_leaves_a_registry_whose_callers_need_longer(runtime, variables, needed):
    asking = pod(app(variables), annotations={AGENT: runtime, "k8s-grace/delay": "10"})
    advice = [f'annotate it k8s-grace/delay: "{needed}"'] if needed else []
    for subject in asking, admit(asking).pod:
        assert [finding.help for finding in findings(subject)] == advice
    asking["metadata"]["annotations"]["k8s-grace/delay"] = str(needed or 10)
    assert findings(asking) == findings(admit(asking).pod) == []

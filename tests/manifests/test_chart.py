"""The chart as Helm renders it, and the plain manifests made from it."""

import os
import re
import subprocess
import tomllib

import pytest
import yaml

from k8s_grace_certs.issuing import new_authority
from k8s_grace_engine.base import config
from k8s_grace_engine.base.settings import SPELLINGS, Settings
from k8s_grace_engine.rules import RULES
from k8s_grace_webhook.flags import parser
from support import ROOT
from support.chart import CHART, helm_template, one, rendered
from support.manifests import admit, pod
from support.programs import need, ours

MANIFESTS = ROOT / "manifests"
FROM_A_SECRET = [
    "certificates.source=secret",
    "certificates.secretName=a",
    f"certificates.caBundle={new_authority().certificate_pem.decode()}",
]
CERT_MANAGER = ["certificates.source=cert-manager"]
READS_NAMESPACES = {
    "apiGroups": [""],
    "resources": ["namespaces"],
    "verbs": ["get", "list", "watch"],
}


def webhook_container(objects):
    return one(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]


def flags_of(objects):
    arguments = webhook_container(objects)["args"]
    return parser().parse_args([word.replace("$(POD_NAMESPACE)", "own") for word in arguments])


def test_install_yaml_is_not_stale():
    env = {**os.environ, "HELM": need("helm")}
    fresh = subprocess.check_output(MANIFESTS / "generate", env=env, text=True)
    advice = "run: manifests/generate > manifests/install.yaml"
    assert (MANIFESTS / "install.yaml").read_text() == fresh, advice


def test_the_chart_has_the_version_of_the_project_and_passes_helm_lint():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version
    subprocess.run([need("helm"), "lint", "--strict", CHART], check=True, capture_output=True)


def test_an_overlay_can_name_the_image(tmp_path):
    images = [{"name": "localhost/k8s-grace", "newName": "example.com/grace", "newTag": "7"}]
    overlay = {"resources": [os.path.relpath(MANIFESTS, tmp_path)], "images": images}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    built = yaml.safe_load_all(subprocess.check_output([need("kustomize"), "build", tmp_path]))
    assert webhook_container(list(built))["image"] == "example.com/grace:7"


@pytest.mark.parametrize("values", [[], CERT_MANAGER, FROM_A_SECRET])
def test_our_own_manifests_pass_our_linter_with_every_rule_on(values, tmp_path):
    lint = [ours("k8s-grace-lint"), "--select", "all", "--fail-on", "note", "--format", "json", "-"]
    text = yaml.safe_dump_all(rendered(*values))
    done = subprocess.run(lint, input=text, capture_output=True, text=True, cwd=tmp_path)
    report = yaml.safe_load(done.stdout)
    assert (done.returncode, report["findings"], report["summary"]["workloads"]) == (0, [], 1)


def test_the_charts_defaults_are_the_webhooks():
    assert config.load(flags_of(rendered())).settings == Settings()
    assert flags_of(rendered()).agent_image is flags_of(rendered("agents=null")).agent_image is None


def test_the_agents_image_and_its_pull_secrets_reach_the_webhook():
    values = ["agents.image.repository=example.com:5000/a", "agents.imagePullSecrets[0].name=pull"]
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    flags = flags_of(rendered(*values))
    assert flags.agent_image == f"example.com:5000/a:{version}"
    assert flags.agent_pull_secret == ["pull"]


def test_every_setting_has_a_value():
    values = ["delay=2m", "drain=1", "margin=0", "minDelay=3s", "maxGrace=604800", "hook=exec"]
    flags = flags_of(rendered(*values, "proxies={a,b}", flags=["--set-string=kubeVersion=1.30"]))
    expected = Settings(120, 1, 0, 3, 604800, "exec", frozenset("ab"), (1, 30))
    assert config.load(flags).settings == expected
    assert all(getattr(flags, name.replace("-", "_")) for name in SPELLINGS)


def test_audit_and_validation_reach_the_webhook():
    rules = ["validation.select={single-replica}", "validation.ignore={short-drain,short-prestop}"]
    flags = flags_of(rendered("audit=true", "validation.denyOn=error", *rules))
    assert (flags.audit, flags.deny_on) == (True, "error")
    assert (flags.select, flags.ignore) == (["single-replica"], ["short-drain", "short-prestop"])


@pytest.mark.parametrize(("name", "sleep", "grace"), [("aws", 30, 65), ("gke", 120, 210)])
def test_the_examples_give_the_budget_that_they_promise(name, sleep, grace):
    flags = flags_of(rendered(flags=["--values", MANIFESTS / f"examples/{name}.yaml"]))
    admitted = admit(pod(), config.load(flags).settings)
    assert (admitted.sleeps, admitted.grace) == ({"web": sleep}, grace)


def test_a_tag_that_looks_like_a_number_stays_as_it_is(tmp_path):
    (tmp_path / "values.yaml").write_text("image: {tag: 20260101}")
    objects = rendered(flags=["--values", tmp_path / "values.yaml"])
    assert webhook_container(objects)["image"] == "localhost/k8s-grace:20260101"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--set=dealy=5"], "dealy"),
        (["--set=delay=soon"], "delay"),
        (["--set=agents.image.repository=example.com/agents:1"], "repository"),
        (["--set=delay=99999m"], "delay"),
        (["--set=certificates.lifetime=5s"], "lifetime"),
        (["--set=validation.ignore={short-drian}"], "ignore"),
        (["--set=certificates.secretName=mine"], "need certificates.source=secret"),
        (["--set=hook=native", "--set-string=kubeVersion=1.29"], "below 1.30"),
        (["--set=certificates.source=secret"], "needs certificates."),
        (["--set=hook=native", "--kube-version=1.29.4-eks-1"], "below 1.30"),
    ],
)
def test_a_bad_value_stops_the_install(flags, cause):
    done = helm_template(*flags)
    assert done.returncode and cause in done.stderr


def test_the_schema_names_every_rule():
    schema = yaml.safe_load((CHART / "values.schema.json").read_text())
    assert set(schema["definitions"]["rules"]["items"]["enum"]) == {"all", *RULES}


def test_null_stands_for_none():
    assert (
        rendered("podLabels=null", "podAnnotations=null", "namespaces.exclude=null") == rendered()
    )


def test_any_release_name_gives_a_valid_service_name():
    assert one(rendered(release="1.a"), "Service")["metadata"]["name"] == "r1-a-k8s-grace"


@pytest.mark.parametrize(("version", "policy"), [("1.25.0", None), ("1.27.1-eks-1", "AlwaysAllow")])
def test_unready_replicas_may_be_evicted_where_the_cluster_allows_it(version, policy):
    budget = one(rendered(flags=["--kube-version", version]), "PodDisruptionBudget")
    assert budget["spec"].get("unhealthyPodEvictionPolicy") == policy


def test_with_a_secret_the_webhook_is_told_what_the_api_server_will_check():
    flags = flags_of(rendered(*FROM_A_SECRET))
    assert (flags.cert_name, len(flags.ca_bundle)) == ("k8s-grace.k8s-grace.svc", 1)


@pytest.mark.parametrize("values", [[], CERT_MANAGER, FROM_A_SECRET])
@pytest.mark.parametrize("kind", ["Mutating", "Validating"])
def test_aks_is_told_to_leave_the_selectors_alone_which_leave_its_namespaces_out(values, kind):
    configuration = one(rendered(*values), f"{kind}WebhookConfiguration")
    assert configuration["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true"
    its_own = {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}
    assert its_own in configuration["webhooks"][0]["namespaceSelector"]["matchExpressions"]


def test_the_user_is_left_to_the_image_or_to_openshift():
    assert not re.search("runAsUser|runAsGroup|fsGroup", (MANIFESTS / "install.yaml").read_text())
    for dockerfile in ROOT / "Dockerfile", ROOT / "agents/Dockerfile":
        assert re.search(r"^USER [1-9]\d*", dockerfile.read_text(), re.MULTILINE)


def rights(objects):
    return [rule for item in objects for rule in item.get("rules", ())]


def test_every_right_but_reading_namespaces_is_limited_to_a_name():
    rules = [rule for rule in rights(rendered()) if rule != READS_NAMESPACES]
    assert sorted((rule["resourceNames"], rule["verbs"]) for rule in rules) == [
        (["k8s-grace"], ["get", "patch"]),
        (["k8s-grace-certs"], ["get", "update"]),
    ]
    assert READS_NAMESPACES in rights(rendered())


@pytest.mark.parametrize("values", [CERT_MANAGER, FROM_A_SECRET])
def test_with_certificates_from_elsewhere_it_may_only_read_namespaces(values):
    objects = rendered(*values)
    assert rights(objects) == [READS_NAMESPACES]
    assert not [item for item in objects if item["kind"] == "Secret"]
    assert str(flags_of(objects).cert_dir) == "/certs"


def test_the_cert_manager_objects_refer_to_each_other():
    objects = rendered(*CERT_MANAGER, release="a", namespace="b")
    specs = {(item["kind"], item["metadata"]["name"]): item.get("spec") for item in objects}
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        annotations = one(objects, kind)["metadata"]["annotations"]
        assert annotations["cert-manager.io/inject-ca-from"] == "b/a-k8s-grace"
    serving, authority = specs["Certificate", "a-k8s-grace"], specs["Certificate", "a-k8s-grace-ca"]
    assert serving["dnsNames"] == [f"{one(objects, 'Service')['metadata']['name']}.b.svc"]
    volumes = one(objects, "Deployment")["spec"]["template"]["spec"]["volumes"]
    assert volumes[-1]["secret"]["secretName"] == serving["secretName"]
    assert (
        specs["Issuer", serving["issuerRef"]["name"]]["ca"]["secretName"] == authority["secretName"]
    )
    assert specs["Issuer", authority["issuerRef"]["name"]] == {"selfSigned": {}}


def test_the_image_is_built_from_every_package_of_the_wheel():
    """Each by name: buildah does not look inside a directory for a pattern that lets files in."""
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    folders = {f"!{path.split('/')[0]}" for path in wheel["targets"]["wheel"]["packages"]}
    assert folders <= set((ROOT / ".dockerignore").read_text().split())

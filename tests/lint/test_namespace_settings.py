"""A Namespace's annotations set delay, drain and margin for the workloads in it."""

import pytest
import yaml

from support.lint import SAFE, UNSAFE
from support.manifests import GRACE, sleeps_of


def namespace(name="shop", **values):
    annotations = {f"k8s-grace/{key}": value for key, value in values.items()}
    metadata = {"name": name, "annotations": annotations}
    return yaml.safe_dump({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})


def within(name, text):
    return text.replace("  name: web\n", f"  name: web\n  namespace: {name}\n", 1)


def test_a_fix_takes_the_pods_value_then_the_namespaces_then_the_flags(project):
    own = UNSAFE.replace(
        "    metadata:\n", "    metadata:\n      annotations: {k8s-grace/delay: 30s}\n"
    )
    files = {"shop.yaml": within("shop", UNSAFE), "other.yaml": within("other", UNSAFE)}
    files["own.yaml"] = within("shop", own).replace("web", "own")
    project.write({**files, "namespace.yaml": namespace(delay="1m", drain="40")})
    assert project.lint("--fix", "--delay=7", ".").status == 0
    specs = [yaml.safe_load(project.read(name))["spec"]["template"]["spec"] for name in files]
    assert [(*sleeps_of(x).values(), x[GRACE]) for x in specs] == [(60, 105), (7, 37), (30, 75)]


@pytest.mark.parametrize(("name", "found"), [("shop", ["short-prestop"]), ("other", [])])
def test_the_webhook_is_assumed_to_apply_it(project, name, found):
    stream = namespace(name, delay="1") + "---\n" + within("shop", UNSAFE)
    assert project.report("--assume-webhook", "-", stdin=stream).rules == found


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"delay": "soon"}, "k8s-grace/delay cannot be 'soon'"),
        ({"delay": "10m"}, "max-grace is 300 s"),
        ({"dealy": "60"}, "did you mean k8s-grace/delay?"),
        ({"max-grace": "900"}, "has no effect on a Namespace"),
        ({"inject": "false"}, "no effect as an annotation of a Namespace"),
    ],
)
def test_what_is_not_applied_is_a_warning(project, values, words):
    project.write({"web.yaml": within("shop", SAFE), "namespace.yaml": namespace(**values)})
    (finding,) = project.report(".").json["findings"]
    assert (finding["rule"], finding["severity"]) == ("invalid-field", "warning")
    assert finding["message"].startswith("Namespace shop: ") and words in finding["message"]


def test_a_value_that_is_filled_in_later_is_no_mistake(project):
    project.write({"web.yaml": within("shop", SAFE), "namespace.yaml": namespace(delay="${WAIT}")})
    assert project.report(".").rules == []

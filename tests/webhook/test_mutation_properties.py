import copy

from hypothesis import assume, given
from hypothesis import strategies as st

from support.generated import SETTINGS, native_sleeps, pods
from support.manifests import GRACE, admit, companion, container, findings, holds_all_of, pod, run

HANDLED = ("injected", "already-safe", "not-safe", "wait-unknown")
STATUS = "k8s-grace/status"


def without_record(subject):
    subject = copy.deepcopy(subject)
    subject["metadata"].get("annotations", {}).pop(STATUS, None)
    return subject


@given(pods(), SETTINGS)
def test_the_patch_applies_and_removes_nothing(before, settings):
    result = admit(before, settings)
    assert {operation["op"] for operation in result.patch} <= {"add"}
    assert holds_all_of(result.pod, without_record(before))
    assert result.pod["spec"].get("initContainers") == before["spec"].get("initContainers")


@given(pods(), SETTINGS)
def test_a_second_pass_changes_nothing(before, settings):
    assert admit(admit(before, settings).pod, settings).patch == []


@given(pods(), SETTINGS, SETTINGS)
def test_grace_is_never_lowered_even_by_a_pass_with_other_settings(before, settings, later):
    first = admit(before, settings)
    assert admit(first.pod, later).grace >= first.grace >= before["spec"][GRACE]


@given(pods(), SETTINGS)
def test_no_time_is_taken_from_any_container(before, settings):
    result = admit(before, settings)
    old = {c["name"]: c.get("lifecycle", {}).get("preStop") for c in before["spec"]["containers"]}
    for name, seconds in result.sleeps.items():
        assert old[name] or result.grace - seconds >= before["spec"][GRACE]


@given(pods(), SETTINGS)
def test_no_sleep_is_one_that_the_api_server_would_refuse(before, settings):
    result = admit(before, settings)
    assert type(result.grace) is int
    for seconds in native_sleeps(result.pod["spec"]):
        assert type(seconds) is int
        assert 0 < seconds <= result.grace
    for item in result.pod["spec"]["containers"]:
        assert len(item.get("lifecycle", {}).get("preStop", "x")) == 1


@given(st.integers(1, 1000), st.integers(1, 1000), SETTINGS)
def test_a_companion_outlives_any_wait_that_the_grace_period_covers(wait, grace, settings):
    app = container(lifecycle=run("sleep", str(wait)))
    result = admit(pod(app, companion(), **{GRACE: grace}), settings)
    assume(result.reason == "injected" and not result.warnings)
    assert result.grace >= result.sleeps["db-proxy"] == wait + settings.drain


@given(pods(fewest=2), SETTINGS)
def test_it_does_not_matter_when_a_sidecar_arrived(whole, settings):
    early = copy.deepcopy(whole)
    sidecar = early["spec"]["containers"].pop()
    late = admit(early, settings).pod
    late["spec"]["containers"].append(sidecar)
    at_first = admit(whole, settings)
    # A Pod of proxies alone is taken for a gateway until an app joins it. If that app turns out to
    # need nothing, the sleeps already given stay, because nothing is ever removed.
    assume(any("proxy" not in item["name"] for item in early["spec"]["containers"]))
    assume(
        "PLANNED_GRACE" not in str(late)
    )  # which the sidecar's arrival empties, for the same reason
    assert admit(late, settings).pod["spec"] == at_first.pod["spec"]


@given(pods(), SETTINGS)
def test_the_linter_finds_no_missing_hook_on_a_pod_that_was_not_skipped(before, settings):
    result = admit(before, settings)
    assume(result.reason in HANDLED)
    assert findings(result.pod, settings=settings, rules={"missing-prestop"}) == []


JUNK = st.sampled_from([None, True, -1, 1.5, "", "x", "${X}", [], [None], [[]], {}, {"a": {}}])


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@given(pods(), st.data())
def test_a_value_of_any_type_anywhere_crashes_nothing(before, data):
    damaged = copy.deepcopy(before)
    for _ in range(2):
        parent, key = data.draw(st.sampled_from(list(places(damaged))))
        parent[key] = copy.deepcopy(data.draw(JUNK))
    assert admit(damaged).reason
    assert all(item.message for item in findings(damaged))

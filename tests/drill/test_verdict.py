"""Causes and verdicts, for rollouts made up here. test_planted_faults.py has real ones."""

import json
import random
import re
from dataclasses import replace
from datetime import UTC, datetime
from math import inf
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from k8s_grace_drill import plan
from k8s_grace_drill.formats import html as as_html
from k8s_grace_drill.formats import json as as_json
from k8s_grace_drill.formats import text as as_text
from k8s_grace_drill.formats.chart import chart
from k8s_grace_drill.observation import Observation
from k8s_grace_drill.pods import Life, Setup
from k8s_grace_drill.tally import Failure, Tally, tick
from k8s_grace_drill.verdict import conclude
from support import ROOT

PLAN = plan.Plan(plan.streams(["http://127.0.0.1/"], ["new", "kept-alive"], 200))
NEW, KEPT = PLAN.streams
HOOKED = Setup(10, has_hook=True, grace=40)


def rollout(setup=HOOKED, replicas=3, step=4.0, exit_after=None, killed=(), new=None):
    """From second 10, each `step` a new Pod is ready and an old one is deleted."""
    lives = []
    for n in range(replicas):
        at = 10 + n * step
        exited = at + (setup.wait + 0.8 if exit_after is None else exit_after)
        lives.append(Life(f"old-{n}", True, setup, None, -inf, at, exited, exited, killed, True))
        lives.append(Life(f"new-{n}", False, new or setup, at - 2, at))
    return lives


def observed(lives, failures=(), **changes):
    end = 60
    tallies = [
        Tally(stream, failures=[x for x in failures if x.stream == stream])
        for stream in PLAN.streams
    ]
    for tally in tallies:
        tally.answered.update(dict.fromkeys(range(tick(end)), 10))
        for moment in [0, tick(10)] * 25:
            tally.durations[moment].add(0.02)
    date, replicas = datetime(2030, 1, 1, tzinfo=UTC), len(lives) // 2
    made = Observation(
        "deployment/pay", "ns", "c", replicas, PLAN, date, 0, 5, end, 50, 55, tallies, lives
    )
    return replace(made, **{"selects": {NEW.label: True}, **changes})


def failing(start, end, kind="502", every=0.05):
    moments = [start + n * every for n in range(int((end - start) / every) + 1)]
    return [Failure(NEW, kind, at, at + 0.001) for at in moments]


def stale(lives, lag, kind="502"):
    return [
        x
        for life in lives[::2]
        for x in failing(life.stops_serving + 0.1, life.deleted + lag, kind)
    ]


def causes(lives, failures):
    return [cause.name for cause in conclude(observed(lives, failures)).causes]


@settings(max_examples=60)
@given(
    wait=st.integers(0, 10),
    excess=st.floats(1, 20),
    replicas=st.integers(2, 8),
    step=st.floats(0.1, 8),
    kind=st.sampled_from(["refused", "502", "timeout"]),
    seed=st.integers(0, 100),
)
def test_a_late_route_is_named_and_its_lag_measured(wait, excess, replicas, step, kind, seed):
    lives = rollout(Setup(wait, has_hook=wait > 0), replicas, step)
    chance = random.Random(seed)
    failures = [x for x in stale(lives, wait + excess, kind) if chance.random() < 0.8]
    verdict = conclude(observed(lives, failures))
    assert [x.name for x in verdict.causes] == ["short-prestop" if wait else "missing-prestop"]
    assert wait + excess - 0.5 <= verdict.delay.measured <= wait + excess + 0.1
    assert verdict.delay.suggested > wait + excess
    assert f"seconds: {verdict.delay.suggested}" in verdict.causes[0].fix


def test_a_self_draining_app_is_told_of_its_variable_and_not_of_a_hook():
    lives = rollout(Setup(2, self_draining=True))
    assert "K8S_GRACE_DELAY=6" in conclude(observed(lives, stale(lives, 4, "503"))).causes[0].fix


def test_pods_with_an_agent_are_told_of_the_annotation_and_not_of_a_sleep():
    lives = rollout(Setup(2, has_hook=True, agent="java"))
    fix = conclude(observed(lives, stale(lives, 4))).causes[0].fix
    assert fix == 'Set the Pod annotation k8s-grace/delay: "6".'


@pytest.mark.parametrize(
    ("agent", "words"), [("", "k8s-grace/agent: auto"), ("node", "node agent")]
)
def test_for_kept_alive_connections_the_agent_is_advised_or_else_its_log(agent, words):
    made = observed(rollout(replace(HOOKED, agent=agent)))
    made.tallies[1].silent_closes.update([tick(20.3)])
    assert words in conclude(made).notes[0]
    made.tallies[1].failures.append(Failure(KEPT, "reset", 20.1, 20.1, True))
    assert words in conclude(made).causes[0].fix


def test_a_hook_that_only_the_new_pods_have_calls_for_a_second_drill():
    lives = rollout(Setup(), new=HOOKED)
    assert "run the drill again" in conclude(observed(lives, stale(lives, 4))).causes[0].fix


def test_a_pod_that_exits_before_its_hook_could_end_has_a_broken_hook():
    lives = rollout(exit_after=1)
    failures = [x for life in lives[::2] for x in failing(life.deleted + 0.1, life.deleted + 3)]
    assert causes(lives, failures) == ["broken-prestop"]


@pytest.mark.parametrize(
    ("grace", "kind", "cause"),
    [(12, "reset", "short-grace"), (12, "502", "short-grace"), (40, "reset", "sigterm-ignored")],
)
def test_requests_cut_by_sigkill_point_to_the_grace_period(grace, kind, cause):
    setup = replace(HOOKED, grace=grace, probe_fails_within=6)
    lives = rollout(setup, exit_after=grace + 1, killed=("app",))
    cut = [Failure(KEPT, kind, x.exited - 3, x.exited - 0.9, True) for x in lives[::2]]
    assert causes(lives, cut) == [cause]


def test_a_grace_period_that_was_raised_for_an_agent_is_not_the_one_that_ran_out():
    lives = rollout(replace(HOOKED, grace=122, usual_grace=12), exit_after=13, killed=("app",))
    cut = [Failure(KEPT, "reset", x.exited - 3, x.exited - 0.9, True) for x in lives[::2]]
    (cause,) = conclude(observed(lives, cut)).causes
    assert "of 12 s ran out" in cause.what and "Seconds: 30." in cause.fix


def test_a_hook_longer_than_the_grace_period_is_a_short_grace():
    lives = rollout(Setup(20, has_hook=True, grace=3), exit_after=4)
    assert causes(lives, stale(lives, 6)) == ["short-grace"]


@pytest.mark.parametrize(
    ("probed", "cause"), [(False, "missing-readiness-probe"), (True, "early-readiness")]
)
def test_failures_that_follow_readiness_are_not_blamed_on_the_hook(probed, cause):
    # The third Pod is ready just as the first stops.
    lives = rollout(replace(HOOKED, has_readiness_probe=probed), step=5)
    failures = [x for life in lives[1::2] for x in failing(life.ready + 0.2, life.ready + 2)]
    verdict = conclude(observed(lives, failures))
    assert ([x.name for x in verdict.causes], verdict.delay) == ([cause], None)
    assert verdict.causes[0].when == "+0.2 to +2.0 s from a new Pod's readiness"


def test_a_reset_at_the_stop_is_told_by_its_connection():
    lives = rollout()
    assert causes(lives, [Failure(KEPT, "reset", 20.1, 20.1, True)]) == ["keep-alive-cut"]
    assert causes(lives, [Failure(NEW, "reset", 19.5, 20.1)]) == ["in-flight-cut"]


def test_a_gap_between_old_and_new_is_no_matter_of_hooks():
    lives = rollout(replicas=1)
    lives[1].ready = 25
    assert causes(lives, failing(20.1, 25.5, "refused")) == ["no-ready-pod"]


def test_errors_while_a_hookless_companion_stops_point_to_it():
    lives = rollout(replace(HOOKED, hasty_companion="db-proxy"))
    assert causes(lives, failing(10.5, 12, "500")) == ["sidecar-stops-first"]


@pytest.mark.parametrize("kind", ["502", "429", "dns"])
def test_what_fits_no_event_is_left_unexplained_and_still_fails(kind):
    verdict = conclude(observed(rollout(), failing(50, 51, kind)))
    assert (verdict.result, verdict.causes[0].name, verdict.delay) == (
        "failed",
        "unexplained",
        None,
    )


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda x: x.unsent.update(dict.fromkeys(range(600), 1)), "could not hold the rate"),
        (lambda x: [(x.answered.pop(n), x.unsent.update([n])) for n in range(11)], "1.1 s on end"),
        (lambda x: setattr(x, "abandoned", 1), "still unanswered"),
        (lambda x: setattr(x, "cached", 1), "from a cache"),
    ],
)
def test_a_zero_must_be_earned(spoil, words):
    clean = observed(rollout())
    assert conclude(clean).result == "passed" and not conclude(clean).notes
    spoil(clean.tallies[0])
    assert conclude(clean).result == "inconclusive" and words in conclude(clean).doubts[0]


def test_a_rate_too_low_for_the_pods_or_for_a_short_gap_earns_no_zero():
    assert "--rate 300" in conclude(observed(rollout(), replicas=300)).doubts[0]
    slow = plan.Plan(plan.streams(["http://127.0.0.1/"], ["new", "kept-alive"], 19))
    assert "--rate 20" in conclude(observed(rollout(), plan=slow)).doubts[0]


@pytest.mark.parametrize(
    ("lives", "words"),
    [
        (rollout(Setup()), "no preStop hook"),
        (rollout(killed=("a",)), "SIGKILL"),
        (rollout(new=Setup()), "new Pods lack"),
    ],
)
def test_a_near_miss_is_a_note_or_when_strict_a_doubt(lives, words):
    lenient, strict = (
        conclude(observed(lives, plan=replace(PLAN, strict=x))) for x in (False, True)
    )
    assert (lenient.result, strict.result) == ("passed", "inconclusive")
    assert words in lenient.notes[0] and lenient.notes == strict.doubts


@pytest.mark.parametrize("wait", [0, 3, 10])
@pytest.mark.parametrize("kind", ["500", "404"])
def test_errors_from_an_app_that_is_starting_point_to_its_probe(wait, kind):
    lives = rollout(Setup(wait, has_hook=wait > 0, has_readiness_probe=False), step=0.5)
    assert causes(lives, failing(10.2, 14, kind)) == ["missing-readiness-probe"]


def test_errors_from_an_app_that_is_stopping_are_work_that_it_dropped():
    assert causes(rollout(), failing(20.1, 20.5, "500")) == ["in-flight-cut"]


def test_a_slow_start_with_no_probe_is_not_measured_as_a_late_route():
    lives = rollout(Setup(has_readiness_probe=False), step=0.2)
    verdict = conclude(observed(lives, failing(10.1, 25, "refused")))
    assert [x.name for x in verdict.causes] == ["missing-readiness-probe", "missing-prestop"]
    assert verdict.delay.measured < 1


@pytest.mark.parametrize(
    ("probe", "unready", "reused", "cause"),
    [
        (3, None, True, "sigterm-ignored"),  # its probe passed to the end
        (3, 6.5, True, "keep-alive-cut"),  # it closed its port, and served on
        (30, None, True, "keep-alive-cut"),  # too slow a probe to tell
        (30, None, False, "sigterm-ignored"),  # it took a new connection
    ],
)
def test_requests_long_after_sigterm_show_it_ignored_only_if_the_port_was_open(
    probe, unready, reused, cause
):
    setup = Setup(3, has_hook=True, grace=20, probe_fails_within=probe)
    lives = rollout(setup, exit_after=21, killed=("app",))
    for life in lives[::2]:
        life.unready = unready and life.deleted + unready
    cut = [Failure(KEPT, "reset", x.exited - 1.2, x.exited - 0.9, reused) for x in lives[::2]]
    assert causes(lives, cut) == [cause]


def test_the_annotation_is_advised_only_for_a_hook_that_the_webhook_gave():
    lives = rollout(Setup(1, has_hook=True))
    assert (
        "if the hook is the webhook's" in conclude(observed(lives, stale(lives, 4))).causes[0].fix
    )


def test_a_zero_comes_with_its_near_misses_and_what_was_not_seen():
    made = observed(rollout(), selects={})
    made.tallies[1].silent_closes.update([tick(20.3), tick(2)])
    closes, route = conclude(made).notes
    assert "as Pods stopped: 1." in closes and "cannot see whether" in route


def test_the_chart_puts_a_failure_above_the_pod_that_stopped():
    svg = ElementTree.fromstring(chart(observed(rollout(), [Failure(KEPT, "reset", 20, 20, True)])))
    (failure,) = svg.findall("rect[@class='bad']")
    stop = svg.find("rect[@class='stopping']")
    assert abs(float(failure.get("x")) - float(stop.get("x"))) <= float(failure.get("width"))
    assert float(failure.get("height")) >= 6


@settings(max_examples=40)
@given(st.text(min_size=1))
def test_any_name_stays_text(name):
    lives = rollout(replace(HOOKED, hasty_companion=name), killed=(name,))
    lives[0].name = name
    verdict = conclude(observed(lives, failing(10.5, 11, "500"), context=name, cut_short=name))
    plain = conclude(
        observed(
            lives=rollout(replace(HOOKED, hasty_companion="x"), killed=("x",)),
            failures=failing(10.5, 11, "500"),
            cut_short="x",
        )
    )
    assert as_html.render(verdict).count("<") == as_html.render(plain).count("<")
    assert as_text.render(verdict).replace("\n", "").isprintable()


def over(scheme, lives, kind, at, reused=True):
    """The verdict on a rollout in which requests of one kind failed, at these moments."""
    made = observed(
        lives, plan=plan.Plan(plan.streams([f"{scheme}://a"], ["new", "kept-alive"], 200))
    )
    for tally, stream in zip(made.tallies, made.plan.streams, strict=True):
        tally.stream = stream
    tally = made.tallies[reused]
    tally.failures = [Failure(tally.stream, kind, x - 0.01, x, reused) for x in at]
    return conclude(made)


@pytest.mark.parametrize(
    ("scheme", "kind", "at", "reused", "cause", "words"),
    [
        ("http", "reset", [20.1], True, "keep-alive-cut", "examples/recipes/go does"),
        ("h2c", "reset", [20.1], True, "keep-alive-cut", "GOAWAY"),
        ("grpc", "reset", [20.1], True, "keep-alive-cut", "examples/recipes/go-grpc"),
        ("grpc", "refused", [20.1, 20.5, 21], False, "short-prestop", "examples/recipes/go-grpc"),
        ("grpc", "grpc-unavailable", [20.1, 20.5, 21], True, "short-prestop", "seconds: 17"),
        ("grpc", "grpc-internal", [20.1, 20.2], True, "in-flight-cut", "must finish"),
        ("h2c", "refused-stream", [10.1], True, "abrupt-goaway", "two steps"),
        ("h2c", "refused-stream", [50], True, "unexplained", "logs"),
        ("ws", "ws-1006", [20.1, 24.1], True, "websocket-cut", "1012"),
        ("ws", "ws-1006", [50], True, "unexplained", "logs"),
    ],
)
def test_each_protocols_failures_get_a_cause_and_its_own_advice(
    scheme, kind, at, reused, cause, words
):
    (found,) = over(scheme, rollout(), kind, at, reused).causes
    assert (found.name, found.kinds) == (cause, {kind: len(at)})
    assert words in found.fix
    assert all((ROOT / path).is_dir() for path in re.findall(r"examples/[\w/-]+", found.fix))


def test_a_restart_that_ended_no_websocket_proves_nothing():
    assert "No WebSocket to ws://a ended" in over("ws", rollout(), "", []).doubts[0]


def test_a_report_holds_all_that_the_first_release_wrote():
    def part_of(new, old):
        if isinstance(old, dict):
            return {key: part_of(new[key], old[key]) for key in old if key not in ("what", "fix")}
        return [part_of(*x) for x in zip(new, old, strict=True)] if isinstance(old, list) else new

    old = json.loads((ROOT / "tests/drill/report-0.2.0.json").read_text())
    made = observed(rollout(Setup(), replicas=2), failing(10.1, 10.16))
    assert part_of(json.loads(as_json.render(conclude(made))), old) == part_of(old, old)


def test_the_manual_names_every_json_field_and_cause():
    def keys(value):
        if isinstance(value, list):
            return {key for item in value for key in keys(item)}
        items = value.items() if isinstance(value, dict) else ()
        return {x for key, item in items for x in {key, *(keys(item) if key != "kinds" else ())}}

    lives = rollout(Setup())
    fields = keys(json.loads(as_json.render(conclude(observed(lives, stale(lives, 4))))))
    source = (ROOT / "drill/k8s_grace_drill/causes.py").read_text()
    names = set(re.findall(r'^ {8}"([a-z-]+)": \($', source, re.MULTILINE))
    assert len(names) == 15
    assert fields | names <= set(re.findall(r"`([\w-]+)`", (ROOT / "docs/drill.md").read_text()))


@pytest.mark.parametrize("kind", ["502", "503"])
def test_a_proxy_that_is_slow_to_give_up_does_not_move_the_blame(kind):
    lives = rollout(Setup(), step=10)
    failures = [
        replace(x, ended=x.sent + 3) if x.sent % 10 > 2 else x for x in stale(lives, 4, kind)
    ]
    assert causes(lives, failures) == ["missing-prestop"]


def test_a_proxy_that_resets_its_clients_while_a_route_is_stale_adds_no_cause():
    lives = rollout(Setup())
    resets = [replace(x, stream=KEPT, reused=True) for x in stale(lives, 4, "reset")]
    assert causes(lives, stale(lives, 4, "503") + resets) == ["missing-prestop"]


@pytest.mark.parametrize(
    ("slow_from", "cause"), [(19, "overload"), (0, "short-prestop"), (40, "short-prestop")]
)
def test_timeouts_among_newly_slow_answers_are_overload(slow_from, cause):
    made = observed(rollout(), [replace(x, ended=x.sent + 5) for x in failing(20.1, 22, "timeout")])
    made.tallies[0].slow.update(range(tick(slow_from), tick(50)))
    assert [x.name for x in conclude(made).causes] == [cause]


@pytest.mark.parametrize("kind", ["timeout", "503"])
def test_a_lone_failure_long_after_readiness_is_not_blamed_on_the_probe(kind):
    assert causes(rollout(Setup()), [Failure(NEW, kind, 26, 31)]) == ["unexplained"]


@pytest.mark.parametrize("setup", [Setup(), HOOKED])
@pytest.mark.parametrize("kind", ["refused", "503"])
def test_a_lone_failure_well_after_a_stop_measures_no_delay(setup, kind):
    lives = rollout(setup, step=12)
    for life in lives[1::2]:
        life.ready = 1
    stop = lives[0].stops_serving
    late = conclude(observed(lives, failing(stop + 1.8, stop + 1.8, kind)))
    assert ([x.name for x in late.causes], late.result) == (["unexplained"], "failed")
    assert late.delay is None
    prompt = conclude(observed(lives, failing(stop + 0.2, stop + 0.2, kind)))
    assert prompt.delay.measured == pytest.approx(setup.wait + 0.2)


@pytest.mark.parametrize("setup", [Setup(), HOOKED])
@pytest.mark.parametrize("kind", ["timeout", "unreachable"])
def test_lone_timeouts_blame_no_hook_however_well_they_fit_a_stop(setup, kind):
    lives = rollout(setup, step=12)
    echoes = [Failure(NEW, kind, x.stops_serving + 0.2, x.stops_serving + 5.2) for x in lives[::4]]
    verdict = conclude(observed(lives, echoes))
    assert ([x.name for x in verdict.causes], verdict.delay) == (["unexplained"], None)
    assert verdict.result == "failed" and "conntrack" in verdict.causes[0].fix
    stop = lives[2].stops_serving
    assert "unexplained" not in causes(lives, echoes + failing(stop + 0.1, stop + 0.5, "refused"))


@pytest.mark.parametrize(("after", "cause"), [(1.9, "short-prestop"), (2.1, "unexplained")])
def test_failures_that_begin_within_2_s_of_a_stop_are_blamed_on_it(after, cause):
    lives = rollout(replicas=2, step=20)
    began = lives[2].stops_serving + after
    lives[3].ready = lives[1].ready  # so that no start is near
    assert causes(lives, failing(began, began + 1, "timeout")) == [cause]


@pytest.mark.parametrize(("after", "cause"), [(1.9, "early-readiness"), (2.1, "unexplained")])
def test_so_are_timeouts_on_a_start(after, cause):
    lives = rollout(replace(HOOKED, has_readiness_probe=True), replicas=1)
    began = lives[1].ready + after
    assert causes(lives, failing(began, began + 1, "timeout")) == [cause]


@pytest.mark.parametrize(
    ("replicas", "pause", "joined"),
    [(2, 0.9, True), (2, 1.1, False), (25, 1.9, True), (25, 2.1, False)],
)
def test_a_burst_outlasts_a_pause_of_a_second_or_of_8_requests_a_pod(replicas, pause, joined):
    lives = rollout(replicas=replicas, step=0)
    end = lives[0].stops_serving + 10
    failures = failing(lives[0].stops_serving, end) + failing(end + pause, end + pause + 0.2)
    assert causes(lives, failures) == ["short-prestop", *["unexplained"] * (not joined)]

"""The latency of young Pods: with a real server, and then for rollouts made up here."""

import itertools
import json
import random
import threading
import time
from dataclasses import replace

import pytest

from drill.sending import plan_for, under_load, until
from drill.test_verdict import HOOKED, PLAN, observed, rollout
from k8s_grace_drill import plan
from k8s_grace_drill.formats import html as as_html
from k8s_grace_drill.formats import json as as_json
from k8s_grace_drill.formats import text as as_text
from k8s_grace_drill.tally import Tally, tick
from k8s_grace_drill.verdict import conclude

QUICK = ("deploy/pay", "--warm-up=1.2", "--cool-down=1", "--timeout=20", "--rate=50", "-y")


def test_a_slow_pod_with_a_third_of_the_requests_is_past_the_limit(drill, api, app, tmp_path):
    api.new_annotations = {"k8s-grace/warm-up": "GET /"}
    count, report = itertools.count(), tmp_path / "report.html"

    def behave(exchange):
        if api.deleted.is_set() and (number := next(count)) % 3 == 0 and number < 90:
            time.sleep(1)
        exchange.answer()

    app.behave = behave
    flags = "--young=2", "--max-slowdown=3", "--json", "--report", report
    status, out, err = drill(*QUICK, "--url", app.url, *flags)
    verdict = json.loads(out)
    (latency,) = verdict["latency"]
    if status == 3 and ("quieter machine" in out or latency["before"]["requests"] < 50):
        pytest.skip(f"the machine is too busy: {verdict['doubts']}")
    assert (status, verdict["result"], verdict["failed"]) == (1, "failed", 0), latency
    assert latency["slow_start"] and latency["slowdown"] > 3 and latency["young"]["p99_ms"] >= 1000
    assert "young Pods: " in err and "Slow start" in report.read_text()
    assert "already ask for a warm-up" in latency["fix"]


def test_a_stall_of_the_drill_is_measured_but_not_blamed_on_the_pod(app):
    stalling = threading.Event()
    app.behave = lambda x: (stalling.wait(), x.answer())

    async def scene(load):
        await until(lambda: app.requests)
        stalling.set()
        time.sleep(0.5)

    durations = under_load(plan_for(app.url), scene).durations
    first = durations[min(durations)]
    assert max(x - y for x, y in zip(first.measured, first.least, strict=True)) >= 480


def drilled(ms, rate=50, seed=0, lives=None, stalled=lambda _: 0, urls=1, **options):
    """`ms(age, chance)` is how long a request takes. The one new Pod is ready at second 10."""
    chance = random.Random(seed)
    streams = plan.streams(["http://127.0.0.1/"] * urls, ["new", "kept-alive"], rate)
    tallies = [Tally(stream) for stream in streams]
    for number in range(2 * rate, 25 * rate):
        sent = (number + 0.5) / rate
        for url in range(urls):
            tally, late = tallies[2 * url + number % 2], stalled(sent - 10)
            tally.answered[tick(sent)] += 1
            took = 900 if url else ms(sent - 10, chance)
            tally.durations[tick(sent)].add((took + late) / 1000, late / 1000)
    made = observed(lives or rollout(replicas=1), tallies=tallies, began=2, ended=25)
    return conclude(replace(made, plan=replace(PLAN, streams=streams, **options)))


def cold(ms, usual=20, share=1.0, seconds=10):
    def took(age, chance):
        return ms if 0 <= age < seconds and chance.random() < share else usual

    return took


def test_a_slow_start_is_shown_in_every_format_and_passes_without_a_limit():
    verdict = drilled(cold(1040), strict=True)
    (latency,) = json.loads(as_json.render(verdict))["latency"]
    assert [[*latency[phase].values()] for phase in ("before", "young", "warm")] == [
        [150, 20, 20],
        [500, 1040, 1040],
        [250, 20, 20],
    ]
    assert (verdict.result, latency["slowdown"], latency["slow_start"]) == ("passed", 52, True)
    for report in as_text.render(verdict), as_html.render(verdict):
        words = " ".join(report.replace("</td>", " ").replace('<td class="number">', "").split())
        assert "before the restart 150 20 20" in words and "10 s) 500 1,040 1,040" in words
        assert "slow at first" in words and "52 times slower" in words
        assert "k8s-grace/warm-up, " in words and "Later requests" not in words


@pytest.mark.parametrize(
    ("ms", "limit", "result", "said"),
    [
        (1040, 51, "failed", 1),
        (1040, 52, "passed", 1),
        (600, 2, "failed", 1),
        (600, 4, "passed", 0),
    ],
)
def test_only_the_users_limit_fails_the_drill(ms, limit, result, said):
    verdict = drilled(cold(ms, usual=20 if ms > 1000 else 200), max_slowdown=limit)
    assert (verdict.result, len(verdict.slow_starts)) == (result, said)
    assert verdict.headline.startswith(result.upper())


@pytest.mark.parametrize(
    "changes",
    [
        {"ms": cold(1000, share=1 / 25)},
        {"ms": cold(1000, share=1 / 200), "rate": 500},  # which no p99 shows
        {"ms": cold(1000, seconds=0.6)},
        {"ms": cold(1000, share=0.1), "urls": 2},  # the other URL always takes 900 ms
        {"ms": lambda age, x: 900 if age < -7.9 else cold(1000)(age, x)},  # a hiccup before
        {"ms": cold(1000), "stalled": lambda age: 300 * (0 < age < 10)},
    ],
    ids=["one-pod-in-25", "one-in-200", "brief", "two-urls", "noisy-before", "stalled-too"],
)
def test_a_slow_start_is_seen_however_it_is_diluted(changes):
    assert [x.times for x in drilled(**changes).slow_starts] == [50]


@pytest.mark.parametrize(
    "changes",
    [
        {"ms": cold(6, usual=1)},
        {"ms": cold(90, usual=1)},
        {"ms": cold(3000, seconds=0.08)},
        {"ms": cold(400, seconds=0.3), "rate": 500},
        {"ms": lambda age, _: 1000 if -4 < age < -1 else 20},
    ],
    ids=["1-to-6-ms", "1-to-90-ms", "four-requests", "one-hiccup", "before-any-is-ready"],
)
def test_these_are_no_slow_start(changes):
    verdict = drilled(**changes, max_slowdown=2)
    assert (verdict.result, verdict.slow_starts) == ("passed", [])


@pytest.mark.parametrize("tail", [0.005, 0.02, 0.1, 0.5])
def test_an_app_that_always_has_slow_requests_raises_no_alarm(tail):
    def took(_, chance):
        return chance.lognormvariate(2, 0.5) + 500 * (chance.random() < tail)

    assert not any(drilled(took, seed=seed).slow_starts for seed in range(10))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"young": 0.5}, "Too few requests"),
        ({"young": 16}, "reached --max-time before"),
        ({"stalled": lambda age: 400 * (0 < age < 10)}, "The drill itself stalled"),
        ({"ms": cold(1000), "stalled": lambda age: 400 * (age < -5)}, "The drill itself stalled"),
    ],
)
def test_what_could_not_be_seen_is_a_note_and_with_a_limit_a_doubt(changes, words):
    plain, gated = (drilled(**{"ms": cold(20), **changes}, max_slowdown=x) for x in (None, 5))
    assert (plain.result, gated.result, gated.slow_starts) == ("passed", "inconclusive", [])
    assert words in plain.notes[-1] and words in gated.doubts[0]


def test_pods_that_have_the_annotation_get_other_advice():
    lives = rollout(replicas=1, new=replace(HOOKED, asks_for_warm_up=True))
    (slow,) = drilled(cold(1000, seconds=60), lives=lives).slow_starts
    assert "k8s-grace/warm-up," not in slow.fix and "k8s-grace/warm-up-limit" in slow.fix
    assert "Later requests were slow too" in slow.what

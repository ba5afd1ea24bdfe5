"""The whole command, with a real server under load and a fake API server."""

import itertools
import json
import os
import pty
import signal
import subprocess
import threading

import pytest

from k8s_grace_drill import drill as drill_module
from support.programs import ours, wait_for

QUICK = ("deploy/pay", "--warm-up=0.5", "--young=0", "--cool-down=1", "--timeout=20", "--rate=40")
SECRET = "hunter2"


def verdict_of(output):
    verdict = json.loads(output)
    # A loaded machine may stall the drill, which then rightly has a doubt.
    verdict["doubts"] = [x for x in verdict["doubts"] if "could not hold the rate" not in x]
    return verdict


def test_a_clean_rollout_passes_and_every_request_is_counted(drill, api, app):
    api.exit_code = 137
    status, out, err = drill(*QUICK, "--url", f"{app.url}/p?q=1", "-d", "a=1", "-y", "--json")
    verdict = verdict_of(out)
    assert (status, verdict["result"]) == (
        (0, "passed") if verdict["rate_held"] else (3, "inconclusive")
    )
    assert (verdict["version"], verdict["failed"], verdict["doubts"]) == (1, 0, [])
    assert verdict["sent"] == len(app.requests) - 2  # one check on each kind of connection
    assert {(x[0], x[1], x[3]) for x in app.requests} == {("POST", "/p?q=1", b"a=1")}
    pods = [(x["name"], x["old"], x["sigkilled"]) for x in verdict["pods"]]
    assert pods == [("pay-old", True, ["app"]), ("pay-new", False, [])]
    assert verdict["rollout_seconds"] >= verdict["pods"][0]["gone"] > 0
    assert "restart deployment/pay" in err and "context fake" in err and "warm-up: " in err


def test_failures_give_status_1_and_no_secret_or_markup_gets_out(drill, api, app, tmp_path):
    api.old_name = "<script>alert(1)</script>\x1b[2J"
    api.exit_code = 137
    api.may_finish.clear()

    def behave(exchange):
        failing = api.deleted.is_set() and not api.gone.is_set()
        exchange.answer(503 if failing else 200, SECRET.encode())
        if failing:
            api.may_finish.set()

    app.behave = behave
    (headers := tmp_path / "headers").write_bytes(f"\ufeffX-Key: {SECRET}\r\n\r\n".encode())
    url = app.url.replace("//", f"//{SECRET}:{SECRET}@") + f"/{SECRET}?key={SECRET}#{SECRET}"
    report = tmp_path / "report.html"
    request = ["--url", url, "-H", f"@{headers}", "-H", f"Cookie: {SECRET}", "-d", SECRET]
    status, out, err = drill(*QUICK, *request, "--yes", "--report", report)
    page = report.read_text()
    assert status == 1 and out.startswith("FAILED") and "503 x" in out
    assert app.requests[-1][2]["X-Key"] == SECRET and app.requests[-1][2]["Authorization"]
    assert SECRET not in out + err + page and "\x1b" not in out + err + page
    assert "<script>alert(1)</script>\\x1b[2J" in out
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "src=" not in page and "href=" not in page


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_load_and_still_reports(api, app, number):
    api.may_finish.clear()
    command = [ours("k8s-grace-drill"), *QUICK, "--url", app.url, "--yes", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert api.deleted.wait(60)
        process.send_signal(number)
        verdict = verdict_of(process.communicate(timeout=60)[0])
    assert (process.returncode, verdict["result"]) == (3, "inconclusive")
    assert verdict["sent"] == len(app.requests) - 2
    assert "0 of 1 old Pods gone: it was interrupted" in verdict["doubts"][0]


def test_the_report_is_written_though_the_interrupt_also_ended_a_pipe(api, app, tmp_path):
    api.may_finish.clear()
    report = tmp_path / "report.html"
    command = [ours("k8s-grace-drill"), *QUICK, "--url", app.url, "--yes", "--report", report]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert api.deleted.wait(60)
        process.stdout.close()
        process.send_signal(signal.SIGINT)
    assert process.returncode and "it was interrupted" in report.read_text()


def test_with_its_pipe_gone_the_verdict_goes_to_standard_error(api, app):
    api.may_finish.clear()
    command = [ours("k8s-grace-drill"), *QUICK, "--url", app.url, "--yes"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert api.deleted.wait(60)
        process.stdout.close()
        process.send_signal(signal.SIGINT)
        said = process.stderr.read().decode()
    assert (process.returncode, "INCONCLUSIVE" in said, "Error" in said) == (3, True, False)


@pytest.mark.parametrize(
    ("part", "change", "words"),
    [
        ("spec", {"paused": True}, "paused"),
        ("metadata", {"name": ""}, "deployment/pay was deleted"),
    ],
)
def test_a_rollout_that_cannot_end_stops_the_drill(drill, api, app, part, change, words):
    api.may_finish.clear()
    app.behave = lambda x: (
        api.deleted.is_set() and api.deployment[part].update(change),
        x.answer(),
    )
    status, out, _ = drill(*QUICK, "--url", app.url, "--yes", "--json", "--max-time=60")
    assert status == 3 and any(words in doubt for doubt in verdict_of(out)["doubts"])


def test_a_second_interrupt_does_not_wait_for_answers(api, app):
    api.may_finish.clear()
    hanging = threading.Event()
    app.behave = lambda x: (
        (hanging.set(), api.closed.wait()) if api.deleted.is_set() else x.answer()
    )
    command = [ours("k8s-grace-drill"), *QUICK, "--url", app.url, "--yes", "--timeout=5m"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert hanging.wait(60)
        wait_for(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None, "exit")
        assert "still unanswered" in process.stdout.read()


def test_a_pod_that_never_goes_ends_the_drill_at_its_time_limit(drill, api, app):
    api.may_finish.clear()
    status, out, _ = drill(*QUICK, "--url", app.url, "--yes", "--max-time=2.5")
    assert status == 3 and out.startswith("INCONCLUSIVE") and "--max-time" in out


def test_the_load_stops_once_enough_has_failed(drill, api, app, monkeypatch):
    monkeypatch.setattr(drill_module, "MAX_FAILURES", 5)
    api.may_finish.clear()
    app.behave = lambda x: x.answer(503 if api.deleted.is_set() else 200)
    status, out, _ = drill(*QUICK, "--url", app.url, "--yes", "--json")
    assert status == 1 and "5 requests had failed" in verdict_of(out)["doubts"][0]


def test_it_outlasts_a_broken_watch_and_says_so(drill, api, app):
    api.breaks_watch = True
    verdict = verdict_of(drill(*QUICK, "--url", app.url, "--yes", "--json")[1])
    assert verdict["rollout_seconds"] and any("the watch broke" in x for x in verdict["notes"])


@pytest.mark.parametrize(("answer", "status"), [(b"\n", 2), (b"y\n", 3)])
def test_on_a_terminal_it_asks_first_and_shows_a_bar(api, app, answer, status):
    api.may_finish.clear()
    screen, terminal = pty.openpty()
    subprocess.run(["stty", "cols", "120", "rows", "40"], stdin=terminal, check=True)
    command = [ours("k8s-grace-drill"), *QUICK, "--url", app.url]

    def read_until(words):
        shown = b""
        while words not in shown:
            shown += os.read(screen, 4096)

    with subprocess.Popen(command, stdin=terminal, stderr=terminal) as process:
        os.close(terminal)
        read_until(b"Go ahead? [y/N]")
        assert not app.requests
        os.write(screen, answer)
        if status == 3:
            read_until(b"rolling |")
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == status
    os.close(screen)
    assert api.restarted.is_set() == (status == 3)


def refused(result, api, words):
    status, out, err = result
    assert (status, out) == (2, "")
    assert words in err and SECRET not in err
    assert not api.restarted.is_set()


def test_with_no_terminal_it_needs_yes(drill, api, app):
    refused(drill(*QUICK, "--url", app.url), api, "give --yes")
    assert not app.requests


@pytest.mark.parametrize(("status", "words"), [(500, "answers 500"), (301, "redirects are not")])
def test_an_unhealthy_url_restarts_nothing(drill, api, app, status, words):
    app.behave = lambda x: x.answer(status)
    refused(drill(*QUICK, "--url", app.url, "--yes"), api, words)
    assert len(app.requests) == 1


def test_the_service_of_other_pods_is_refused_unless_they_call_these(drill, api, app):
    spec = {"selector": {"app": "front"}, "clusterIPs": ["127.0.0.1"]}
    api.services = [{"metadata": {"name": "front"}, "spec": spec}]
    refused(drill(*QUICK, "--url", app.url, "--yes"), api, "give --indirect")
    assert not app.requests
    verdict = verdict_of(drill(*QUICK, "--url", app.url, "--yes", "--indirect", "--json")[1])
    assert "holds only if they call these" in verdict["notes"][-1]


def test_a_url_that_a_cache_answers_restarts_nothing(drill, api, app):
    app.behave = lambda x: x.answer(Age=3)
    refused(drill(*QUICK, "--url", app.url, "--yes"), api, "from a cache")
    app.behave = lambda x: x.answer(Age=0)
    assert verdict_of(drill(*QUICK, "--url", app.url, "--yes", "--json")[1])["doubts"] == []


def test_a_request_that_hangs_past_the_warm_up_restarts_nothing(drill, api, app):
    count = itertools.count()
    app.behave = lambda x: api.closed.wait() if next(count) == 5 else x.answer()
    refused(drill(*QUICK, "--url", app.url, "--yes", "--timeout=2"), api, "fails (timeout)")


def test_a_url_that_fails_under_load_alone_restarts_nothing(drill, api, app):
    app.behave = lambda x: x.answer(503 if len(app.requests) > 4 else 200)
    refused(drill(*QUICK, "--url", app.url, "--yes", "--warm-up=30"), api, "with no rollout")


@pytest.mark.parametrize(
    ("part", "change", "words"),
    [
        ("spec", {"paused": True}, "is paused"),
        ("spec", {"replicas": 0}, "has no Pods"),
        ("status", {"availableReplicas": 0}, "is not rolled out"),
        ("metadata", {"generation": 2}, "is not rolled out"),
    ],
)
def test_a_workload_that_cannot_roll_gets_no_load(drill, api, app, part, change, words):
    api.deployment[part] |= change
    refused(drill(*QUICK, "--url", app.url, "--yes"), api, words)
    assert not app.requests


@pytest.mark.parametrize(
    ("forbidden", "words"),
    [
        (lambda x: x.command == "PATCH", "cannot restart deployment/pay: it is forbidden"),
        (lambda x: "/pods" in x.path, "cannot list pods: it is forbidden"),
        (lambda x: "watch" in x.path, "cannot watch pods"),
    ],
)
def test_a_missing_permission_is_found_before_the_restart(drill, api, app, forbidden, words):
    api.forbidden = forbidden
    refused(drill(*QUICK, "--url", app.url, "--yes"), api, words)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--rate=0"], "from 1 to 5000"),
        (["--rate=nan"], "from 1 to 5000"),
        (["--rate=5000", "--url=http://127.0.0.1:1"], "at most 5000"),
        (["--max-time=61m"], "to 3600"),
        (["--max-slowdown=5"], "needs a --young above 0"),
        (["--max-slowdown=5x"], "from 2 to 10000"),
        (["--max-time=1"], "longer than --warm-up"),
        ([f"--url=127.0.0.1/{SECRET}"], "--url must look like"),
        ([f"--url=http://127.0.0.1:{SECRET}"], "--url must look like"),
        ([f"--url=http://a..b/{SECRET}"], "--url must look like"),
        ([f"--url=http://u:{SECRET}@127.0.0.1:1", "-H", "Authorization: x"], "not both"),
        (["-H", f"Bearer {SECRET}"], "header 1 must be"),
        (["-H", f"A: {SECRET}\r\nB: c"], "header 1 must be"),
        (["-H", f"Host: a:{SECRET}"], "Host header"),
        (["-H", "Authorization:", SECRET], "put each header in quotes"),
        (["-H", "connection: close"], "sets the Connection header itself"),
        ([f"--token={SECRET}"], "unknown option --token"),
        (["-X", "GET /"], "one word"),
        (["-d", "@/no/such/file"], "cannot read /no/such/file"),
        (["-d", "@/dev/zero"], "larger than 1 MiB"),
        (["--expect=503"], "from 200 to 499"),
        (["--cacert=/no/such/file"], "cannot use --cacert"),
        (["--report=/no/such/page.html"], "cannot write the report"),
        (["-n", "../other"], "--namespace must be"),
        (["--context=fakr"], "did you mean fake?"),
    ],
)
def test_bad_usage_is_named_before_anything_is_sent(drill, api, app, arguments, words):
    refused(drill(*QUICK, "--url", app.url, "--yes", *arguments), api, words)
    assert not app.requests and not api.requests


@pytest.mark.parametrize(
    ("target", "words"),
    [("job/pay", "name deployment/NAME"), ("deploy/a/b", "name dep"), ("sts/no", "no not found")],
)
def test_a_wrong_workload_is_named(drill, api, app, target, words):
    refused(drill(target, "--url", app.url, "--yes"), api, words)

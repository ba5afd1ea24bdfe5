import json

import pytest
import yaml

from k8s_grace_engine.reading.kinds import workloads_in
from support.corpus import CORPUS, needs_corpus
from support.manifests import container, pod

ENV = [
    {"name": "WAIT", "value": "7"},
    {"name": "EMPTY", "value": ""},
    {"name": "SECRET", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
    {"name": "DERIVED", "value": "$(WAIT)"},
]


def read(handler, env=ENV, **fields):
    subject = pod(container(lifecycle={"preStop": handler}, env=env, **fields))
    return workloads_in(subject)[0].pod.containers[0].hook


def command(*words, **fields):
    return read({"exec": {"command": list(words)}}, **fields)


def interval(hook):
    return hook.kind, hook.min_seconds, hook.max_seconds


FIXED = {
    "sleep 10": (10, 10),
    "sleep 1m 30s": (90, 90),
    "sleep 0.1; sleep .2; /bin/sleep 1h": (3600.3, 3600.3),
    'sleep \'5\' && "sleep" "6"': (11, 11),
    "# sleep 99\nsleep 5 # sleep 50\necho 'sleep 70'": (5, 5),
    "sleep \\\n  5": (5, 5),
    "sleep $WAIT": (7, 7),
    'sleep "${WAIT}s"; sleep ${WAIT:-99}': (14, 14),
    "sleep ${UNSET:-4}; sleep ${EMPTY:-3}": (7, 7),
    "sleep $((WAIT * 2 + 1))": (15, 15),
    "WAIT=2; sleep $WAIT": (2, 2),
    "export N=3; sleep $N": (3, 3),
    "WAIT=1 sleep $WAIT": (7, 7),
    "(WAIT=1); sleep $WAIT": (7, 7),
    "if [ -f /x ]; then sleep 20; else sleep 5; fi": (5, 20),
    "if [ -f /x ]; then sleep 20; fi": (0, 20),
    "if [ -f /x ]; then sleep 9; elif [ -f /y ]; then sleep 3; else sleep 4; fi": (3, 9),
    'if [ "$WAIT" -gt 5 ]; then sleep 20; else sleep 1; fi': (20, 20),
    "case $HOSTNAME in a) sleep 3;; *) sleep 8;; esac": (3, 8),
    "case $HOSTNAME in a) sleep 3;; esac": (0, 3),
    "[ -f /x ] && exit 0; sleep 30": (0, 30),
    "test -f /x && sleep 30": (0, 30),
    "pgrep app && sleep 30": (0, 30),
    "touch /x || exit 1; sleep 30": (0, 30),
    "touch /x || true; sleep 30": (30, 30),
    "sleep 5 || sleep 50": (5, 5),
    "false && sleep 9; true || sleep 9": (0, 0),
    "exit 0; sleep 30": (0, 0),
    "exec sleep 5; sleep 30": (5, 5),
    "set -e; false; sleep 30": (0, 0),
    "set -e; grep -q x /y; sleep 30": (0, 30),
    "set -u; echo $UNSET; sleep 30": (0, 30),
    "sleep 5 | sleep 8": (8, 8),
    "sleep 8 | cat": (8, 8),
    "(echo a; sleep 8) | head -0": (0, 8),
    "(echo a; sleep 8) 2>&1 | tee /proc/1/fd/1": (8, 8),
    "sleep 2 && sleep 3 2>&1 | sleep 4": (6, 6),
    "sleep 30 & sleep 5": (5, 30),
    "sleep 30 & sleep 5 & wait": (30, 30),
    "sleep 30 & sleep 5 & wait $!": (5, 30),
    "sleep 30 & kill $!; wait": (0, 30),
    "sleep 30 & (wait)": (0, 30),
    "sleep 10 &> /dev/null": (0, 10),
    "timeout 5 sleep 30": (5, 5),
    "timeout -s KILL 1m sleep 30": (30, 30),
    "timeout 5 sleep 30 && sleep 9": (5, 14),
    "timeout 20 sleep infinity": (20, 20),
    "pause() { sleep 4; }; pause; pause": (8, 8),
    "pause() { sleep 4; }": (0, 0),
    "sh -c 'sleep 3'; env A=4 bash -c 'sleep $A'": (7, 7),
    "python3 -c 'import time; time.sleep(3)'; sleep 1": (4, 4),
    "cat <<EOF\nsleep 50\nEOF\nsleep 2": (2, 2),
    "curl -m 10 localhost/x; sleep 5": (5, 15),
    "curl -fs localhost/ok && sleep 5": (0, 5),
    "exec 3<>/dev/tcp/localhost/80; sleep 5": (5, 5),
    "pkill -f '[g]unicorn'; sleep 45": (45, 45),
    "set -euo pipefail; sleep 45": (0, 45),
    'if [ -z "${ANY:-}" ]; then sleep 45; fi': (0, 45),
    "sleep 45; curl -w '%{http_code}' localhost": (45, 45),
    "sleep 20;\\\necho x": (20, 20),
    "pause() { local n=$1; sleep $n; }; pause 20; pause 1": (21, 21),
    'readonly N=2; sleep $N ${A:-"10"} ${B:-$WAIT}': (19, 19),
    "echo 再见; sleep 5": (5, 5),
}
BOUNDED = {
    "for i in 1 2 3; do sleep 2; done": (6, 6),
    "for i in 1 2 3; do sleep $i; done": (6, 6),
    "for i in $(seq 1 30); do sleep 1; done": (30, 30),
    "for i in $(seq -w 1 $((WAIT * 2))); do sleep 1; done": (14, 14),
    "i=0; while [ -f /x -a $i -lt 9 ]; do sleep 1; i=$((i+1)); done": (0, 9),
    "i=9; while [ $((i--)) -gt 0 ]; do sleep 1; done": (0, 9),
    "for i in `seq $WAIT`; do sleep 1; done": (7, 7),
    "for i in $(seq 100000); do sleep 1; done": (100000, 100000),
    "for i in $(seq 30); do test -e /x && break; sleep 2; done": (0, 60),
    "for i in $(seq 30); do sleep 2; test -e /x && break; done; sleep 1": (3, 61),
    "i=0; while [ $i -lt 10 ]; do sleep 3; i=$((i+1)); done": (30, 30),
    "n=5; until [ $n -eq 0 ]; do sleep 1; n=$(expr $n - 1); done": (5, 5),
    "i=0; while pgrep app && [ $i -lt 20 ]; do sleep 1; i=$((i + 1)); done": (0, 20),
    "i=0; until test -e /x; do i=$((i+1)); [ $i -gt 4 ] && break; sleep 5; done": (0, 20),
    "timeout 20 sh -c 'until test -e /x; do sleep 1; done'": (0, 20),
    "i=0; while [ $i -lt $SECRET ]; do sleep 1; i=$((i+1)); done": (0, None),
    "for f in /run/*.pid; do sleep 1; done": (0, None),
    "for i in {1..5}; do sleep 1; done": (0, None),
    "end=$(($(date +%s) + 30)); while [ $(date +%s) -lt $end ]; do sleep 1; done": (0, None),
}
BOUNDED_IN_BASH = {
    "for i in {1..5}; do sleep 2; done": (10, 10),
    "for ((i = 0; i < 4; i++)); do sleep 2; done": (8, 8),
    "i=0; while (( i < 3 )); do sleep 1; ((i++)); done": (3, 3),
    "i=0; while [[ $i -lt 3 ]]; do sleep 1; let i+=1; done": (3, 3),
    "while (( SECONDS < 30 )); do sleep 1; done": (0, None),
}
UNBOUNDED = {
    "until test -e /x; do sleep 1; done": 0,
    "sleep 9; while pgrep app; do sleep 1; done; sleep 1": 10,
    "while true; do sleep 2; test -e /x && break; done": 2,
    "i=0; while pgrep app; do i=$((i+1)); echo $i $(date); sleep 1; done": 0,
    "while [ $(ss -t | wc -l) -gt 0 ]; do sleep 1; done": 0,
    "set -e; while true; do curl localhost; sleep 1; done": 0,
}
OPAQUE = {
    "/stop.sh": 0,
    "sleep 5; /stop.sh; sleep 5": 10,
    "/stop.sh && sleep 5": 0,
    "sleep $UNSET": 0,
    "sleep $SECRET": 0,
    "sleep ${SECRET:-30}": 0,
    "sleep $DERIVED": 0,
    "sleep $(cat /delay)": 0,
    "sleep ${{DELAY}}": 0,
    "sleep {{ .Values.delay }}": 0,
    "sleep __DELAY__": 0,
    ". /env.sh; sleep $WAIT": 0,
    "sleep 3; eval $X; sleep 30": 3,
    "read WAIT < /x; sleep $WAIT": 0,
    "kill $$; sleep 30": 0,
    "(sleep 1; pkill sleep) & sleep 30": 0,
    "pkill -f gunicorn; sleep 45": 0,
    "timeout -t 20 sleep 30": 0,
    "sleep 45 & disown; wait": 0,
    "sleep 9; docker ps --format '{{.ID}}'": 9,
    "sleep 9; {{ if .x }} sleep 5 {{ end }}": 9,
    "sleep <DELAY>": 0,
    "sleep '{{ .x }}'": 0,
    "sleep 9; while :; do while :; do break 2; done; done; sleep 9": 9,
    "sleep 5\r\nsleep 5\r\n": 0,
    "f() { f; }; f": 0,
    "curl localhost/drain": 0,
}


def cases(kind, table, shell="sh"):
    for script, seconds in table.items():
        wanted = seconds if isinstance(seconds, tuple) else (seconds, None)
        yield pytest.param(shell, script, (kind, *wanted), id=script[:60])


@pytest.mark.parametrize(
    ("shell", "script", "wanted"),
    [
        *cases("fixed", FIXED),
        *cases("bounded-loop", BOUNDED),
        *cases("bounded-loop", BOUNDED_IN_BASH, "bash"),
        *cases("unbounded-loop", UNBOUNDED),
    ],
)
def test_a_script_is_read_as_an_interval(shell, script, wanted):
    hook = command(shell, "-c", script)
    assert interval(hook) == wanted
    assert not hook.endless


@pytest.mark.parametrize(("script", "least"), OPAQUE.items())
def test_what_cannot_be_read_is_opaque_and_keeps_only_its_minimum_wait(script, least):
    assert interval(command("sh", "-c", script))[:2] == ("opaque", least)


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        (["/bin/bash", "-ec", "sleep 5"], 5),
        (["bash", "-cl", "sleep 5; sleep 1"], 6),
        (["bash", "-euo", "pipefail", "-c", "sleep 5"], 5),
        (["bash", "--login", "-c", "--", "sleep 5"], 5),
        (["sh", "-c", "sleep $1", "name", "8"], 8),
        (["sh", "-c", "sleep 5", "name"], 5),
        (["/usr/bin/env", "sleep", "4"], 4),
        (["/busybox/busybox", "sleep", "4"], 4),
        (["zsh", "-c", "sleep 4"], 4),
        (["timeout", "3", "sleep", "9"], 3),
        (["python", "-c", "import time; time.sleep(12)"], 12),
        (["python3.12", "-u", "-c", "from time import sleep as s\ns(2 * 3)\ns(0.5)"], 6.5),
        (["python", "-c", "__import__('time').sleep(4)"], 4),
    ],
)
def test_shells_and_wrappers_are_looked_through(words, seconds):
    assert interval(command(*words)) == ("fixed", seconds, seconds)


@pytest.mark.parametrize(
    ("program", "least"),
    [
        ("import time; time.sleep(3); stop(); time.sleep(9)", 3),
        ("import time\nif 0: time.sleep(9)", 0),
        ("time.sleep(9)", 0),
        ("print 'hello'", 0),
        ("(" * 2000, 0),
    ],
)
def test_python_is_read_up_to_the_first_unknown_statement(program, least):
    assert interval(command("python", "-c", program)) == ("opaque", least, None)


@pytest.mark.parametrize(
    "words",
    [
        ["sleep 10"],
        ["/bin/sleep 10"],
        ["/bin/sh -c", "sleep 10"],
        ["sh", "-c", "sleep", "10"],
        ["sh", "-c", "sleep 1", "sleep 2"],
        ["sh", "-c", "'sleep 10'"],
        ["sh", "-c"],
        ["sh", "sleep 10"],
        ["sleep"],
        ["sleep", "10sec"],
        ["sleep", "$WAIT"],
        ["sleep", "$(WAIT)"],
        ["sh", "-c", "sleep $(WAIT)"],
        ["bash", "-c", 'sleep "$(SECRET)s" || true'],
        ["sh", "-c", "n=$(WAIT); sleep $n"],
        ["sh", "-c", "for i in $(seq $(WAIT)); do sleep 1; done"],
        ["sh", "-c", "curl http://$(SECRET):8080/drain"],
        ["timeout", "9", "sh", "-c", "sleep $(WAIT)"],
        ["/stop.sh", "--wait=$(WAIT)"],
        ["sleep", "10", "&&", "nginx", "-s", "quit"],
        ["sh", "-c", "sleep 5 &; true"],
        ["sh", "-c", "sleep 5;; true"],
        ["sh", "-c", "sleep 5; fi"],
        ["sh", "-c", "sleep 5 &&"],
        ["sh", "-c", "echo 'a; sleep 5"],
        ["sh", "-c", "if true; then sleep 5"],
        ["sh", "-c", "while [ $(pgrep x) ]; do sleep 1 done"],
        ["sh", "-c", "while true; do; sleep 1; done"],
        [],
    ],
    ids=" ".join,
)
def test_a_command_that_cannot_run_as_meant_is_broken_and_says_why(words):
    hook = command(*words)
    assert hook.kind == "broken"
    assert hook.problem
    assert hook.advice
    assert hook.min_seconds <= 1


def test_a_kubernetes_reference_is_known_by_the_containers_variables():
    from_a_map = [{"configMapRef": {"name": "settings"}}]
    assert command("sh", "-c", "sleep $(PAUSE)", envFrom=from_a_map).kind == "broken"
    assert command("sh", "-c", "sleep $(PAUSE)").kind == "opaque"  # a pipeline may fill it in
    assert read({"httpGet": {"port": 80, "host": "$(SECRET)"}}).kind == "broken"
    assert interval(command("sh", "-c", "echo $(WAIT); sleep 9")) == ("fixed", 9, 9)
    assert interval(command("sh", "-c", "WAIT() { :; }; touch $(WAIT); sleep 9")) == ("fixed", 9, 9)
    named = [{"name": "hostname", "value": "a"}]
    assert command("sh", "-c", "touch /$(hostname); sleep 9", env=named).kind == "fixed"


@pytest.mark.parametrize(
    "words", [["sleep", "$(WAIT)"], ["sleep", "$WAIT"], ["sleep", "$(WAIT)s", "&&", "true"]]
)
def test_the_help_for_a_variable_is_a_hook_that_works(words):
    advised = yaml.safe_load(command(*words).advice.partition(": ")[2])
    assert interval(command(*advised)) == ("fixed", 7, 7)


@pytest.mark.parametrize(
    "words",
    [
        ["sleep", "${DELAY}"],
        ["sleep", "$(DELAY)"],
        ["/opt/my app/stop.sh"],
        ["C:\\Program Files\\stop.exe"],
        ["find", "/tmp", "-exec", "rm", "{}", ";"],
        ["sh", "/stop.sh", "now"],
        ["sh", "/opt/my stop.sh"],
        ["sh", "-c", "/stop.sh", "prestop"],
        ["sh", "-c", '/stop.sh "$@"', "sh", "a", "b"],
        ["powershell", "-c", "Start-Sleep 5"],
    ],
    ids=" ".join,
)
def test_an_unusual_command_is_not_called_broken(words):
    assert interval(command(*words)) == ("opaque", 0, None)


def test_a_default_is_not_trusted_when_env_from_may_set_the_variable():
    hook = command("sh", "-c", "sleep ${D:-45}", envFrom=[{"configMapRef": {"name": "c"}}])
    assert interval(hook) == ("opaque", 0, None)


@pytest.mark.parametrize(
    "script", ["sleep infinity", "while true; do sleep 1; done", "tail -f /dev/null"]
)
def test_a_hook_with_no_way_out_is_endless(script):
    assert command("sh", "-c", script).endless


@pytest.mark.parametrize(
    ("script", "stops_first"),
    [
        ("nginx -s quit; sleep 9", True),
        ("kill -TERM 1 && sleep 9", True),
        ("sleep 9; kill 1; sleep 9", False),
        ("kill -HUP 1; sleep 9", False),
        ("kill -0 1; sleep 9", False),
        ("/wait.sh; kill 1; sleep 9", False),
        ("nginx -s quit", False),
    ],
)
def test_a_stop_counts_only_when_it_comes_before_every_wait(script, stops_first):
    assert command("sh", "-c", script).stops_before_waiting is stops_first


@pytest.mark.parametrize(
    ("handler", "wanted"),
    [
        ({"sleep": {"seconds": 8}}, ("fixed", 8, 8)),
        ({"sleep": {"seconds": 8.0}, "exec": None}, ("fixed", 8, 8)),
        ({"sleep": {"seconds": "${D}"}}, ("opaque", 0, None)),
        ({"sleep": {"seconds": -1}}, ("broken", 0, 0)),
        ({"httpGet": {"port": 8080}}, ("opaque", 0, None)),
        ({"tcpSocket": {"port": 8080}}, ("broken", 0, 0)),
        ({}, ("broken", 0, 0)),
    ],
)
def test_other_handlers(handler, wanted):
    assert interval(read(handler)) == wanted


@pytest.mark.parametrize(
    "script",
    [
        "sleep 1;" * 600,
        "a|" * 2000 + "a",
        "a|" * 16000 + "a",
        "(" * 2000 + ")" * 2000,
        "$(" * 1300 + "a" + ")" * 1300,
        "[[ " + "-&" * 2000,
        "cat " + "<<A " * 900,
        "echo {1\U0010ffff",
        "for a in $(seq 20); do " * 8 + "sleep $a; " + "done; " * 8,
        "x=a; " + "x=$x$x; " * 400 + "sleep $x",
    ],
    ids=lambda script: script[:12].encode("ascii", "replace").decode(),
)
def test_an_oversized_or_hostile_script_is_given_up_on(script):
    hook = command("bash", "-c", script)
    assert hook.min_seconds == 0
    assert hook.kind in ("opaque", "fixed")


def test_only_so_many_scripts_of_one_pod_are_read():
    hooks = [{"preStop": {"exec": {"command": ["sh", "-c", f"sleep {n}"]}}} for n in range(40)]
    subject = pod(*(container(f"c{n}", lifecycle=hook) for n, hook in enumerate(hooks)))
    kinds = [item.hook.kind for item in workloads_in(subject)[0].pod.containers]
    assert kinds == ["fixed"] * 16 + ["opaque"] * 24


@needs_corpus
def test_real_hooks_are_never_overstated_and_fixed_waits_agree():
    """The labels are model-labelled."""
    lines = (CORPUS / "prestop-hooks.jsonl").read_text().splitlines()
    pairs = [(label, read(label["handler"], label["env"])) for label in map(json.loads, lines)]
    assert [label["id"] for label, hook in pairs if hook.min_seconds > label["min_wait"]] == []
    fixed = [
        interval(hook) == ("fixed", label["min_wait"], label["max_wait"])
        for label, hook in pairs
        if label["class"] == "fixed"
    ]
    assert sum(fixed) >= 0.95 * len(fixed) > 0

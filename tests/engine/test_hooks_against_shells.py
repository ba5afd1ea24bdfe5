"""Generated scripts, read by us and then run by real shells with a sleep that only counts."""

import os
import random
import subprocess

import pytest

from k8s_grace_engine.reading.kinds import workloads_in
from support.manifests import container, pod, run
from support.programs import need

PRELUDE = 'sleep() { case "$1" in ""|*[!0-9]*) return 1;; esac; echo "$1" >&3; }\n'
PRELUDE += "succeeds() { return 0; }; fails() { return 1; }\n"

EXAMPLES = 2 * int(os.environ.get("EXAMPLES", 200))
LEAVES = [
    *(f"sleep {seconds}" for seconds in (1, 2, 5, "$n", '"${n:-3}"', "$((n + 1))")),
    *("true", "false", ":", "succeeds", "fails", "echo hi", "exit 0", "exit 1"),
    *("test -e /", "[ -e /no/such ]", "[ $n -lt 3 ]", '[ "$n" = 2 ]', "[ ! $n -gt 1 ]"),
    *("[[ $n == 2 ]]", "[ $n == 2 ]", "n=1", "n=$((n + 1))", "n=$(echo 4)", "x=$(fails)"),
    *("set -e", "set +e", "x=$(sleep 2)", "echo $(exit 1)", "eval 'n=0'", "export n=3"),
    *(
        "break",
        "continue",
        "return 0",
        "return 1",
        "f",
        "unset n; n=1",
        "sleep 1 >/dev/null",
        "f 4",
        "sleep ${1:-2}",
        "local n=1",
        "[ -e / -a $n -lt 3 ]",
        "[[ $n -gt 2 || -e /no ]]",
        "declare n=5",
    ),
]
FORMS = [
    "{0}; {1}",
    "{0}\n{1}",
    "{0} && {1}",
    "{0} || {1}",
    "{0} && {1} || {2}",
    "{{ {0}; }}",
    "{{ {0}; }} >/dev/null 2>&1",
    "( {0} )",
    "! {{ {0}; }}",
    "true | {{ {0}; }}",
    "if {0}; then {1}; fi",
    "if {0}; then {1}; else {2}; fi",
    "if fails; then :; elif {0}; then {1}; else {2}; fi",
    "case $n in 2) {0};; *) {1};; esac",
    "for i in 1 2; do {0}; done",
    "for n in 1 2 3; do {0}; done",
    "for i in $(seq 25); do {0}; done",
    "j=0; while [ $j -lt 3 ]; do j=$((j + 1)); {0}; done",
    "k=0; until {0}; do k=$((k + 1)); [ $k -ge 2 ] && break; sleep 1; done",
]


def generate(rng, depth, forbidden):
    if depth == 0 or rng.random() < 0.25:
        leaves = LEAVES[:6] if rng.random() < 0.35 else LEAVES
        return rng.choice([leaf for leaf in leaves if leaf.split()[0] not in forbidden])
    form = rng.choice(FORMS)
    if "done" in form and rng.random() < 0.9:
        forbidden = forbidden - {"break", "continue"}
    return form.format(*(generate(rng, depth - 1, forbidden) for _ in range(3)))


def scripts(seed):
    rng = random.Random(seed)
    for _ in range(EXAMPLES):
        function = generate(rng, 2, {"f", "break", "continue"})
        yield rng, f"f() {{ {function}; }}\n{generate(rng, 3, {'return', 'break', 'continue'})}"


def hook_of(shell, script):
    subject = container(lifecycle=run(shell, "-c", script), env=[{"name": "n", "value": "2"}])
    return workloads_in(pod(subject))[0].pod.containers[0].hook


@pytest.mark.parametrize(("said", "real"), [("sh", "dash"), ("sh", "bash"), ("bash", "bash")])
def test_the_real_wait_lies_within_the_interval(said, real):
    wrong, claims = [], 0
    for _, script in scripts(said + real):
        hook = hook_of(said, script)
        if hook.kind == "unbounded-loop" or (hook.min_seconds, hook.max_seconds) == (0, None):
            continue  # it claims nothing, or may well loop for ever
        ran = subprocess.run(
            ["timeout", "5", need(real), "-c", f"exec 3>&1 >/dev/null\n{PRELUDE}{script}"],
            capture_output=True,
            env={"n": "2", "PATH": "/usr/bin:/bin"},
        )
        waited = sum(map(int, ran.stdout.split()))
        claims += hook.min_seconds > 0
        if waited < hook.min_seconds or (
            hook.max_seconds is not None and waited > hook.max_seconds
        ):
            wrong.append((script, waited, hook[:3]))
    assert sorted(wrong, key=lambda case: len(case[0]))[:5] == []
    assert claims > EXAMPLES / 5


def test_no_script_that_bash_parses_is_said_to_have_bad_syntax():
    noise = ["", *"\"'();&|#\\\n`{}<>", " fi ", " done", "$(", " do ", ";;"]
    accused = []
    for rng, whole in scripts("syntax"):
        at = rng.randrange(len(whole))
        script = whole[:at] + rng.choice(noise) + whole[at + rng.randrange(4) :]
        if "cannot parse" in hook_of("bash", script).problem:
            accused.append(script)
    valid = [
        script
        for script in accused
        if not subprocess.run([need("bash"), "-nc", script], capture_output=True).returncode
    ]
    assert sorted(valid, key=len)[:5] == []
    assert len(accused) > EXAMPLES / 10

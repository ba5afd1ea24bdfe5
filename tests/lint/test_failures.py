"""The linter when the disk is full, a file cannot be written, or a process is killed."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from k8s_grace_lint.parallel import in_two_phases, usable_cores
from support.lint import SAFE, UNSAFE, Project
from support.programs import ours, wait_for

PADDING = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata: {{a: {'x' * 20_000}}}\n"
CHART = {
    "Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
    "templates/padding.yaml": PADDING,
    "templates/web.yaml": UNSAFE,
}
OVERLAY = {"kustomization.yaml": "resources: [a.yaml]\n", "a.yaml": f"{PADDING}---\n{UNSAFE}"}


def with_room(kilobytes, redirection=""):
    return f'ulimit -f {kilobytes}; exec "$@" {redirection}'


def names_in(project):
    return sorted(set(os.listdir(project.root)) - {".git"})


def run_after(project, preparation, *arguments):
    """The command, in a process that has first run some Python of the test's."""
    program = f"import os, k8s_grace_lint.cli as cli\n{preparation}\ncli.run()"
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("files", [CHART, OVERLAY], ids=["helm", "kustomize"])
def test_a_nearly_full_disk_cuts_no_rendered_output_short(project, helm, kustomize, files):
    run = project.write(files).report(shell=with_room(8))
    assert (run.status, run.rules) == (1, ["missing-prestop"])


def test_with_no_room_to_build_an_overlay_the_run_fails(project, kustomize):
    run = project.write(OVERLAY).lint(shell=with_room(0))
    assert (run.status, run.out) == (2, "")
    assert "temporary directory" in run.err


def test_a_killed_helm_is_named_as_such(project, tmp_path_factory):
    helm = tmp_path_factory.mktemp("bin") / "helm"
    helm.write_text("#!/bin/sh\nkill -9 $$\n")
    helm.chmod(0o755)
    (item,) = project.write(CHART).report(env={"PATH": str(helm.parent)}).json["unchecked"]
    assert "helm was ended by signal 9" in item["reason"]


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("flags", [["--fix"], ["--format", "sarif"]])
def test_output_that_is_cut_short_fails_the_run(project, flags, unbuffered):
    options = {"env": {"PYTHONUNBUFFERED": unbuffered}, "stdin": f"{SAFE}---\n{PADDING}"}
    assert project.lint(*flags, "-", shell=with_room(99, "> out"), **options).status == 0
    run = project.lint(*flags, "-", shell=with_room(8, "> out"), **options)
    assert (run.status, "File too large" in run.err) == (2, True)


def test_with_no_room_even_for_the_complaint_the_status_is_still_2(project):
    assert project.write({"a.yaml": UNSAFE}).lint(shell=with_room(0, "&> out")).status == 2


@pytest.mark.parametrize("old", [{}, {"known.json": '{"version": 1, "findings": []}'}])
def test_a_baseline_is_written_whole_or_not_at_all(project, old):
    files = {"a.yaml": UNSAFE, **old}
    run = project.write(files).lint("--write-baseline", "known.json", shell=with_room(0))
    assert (run.status, "known.json: File too large" in run.err) == (2, True)
    assert {name: project.read(name) for name in names_in(project)} == files


def test_a_new_baseline_gets_the_usual_mode_and_may_go_to_a_pipe(project):
    project.write({"a.yaml": UNSAFE}).lint("--write-baseline", "b", shell='umask 027; exec "$@"')
    assert (project.root / "b").stat().st_mode & 0o777 == 0o640
    assert len(json.loads(project.read("b"))["findings"]) == 1
    assert '"rule": "missing-prestop"' in project.lint("--write-baseline", "/dev/stdout").out


def test_a_fix_with_no_room_leaves_the_file_as_it_was(project):
    run = project.write({"a.yaml": UNSAFE}).lint("--fix", shell=with_room(0))
    assert (run.status, "cannot be replaced (File too large)" in run.err) == (1, True)
    assert (names_in(project), project.read("a.yaml")) == (["a.yaml"], UNSAFE)


@pytest.mark.parametrize(
    "saved",
    [UNSAFE.replace("web:1.0", "web:2.0"), UNSAFE + "# more\n", UNSAFE[:-1]],
    ids=["as long", "longer", "shorter"],
)
def test_a_file_that_is_saved_during_a_fix_keeps_what_was_saved(project, saved):
    preparation = (
        "from pathlib import Path; from k8s_grace_lint.fixing import applying\n"
        f"real, save = applying.rewrite, lambda: Path('a.yaml').write_text({saved!r})\n"
        "applying.rewrite = lambda *given: (real(*given), save())[0]"
    )
    done = run_after(project.write({"a.yaml": UNSAFE}), preparation, "--fix")
    assert (done.returncode, project.read("a.yaml")) == (1, saved)
    assert "it changed while it was being checked" in done.stderr


def test_a_read_only_file_is_left_although_its_directory_would_allow_replacing_it():
    # Nothing is read-only to root, so it asks as nobody, who cannot enter pytest's directories.
    with tempfile.TemporaryDirectory() as directory:
        project = Project(Path(directory)).write({"locked.yaml": UNSAFE, "open.yaml": UNSAFE})
        for name, mode in (".", 0o777), ("locked.yaml", 0o444), ("open.yaml", 0o666):
            (project.root / name).chmod(mode)
        done = run_after(project, "if os.getuid() == 0: os.setreuid(65534, 0)", "--fix")
        assert (project.read("locked.yaml"), project.read("open.yaml")) == (UNSAFE, SAFE)
    assert (done.returncode, "cannot be replaced (it is read-only)" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("number", "after", "left"),
    [
        (signal.SIGTERM, "open", UNSAFE),
        (signal.SIGTERM, "fsync", UNSAFE),
        (signal.SIGTERM, "replace", SAFE),
        (signal.SIGHUP, "fsync", UNSAFE),
        (signal.SIGINT, "fsync", UNSAFE),
    ],
    ids=["TERM-open", "TERM-fsync", "TERM-replace", "HUP", "INT"],
)
def test_a_signal_during_a_fix_leaves_one_whole_file(project, number, after, left):
    preparation = (
        f"import signal; signal.signal({number:d}, signal.SIG_DFL); real = os.{after}\n"
        f"os.{after} = lambda *given: (real(*given), signal.raise_signal({number:d}))[0]"
    )
    done = run_after(project.write({"a.yaml": UNSAFE}), preparation, "--fix")
    assert (done.returncode, done.stderr) == (128 + number, "")
    assert (names_in(project), project.read("a.yaml")) == (["a.yaml"], left)


def test_sigterm_during_a_build_ends_the_program_and_leaves_no_directory(project, tmp_path_factory):
    programs, scratch = tmp_path_factory.mktemp("bin"), tmp_path_factory.mktemp("scratch")
    # It prints more than a pipe holds, so by the time of its mark the linter is reading.
    script = "#!/bin/sh\nhead -c 2000000 /dev/zero; echo $$ > p; mv p pid; exec sleep 60\n"
    (programs / "kustomize").write_text(script)
    (programs / "kustomize").chmod(0o755)
    env = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}", "TMPDIR": str(scratch)}
    with subprocess.Popen([ours("k8s-grace-lint")], cwd=project.write(OVERLAY).root, env=env) as it:
        wait_for((project.root / "pid").exists, "kustomize to start")
        it.terminate()
        assert (it.wait(), os.listdir(scratch)) == (143, [])
    with pytest.raises(ProcessLookupError):
        os.kill(int(project.read("pid")), 0)


@pytest.mark.skipif(usable_cores() < 2, reason="one core gets no workers")
def test_a_killed_worker_fails_the_run_with_a_cause(project):
    project.write({f"{n}.yaml": UNSAFE for n in range(100)})
    done = run_after(project, "os.register_at_fork(after_in_child=lambda: os.kill(os.getpid(), 9))")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("k8s-grace-lint: a worker process ended early")


class Fatal:
    """Kills the process that pickles it."""

    def __reduce__(self):
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("moment", ["telling", "listening", "answering"])
def test_a_worker_may_be_killed_at_any_step(moment):
    class Told:
        """The parent pickles this to send it, and so kills the worker that waits for it."""

        def __reduce__(self):
            pid = int(os.read(reading, 20))
            os.kill(pid, signal.SIGKILL)
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            return int, ()

    def first(share):
        if share == "parent":
            return share, 0
        os.write(writing, b"%d" % os.getpid())
        return share, [bytes(1 << 20), Fatal() if moment == "telling" else 0]

    def between(told):
        return Told() if moment == "listening" else 0

    def second(share, common):
        return 0 if share == "parent" else [bytes(1 << 20), Fatal()]

    reading, writing = os.pipe()
    with open(reading), open(writing), pytest.raises(ChildProcessError, match="ended early"):
        in_two_phases(["parent", "worker"], first, between, second)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_the_run_or_says_anything(project, number):
    """The run's pipes close only once every worker has ended. Ctrl-C reaches the workers too."""
    project.write({f"{n}.yaml": UNSAFE for n in range(150)})
    preparation = (
        "import signal; from k8s_grace_lint import parallel, pipeline\n"
        "signal.signal(signal.SIGINT, signal.SIG_DFL); parallel.usable_cores = lambda: 3\n"
        f"os.setsid(); whom = {'0' if number == signal.SIGINT else 'os.getpid()'}\n"
        f"pipeline.context_of = lambda *given, **named: os.kill(whom, {number:d})"
    )
    done = run_after(project, preparation)
    assert (done.returncode, done.stderr) == (130 if number == signal.SIGINT else -9, "")


@pytest.mark.parametrize(("error", "said"), [("MemoryError", "out of memory"), ("KeyError",) * 2])
def test_a_crash_does_not_read_as_findings(project, error, said):
    done = run_after(project, f"def main(): raise {error}\ncli.main = main")
    assert (done.returncode, said in done.stderr) == (2, True)

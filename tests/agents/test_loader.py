"""The loader by itself: in other C libraries, on arm64, and in JVMs that an agent would stop."""

import shutil
import subprocess
from pathlib import Path

import pytest

from drain.processes import environment
from support import spring
from support.agents import Volume, built, image_files
from support.programs import need

SHOWS = r"""
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    const char *path = getenv("PYTHONPATH");
    printf("%s %s %s\n", path ? path : "-", getenv("OWN") ? "own" : "-", words[count - 1]);
}
"""
OWN = '#include <stdlib.h>\n__attribute__((constructor)) void f(void) { setenv("OWN", "1", 1); }'


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    return Volume(tmp_path_factory.mktemp("loader"), "auto")


def run(command, **variables):
    words = list(map(str, command))
    return subprocess.run(words, env=environment(**variables), capture_output=True, text=True)


def compiled(path, compiler, *flags, source=SHOWS):
    subprocess.run([compiler, *flags, "-xc", "-", "-o", path], input=source, text=True, check=True)
    return path


@pytest.mark.parametrize("architecture", ["amd64", pytest.param("arm64", marks=pytest.mark.matrix)])
def test_it_needs_no_library_and_no_symbol(architecture):
    loader = built("loader", architecture) / "loader.so"
    listing = subprocess.check_output(["readelf", "-W", "-d", "--dyn-syms", loader], text=True)
    named = [line for line in listing.splitlines() if " UND " in line and not line.endswith(" ")]
    assert "NEEDED" not in listing and named and all(" WEAK " in line for line in named)


@pytest.mark.parametrize(("compiler", "package"), [("gcc", "gcc"), ("musl-gcc", "musl-tools")])
def test_it_acts_only_in_a_runtime_and_keeps_the_images_library(tmp_path, compiler, package):
    volume, compiler = Volume(tmp_path, "python"), need(compiler, package)
    own = compiled(tmp_path / "own.so", compiler, "-shared", "-fPIC", source=OWN)
    (volume.state / "preload").write_text(str(own))
    programs = {
        compiled(tmp_path / "python3.12", compiler): f"{volume.path}/python:/app own a b\n",
        compiled(tmp_path / "python-like", compiler): "/app own a b\n",
        compiled(tmp_path / "python3", compiler, "-static"): "/app - a b\n",
    }
    for program, expected in programs.items():
        ran = run([program, "a b"], **volume.env, PYTHONPATH="/app")
        assert (ran.stdout, ran.stderr, ran.returncode) == (expected, "", 0)


@pytest.mark.matrix
def test_programs_that_mind_a_preloaded_library_still_start(volume, tmp_path):
    sanitized = compiled(tmp_path / "sanitized", need("gcc"), "-fsanitize=address")
    (tmp_path / "a.go").write_text("package main\nfunc main() {}")
    build = [need("go", "golang-go"), "build", "-buildmode=pie", "-o", "no-libc", "a.go"]
    subprocess.run(build, cwd=tmp_path, env=environment(CGO_ENABLED="0"), check=True)
    for program in sanitized, tmp_path / "no-libc":
        ran = run([program], **volume.env, ASAN_OPTIONS="detect_leaks=0")
        assert (ran.stderr, ran.returncode) == ("", 0)


def test_a_script_on_a_pipe_is_not_read_away(volume):
    ran = run(["bash", "-c", "bash <(echo echo whole)"], **volume.env)
    assert ran.stdout == "whole\n"


@pytest.mark.matrix
def test_the_hook_and_the_loader_work_on_arm64(tmp_path):
    qemu = [need("qemu-aarch64", "qemu-user"), "-L", "/usr/aarch64-linux-gnu"]
    for name, source in image_files("python", architecture="arm64").items():
        (tmp_path / "image" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tmp_path / "image" / name)
    root = tmp_path / "volume"
    root.mkdir()
    told = {"K8S_GRACE_AGENT_DIR": root / "state/app", "K8S_GRACE_MESSAGE_PATH": "", "PATH": ""}
    assert run([*qemu, tmp_path / "image/hook", "install", root]).returncode == 0
    assert "container=app" in run([*qemu, root / "hook", "inspect"], **told).stdout
    program = compiled(tmp_path / "python3", need("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"))
    ran = run([*qemu, "-E", f"LD_PRELOAD={root}/loader.so", program, "a"], **told)
    assert (ran.stdout, ran.stderr) == (f"{root}/python - a\n", "")
    left = run([*qemu, root / "hook", "leave", "--runtime=python", "--delay=0.5"], **told)
    assert left.returncode == 0 and "no agent answered" in left.stderr


def test_in_what_is_laid_out_as_java_7_it_stands_aside(volume, tmp_path):
    for name in "bin/java", "jre/lib/rt.jar", "jre/lib/amd64/libinstrument.so":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("/usr/bin/env", tmp_path / name)
    assert "needs Java 8" in run([tmp_path / "bin/java"], **volume.env).stderr
    (tmp_path / "jre/lib/tzdb.dat").touch()
    assert "_JAVA_OPTIONS=-javaagent:" in run([tmp_path / "bin/java"], **volume.env).stdout


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    """It prints whether it has an agent, and brings a class loader that takes none."""
    home = tmp_path_factory.mktemp("jar")
    (home / "Main.java").write_text("""
        public class Main extends ClassLoader {
          public Main(ClassLoader parent) { super(parent); }
          public static void main(String[] words) {
            System.out.print(System.getenv("_JAVA_OPTIONS") == null ? "plain" : "agent");
          }
        }""")
    subprocess.run([spring.jdk("javac"), "Main.java"], cwd=home, check=True)
    subprocess.run([spring.jdk("jar"), "cfe", "a.jar", "Main", "Main.class"], cwd=home, check=True)
    return home / "a.jar"


def outcome(volume, java, jar, *flags, **variables):
    """Whether the agent loaded, and else why not. The JVM must start without a complaint."""
    (volume.state / "aside.java").unlink(missing_ok=True)
    ran = run([java, "-Xlog:cds=off", *flags, "-jar", jar], **volume.env, **variables)
    assert ran.returncode == 0 and "[error]" not in ran.stdout, ran.stdout + ran.stderr
    return ran.stdout[-5:], ran.stderr.partition("the agent is off: ")[2]


def test_a_jvm_that_an_agent_would_stop_starts_without_it(volume, jar, tmp_path):
    java, own_loader = spring.jdk("java"), "-Djava.system.class.loader=Main"
    (tmp_path / "arguments").write_text(f'"{own_loader}"\n')
    assert outcome(volume, java, jar) == ("agent", "")
    for flags, variables, why in [
        ([own_loader], {}, "system class loader"),
        ([], {"JAVA_TOOL_OPTIONS": own_loader}, "system class loader"),
        ([f"@{tmp_path}/arguments"], {}, "system class loader"),
        (["--limit-modules", "java.base"], {}, "java.instrument"),
        ([f"-XX:ArchiveClassesAtExit={tmp_path}/a.jsa"], {}, "class archive"),
    ]:
        loaded, said = outcome(volume, java, jar, *flags, **variables)
        assert loaded == "plain" and why in said
    assert outcome(volume, java, jar, f"-XX:SharedArchiveFile={tmp_path}/a.jsa") == ("agent", "")
    assert run([java, "-version"], **volume.env).stderr == run([java, "-version"]).stderr


@pytest.mark.matrix
def test_a_jre_without_java_instrument_starts_and_the_inspector_says_so(volume, jar, tmp_path):
    link = [spring.jdk("jlink"), "--add-modules", "java.base", "--output", tmp_path / "jre"]
    subprocess.run(link, check=True)
    java = tmp_path / "jre/bin/java"
    loaded, said = outcome(volume, java, jar)
    assert loaded == "plain" and "lacks the module java.instrument" in said
    told = {"K8S_GRACE_AGENT_DIR": volume.state, "K8S_GRACE_MESSAGE_PATH": ""}
    found = run([volume.path / "hook", "inspect", "--", java, "-jar", jar], **told).stdout
    assert 'agent=aside reason="the JRE lacks the module java.instrument"' in found


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("modules", "expected"), [([], "plain"), (["--add-modules", "java.instrument"], "agent")]
)
def test_an_aot_cache_stays_in_use(volume, jar, tmp_path, modules, expected):
    java, cache = spring.java_of(25), Path(tmp_path, "a.aot")
    assert run([java, *modules, f"-XX:AOTCacheOutput={cache}", "-jar", jar]).returncode == 0
    assert outcome(volume, java, jar, "-XX:AOTMode=on", f"-XX:AOTCache={cache}")[0] == expected

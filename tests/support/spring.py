"""The sample Java apps, most of them on Spring, which know nothing of k8s-grace."""

import os
import subprocess
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4
from zipfile import ZipFile

from . import ROOT
from .agents import cached, maven
from .programs import conda_bin, free_port, need, unavailable, wait_for

SAMPLES = ROOT / "tests/agents/apps/spring"
RELEASES = {
    2: {"boot": "2.7.18", "cloud": "2021.0.9", "alibaba": "2021.0.6.2", "sentinel": "1.8.6"},
    3: {"boot": "3.5.16", "cloud": "2025.0.0", "alibaba": "2025.0.0.0", "sentinel": "1.8.9"},
    3.1: {"boot": "3.1.12", "cloud": "2022.0.5"},  # for Jetty 11
    4: {"boot": "4.2.0", "cloud": "2026.0.0"},
}
WITH_ACTUATOR = ("Service", "Guarded", "Caller", "EurekaServer")  # It slows the start.
READINESS = "/actuator/health/readiness"
REACTIVE = {"server.http2.enabled": "true", "spring.main.web-application-type": "reactive"}
# Starts in half the time, and leaves the other core to the test.
QUICK = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m"]


class App(NamedTuple):
    directory: Path  # of jars, the app's own among them
    main: str

    def command(self, *options, java=None):
        return [java or jdk("java"), *QUICK, *options, "-cp", f"{self.directory}/*", self.main]


def jdk(program):
    return need(program, "default-jdk-headless")


def java_of(release):
    """The launcher of a release other than the machine's own."""
    for home in Path("/usr/lib/jvm").glob(f"*-{release}-*"):
        return home / "bin/java"
    directory = conda_bin(f"openjdk-{release}", f"openjdk={release}")
    return directory / "java" if directory else unavailable(f"needs Java {release}, or micromamba")


def java_for(boot):
    """The oldest Java for the oldest Spring Boot, and the newest for the newest."""
    return jdk("java") if int(boot) == 3 else java_of({2: 8, 4: 25}[boot])


def versions(boot):
    renamed = ["-Djetty.http2=http2-server"] if boot in (2, 3.1) else []
    return [f"-D{name}={version}" for name, version in RELEASES[boot].items()] + renamed


def libraries(boot, *profiles):
    """A directory with the jars that these profiles of dependencies/pom.xml bring."""

    def build(source, out):
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={out}"]
        maven(source, *versions(boot), *(f"-P{name}" for name in profiles), *goal)

    name = "-".join(["spring", *RELEASES[boot].values(), *profiles])
    return cached(name, SAMPLES / "dependencies", build)


def app(main, *profiles, boot=3):
    """One class of src/sample, compiled against those libraries."""
    jars = libraries(boot, *profiles, *["actuator"] * (main in WITH_ACTUATOR))

    def build(source, out):
        for jar in jars.iterdir():
            # Spring Boot 3.1 brings Servlet 6 beside Jetty's 5, on which alone Jetty 11 runs.
            if boot != 3.1 or not jar.name.startswith("jakarta.servlet-api"):
                os.link(jar, out / jar.name)
        release = "8" if boot == 2 else "17"
        # The libraries' own classes and manifests name things that are not there.
        lint = ["-Xlint:all,-classfile,-path,-options", "-Werror", "-proc:none"]
        paths = ["-cp", f"{jars}/*", "-sourcepath", ".", "-d", "classes"]
        javac = [jdk("javac"), "-J-XX:TieredStopAtLevel=1", "--release", release, *lint, *paths]
        subprocess.run([*javac, f"sample/{main}.java"], cwd=source, check=True)
        pack = [jdk("jar"), "--create", "--file", out / "app.jar", "-C", "classes", "."]
        subprocess.run(pack, cwd=source, check=True)

    return App(cached(f"{main}-{jars.parent.name}", SAMPLES / "src", build), f"sample.{main}")


def service(registry=None):
    """POST /work takes 20 ms and answers with `sample.name`. `registry` may be "eureka"."""
    return app("Service", "tomcat", *filter(None, [registry]))


def caller(registry="eureka"):
    """POST /work goes on to the service that `sample.callee` names, by default "service"."""
    return app("Caller", "tomcat", registry)


def eureka_server():
    return app("EurekaServer", "eureka-server")


def reactive(server, boot=3):
    """The routes of the suite against_a_sleep on WebFlux. Start it with REACTIVE."""
    profiles = {
        "netty": [],
        "tomcat": ["tomcat", "old-tomcat"] if boot == 2 else ["tomcat"],
        "jetty": ["jetty", "jetty-protocols"],
    }
    return app("Reactive", "netty", *profiles[server], boot=boot)


def grpc_server(shaded=True):
    """On $PORT of $HOST, by default loopback: the health service, and /sample.Sample/Work."""
    return app("GrpcServer", "grpc-shaded" if shaded else "grpc")


def dubbo_provider():
    """$PROTOCOL (dubbo or tri) on $PORT of every address, listed in $ZOOKEEPER (HOST:PORT)."""
    return app("DubboProvider", "dubbo")


def dubbo_front():
    """On $PORT of $HOST, /work goes on to a provider in $ZOOKEEPER. Other paths answer 200."""
    return app("DubboFront", "dubbo")


class FatJar(NamedTuple):
    path: Path

    def command(self, *options, java=None):
        return [java or jdk("java"), *QUICK, *options, "-jar", self.path]


def fat_jar(sample, path):
    """A Boot 3 sample as Boot's plugin packs it, to be run in Boot's own class loader."""

    def fetch(source, out):
        loader = f"org.springframework.boot:spring-boot-loader:{RELEASES[3]['boot']}"
        goal = ["dependency:copy", f"-Dartifact={loader}", f"-DoutputDirectory={out}"]
        maven(source, *versions(3), *goal)

    (loader,) = cached(
        f"boot-loader-{RELEASES[3]['boot']}", SAMPLES / "dependencies", fetch
    ).iterdir()
    manifest = "Main-Class: org.springframework.boot.loader.launch.JarLauncher\n"
    with ZipFile(path, "w") as fat, ZipFile(loader) as classes:
        fat.writestr("META-INF/MANIFEST.MF", f"{manifest}Start-Class: {sample.main}\n")
        for name in classes.namelist():
            if name != "META-INF/MANIFEST.MF":
                fat.writestr(name, classes.read(name))
        for jar in sample.directory.iterdir():
            fat.write(jar, f"BOOT-INF/lib/{jar.name}")
    return FatJar(path)


def launch(run, sample, properties=(), env=(), options=(), java=None):
    """Start a sample on loopback with the tests' `run` fixture. It is not ready yet."""
    directory = run.new_directory()
    settings = {
        "server.address": "127.0.0.1",
        "server.port": free_port(),
        "spring.application.name": "service",
        "spring.main.banner-mode": "off",
        "spring.cloud.client.hostname": "127.0.0.1",
        "spring.cloud.inetutils.ignored-interfaces": ".*",
        "management.endpoint.health.probes.enabled": "true",
    } | dict(properties)
    # Tomcat, Nacos and Sentinel write files under these two.
    homes = [f"-Duser.home={directory}", f"-Djava.io.tmpdir={directory}"]
    command = sample.command(*homes, *options, java=java)
    command += [f"--{name}={value}" for name, value in settings.items()]
    return run(command, settings["server.port"], directory=directory, env=dict(env), cwd=directory)


def ready(process, path=READINESS):
    # Several JVMs that start side by side on a busy machine can take over a minute.
    def serves():
        assert process.popen.poll() is None, "it exited before it was ready"
        return process.status(path) == 200

    wait_for(serves, "readiness", 240)
    return process


def agent_lines(process):
    prefix = "k8s-grace: "
    return [line.partition(prefix)[2] for line in process.log.splitlines() if prefix in line]


def leave_without_a_hook(process, volume):
    """Order it to leave, and give the file of arrivals, which a hook would empty as it reads."""
    volume.state.mkdir(parents=True, exist_ok=True)
    arrivals = volume.state / "arrivals"
    arrivals.touch()
    (volume.state / "order").write_text("leaving 9 1 leaving\n")
    process.wait_log("k8s-grace: leaving")
    return arrivals


def report(volume):
    """What the one agent of this volume has reported, by name."""
    (path,) = (path for path in volume.state.glob("report.*") if path.suffix != ".new")
    return dict(word.split("=") for word in path.read_text().split())


def post(process, path="/work", connection=None):
    """Send a request, and return the connection that its response will come on."""
    connection = connection or HTTPConnection("127.0.0.1", process.port, timeout=60)
    connection.request("POST", path, b"{}", {"Content-Type": "application/json"})
    return connection


def answer(connection):
    """The response's status, and whether it retires the connection."""
    response = connection.getresponse()
    response.read()
    return response.status, response.getheader("Connection", "").lower() == "close"


def hold(process, path="/held-async", served_by=None):
    """A request that is in flight until the file that is returned with it exists."""
    gate = process.directory / f"gate-{uuid4()}"
    connection = post(process, f"{path}?until={gate}")
    (served_by or process).wait_log(f"waiting for {gate}")
    return connection, gate

"""The linter's speed and memory, whole process, against one that only loads the same YAML.

Usage: python benchmarks/lint_speed.py [small] [scale] [stream] [fix] [charts] [overlays]
       python benchmarks/lint_speed.py --against REVISION

The second form compares the working tree with a git revision.
"""

import argparse
import compileall
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import yaml
from timing import run

import k8s_grace_engine
import k8s_grace_lint

LINT = str(Path(sys.executable).with_name("k8s-grace-lint"))
ROOT = Path(__file__).parents[1]
FROM_TREE = """
import sys
tree = sys.argv.pop(1)
sys.path[:0] = f"{tree}/engine", f"{tree}/lint"
from k8s_grace_lint.cli import run
run()
"""
LOAD = """
import os, sys, yaml
for name in sorted(os.listdir(sys.argv[1])):
    with open(os.path.join(sys.argv[1], name), "rb") as file:
        list(yaml.load_all(file, yaml.CSafeLoader))
"""
# 45 lines, with no hook, so that every workload has a finding to locate and print.
DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web-{n}
  namespace: shop
  labels:
    app: web-{n}
    team: checkout
spec:
  replicas: 3
  selector:
    matchLabels:
      app: web-{n}
  template:
    metadata:
      labels:
        app: web-{n}
        team: checkout
    spec:
      containers:
        - name: web
          image: registry.example.com/shop/web:1.{n}
          ports:
            - name: http
              containerPort: 8080
          env:
            - name: LOG_LEVEL
              value: info
            - name: SHARD
              value: "{n}"
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
            limits:
              memory: 256Mi
          readinessProbe:
            httpGet:
              path: /ready
              port: http
            periodSeconds: 5
          livenessProbe:
            httpGet:
              path: /live
              port: http
"""
SERVICE = """\
---
apiVersion: v1
kind: Service
metadata: {{name: web-{n}, namespace: shop}}
spec:
  selector: {{app: web-{n}, team: checkout}}
  ports: [{{port: 80, targetPort: http}}]
"""


def files(scratch: Path, count: int, template: str) -> Path:
    directory = Path(tempfile.mkdtemp(dir=scratch))
    for n in range(count):
        (directory / f"{n}.yaml").write_text(template.format(n=n))
    return directory


def small(scratch: Path) -> None:
    for count, rounds in (1, 41), (1000, 41):
        directory = files(scratch, count, DEPLOYMENT)
        pairs = [
            (run(LINT, directory), run(sys.executable, "-c", LOAD, directory, status=0))
            for _ in range(rounds)
        ]
        ratio = statistics.median(lint.seconds / load.seconds for lint, load in pairs)
        seconds = statistics.median(lint.seconds for lint, _ in pairs)
        print(f"{count} files: {seconds:.2f} s, {ratio:.2f} times what PyYAML takes to load them")


def charts(scratch: Path) -> None:
    """Needs helm on the path. Each chart is what `helm create` writes."""
    repository = scratch / "charts"
    repository.mkdir()
    paths = [repository / f"app-{n}" for n in range(40)]
    for path in paths:
        run("helm", "create", path, status=0)
    pairs = [
        (
            run(LINT, "--strict", repository).seconds,
            sum(run("helm", "template", path, status=0).seconds for path in paths),
        )
        for _ in range(11)
    ]
    seconds = statistics.median(lint for lint, _ in pairs)
    ratio = statistics.median(lint / helm for lint, helm in pairs)
    print(f"{len(paths)} charts: {seconds:.1f} s, {ratio:.2f} of helm template on each in turn")


OVERLAY = """\
resources: [../base]
namespace: {environment}
images: [{{name: registry.example.com/shop/web, newTag: {environment}}}]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {{name: web-{n}, namespace: shop}}
      spec: {{replicas: 5}}
"""


def overlays(scratch: Path) -> None:
    """Needs kustomize on the path. Every base gets a fix, so every overlay's output changes."""
    tree, apps, environments = scratch / "overlays", 70, ("dev", "staging", "prod")
    for n in range(apps):
        texts = {
            f"{x}/kustomization.yaml": OVERLAY.format(n=n, environment=x) for x in environments
        }
        texts["base/kustomization.yaml"] = "resources: [web.yaml]"
        texts["base/web.yaml"] = (DEPLOYMENT + SERVICE).format(n=n)
        for name, text in texts.items():
            (path := tree / f"app-{n}" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    (tree / ".git").mkdir()
    plain, fixed = run(LINT, tree), run(LINT, "--fix", tree, status=0)
    print(
        f"{apps * len(environments)} overlays: {plain.cpu_seconds:.0f} s of CPU, kustomize's "
        f"included; --fix {fixed.cpu_seconds / plain.cpu_seconds:.2f} times that"
    )


def against(scratch: Path, revision: str, rounds: int) -> None:
    """Both start the same way, from compiled copies, and take turns at going first."""
    old, new = scratch / "old", scratch / "new"
    old.mkdir()
    archive = subprocess.check_output(["git", "archive", revision, "engine", "lint"], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=old, check=True)
    for part in "engine", "lint":
        shutil.copytree(ROOT / part, new / part, ignore=shutil.ignore_patterns("__pycache__"))
    for tree in old, new:
        compileall.compile_dir(tree, quiet=1)

    for count in 1, 1000:
        directory = files(scratch, count, DEPLOYMENT)
        ratios = []
        for turn in range(rounds):
            order = (old, new) if turn % 2 else (new, old)
            runs = {tree: run(sys.executable, "-c", FROM_TREE, tree, directory) for tree in order}
            ratios.append(runs[new].cpu_seconds / runs[old].cpu_seconds)
        low, middle, high = statistics.quantiles(ratios)
        print(f"{count} files: {middle:.2f} of {revision}'s CPU (quartiles {low:.2f}, {high:.2f})")


def growth(name: str, tenth: Path, whole: Path, rounds: int) -> None:
    pairs = [(run(LINT, tenth), run(LINT, whole)) for _ in range(rounds)]
    ratio = statistics.median(large.seconds / little.seconds for little, large in pairs)
    print(f"{name}: {ratio:.1f} times a tenth of it, {pairs[0][1].megabytes:.0f} MB")


def scale(scratch: Path) -> None:
    tenth, whole = (files(scratch, count, DEPLOYMENT + SERVICE) for count in (1000, 10_000))
    growth("10,000 workloads and Services", tenth, whole, 3)
    shared = (DEPLOYMENT + SERVICE).replace("app: web-{n}", "app: web")
    tenth, whole = (files(scratch, count, shared) for count in (1000, 10_000))
    growth("the same, all with one selector", tenth, whole, 3)


def pieces(form: str) -> Iterator[str]:
    as_json = json.dumps(yaml.safe_load(DEPLOYMENT.format(n="NUMBER")))
    for n in range(10**6):
        text = DEPLOYMENT.format(n=n)
        if form == "stream":
            yield f"---\n{text}"
        elif form == "List":
            yield "- " + text.rstrip().replace("\n", "\n  ") + "\n"
        else:
            yield "," * (n > 0) + as_json.replace("NUMBER", str(n))


FORMS = {
    "stream": ("", ""),
    "List": ("apiVersion: v1\nitems:\n", "kind: List\n"),
    "List in one line of JSON": ('{"apiVersion": "v1", "items": [', '], "kind": "List"}'),
}


def large_file(path: Path, megabytes: int, parts: Iterator[str], head: str, tail: str) -> Path:
    with path.open("w", encoding="utf-8") as file:
        size = file.write(head)
        for part in parts:
            if (size := size + file.write(part)) > megabytes * 10**6:
                break
        file.write(tail)
    return path


def stream(scratch: Path) -> None:
    for form, ends in FORMS.items():
        tenth, whole = (large_file(scratch / f"{n}.yaml", n, pieces(form), *ends) for n in (5, 50))
        growth(f"one 50 MB {form}", tenth, whole, 1)


def fix_memory(name: str, path: Path) -> None:
    copy = shutil.copy(path, path.with_name("copy.yaml"))
    plain, diff, fixed = (
        run(LINT, path),
        run(LINT, "--diff", path),
        run(LINT, "--fix", copy, status=0),
    )
    print(
        f"{name}: plain {plain.megabytes:.0f} MB; "
        f"--fix {fixed.megabytes / plain.megabytes:.2f} times that, "
        f"--diff {diff.megabytes / plain.megabytes:.2f}"
    )


def fix(scratch: Path) -> None:
    """Files near the limit, and not only of workloads: other objects cost a plain run the least."""
    path, first = scratch / "fix.yaml", DEPLOYMENT.format(n=0)
    services = (SERVICE.format(n=n) for n in range(30_000))
    fix_memory("a Deployment and 30,000 Services", large_file(path, 64, services, first, ""))
    data = f"---\napiVersion: v1\nkind: ConfigMap\ndata: {{a: {'x' * 10_000}}}\n"
    for name, head in ("", first), (" with an emoji", f"# \U0001f600\n{first}"):
        fix_memory(f"66 MB of ConfigMaps{name}", large_file(path, 66, repeat(data), head, ""))
    for form, ends in FORMS.items():
        fix_memory(f"a 50 MB {form}, all to fix", large_file(path, 50, pieces(form), *ends))


if __name__ == "__main__":
    for package in k8s_grace_engine, k8s_grace_lint:  # as pip does when it installs them
        compileall.compile_dir(package.__path__[0], quiet=1)
    parts = {
        "small": small,
        "scale": scale,
        "stream": stream,
        "fix": fix,
        "charts": charts,
        "overlays": overlays,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--against", metavar="REVISION")
    parser.add_argument("--rounds", type=int, default=41, help="for --against")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        if flags.against:
            against(Path(temporary), flags.against, flags.rounds)
        for part in flags.parts or ([] if flags.against else parts):
            parts[part](Path(temporary))

"""Running the real k8s-grace-lint command."""

import json
import os
import subprocess
from typing import NamedTuple

from .programs import ours

UNSAFE = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: shop/web:1.0
          ports:
            - containerPort: 8080
          readinessProbe:
            tcpSocket: {port: 8080}
"""
HOOK = """\
          lifecycle:
            preStop:
              sleep:
                seconds: 10
"""
SAFE = UNSAFE.replace(
    "      containers:", "      terminationGracePeriodSeconds: 40\n      containers:"
)
SAFE += HOOK
# Only a Service shows that this one takes traffic.
PORTLESS = UNSAFE.replace("Deployment", "StatefulSet").replace(
    "          ports:\n            - containerPort: 8080\n", ""
)
SERVICE = """\
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 8080}]
"""
TEMPLATE = UNSAFE.replace("  name: web", "  name: {{ .Release.Name }}", 1) + (
    "          {{- if .Values.wait }}\n"
    + HOOK.replace("10", "{{ .Values.wait }}")
    + "          {{- end }}\n"
)
CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
    "chart/values.yaml": "wait: 0\n",
    "chart/values-prod.yaml": "wait: 45\n",
    "chart/templates/_helpers.tpl": "",
    "chart/templates/web.yaml": TEMPLATE,
    "chart/templates/tests/probe.yaml": UNSAFE.replace(
        "  name: web", "  name: probe\n  annotations: {helm.sh/hook: test}", 1
    ),
}
NO_HOOK = "chart/templates/web.yaml:14 missing-prestop"
TOO_LONG = "chart/templates/web.yaml:24 prestop-exceeds-grace"


class Run(NamedTuple):
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)

    @property
    def rules(self):
        return [finding["rule"] for finding in self.json["findings"]]

    @property
    def places(self):
        return [f"{item['file']}:{item['line']} {item['rule']}" for item in self.json["findings"]]


class Project:
    """A repository, with the linter run at its root."""

    def __init__(self, root):
        self.root = root
        (root / ".git").mkdir(exist_ok=True)

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return self

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def lint(self, *arguments, **options):
        return lint(*arguments, cwd=self.root, **options)

    def report(self, *arguments, **options):
        return self.lint("--format", "json", *arguments, **options)


def lint(*arguments, stdin=b"", env=None, cwd=None, shell=None):
    """`shell` is a line of bash in which "$@" stands for the command."""
    around = ["bash", "-c", shell, "bash"] if shell else []
    done = subprocess.run(
        [*around, ours("k8s-grace-lint"), *arguments],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        timeout=120,
    )
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return Run(done.returncode, done.stdout, done.stderr.decode())

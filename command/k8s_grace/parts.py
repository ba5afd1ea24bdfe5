"""The subcommands. They are named as text, so that only the one that is called is imported."""

from typing import NamedTuple


class Part(NamedTuple):
    summary: str
    main: str  # reads sys.argv, and returns or raises the exit status
    parser: str


PARTS = {
    "lint": Part(
        "find the workloads that drop requests in a rolling update, and fix them",
        "k8s_grace_lint.cli:run",
        "k8s_grace_lint.flags:parser",
    ),
    "status": Part(
        "show which running Pods are protected, or watch how they stop",
        "k8s_grace_status.cli:main",
        "k8s_grace_status.flags:parser",
    ),
    "drill": Part(
        "restart a workload under load, and count the requests that fail",
        "k8s_grace_drill.cli:main",
        "k8s_grace_drill.flags:parser",
    ),
    "ops": Part(
        "bring an instance of an app with Drain into service, or take it out",
        "k8s_grace_drain._cli:main",
        "k8s_grace_drain._cli:parser",
    ),
    "webhook": Part(
        "serve the admission webhook",
        "k8s_grace_webhook.cli:main",
        "k8s_grace_webhook.flags:parser",
    ),
    "certs": Part(
        "issue the webhook's certificates by hand",
        "k8s_grace_certs.cli:main",
        "k8s_grace_certs.cli:parser",
    ),
}

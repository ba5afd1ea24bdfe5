"""The Deployment, StatefulSet, DaemonSet or Argo Rollout, as the API server last showed it."""

import re
from dataclasses import dataclass

from k8s_grace_engine.base.fields import Object, dig, dig_list, dig_text, dig_texts
from k8s_grace_engine.base.spelling import shown
from k8s_grace_engine.model.workload import share_of

from .errors import DrillError

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
ROLLOUT = "Rollout"
_KINDS = {
    "Deployment": ("deployment", "deployments", "deploy"),
    "StatefulSet": ("statefulset", "statefulsets", "sts"),
    "DaemonSet": ("daemonset", "daemonsets", "ds"),
    ROLLOUT: ("rollout", "rollouts", "ro"),
}
API_VERSIONS = dict.fromkeys(_KINDS, "apps/v1") | {ROLLOUT: "argoproj.io/v1alpha1"}
# Of the kinds that own their Pods through a ReplicaSet: the label that ends its name.
_HASH_LABELS = {"Deployment": "pod-template-hash", ROLLOUT: "rollouts-pod-template-hash"}


def parse_target(text: str) -> tuple[str, str]:
    """The kind and name in `deployment/pay`, `sts/pay` or `deployment.apps/pay`."""
    match = re.fullmatch(r"([A-Za-z]+)([.a-z0-9]*)/([a-z0-9][a-z0-9.-]{0,252})", text)
    for kind, spellings in _KINDS.items():
        group, version = API_VERSIONS[kind].split("/")
        suffixes = ("", f".{group}", f".{version}", f".{version}.{group}")
        if match and match[1].lower() in spellings and match[2] in suffixes:
            return kind, match[3]
    # Something with :// is a URL in the wrong place, and may hold a secret.
    given = "a URL" if "://" in text else shown(text)
    raise DrillError(
        f"name deployment/NAME, statefulset/NAME, daemonset/NAME or rollout/NAME, not {given}"
    )


@dataclass(frozen=True)
class Workload:
    kind: str
    document: Object

    @property
    def name(self) -> str:
        return dig_text(self.document, "metadata", "name")

    @property
    def title(self) -> str:
        return f"{self.kind.lower()}/{self.name}"

    @property
    def revision(self) -> object:
        """It changes with the Pod template, which a Rollout may take from another object."""
        return dig(self.document, "spec", "template"), dig(
            self.document, "status", "currentPodHash"
        )

    @property
    def match_labels(self) -> dict[str, str]:
        """Enough to narrow a watch. `owns` decides, since selectors may overlap."""
        return dig_texts(self.document, "spec", "selector", "matchLabels")

    @property
    def replicas(self) -> int:
        if self.kind == "DaemonSet":
            return self._status("desiredNumberScheduled")
        replicas = dig(self.document, "spec", "replicas")
        return 1 if replicas is None else int(replicas)  # a Rollout's default is not filled in

    @property
    def steady(self) -> bool:
        """It has all its replicas and no more, of whichever revision."""
        counts = self._status("availableReplicas"), self._status("replicas")
        return self._observed and counts == (self.replicas, self.replicas)

    @property
    def unsteadiness(self) -> str:
        if not self.replicas:
            return "has no Pods"
        return "" if self.steady else "is in a rollout, or has Pods that are not available"

    @property
    def rolled_out(self) -> bool:
        """As `kubectl rollout status` has it: old Pods may still be terminating."""
        if not self._observed:
            return False
        if self.kind == ROLLOUT:  # whose phase also covers steps, analyses and restarts
            return self.steady and dig(self.document, "status", "phase") == "Healthy"
        if self.kind == "DaemonSet":
            counts = ["updatedNumberScheduled", "numberAvailable"]
        else:
            counts = ["updatedReplicas", "availableReplicas", "replicas"]
        return all(self._status(name) == self.replicas for name in counts)

    @property
    def stalled(self) -> bool:
        reasons = [dig(x, "reason") for x in dig_list(self.document, "status", "conditions")]
        return self._observed and "ProgressDeadlineExceeded" in reasons

    @property
    def paused(self) -> bool:
        return bool(
            dig(self.document, "spec", "paused") or dig(self.document, "status", "pauseConditions")
        )

    @property
    def goes_down(self) -> bool:
        """Whether a restart certainly leaves it with no ready Pod for a while."""
        spec = dig(self.document, "spec")
        strategy = dig(spec, "strategy") or dig(spec, "updateStrategy")
        if self.kind == ROLLOUT:  # which does not surge for a restart, and evicts at least one
            limits = (dig(strategy, name, "maxUnavailable") for name in ("canary", "blueGreen"))
            at_once = [share_of(limit, self.replicas, rounds_up=False) or 1 for limit in limits]
            return max(at_once) >= self.replicas
        lone = self.replicas == 1 and dig(strategy, "rollingUpdate", "maxSurge") in (None, 0, "0%")
        return lone or dig(strategy, "type") == "Recreate"

    @property
    def obstacle(self) -> str:
        """Why a restart would not replace every Pod, or would prove nothing."""
        spec = dig(self.document, "spec")
        if self.paused:
            return "is paused"
        if dig(spec, "updateStrategy", "type") == "OnDelete":
            return "has updateStrategy OnDelete, so a restart replaces no Pod"
        if dig(spec, "updateStrategy", "rollingUpdate", "partition"):
            return "has a partition, so a restart leaves some Pods as they are"
        if not self.replicas:
            return "has no Pods"
        if self.kind == ROLLOUT and not self.rolled_out:
            why = dig_text(self.document, "status", "message") or "not every Pod is available"
            return f"is not Healthy: {why}"
        if not self.rolled_out:
            return "is not rolled out: see kubectl rollout status"
        return ""

    def owns(self, pod: Object) -> bool:
        owner = (self.kind, self.name)
        if label := _HASH_LABELS.get(self.kind):
            suffix = "-" + dig_text(pod, "metadata", "labels", label)
            owner = ("ReplicaSet", self.name[: 253 - len(suffix)] + suffix)
        references = dig_list(pod, "metadata", "ownerReferences")
        return any((dig(x, "kind"), dig(x, "name")) == owner for x in references)

    @property
    def generation(self) -> int:
        return int(dig(self.document, "metadata", "generation") or 0)

    @property
    def _observed(self) -> bool:
        return self._status("observedGeneration") >= self.generation

    def _status(self, name: str) -> int:
        text = str(dig(self.document, "status", name))  # Argo's observedGeneration is a string
        return int(text) if text.isdecimal() else 0

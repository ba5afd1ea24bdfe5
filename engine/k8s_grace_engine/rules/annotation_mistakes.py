"""Mistakes in our own annotations."""

from collections.abc import Collection, Iterator, Mapping
from itertools import islice

from ..base.fields import Fault, is_placeholder
from ..base.settings import ANNOTATED, PREFIX, SPELLINGS
from ..base.spelling import shown, unknown
from ..model.annotations import (
    IGNORE,
    INJECT,
    MIRROR,
    SELF_DRAINING,
    STATUS,
    STREAMS,
    WARM_UP,
    WARM_UP_LIMIT,
    WEBSOCKET_NOTICE,
)
from ..model.ignoring import ALL, rule_names
from ..model.runtimes import is_agent_key
from ..planning.agents.choice import UNKNOWN_CONTAINER, mistakes
from ..planning.assessment import Assessment
from ..planning.warm_up import Mistake

_SETTINGS = {PREFIX + name for name in ANNOTATED}
_OF_PODS = {*_SETTINGS, INJECT, SELF_DRAINING, STREAMS, WARM_UP, WARM_UP_LIMIT, WEBSOCKET_NOTICE}
_KNOWN = {*_OF_PODS, IGNORE, STATUS}
_MOST_OF_A_NAMESPACE = 10


def namespace_mistakes(
    annotations: Mapping[str, str], refused: Mapping[str, str]
) -> list[tuple[str, str]]:
    """For each of our annotations on a Namespace that is not applied: why, and what to do."""
    mistakes = [
        (why, "correct it; until then the operator's setting applies")
        for key, why in refused.items()
        if not is_placeholder(annotations[key])
    ]
    others = (key for key in annotations if key.startswith(PREFIX) and key not in _SETTINGS)
    return [*mistakes, *map(_not_for_a_namespace, islice(others, _MOST_OF_A_NAMESPACE))]


def _not_for_a_namespace(key: str) -> tuple[str, str]:
    if key == INJECT:
        return f"{key} has no effect as an annotation of a Namespace", "make it a label"
    if key in _KNOWN or is_agent_key(key) or key.removeprefix(PREFIX) in SPELLINGS:
        return (
            f"{shown(key)} has no effect on a Namespace",
            "it takes agent, delay, drain, margin and max-delay",
        )
    return unknown("annotation", key, _SETTINGS), "correct it, or remove it"


def annotation_faults(subject: Assessment, rules: Collection[str]) -> Iterator[Fault]:
    workload, pod = subject.workload, subject.pod
    places = {pod.annotations_path: pod.annotations}
    places.setdefault(("metadata", "annotations"), workload.annotations)
    names = dict.fromkeys(item.name for item in (*pod.containers, *pod.sidecars))
    for path, annotations in places.items():
        for key, value in annotations.items():
            if key == MIRROR or is_placeholder(value):
                continue
            of_pods = key in _OF_PODS or is_agent_key(key)
            if path != pod.annotations_path and of_pods and key not in pod.annotations:
                yield Fault(
                    (*path, key),
                    f"{key} has no effect here: a workload's annotations do not reach its Pods",
                    "move it to the Pod template's metadata",
                )
            elif mistake := _mistake(subject, key, value, rules, names):
                yield Fault((*path, key), *mistake)
    for key, message, advice in _warm_up_mistakes(subject)[:1]:  # a key has one finding
        if not is_placeholder(pod.annotations[key]):
            yield Fault((*pod.annotations_path, key), message, advice)
    for refusal in mistakes(pod):
        if not (workload.partial and refusal.reason == UNKNOWN_CONTAINER):
            yield Fault((*pod.annotations_path, refusal.annotation), refusal.message, refusal.help)


def _warm_up_mistakes(subject: Assessment) -> list[Mistake]:
    """A webhook that has no image of the agents is no fault of the manifest."""
    return subject._replace(settings=subject.settings._replace(offers_agents=True)).warm_up()[1]


def _mistake(
    subject: Assessment, key: str, value: str, rules: Collection[str], names: Collection[str]
) -> tuple[str, str] | None:
    if key in subject.refused:
        return subject.refused[key], "correct it; until then the operator's setting applies"
    if key in (INJECT, SELF_DRAINING) and value.lower() not in ("true", "false"):
        return f"{key} cannot be {shown(value)}", 'write "true" or "false"'
    if key == STREAMS and value.lower() not in ("keep", "close"):
        return f"{key} cannot be {shown(value)}", 'write "keep" or "close"'
    if key == IGNORE or key.startswith(IGNORE + "."):
        for name in rule_names(value):
            if name != ALL and name not in rules:
                return f"{key}: {unknown('rule', name, rules)}", "see --list-rules"
        container = key.partition(".")[2]
        if container and container not in names and not subject.workload.partial:
            return (
                f"{key}: {unknown('container', container, islice(names, 20))}",
                "correct the name",
            )
    elif key.removeprefix(PREFIX) in SPELLINGS and key not in _KNOWN:
        return f"{key} has no effect: only the operator may set it", "set it in k8s-grace.toml"
    elif key not in _KNOWN and not is_agent_key(key):
        return unknown("annotation", key, _KNOWN), "correct it, or remove it"
    return None

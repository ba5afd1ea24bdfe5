"""Which of a repository's objects belong with a workload, going by where the files are."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import takewhile
from operator import eq
from typing import Generic, TypeVar

from ..model.workload import Pod
from .records import DisruptionBudget, Named, Service

Steps = tuple[str, ...]  # a file's directories, and its name
Item = TypeVar("Item", Service, DisruptionBudget, Named)
# Of the objects in one place, those that bear on a Pod. There must be few, however many there are.
Choice = Callable[[Pod], list[Item]]

_ENVIRONMENTS = {
    word: words.split()[0]
    for words in (
        "dev develop development",
        "test testing",
        "qa",
        "uat",
        "sandbox",
        "integration",
        "staging stage stg",
        "preprod preproduction",
        "prod production prd live",
    )
    for word in words.split()
}
# These name an environment only by themselves, and not in live-chat or load-test.
_EVERYDAY_WORDS = {"live", "integration", "test", "testing", "stage", "sandbox", "develop"}
_HOLD_ENVIRONMENTS = {"env", "envs", "environments", "clusters", "overlays", "regions", "stages"}
_SHARED = set("base bases common shared default global all infra infrastructure".split())


@lru_cache(maxsize=4096)
def steps_of(file: str) -> Steps:
    return tuple([step for step in file.replace("\\", "/").split("/") if step not in ("", ".")])


def shared_steps(file: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, steps_of(file), steps_of(other))))


@lru_cache(maxsize=4096)
def _environments(steps: Steps) -> frozenset[str]:
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=pre)[-_]", "", " ".join(steps).lower())))
    words -= _EVERYDAY_WORDS.difference(step.lower().partition(".")[0] for step in steps)
    return frozenset(_ENVIRONMENTS[word] for word in words if word in _ENVIRONMENTS)


def _belongs_elsewhere(here: Steps, there: Steps, shared: int, copies: Collection[Steps]) -> bool:
    """`shared` steps are the same in both; `copies` are the directories that hold the workload."""
    ours, theirs = here[shared:], there[shared:]
    if len(theirs) > 1 and there[: shared + 1] in copies:
        return True
    side_by_side = shared > 0 and len(ours) > 1 and len(theirs) > 1
    if side_by_side and here[shared - 1] in _HOLD_ENVIRONMENTS:
        return not _SHARED.intersection([ours[0].strip("_"), theirs[0].strip("_")])
    one, other = _environments(ours), _environments(theirs)
    return bool(one and other) and one.isdisjoint(other)


class Nearby(Generic[Item]):
    """Objects that would all bear on a workload, if they were deployed with it."""

    def __init__(self, items: list[Item], choice: Callable[[list[Item]], Choice[Item]]) -> None:
        self._items: list[Item] = items
        self._choose: Callable[[list[Item]], Choice[Item]] = choice
        self._under: dict[Steps, list[Item]] = defaultdict(list)
        self._choices: dict[Steps, Choice[Item]] = {}

    def rings(
        self, pod: Pod, file: str, copies: Callable[[], Collection[Steps]], reach: int | None = None
    ) -> Iterator[list[Item]]:
        """Those in `file`, then in its directory, and so on outwards, for `reach` directories."""
        if not file or (len(self._items) == 1 and self._items[0].origin.file == file):
            yield self._chosen((), self._items, pod)
            return
        if not self._under:
            for item in self._items:
                there = steps_of(item.origin.file)
                for depth in range(len(there) + 1):
                    self._under[there[:depth]].append(item)
        here, seen = steps_of(file), 0
        for depth in range(len(here), -1, -1)[: None if reach is None else reach + 1]:
            items = self._under.get(here[:depth], [])
            if len(items) == seen:
                continue
            seen, ring = len(items), []
            for item in self._chosen(here[:depth], items, pod):
                there = steps_of(item.origin.file)
                nearer = depth < len(here) and there[: depth + 1] == here[: depth + 1]
                if not nearer and (
                    there == here or not _belongs_elsewhere(here, there, depth, copies())
                ):
                    ring.append(item)
            if ring:
                yield ring

    def _chosen(self, place: Steps, items: list[Item], pod: Pod) -> list[Item]:
        if len(items) == 1 and not isinstance(items[0], Service):
            return items
        if place not in self._choices:
            self._choices[place] = self._choose(items)
        return self._choices[place](pod)


def nearest(file: str, items: list[Named]) -> Named | None:
    """Of objects with one name, the one that belongs with `file`."""
    here = steps_of(file)
    ranked = sorted(((shared_steps(file, x.origin.file), x) for x in items), key=lambda x: -x[0])
    return next(
        (x for n, x in ranked if not _belongs_elsewhere(here, steps_of(x.origin.file), n, ())), None
    )

"""Each namespace's own settings, kept from a watch so that a review makes no call."""

import asyncio
import logging
import time
from collections.abc import Mapping
from typing import NamedTuple

from k8s_grace_engine.base.fields import Object, dig_text, dig_texts
from k8s_grace_engine.base.settings import ANNOTATED, PREFIX, Settings, for_namespace
from k8s_grace_engine.rules.annotation_mistakes import namespace_mistakes
from k8s_grace_kube.access import Access
from k8s_grace_kube.clients import json_client
from k8s_grace_kube.errors import ClusterError
from k8s_grace_kube.listing import Listed, Selection
from k8s_grace_kube.watching import Changed, Failed, Watching, follow

from . import logs, metrics
from .upkeep import repeat

log = logging.getLogger("k8s_grace")

_ALL = Selection("v1", "namespaces", metadata_only=True)
_REFUSALS = (401, 403)
# A firewall may keep us from the API server for good. The flags' wait is then better than none.
_PATIENCE_SECONDS = 60


class Overrides(NamedTuple):
    """What one Namespace's annotations come to."""

    values: Mapping[str, object] = {}  # those that differ from the flags
    mistakes: tuple[str, ...] = ()

    def applied_to(self, settings: Settings) -> Settings:
        return settings._replace(**self.values) if self.values else settings  # type: ignore[arg-type]


NONE = Overrides()


class Namespaces:
    """One thread writes, and reviews on any other read."""

    def __init__(self, access: Access, flags: Settings) -> None:
        self._access, self._flags = access, flags
        self._by_name: dict[str, Overrides] = {}  # only those that have any
        self._listed = False
        self._waits_until = time.monotonic() + _PATIENCE_SECONDS
        self._failure = ""

    def overrides(self, name: str) -> Overrides:
        return self._by_name.get(name, NONE)

    @property
    def pending(self) -> bool:
        """Whether the first listing is still to be waited for."""
        return not self._listed and time.monotonic() < self._waits_until

    def start(self) -> None:
        repeat("namespaces", lambda: asyncio.run(self._follow()), lambda: 1)

    async def _follow(self) -> None:
        async with json_client(self._access) as http:
            async for event in follow(http, _ALL, self._read):
                match event:
                    case Listed(items):
                        self._replace(items)
                    case Changed((name, overrides), deleted):
                        self._update(name, NONE if deleted else overrides)
                    case Watching():
                        self._watching()
                    case Failed(error):
                        self._failed(error)

    def _read(self, namespace: Object) -> tuple[str, Overrides]:
        name = dig_text(namespace, "metadata", "name")
        annotations = dig_texts(namespace, "metadata", "annotations")
        if not any(key.startswith(PREFIX) for key in annotations):
            return name, NONE
        own, refused = for_namespace(self._flags, annotations)
        values = {k: v for k, v in own._asdict().items() if v != getattr(self._flags, k)}
        mistakes = namespace_mistakes(annotations, refused)
        return name, Overrides(values, tuple(f"{what}; {advice}" for what, advice in mistakes))

    def _replace(self, listing: list[tuple[str, Overrides]]) -> None:
        for name, overrides in (dict.fromkeys(self._by_name, NONE) | dict(listing)).items():
            self._update(name, overrides)
        self._listed = True

    def _update(self, name: str, overrides: Overrides) -> None:
        if overrides == self.overrides(name):
            return
        if overrides == NONE:
            del self._by_name[name]
        else:
            self._by_name[name] = overrides
        settings = overrides.applied_to(self._flags)
        fields = {
            "namespace": name,
            **{x: getattr(settings, x.replace("-", "_")) for x in ANNOTATED},
        }
        if overrides.mistakes:
            logs.write("warning", "namespace", {**fields, "mistakes": overrides.mistakes})
        else:
            logs.write("info", "namespace", fields)

    def _watching(self) -> None:
        if self._failure:
            log.info("Watching Namespaces again")
        self._failure = ""
        metrics.NAMESPACES_WATCHED.set(1)

    def _failed(self, error: ClusterError) -> None:
        metrics.NAMESPACES_WATCHED.set(0)
        if error.status in _REFUSALS:  # which may be the operator's choice, and so no error
            self._waits_until = 0
        else:
            metrics.errors("namespaces").inc()
        # What is known stays, even after a refusal: an API server that is starting refuses too.
        result = "stay as they were last read" if self._listed else "are not applied"
        if (failure := f"Namespaces' settings {result}: {error}") != self._failure:
            log.warning("%s", failure)
        self._failure = failure

"""Reading objects as plain JSON, a page at a time."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import quote

import orjson
from httpx2 import AsyncClient, Response
from lightkube import ApiError

from k8s_grace_engine.base.fields import Object, dig_list, dig_text

from .errors import ClusterError, asking

T = TypeVar("T")
EXPIRED = 410
_PAGE = 500  # as kubectl's
_TRIES = 5


class Selection(NamedTuple):
    """Some objects of one kind, such as Selection("apps/v1", "deployments", "shop")."""

    api_version: str
    plural: str
    namespace: str = ""  # none: all of them
    labels: str = ""  # selectors, as kubectl takes them
    fields: str = ""
    metadata_only: bool = False

    @property
    def path(self) -> str:
        root = "apis" if "/" in self.api_version else "api"
        within = f"/namespaces/{quote(self.namespace, safe='')}" if self.namespace else ""
        return f"/{root}/{self.api_version}{within}/{self.plural}"

    @property
    def parameters(self) -> dict[str, str]:
        selectors = {"labelSelector": self.labels, "fieldSelector": self.fields}
        return {name: value for name, value in selectors.items() if value}

    def headers(self, of_list: bool) -> dict[str, str]:
        kind = "PartialObjectMetadata" + "List" * of_list
        partial = f"application/json;as={kind};g=meta.k8s.io;v=v1," * self.metadata_only
        return {"Accept": f"{partial}application/json"}


class Listed(NamedTuple, Generic[T]):
    """All that there is at one moment."""

    items: list[T]
    version: str


def as_it_is(item: Object) -> Object:
    return item


async def list_all(
    http: AsyncClient, selection: Selection, keep: Callable[[Object], T]
) -> Listed[T]:
    """What `keep` makes of each object: only one page of them is in memory. Raises ClusterError."""
    for _ in range(_TRIES - 1):
        try:
            return await _pages(http, selection, keep)
        except ClusterError as error:
            if error.status != EXPIRED:  # the moment of the first page has been compacted away
                raise
    return await _pages(http, selection, keep)


async def _pages(http: AsyncClient, selection: Selection, keep: Callable[[Object], T]) -> Listed[T]:
    items: list[T] = []
    parameters = {**selection.parameters, "limit": str(_PAGE)}
    while True:
        with asking(f"list {selection.plural}"):
            page = await _get(http, selection.path, parameters, selection.headers(of_list=True))
            if "items" not in page:
                raise ValueError("the answer is not a list of objects")
        # The items of a list come without their kind.
        kind = {"apiVersion": selection.api_version, "kind": dig_text(page, "kind")[: -len("List")]}
        items += [keep(kind | item) for item in dig_list(page, "items")]
        if not (token := dig_text(page, "metadata", "continue")):
            return Listed(items, dig_text(page, "metadata", "resourceVersion"))
        parameters["continue"] = token
        del page  # before the next one is read


async def get(http: AsyncClient, path: str, what: str) -> Object:
    """One document. Raises ClusterError."""
    with asking(f"read {what}"):
        return await _get(http, path, {}, {"Accept": "application/json"})


async def _get(
    http: AsyncClient, path: str, parameters: dict[str, str], headers: dict[str, str]
) -> Object:
    for tries_left in reversed(range(_TRIES)):
        response = await http.get(path, params=parameters, headers=headers)
        wait = response.headers.get("Retry-After", "")
        if response.status_code != 429 or not wait.isdigit() or not tries_left:
            break
        await asyncio.sleep(min(int(wait), 10))
    await check(response)
    with suppress(orjson.JSONDecodeError):
        if isinstance(document := orjson.loads(response.content), dict):
            return document
    raise ValueError("the answer is not a JSON object")


async def check(response: Response) -> None:
    """Raise a refusal, with the API server's own words for it."""
    if response.is_error:
        await response.aread()
        raise ApiError(request=response.request, response=response)
    response.raise_for_status()

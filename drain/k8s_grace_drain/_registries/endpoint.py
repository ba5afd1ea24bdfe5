"""A registry's HTTP API. Credentials travel in headers and bodies, since URLs get logged."""

import functools
import ssl
from collections.abc import Container
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

from .protocol import CALL_LIMIT, RegistryError

if TYPE_CHECKING:
    import httpx2


@functools.cache
def _trust() -> ssl.SSLContext:
    return ssl.create_default_context()  # Reading the CAs takes too long to do for each beat.


def segment(text: str) -> str:
    return quote(text, safe=":")


class Endpoint:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("a registry's url must begin with http:// or https:// and a host")
        self._url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        self._auth = (user, password) if user else None

    async def request(
        self, method: str, path: str, expect: Container[int], **options: Any
    ) -> "httpx2.Response":
        import httpx2  # Late: an app with no registry need not load it.

        # A connection for each call: beats are seconds apart, and nothing is left to close.
        # HTTP_PROXY is for the way out of the cluster, and must not see a registry's token.
        client = httpx2.AsyncClient(verify=_trust(), timeout=CALL_LIMIT, trust_env=False)
        async with client:
            try:
                response = await client.request(
                    method, self._url + path, auth=self._auth, **options
                )
            except httpx2.TransportError as error:
                raise RegistryError(f"{method} {self._url}{path}: {error!r}") from None
        if response.status_code not in expect:
            # Not the body: error pages echo what was sent, tokens included.
            raise RegistryError(f"{method} {self._url}{path} answered {response.status_code}")
        return response

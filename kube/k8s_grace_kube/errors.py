"""The one error for whatever keeps us from the API server."""

from collections.abc import Iterator
from contextlib import contextmanager

from httpx2 import HTTPStatusError
from lightkube import ApiError

_CAUSE_CHARACTERS = 400


class ClusterError(Exception):
    """In words for the user. It never holds a secret."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status  # of the API server's answer, or 0 if there was none


@contextmanager
def asking(what: str) -> Iterator[None]:
    """Put it around each use of a client: any failure becomes a ClusterError, "cannot `what`"."""
    try:
        yield
    except Exception as error:  # of HTTP, TLS or a plugin too: lightkube wraps none of those
        cause, status = _cause_and_status(error)
        cause = " ".join(cause.split())[:_CAUSE_CHARACTERS] or type(error).__name__
        raise ClusterError(f"cannot {what}: {cause}", status) from None


def _cause_and_status(error: Exception) -> tuple[str, int]:
    if isinstance(error, ApiError) and error.status.code:
        return error.status.message or "", error.status.code
    if isinstance(error, HTTPStatusError) and error.response is not None:
        status = error.response.status_code  # of a watch, whose body is not read, or of a proxy
        return f"{status} {error.response.reason_phrase}", status
    if isinstance(error, KeyError) and error.args == ("token",):
        return "the credential plugin gave no token, and its certificates are not supported", 0
    return str(error), 0

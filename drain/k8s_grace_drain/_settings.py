"""Durations, switches and the token, as arguments and the environment spell them."""

import math
import os
import re

DELAY = 10
DRAIN = 15
MARGIN = 5  # What a Pod's grace period allows beyond delay and drain.

_GRACE = "K8S_GRACE_PLANNED_GRACE"
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)([sm]?)")


def seconds(value: float | str, name: str) -> float:
    if isinstance(value, str):
        if match := _DURATION.fullmatch(value.strip()):
            return float(match[1]) * (60 if match[2] == "m" else 1)
    elif isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf:
        return float(value)
    raise ValueError(f"{name} must be a duration such as 10, 10s or 1.5m, not {value!r}")


def duration(name: str, given: float | str | None, default: float) -> float:
    """The argument if there is one, else K8S_GRACE_<NAME>, else the webhook's, else the default."""
    if given is not None:
        return seconds(given, name)
    for variable in (f"K8S_GRACE_{name.upper()}", f"K8S_GRACE_PLANNED_{name.upper()}"):
        if text := os.environ.get(variable):
            return seconds(text, variable)
    return float(default)


def grace(delay: float | str | None) -> float | None:
    """The seconds from SIGTERM to SIGKILL, if they are known and nobody has stated a delay.

    No process can read its Pod's grace period. The webhook passes it on, but only where the delay
    that it planned is the least to wait, and nothing else in the Pod counts on that delay.
    """
    text = os.environ.get(_GRACE)
    stated = delay is not None or os.environ.get("K8S_GRACE_DELAY")
    return seconds(text, _GRACE) if text and not stated else None


def switch(value: bool, name: str) -> bool:
    if not isinstance(value, bool):  # The "false" of an environment variable would count as true.
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value


def secret(text: str, name: str) -> str:
    """A token fit for a header. HTTP clients quote an unfit one in their errors, so refuse it."""
    if not isinstance(text, str):
        raise TypeError(f"{name} must be text, not {type(text).__name__}")
    text = text.strip()  # Secrets made from files end in a newline.
    if not (text.isascii() and text.isprintable()):
        raise ValueError(f"{name} must be one line of printable ASCII")
    return text


def ops_token(given: str | None) -> str:
    if given is not None:
        return secret(given, "the token")
    return secret(os.environ.get("K8S_GRACE_TOKEN", ""), "K8S_GRACE_TOKEN")

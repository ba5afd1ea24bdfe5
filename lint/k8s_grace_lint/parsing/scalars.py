"""What a plain scalar means to kubectl, whose rules are neither YAML 1.1's nor 1.2's."""

import binascii
import re
from functools import lru_cache

WORDS: dict[str, object] = {
    **dict.fromkeys("y Y yes Yes YES true True TRUE on On ON".split(), True),
    **dict.fromkeys("n N no No NO false False FALSE off Off OFF".split(), False),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"], None),
}
_NUMBER_STARTS = frozenset("0123456789+-.")
# A scalar that starts with anything else is text.
SPECIAL_STARTS = frozenset({word[:1] for word in WORDS} | _NUMBER_STARTS)
_TAG = "tag:yaml.org,2002:"


def plain(text: str) -> object:
    """Raises ValueError for a number that JSON, and so the API server, cannot hold."""
    if text in WORDS:
        return WORDS[text]
    return _number(text) if len(text) <= 64 and text[0] in _NUMBER_STARTS else text


@lru_cache(maxsize=4096)
def _number(text: str) -> object:
    # Most are a port or a quantity, and the patterns below are slow to compile.
    if text.isascii() and text.isdigit() and text[0] != "0":
        return int(text)
    if text[-1] in "mikKMGsh%":
        return text
    digits = text if text[0] == "." else text.replace("_", "")
    if re.fullmatch(r"[-+]?0[0-7]+", digits):
        return int(digits, 8)
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+)", digits):
        return int(digits, 0)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", digits):
        number = float(digits)
        return number if abs(number) < float("inf") else text
    if re.fullmatch(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)", text):
        raise ValueError(f"{text} is not a number that Kubernetes can hold; put it in quotes")
    return text


def tagged(tag: str, text: str) -> object:
    """An unknown tag is ignored, and leaves its scalar as text."""
    if tag == _TAG + "binary":
        return binascii.a2b_base64(text).decode(errors="replace")
    return plain(text) if tag.removeprefix(_TAG) in ("int", "float", "bool", "null") else text


def as_key(value: object) -> str:
    """JSON keys are text, so `on` becomes "true"."""
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value)

"""Suggestions for a name that is almost right."""

from collections.abc import Iterable


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib  # only a mistake pays for this import

    by_lower = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name[:80].lower(), by_lower, 1, cutoff)
    return by_lower[matches[0]] if matches else None


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a `what` called `name` that does not exist."""
    choices = sorted(known)
    match = closest(name, choices)
    hint = f"did you mean {match}?" if match else f"choose from {', '.join(choices)}"
    return f"unknown {what} {shown(name)}; {hint}"


def shown(value: object) -> str:
    """A user's value, short and on one line, for use in a message."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."

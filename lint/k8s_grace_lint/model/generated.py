"""Files that somebody else writes, and in which an edit would be undone."""

import os
import re

from .source import STDIN, Source

_HEADER = r"(?:[ \t]*(?:#.*|---[ \t]*\r?|\r)?\n){0,60}"
# What follows "DO NOT EDIT" when it is a colleague's warning: a condition, a place or a field.
_BY_A_PERSON = (
    r"(?i:( this( file)?)?,? (without|unless|with kubectl|in the cluster)"
    r"| the | this (line|value|field))| (?!this|auto|generated|manual|direct|by|or)[a-z]"
)
_SAYS_SO = (
    rf"(?m)DO NOT (EDIT|MODIFY)(?!{_BY_A_PERSON})|@generated\b"
    r"|(?i:do not (edit|modify)( this file| it)? *(directly|manually|by hand|[.!]|\r?$)"
    r"|^#\W*((code|file) )?((auto(matically)?[- ]?)generated|generated (file|code))\b"
    r"|^#\W*(code|file) generated\b"
    r"|\bthis (file|manifest|yaml) (is|was|has been) (auto(matically)?[- ]?)?generated\b)"
)
_VENDORED = {"vendor", "vendored", "third_party", "third-party"}


def not_ours(source: Source) -> str:
    """ "generated" or "vendored" if it is, and otherwise empty."""
    if source.name == STDIN:
        return ""
    start = source.text[:8192]
    header = re.match(_HEADER, start) if "#" in start else None
    if header and "#" in header[0] and re.search(_SAYS_SO, header[0]):
        return "generated"
    # Only the steps below the working directory count, since the repository may lie anywhere.
    if _VENDORED.isdisjoint(source.name.split(os.sep)):
        return ""
    steps = os.path.relpath(source.name).split(os.sep)
    return "" if steps[0] == os.pardir or _VENDORED.isdisjoint(steps) else "vendored"

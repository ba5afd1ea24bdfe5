"""Fix: the engine's edits, made in the text of a file."""

from .applying import apply_fixes
from .output import Edited, edited_in, say_what_was_fixed, show_diff, show_fixed
from .planning import plan_fixes

__all__ = [
    "Edited",
    "apply_fixes",
    "edited_in",
    "plan_fixes",
    "say_what_was_fixed",
    "show_diff",
    "show_fixed",
]

"""Fix: the engine's edits, made in the text of a file."""

from .applying import apply_fixes
from .output import show_diff, show_fixed
from .planning import plan_fixes

__all__ = ["apply_fixes", "plan_fixes", "show_diff", "show_fixed"]

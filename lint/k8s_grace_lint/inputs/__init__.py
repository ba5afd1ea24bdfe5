"""Find: from the paths that were given to the files, charts and kustomizations to check."""

from .discovery import Inputs, find_inputs

__all__ = ["Inputs", "find_inputs"]

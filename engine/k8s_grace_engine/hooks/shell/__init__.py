"""The shell reader. This module is the only way in.

It knows the shell's own language. What the programs in a script do, its caller tells it.
"""

from .entrypoint import read_entrypoint
from .script import read_script

__all__ = ["read_entrypoint", "read_script"]

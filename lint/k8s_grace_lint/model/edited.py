"""An object as edits leave it."""

import json
from typing import Any

from k8s_grace_engine.planning.edits import Edit


def edited(value: Any, edits: list[Edit]) -> Any:
    """The parent of each edit's field must exist."""
    if not edits:
        return value
    copy = json.loads(json.dumps(value))  # unlike deepcopy, this parts what aliases joined
    for path, new in edits:
        parent = copy
        for step in path[:-1]:
            parent = parent[step]
        parent[path[-1]] = new
    return copy

"""Packs the engine with the linter. In a checkout it lies outside this folder."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ENGINE = "k8s_grace_engine"


class EngineHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not Path(self.root, ENGINE).exists():  # an sdist has it already
            build_data["force_include"][f"../engine/{ENGINE}"] = ENGINE

"""Shell completion. The script is static, so a press of Tab starts no Python."""

import argparse

import shtab

from k8s_grace_engine.rules import RULES

_PATHS = {"PATH": shtab.FILE, "FILE": shtab.FILE, "FILE.html": shtab.FILE, "DIR": shtab.DIRECTORY}


def script(parser: argparse.ArgumentParser, shell: str) -> str:
    _mark_values(parser)
    return shtab.complete(parser, shell)


def _mark_values(parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subcommand in action.choices.values():
                _mark_values(subcommand)
        elif kind := _PATHS.get(str(action.metavar)):
            vars(action)["complete"] = kind
        elif action.metavar == "RULE":
            action.choices = sorted(RULES)

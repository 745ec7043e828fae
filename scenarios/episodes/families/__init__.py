"""A module per family defines its `Spec`, and the YAML file beside it is its built-in scenario."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autoctx.scenarios.episodes.world import EpisodeSpec

FAMILIES = {
    "simulation": "keep a system running with stateful actions, while faults are injected",
    "artifact_editing": "edit files until validators pass, with as little change as possible",
    "investigation": "buy evidence among red herrings, and give a diagnosis that it supports",
    "workflow": "run steps with side effects, and undo them in the right order after a failure",
    "negotiation": "bargain over rounds with an opponent whose preferences are hidden",
    "schema_evolution": "write records while the schema changes in mid-task",
    "tool_fragility": "get work done with tools that drift or break",
    "operator_loop": "decide when to act, to ask, or to escalate to a person",
    "coordination": "share work among workers who each see only part of it",
}


def spec_of(family: str) -> "type[EpisodeSpec]":
    kind: type[EpisodeSpec] = import_module(f"{__name__}.{family}").Spec
    return kind

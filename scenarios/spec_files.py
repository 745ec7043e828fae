"""Finds and reads spec files of any family: the user's, the built-in ones and the templates."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from autoctx.core.errors import InputError
from autoctx.core.text import brief
from autoctx.scenarios.episodes.families import FAMILIES, spec_of
from autoctx.scenarios.judge.spec import FAMILY, TaskSpec
from autoctx.scenarios.spec import Spec, parse

FOLDER = "specs"
SUFFIXES = (".yaml", ".yml")
TEMPLATES = ("postmortem", "support_reply", "code_review", "proof", "clinical_protocol")
BUILT_IN = {
    "support_reply": FAMILY,
    "service_recovery": "simulation",
    "config_repair": "artifact_editing",
    "outage_diagnosis": "investigation",
    "order_fulfilment": "workflow",
    "supplier_contract": "negotiation",
    "customer_migration": "schema_evolution",
    "flaky_tools": "tool_fragility",
    "access_desk": "operator_loop",
    "report_assembly": "coordination",
}
WRITABLE = {
    FAMILY: "write a text, such as a reply, a report or code, which a judge scores by a rubric"
} | FAMILIES


def family_named(given: str) -> str:
    """Raises ValueError."""
    family = given.strip().lower().replace("-", "_").replace(" ", "_")
    if family == "game":
        raise ValueError("a game is a plugin in Python, and has no spec. See docs/scenarios.md")
    if family not in WRITABLE:
        raise ValueError(f"it must be one of {', '.join(WRITABLE)}, not {brief(given, 40)!r}")
    return family


def _kind_of(values: Mapping[str, Any]) -> type[Spec]:
    if "scenarios" in values and "family" not in values:
        raise ValueError("it is missing. If this is a campaign, start it with `autoctx campaign run`")
    family = family_named(str(values.get("family", FAMILY)))
    return TaskSpec if family == FAMILY else spec_of(family)


def read_spec(text: str, file_name: str) -> Spec:
    return parse(text, file_name, _kind_of)


def template(given: str) -> str:
    name = given.strip().lower().replace("-", "_").replace(" ", "_")
    if name not in TEMPLATES:
        raise InputError(f"There is no template {brief(given)!r}. They are: {', '.join(TEMPLATES)}.")
    return files("autoctx.scenarios.judge").joinpath("templates", f"{name}.yaml").read_text(encoding="utf-8")


def example_of(family: str) -> str:
    """The text of that family's built-in scenario."""
    if family == FAMILY:
        return template("support_reply")
    return files("autoctx.scenarios.episodes.families").joinpath(f"{family}.yaml").read_text(encoding="utf-8")


def in_workspace(root: Path) -> dict[str, Path]:
    found = sorted((root / FOLDER).glob("[!.]*"), reverse=True)
    return {path.stem: path for path in found if path.suffix.lower() in SUFFIXES and path.is_file()}

"""The package as JSON: autocontext's keys, and beside them the bundle itself with its evidence.

No case goes in but the bundle's examples.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, JsonValue, ValidationError

from autoctx.core.codec import decode
from autoctx.core.limits import refuse_fence
from autoctx.core.run import now
from autoctx.core.verdict import Verdict
from autoctx.memory.provenance import Story, stories
from autoctx.reports.history import History, history_of
from autoctx.scenarios import registry
from autoctx.scenarios.judge.judge import TaskSpec
from autoctx.scenarios.spec import fault_of
from autoctx.search import playbook
from autoctx.search.state import Search
from autoctx.store import memory, runs, scenarios
from autoctx.store.database import Database
from autoctx.store.scenarios import origin_of
from autoctx_runtime.bundle import BUNDLE_VERSIONS, ENTRIES, Bundle, Component, tool_file
from autoctx_runtime.context import Context
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count
from autoctx_runtime.version import VERSION
from autoctx_runtime.view import Query, view

FORMAT_VERSION = 1
UNCONFIRMED = "a draft, which has won no trial"
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]


class Manifest(BaseModel):
    """A bundle as `active.json` holds it."""

    format_version: int
    digest: str
    components: list[Component]


class Evidence(BaseModel):
    confirmed: bool = False
    standing: str = ""
    verdict: Verdict | None = None
    proved_with: list[str] = []
    entries: dict[str, list[str]] = {}
    """What is known of each, by its id."""


class Package(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format_version: int
    scenario_name: str
    display_name: Text = ""
    description: Text = ""
    playbook: Text = ""
    lessons: list[str] = []
    best_strategy: dict[str, JsonValue] | None = None
    best_score: float | None = None
    best_elo: float | None = None
    """Both are from learn cases. Only `evidence` holds proof."""
    hints: Text = ""
    harness: dict[str, str] = {}
    task_prompt: str | None = None
    judge_rubric: str | None = None
    example_outputs: list[dict[str, JsonValue]] | None = None
    output_format: str | None = None
    reference_context: str | None = None
    context_preparation: str | None = None
    max_rounds: int | None = None
    quality_threshold: float | None = None
    metadata: dict[str, JsonValue] = {}

    rubric_dimensions: list[dict[str, JsonValue]] = []
    required_concepts: list[str] = []
    revision_prompt: Text = ""
    context: str | None = ""
    messages: list[dict[str, str]] | None = []
    """Both are None where no fixed text is what a trial tests: the bundle loads by query, or has tools."""
    prompts: dict[str, str] = {}
    model: str | None = None
    """The model that the bundle is for, in place of the agent's own."""
    loads_by_query: bool = False
    bundle: Manifest | None = None
    evidence: Evidence = Evidence()

    @property
    def held(self) -> Bundle:
        return Bundle(tuple(self.bundle.components if self.bundle else ()))

    def to_json(self) -> str:
        values = self.model_dump(mode="json")
        if self.bundle:
            values["bundle"]["components"] = self.held.manifest()
        return json.dumps(values, indent=2, ensure_ascii=False) + "\n"


def playbook_of(bundle: Bundle) -> str:
    return "\n".join(playbook.render(bundle.without(*bundle.of("precedent")), {})) + "\n"


def hints_of(bundle: Bundle) -> str:
    return "".join(f"- {hint.text}\n" for hint in bundle.of("hint"))


def contents(bundle: Bundle) -> dict[str, Any]:
    """Return the fields that follow from the bundle alone."""
    shown = None if bundle.loading or bundle.of("program") else Context(view(bundle, Query()))
    return {
        "playbook": playbook_of(bundle),
        "lessons": [lesson.text for lesson in bundle.of("lesson", "rule")],
        "best_strategy": bundle.strategy,
        "hints": hints_of(bundle),
        "harness": {tool_file(tool).removesuffix(".py"): tool.text for tool in bundle.of("program")},
        "context": str(shown) if shown else None,
        "messages": shown.messages if shown else None,
        "prompts": bundle.prompts,
        "model": bundle.model,
        "loads_by_query": bundle.loading is not None,
        "bundle": Manifest(
            format_version=bundle.format_version, digest=bundle.digest, components=list(bundle.components)
        ),
    }


def parse(text: str, name: str) -> Package:
    refuse_fence(text, name)
    try:
        package = Package.model_validate_json(text)
    except ValidationError as error:
        raise InputError(
            f"{name} is not a usable package ({fault_of(error)}). Export it again; nothing was changed."
        ) from error
    newer = package.bundle and package.bundle.format_version not in BUNDLE_VERSIONS
    if package.format_version != FORMAT_VERSION or newer:
        raise InputError(f"{name} has a format_version that this autoctx cannot read. Upgrade autoctx.")
    return package


TASK = {
    "task_prompt",
    "judge_rubric",
    "output_format",
    "reference_context",
    "max_rounds",
    "quality_threshold",
}
TASK |= {"rubric_dimensions", "required_concepts", "revision_prompt"}
ABOUT = {"display_name", "description", "example_outputs", "context_preparation", *TASK}


def pack(db: Database, name: str, bundle: Bundle, spec: TaskSpec | None) -> Package:
    """Build a package.

    What this workspace does not know of a bundle that it imported is taken from that package.
    """
    with db.transaction():
        saved, evidence = scenarios.find(db, name), _evidence(db, name, bundle)
        kept = [row for row in runs.generations_of_scenario(db, name) if row.child == bundle.digest]
        source = next((p for p in reversed(memory.packages(db, name)) if p.draft == bundle.digest), None)
    fields: dict[str, Any] = {"display_name": name.replace("_", " ").title()} | contents(bundle)
    metadata: dict[str, Any] = {
        "autoctx_version": VERSION,
        "created_at": now(),
        "source_run_id": kept[-1].run_id if kept else None,
        "source_generation": kept[-1].generation_index if kept else None,
    }
    own = _task(saved, name, spec)
    if source and not kept:
        earlier = Package.model_validate_json(source.content)
        fields |= earlier.model_dump(include={*(ABOUT - own.keys()), "best_score", "best_elo"})
        fields |= {} if earlier.bundle else {"harness": earlier.harness}
        own |= {"description": earlier.description} if earlier.description else {}
        metadata["imported"] = "best_score and best_elo are the imported package's, and were not checked"
    elif kept:
        fields |= {"best_score": kept[-1].mean_score, "best_elo": kept[-1].elo}
    if saved and saved.search and (draft := decode(Search, saved.search).draft(bundle.digest)):
        fields |= {} if draft.mean is None else {"best_score": draft.mean, "best_elo": draft.elo}
    return Package(
        format_version=FORMAT_VERSION,
        scenario_name=name,
        metadata=metadata,
        evidence=evidence,
        **fields | own,
    )


def _task(saved: scenarios.Saved | None, name: str, spec: TaskSpec | None) -> dict[str, Any]:
    if spec:
        return spec.model_dump(include=TASK) | {"description": spec.description or spec.task_prompt}
    if (saved.definition.plugin if saved else name) in registry.plugin_names():
        plugin = registry.load_plugin(name)
        return {
            "description": f"{plugin.description}\n{plugin.space.describe() if plugin.space else ''}".strip()
        }
    if saved is None:
        return {}
    options = registry.options_of(saved.definition)
    return {"description": (options and options.summary) or registry.task_of(saved.definition)}


def _evidence(db: Database, name: str, bundle: Bundle) -> Evidence:
    told = stories(db, name, bundle)
    entries = {entry.id: list(_facts(told[entry.id])) for entry in bundle.of(*ENTRIES)}
    history = history_of(db, name) if scenarios.find(db, name) else History(name, "", [], [])
    last = max((s.number for s in history.servings if s.bundle == bundle.digest), default=0)
    if not last:
        return Evidence(standing=UNCONFIRMED, entries=entries)
    then = replace(history, served=bundle.digest, servings=history.servings[:last])
    verdict = next((t.verdict for t in history.trials if t.id == origin_of(then.servings).trial), None)
    return Evidence(
        confirmed=verdict is not None,
        standing=then.standing,
        verdict=verdict,
        proved_with=then.proved_with,
        entries=entries,
    )


def _facts(story: Story) -> Iterator[str]:
    """Yield an entry's evidence, which unlike `memory why` quotes no case and no record of real work."""
    if note := story.note:
        drawn = f"Reflection drew it from {count(len(note.evidence), 'record')} of real work."
        yield "A person added it." if note.source == "person" else drawn
    for row in (d.generation for d in story.decisions if d.proposal == "add"):
        played = f"better on {row.wins} and worse on {row.losses} of {count(row.cases, 'learn case')}"
        yield f"The change that brought it, by {row.proposer}, was {played}."
    for proof in story.proofs:
        yield f"A trial gave it {proof.credit} credit: {proof.verdict.describe()}."
    if story.ablation:
        yield f"Ablation found it {story.ablation.finding}."

"""Makes a package of a bundle, with what the store knows of it. No case goes in but the bundle's examples."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from autoctx.core.bundle import ENTRIES, Bundle
from autoctx.core.codec import decode
from autoctx.core.run import now
from autoctx.core.text import count
from autoctx.knowledge.search import Search
from autoctx.memory.provenance import Story, stories
from autoctx.packages.package import FORMAT_VERSION, Evidence, Package, contents
from autoctx.reports.history import History, history_of, origin_of
from autoctx.scenarios import registry
from autoctx.scenarios.judge.spec import TaskSpec
from autoctx.store import artifacts, generations, scenarios
from autoctx.store.database import Database

UNCONFIRMED = "a draft, which has won no trial"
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
    """What this workspace does not know of a bundle that it imported is taken from that package."""
    with db.transaction():
        saved, evidence = scenarios.find(db, name), _evidence(db, name, bundle)
        kept = [row for row in generations.of_scenario(db, name) if row.child == bundle.digest]
        source = next((p for p in reversed(artifacts.packages(db, name)) if p.draft == bundle.digest), None)
    fields: dict[str, Any] = {"display_name": name.replace("_", " ").title()} | contents(bundle)
    metadata: dict[str, Any] = {
        "autoctx_version": version("autoctx"),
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
    return Evidence(confirmed=verdict is not None, standing=then.standing, verdict=verdict, entries=entries)


def _facts(story: Story) -> Iterator[str]:
    """Unlike `memory why`, these quote no case and no record of real work."""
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

"""One generation's round, case by case. Only attempts on learn cases are stored, so no other can show."""

from dataclasses import dataclass

from autoctx.api.view import View
from autoctx.core.case import Attempt, Case, Outcome
from autoctx.core.codec import decode
from autoctx.core.errors import InputError
from autoctx.core.run import Generation
from autoctx.scenarios import registry
from autoctx.store import generations, human_scores, runs
from autoctx.store.database import Database


@dataclass(frozen=True)
class Played(View):
    case: Case
    outcome: Outcome
    parent_score: float | None
    human_score: float | None


@dataclass(frozen=True)
class GenerationView(View):
    scenario: str
    generation: Generation
    last: bool
    attempts: list[Played]
    """The child's, or the parent's when nothing was proposed."""
    game: str | None
    """The plugin that can replay each attempt."""
    judged: bool
    """A person's score of an output is held against the judge."""
    study: bool
    """Its scores stand for measurements, which `feedback` gives."""


def generation_view(db: Database, run_id: str, number: int) -> GenerationView:
    with db.transaction():
        run, rows = runs.get(db, run_id), generations.after(db, run_id, number - 1, most=2)
        if not rows or rows[0].generation_index != number:
            raise InputError(f"The run {run_id} has not finished a generation {number}.")
        config, stored = (
            runs.config(db, run_id),
            generations.attempts(db, run_id, number),
        )
        options, plugin = registry.options_of(config.definition), config.definition.plugin
        rubric = options.rubric if options and options.panel else None
        people = (
            {(s.input, s.output): s.score for s in human_scores.latest(db, rubric, None)} if rubric else {}
        )

    def side(stage: str) -> list[Attempt]:
        return [decode(Attempt, entry.attempt) for entry in stored if entry.stage == stage]

    before = {attempt.case.id: attempt.outcome.score for attempt in side("parent")}
    return GenerationView(
        scenario=run.scenario,
        generation=rows[0],
        last=len(rows) == 1,
        attempts=[
            Played(a.case, a.outcome, before.get(a.case.id), people.get((a.case.input, a.outcome.output)))
            for a in side("child" if rows[0].child else "practice")
        ],
        game=None if plugin in (*registry.WITH_AGENT, *registry.STUDIES) else plugin,
        judged=rubric is not None,
        study=config.gauge is not None,
    )

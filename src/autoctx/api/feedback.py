"""What a person tells a scenario: a hint, or their own score for an output. No model is called."""

from dataclasses import dataclass

from autoctx.api import recording
from autoctx.api.serving import scenario_name
from autoctx.core.errors import InputError
from autoctx.core.rubric import HumanScore
from autoctx.core.text import storable
from autoctx.core.workspace import Workspace
from autoctx.scenarios import registry
from autoctx.store import human_scores, scenarios
from autoctx.store.database import Database


@dataclass(frozen=True)
class Hinted:
    scenario: str
    id: str
    new: bool


def add_hint(place: Workspace, db: Database, scenario: str, text: str) -> Hinted:
    """It joins the draft and gets the next run's first round. Only a trial serves it."""
    name = scenario_name(db, scenario)
    if name not in (*scenarios.remembered(db), *registry.plugin_names()):
        scenarios.get(db, name)  # so that a mistyped name does not begin a new memory
    if not text.strip():
        raise InputError("The hint is empty. Say what the agent should do, and when.")
    stored = recording.add(place, name, storable(text), None, {"kind": "hint"})
    return Hinted(stored.scenario, stored.ids[0], bool(stored.new))


def score_output(
    db: Database, scenario: str, output: str, score: float, input: str | None = None
) -> HumanScore:
    """The scenario's judge is checked against it from then on. Without `input`, it answers the task."""
    if not 0 <= score <= 1:
        raise InputError(f"The score must be from 0 to 1, not {score}.")
    definition = scenarios.get(db, scenario_name(db, scenario)).definition
    options = registry.options_of(definition)
    if not (options and options.rubric and options.panel):
        raise InputError(
            f"{definition.name} has no judge to check against your score. To have it learn from "
            "an outcome, use `autoctx memory record`."
        )
    task = registry.task_of(definition)
    given = HumanScore(task, storable(input or task), storable(output), score)
    human_scores.add(db, options.rubric, given)
    return given

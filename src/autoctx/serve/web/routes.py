"""The JSON API. Each route is one call into `autoctx.api`, and its docstring is its OpenAPI description."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field

from autoctx.api import deciding, diffs, feedback, nights, reading, recall, replaying
from autoctx.api.generation_view import GenerationView, generation_view
from autoctx.api.night_view import NightView, night_view
from autoctx.api.overview import Overview, overview
from autoctx.api.run_view import RunView, run_view
from autoctx.api.scenario_view import ScenarioView, scenario_view
from autoctx.api.trial_view import TrialView
from autoctx.core.rubric import HumanScore
from autoctx.core.run import Run
from autoctx.reports.history import History
from autoctx.serve.web import snapshot
from autoctx.serve.web.desk import Desk

LARGEST = 2**31 - 1


class Problem(BaseModel):
    error: str = Field(description="The cause, and the fix.")


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Rollback(Body):
    served: str = Field(description="The digest of the bundle that is served now, and is to go.")


class Hint(Body):
    text: str = Field(max_length=2000)


class Score(Body):
    output: str = Field(max_length=1_000_000)
    score: float = Field(ge=0, le=1)
    input: str | None = Field(None, max_length=1_000_000, description="Default: the scenario's task.")


def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


At = Annotated[Desk, Depends(_desk)]
Number = Annotated[int, Path(ge=1, le=LARGEST)]
Limit = Annotated[int, Query(ge=1, le=LARGEST, description="The most items of each list.")]
Digest = Annotated[str, Query(min_length=4, description="A bundle's digest, or its start.")]
router = APIRouter(
    prefix="/api",
    responses={"default": {"model": Problem, "description": "A refusal or a failure"}},
    generate_unique_id_function=lambda route: route.name,
)


@router.get("/overview", tags=["Workspace"])
def get_overview(at: At, limit: Limit = 25) -> Overview:
    """The winners that wait for a person, and the scenarios, runs and nights."""
    return overview(at.place, at.db, limit)


@router.get("/diff", tags=["Workspace"])
def get_diff(at: At, before: Digest, after: Digest, limit: Limit = 100) -> diffs.Diff:
    """How two bundles differ."""
    return diffs.diff(at.db, before, after, limit)


@router.get("/reports/{name}", tags=["Workspace"], response_class=HTMLResponse)
def get_report(at: At, name: str) -> HTMLResponse:
    """A run or a night as one self-contained HTML file, as from `autoctx report --html`."""
    return HTMLResponse(snapshot.report(at.db, name).html, headers={"Content-Disposition": "attachment"})


@router.get("/runs/{run_id}", tags=["Runs"])
def get_run(
    at: At,
    run_id: str,
    after: Annotated[int, Query(ge=0, le=LARGEST, description="Leave out the points up to this one.")] = 0,
) -> RunView:
    """A run's curve, drafts, trial and spend, also while it is live."""
    return run_view(at.db, run_id, after)


@router.get("/runs/{run_id}/generations/{number}", tags=["Runs"])
def get_generation(at: At, run_id: str, number: Number) -> GenerationView:
    """A generation's analysis, and its attempts on learn cases."""
    return generation_view(at.db, run_id, number)


@router.get("/runs/{run_id}/generations/{number}/replays/{case}", tags=["Runs"])
def get_replay(at: At, run_id: str, number: Number, case: Number) -> list[str]:
    """The frames of one attempt at a game or an environment, as from `autoctx replay`."""
    return replaying.replay(at.db, run_id, number, case).frames


@router.post("/runs/{run_id}/stop", tags=["Runs"])
def stop_run(at: At, run_id: str) -> Run:
    """Asks a run to end once its calls in flight have finished. One that has ended stays as it is."""
    return reading.stop(at.db, run_id)


@router.get("/scenarios/{name}", tags=["Scenarios"])
def get_scenario(at: At, name: str, limit: Limit = 100) -> ScenarioView:
    """The playbook, served and unconfirmed, with each serving and trial."""
    return scenario_view(at.place, at.db, name, limit)


@router.get("/scenarios/{name}/evidence", tags=["Scenarios"])
def get_evidence(at: At, name: str) -> list[recall.Evidence]:
    """The story of each lesson, rule and hint, as from `autoctx memory why`. It reads every generation."""
    return recall.explanations(at.place, at.db, name)


@router.post("/scenarios/{name}/rollback", tags=["Scenarios"])
def roll_back(at: At, name: str, body: Rollback) -> History:
    """Goes back one promotion. It is refused if another bundle is served by now."""
    return deciding.roll_back(at.place, at.db, name, body.served)


@router.post("/scenarios/{name}/hints", tags=["Scenarios"])
def add_hint(at: At, name: str, body: Hint) -> feedback.Hinted:
    """Adds a hint to the draft. It is served only once a trial confirms it."""
    return feedback.add_hint(at.place, at.db, name, body.text)


@router.post("/scenarios/{name}/scores", tags=["Scenarios"])
def score_output(at: At, name: str, body: Score) -> HumanScore:
    """Keeps a person's score of an output, against which the scenario's judge is checked."""
    return feedback.score_output(at.db, name, body.output, body.score, body.input)


@router.post("/trials/{trial}/approve", tags=["Trials"])
def approve(at: At, trial: Number) -> TrialView:
    """Serves a winner that waits for a person. An approval never overrides an audit."""
    return deciding.settle(at.place, at.db, trial, "approve")


@router.post("/trials/{trial}/reject", tags=["Trials"])
def reject(at: At, trial: Number) -> TrialView:
    """Drops a winner that is held."""
    return deciding.settle(at.place, at.db, trial, "reject")


@router.get("/nights/{name}", tags=["Campaigns"])
def get_night(at: At, name: str) -> NightView:
    """The morning report of a night, or of a campaign's latest, as it stands."""
    return night_view(at.db, name)


@router.post("/nights/{name}/stop", tags=["Campaigns"])
def stop_night(at: At, name: str) -> NightView:
    """Asks a night to end once its calls in flight have finished."""
    return night_view(at.db, nights.stop(at.place, at.db, name).id)

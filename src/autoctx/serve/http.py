"""The web page and its JSON API as one ASGI app, behind the guard.

Each route is one call, and its docstring is its OpenAPI description. Polling is answered from a cache where
it can be, since every look inside the store makes a live run hand the file over.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.middleware.base import RequestResponseEndpoint
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from autoctx.api import approvals, campaigns, live, memory, runs, status
from autoctx.core import limits
from autoctx.core.errors import explained
from autoctx.core.judge import HumanScore
from autoctx.core.run import Run
from autoctx.core.workspace import Workspace
from autoctx.reports.answers import GenerationView, generation_view
from autoctx.reports.history import History
from autoctx.reports.live import LiveStatus
from autoctx.reports.overview import (
    Diff,
    NightView,
    Overview,
    ScenarioView,
    diff,
    night_view,
    overview,
    scenario_view,
)
from autoctx.reports.views import FRESH_SECONDS, LONGEST_REST, REST, RunView, TrialView, footprint, run_view
from autoctx.runtime.live import Counted
from autoctx.serve import guard, page, production
from autoctx.serve.page import assets, media_type
from autoctx.serve.production import Asked, Body, Outcomes, Shown, Tasks
from autoctx.store.database import Database
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import digest
from autoctx_runtime.version import API, API_HEADER, VERSION, VERSION_HEADER


class AppState:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @property
    def db(self) -> Database:
        return status.cached_database(self.workspace)


LARGEST = 2**31 - 1
WHO = "on the web page"
"""A token does not tell who holds it."""


class Problem(BaseModel):
    error: str = Field(description="The cause, and the fix.")


class Rollback(Body):
    served: str = Field(description="The digest of the bundle that is served now, and is to go.")


class Hint(Body):
    text: str = Field(max_length=2000)


class Score(Body):
    output: str = Field(max_length=1_000_000)
    score: float = Field(ge=0, le=1)
    input: str | None = Field(None, max_length=1_000_000, description="Default: the scenario's task.")
    run: str | None = Field(None, description="The run whose rubric it is for. Default: the latest rubric.")


@dataclass(frozen=True)
class StoppedRun(Run):
    message: str


@dataclass(frozen=True)
class StoppedNight(NightView):
    message: str


def _state(request: Request) -> AppState:
    shared: AppState = request.app.state.shared
    return shared


At = Annotated[AppState, Depends(_state)]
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
    return overview(at.workspace, at.db, limit)


@router.get("/diff", tags=["Workspace"])
def get_diff(at: At, before: Digest, after: Digest, limit: Limit = 100) -> Diff:
    """How two bundles differ."""
    return diff(at.db, before, after, limit)


@router.get("/reports/{name}", tags=["Workspace"], response_class=HTMLResponse)
def get_report(at: At, name: str) -> HTMLResponse:
    """A run or a night as one self-contained HTML file, as from `autoctx report --html`."""
    return HTMLResponse(page.report(at.db, name).html, headers={"Content-Disposition": "attachment"})


@router.get("/runs/{run_id}", tags=["Runs"])
def get_run(
    at: At,
    run_id: str,
    after: Annotated[int, Query(ge=0, le=LARGEST, description="Leave out the points up to this one.")] = 0,
    created_at: Annotated[
        str | None,
        Query(description="Of the run that `after` counts in. If it differs, no point is left out."),
    ] = None,
) -> RunView:
    """A run's curve, drafts, trial and spend, also while it is live."""
    return run_view(at.db, run_id, after, created_at)


@router.get("/runs/{run_id}/generations/{number}", tags=["Runs"])
def get_generation(at: At, run_id: str, number: Number) -> GenerationView:
    """A generation's analysis, and its attempts on learn cases."""
    return generation_view(at.db, run_id, number)


@router.get("/runs/{run_id}/generations/{number}/replays/{case}", tags=["Runs"])
def get_replay(at: At, run_id: str, number: Number, case: Number) -> list[str]:
    """The frames of one attempt at a game or an environment, as from `autoctx replay`."""
    return runs.replay(at.db, run_id, number, case).frames


@router.post("/runs/{run_id}/stop", tags=["Runs"])
def stop_run(at: At, run_id: str) -> StoppedRun:
    """Asks a run to end once its calls in flight have finished. One that has ended stays as it is."""
    run = status.stop(at.db, run_id)
    return StoppedRun(**vars(run), message=run.after_stop("The run"))


@router.get("/scenarios/{name}", tags=["Scenarios"])
def get_scenario(at: At, name: str, limit: Limit = 100) -> ScenarioView:
    """The playbook, served and unconfirmed, with each serving and trial."""
    return scenario_view(at.workspace, at.db, name, limit)


@router.get("/scenarios/{name}/evidence", tags=["Scenarios"])
def get_evidence(at: At, name: str) -> list[memory.Evidence]:
    """The story of each lesson, rule and hint, as from `autoctx memory why`. It reads every generation."""
    return memory.explanations(at.workspace, at.db, name)


@router.post("/scenarios/{name}/rollback", tags=["Scenarios"])
def roll_back(at: At, name: str, body: Rollback) -> History:
    """Goes back one promotion. It is refused if another bundle is served by now."""
    return approvals.roll_back(at.workspace, at.db, name, body.served)


@router.post("/scenarios/{name}/hints", tags=["Scenarios"])
def add_hint(at: At, name: str, body: Hint) -> memory.Hinted:
    """Adds a hint to the draft. It is served only once a trial confirms it."""
    return memory.add_hint(at.workspace, at.db, name, body.text)


@router.post("/scenarios/{name}/entries/{entry}/withdraw", tags=["Scenarios"])
def withdraw_entry(at: At, name: str, entry: str) -> memory.Withdrawal:
    """Takes an entry out of the draft, as `autoctx memory withdraw` does. One that is served stays served."""
    return memory.withdraw(at.workspace, name, entry)


@router.post("/scenarios/{name}/scores", tags=["Scenarios"])
def score_output(at: At, name: str, body: Score) -> HumanScore:
    """Keeps a person's score of an output, against which the scenario's judge is checked."""
    return memory.score_output(at.db, name, body.output, body.score, body.input, body.run)


@router.post("/scenarios/{name}/context", tags=["Production"])
def load_context(at: At, name: str, body: Asked) -> Shown:
    """What `load_context` gives: the served context, or for some units a live trial's draft."""
    return production.shown(at.workspace, name, body)


@router.get("/scenarios/{name}/served", tags=["Production"])
def get_served(
    at: At, name: str, known: Annotated[str, Query(description="The SHA-256 of the copy at hand.")] = ""
) -> Response:
    """The scenario's `active.json`, or status 204 if that is the known one."""
    content = production.served(at.workspace, name, known)
    return Response(content, 200 if content else 204, media_type="application/json")


@router.post("/scenarios/{name}/records", tags=["Production"])
def add_records(at: At, name: str, body: Tasks) -> memory.Stored:
    """Keeps finished tasks, as `record` does. Sending them again is safe. Only status 422 blames them."""
    try:
        given, reports = body.read()
    except ValueError as error:
        raise HTTPException(422, str(error).rstrip(".")) from error
    return memory.store_records(at.workspace, name, given, reports, [])


@router.post("/scenarios/{name}/outcomes", tags=["Production"])
def report_outcomes(at: At, name: str, body: Outcomes) -> Counted:
    """Counts units' outcomes in the live trial, which they may end. Sending them again is safe."""
    return live.report(at.workspace, at.db, name, body.reports())


@router.post("/trials/{trial}/stop", tags=["Trials"])
def stop_live_trial(at: At, trial: Number) -> LiveStatus:
    """Ends a live trial. One that has ended stays as it is."""
    return live.stop(at.workspace, at.db, trial)


@router.post("/trials/{trial}/approve", tags=["Trials"])
def approve(at: At, trial: Number) -> TrialView:
    """Serves a winner that waits for a person. An approval never overrides an audit."""
    return approvals.settle(at.workspace, at.db, trial, "approve", WHO)


@router.post("/trials/{trial}/reject", tags=["Trials"])
def reject(at: At, trial: Number) -> TrialView:
    """Drops a winner that is held."""
    return approvals.settle(at.workspace, at.db, trial, "reject", WHO)


@router.get("/nights/{name}", tags=["Campaigns"])
def get_night(at: At, name: str) -> NightView:
    """The morning report of a night, or of a campaign's latest, as it stands."""
    return night_view(at.db, name)


@router.post("/nights/{name}/stop", tags=["Campaigns"])
def stop_night(at: At, name: str) -> StoppedNight:
    """Asks a night to end once its calls in flight have finished."""
    night = campaigns.stop_night(at.workspace, at.db, name)
    return StoppedNight(**vars(night_view(at.db, night.id)), message=night.after_stop("The night"))


PATIENCE = 3.0
"""The seconds that a poll may wait for its turn. A longer wait would hold up the server's shutdown."""


class Polling:
    """A poll is a GET with If-None-Match. Any other request is answered at once."""

    def __init__(self, footprint: Callable[[], object]) -> None:
        self._footprint, self._turn, self._rested = footprint, asyncio.Lock(), 0.0

    async def __call__(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        if request.method != "GET" or not request.url.path.startswith("/api/"):
            return await answer(request)
        known = request.headers.get("if-none-match")
        if known is None:
            return await self._tagged(request, answer)
        if known == self._tag():
            return Response(status_code=304, headers={"ETag": known})
        latest = time.monotonic() + PATIENCE
        async with self._turn:
            if self._rested > latest:
                error = "Polls are resting, so that live runs are not slowed. Ask again in a second."
                return JSONResponse({"error": error}, 429, {"Retry-After": "1"})
            await asyncio.sleep(self._rested - time.monotonic())
            began = time.monotonic()
            response = await self._tagged(request, answer)
            self._rested = time.monotonic() + min(REST * (time.monotonic() - began), LONGEST_REST)
        return response

    def _tag(self) -> str:
        return f'W/"{digest(self._footprint(), int(time.time() / FRESH_SECONDS))}"'

    async def _tagged(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        tag = self._tag()  # first, so that a write during the read is not missed
        response = await answer(request)
        if response.status_code == 200:
            response.headers["ETag"] = tag
        return response


HEADERS = {
    # Trusted Types with no policy make the browser refuse every way from a string to markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    VERSION_HEADER: VERSION,
    API_HEADER: str(API),
}
ABOUT = "What the web page reads and does. No route gives a sealed case, its feedback or its score."


def create_app(workspace: Workspace) -> FastAPI:
    app = FastAPI(title="autoctx", version=VERSION, description=ABOUT, docs_url=None, redoc_url=None)
    app.state.shared = AppState(workspace)
    app.router.routes.extend(router.routes)  # `include_router` would build them all again, in seconds
    for path, name in _files().items():
        app.add_route(path, _sender(name), include_in_schema=False)
    for kind in (AutoctxError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _problem)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=limits.PACKAGE)
    app.middleware("http")(Polling(lambda: footprint(workspace)))
    app.middleware("http")(_same_api)
    app.middleware("http")(_hardened)
    return app


def run(workspace: Workspace, token: guard.Token, host: str, port: int, ready: Callable[[str], None]) -> None:
    guard.run(create_app(workspace), workspace.settings, token, host, port, ready, public=_files())


def beside(workspace: Workspace, token: guard.Token, port: int) -> AbstractContextManager[str]:
    """Serves on loopback while `up` does its own work, and yields the page's address."""
    app = create_app(workspace)
    return guard.serving(
        app, workspace.settings, token, "127.0.0.1", port, public=_files(), port_flag="--web-port"
    )


def _files() -> dict[str, str]:
    return {"/" if name == "index.html" else f"/static/{name}": name for name in assets()}


def _sender(name: str) -> Callable[[Request], Response]:
    return lambda _: Response(assets()[name], media_type=media_type(name))


async def _same_api(request: Request, answer: RequestResponseEndpoint) -> Response:
    """Refuse a client of another API before anything is done, since its request could be misread."""
    if request.headers.get(API_HEADER, str(API)) != str(API):
        error = f"This is autoctx {VERSION}, with API {API}. Use the client of that version."
        return JSONResponse({"error": error}, 409)
    return await answer(request)


async def _hardened(request: Request, answer: RequestResponseEndpoint) -> Response:
    response = await answer(request)
    response.headers.update(HEADERS)
    return response


def _problem(request: Request, error: Exception) -> Response:
    status, text, headers = 500, explained(error), dict(HEADERS)
    if isinstance(error, InputError):
        status = 404 if request.method == "GET" else 400
    elif isinstance(error, RequestValidationError):
        faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        status, text = 422, f"{faults}. /openapi.json describes each request."
    elif isinstance(error, HTTPException):
        status, text = error.status_code, f"{error.detail}. /openapi.json lists the routes."
        headers |= error.headers or {}
    return JSONResponse({"error": text}, status, headers)

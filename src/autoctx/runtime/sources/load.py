"""Reads what the user named into a scenario that is ready to run. Nothing is stored or spent."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from autoctx.core.case import Case
from autoctx.core.codec import encode
from autoctx.core.judge import Panel
from autoctx.core.model import Role, Route
from autoctx.core.options import FOR_AGENTS, FOR_ROWS, RunOptions
from autoctx.core.run import Definition
from autoctx.core.settings import PREFIX
from autoctx.core.workspace import Workspace, folder_name
from autoctx.gates.budget import Earlier, split
from autoctx.gateway.billing import ImportBill
from autoctx.providers import routing
from autoctx.runtime.sources.data import AgentSource, Rows, load_data, refuse_unused, with_coding_agent
from autoctx.runtime.sources.spec import as_saved, draw_of, find_spec, load_spec
from autoctx.runtime.sources.study import StudyRequest, require_proposer
from autoctx.scenarios import registry
from autoctx.scenarios.agent_options import JUDGE, RULES, Functions
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.data import rows
from autoctx.scenarios.data.answers import asks_for_order
from autoctx.store import cases, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx_runtime.errors import InputError

Source = str | Path | Rows | AgentSource | StudyRequest
CHAMPIONS = 3
EDIT_TOKENS = 1500
IDENTITY = ("start", "family", "device", "metric", "lower_is_better")
"""What a study's drafts and served source would mean nothing without."""
NO_MODEL = (
    f"needs a model, and none is set. Set {PREFIX}AGENT_PROVIDER to anthropic, openai or openrouter, with "
    f"that vendor's key; or for a local server, to openai-compatible, with {PREFIX}AGENT_BASE_URL and "
    f"{PREFIX}LOCAL_MODEL; or for a coding agent's login, to claude-cli, codex, pi or hermes."
)


@dataclass(frozen=True)
class Prepared:
    definition: Definition
    scenario: Scenario
    learn: list[Case]
    sealed: list[Case]
    routes: dict[Role, Route]
    notes: list[str]
    gone: frozenset[str] = frozenset()
    """Answers of a closed set that the last run's data had, and this data has not."""
    functions: Functions = field(default_factory=Functions)
    generations: int | None = None


def functions_of(options: Mapping[str, object]) -> Functions:
    """Return the agent and the scorer, where they are given as Python objects."""
    agent, scorer, minutes, usd = map(options.get, ("agent", "scorer", "max_minutes", "max_usd"))
    seconds = minutes * 60 if isinstance(minutes, int | float) else math.inf
    return Functions(
        agent if callable(agent) else None,
        scorer if callable(scorer) else None,
        seconds,
        ImportBill(usd if isinstance(usd, int | float) else None),
    )


def known_names(workspace: Workspace, db: Database) -> list[str]:
    own = registry.in_workspace(workspace.root)
    return sorted({*registry.plugin_names(), *registry.BUILT_IN_SPECS, *own, *scenarios.names(db)})


def prepare(
    workspace: Workspace,
    db: Database,
    source: Source,
    options: RunOptions,
    functions: Functions,
    routes: dict[Role, Route],
    *,
    measuring: bool = False,
    originals: Sequence[str] = (),
) -> Prepared:
    """Open a scenario, which the caller closes. For `measuring`, a saved judge is not replaced by today's.

    `originals` are the texts that a user's agent may hold as its prompt. They count where none is named.
    """
    if isinstance(source, str) and is_plugin(db, source):
        return _plugin(db, source, options, routes)
    saved = scenarios.find(db, source) if isinstance(source, str) else None
    if saved and saved.definition.plugin in registry.STUDIES:
        source = StudyRequest(saved.definition.name, saved.definition.plugin, saved.definition.options)
    if isinstance(source, StudyRequest):
        return _study(workspace, db, source, options, routes, measuring)
    found = source if isinstance(source, AgentSource) else _described(workspace, db, source, options)
    if found.options.repo:
        found, routes = with_coding_agent(workspace, found, options, routes, measuring)
    data, kind = found.options, registry.kind_of(found.plugin, found.options)
    by_table = data.agent == RULES and not kind.needs_agent
    route = None if data.agent and not data.repo else routes.get("competitor", data.route)
    if found.plugin == registry.REVISION and route is None:
        raise InputError(f"Revising an output {NO_MODEL}")
    if route and not data.repo:
        found.require_inputs(originals)
    panel = panel_for(workspace, options["price"], data.panel, measuring) if data.scorer == JUDGE else None
    learn, sealed = (found.cases, []) if kind.single else _split(db, found)
    held = () if route or data.prompts else tuple(originals)
    data = replace(
        data, route=route, panel=panel, originals=held, ordered=any(map(asks_for_order, originals))
    )
    scenario = kind(data, workspace, functions)
    sets = cases.digest_of(learn), cases.digest_of(sealed)
    definition = Definition(found.name, found.plugin, encode(scenario.options), *sets)
    routes = {role: r for role, r in routes.items() if not kind.single and (role != "competitor" or by_table)}
    routes |= {"competitor": route, **judges(panel)} if route else judges(panel)
    return Prepared(
        definition, scenario, learn, sealed, routes, found.notes, found.gone, functions, found.generations
    )


def _split(db: Database, found: AgentSource) -> tuple[list[Case], list[Case]]:
    with db.transaction():
        lead, wanted = runs.last_of_scenario(db, found.name, "draft_estimated"), 0
        if lead and lead["against"] == scenarios.served(db, found.name):
            wanted = lead["sealed_wanted"]
        earlier = Earlier(cases.sealed_units(db), cases.learn_marks(db, found.name), wanted)
        seen = cases.seen(db)
        known = cases.of_scenario(db, found.name) if found.plugin == registry.DATA else []
    read = [case for case in known if case.mark in seen or case.mark in earlier.learn]
    return split(found.cases, seen | rows.edits_of(read, found.cases), earlier)


def is_plugin(db: Database, name: str) -> bool:
    """Return whether a name is a plugin's. A scenario that was saved before a plugin took it keeps it."""
    saved = scenarios.find(db, name)
    return name in registry.plugin_names() and not (saved and saved.definition.plugin in registry.WITH_AGENT)


def panel_for(
    workspace: Workspace, prices: Sequence[str], saved: Panel | None = None, keep: bool = False
) -> Panel:
    given = routing.parse_prices(prices)
    today = routing.panel(workspace.settings, given)
    if saved and (today is None or (keep and today.judge.model != saved.judge.model)):
        return replace(
            saved, judge=replace(saved.judge, price=given.get(saved.judge.model, saved.judge.price))
        )
    if today is None:
        raise InputError(f"The judge {NO_MODEL}")
    return today


def judges(panel: Panel | None) -> dict[Role, Route]:
    return {route.role: route for route in (panel.judge, panel.second) if route} if panel else {}


def _described(
    workspace: Workspace, db: Database, source: str | Path | Rows, options: RunOptions
) -> AgentSource:
    if not isinstance(source, str | Path):
        return load_data(workspace, db, _name(db, options["name"] or "data"), source, options)
    if spec := find_spec(workspace, db, source):
        return load_spec(db, _name(db, options["name"] or spec.name), spec, options)
    path, saved = workspace.path(source), scenarios.find(db, str(source))
    if path.is_file():
        return load_data(workspace, db, _name(db, options["name"] or path.stem), path, options)
    if saved is None:
        known = ", ".join(known_names(workspace, db))
        raise InputError(
            f"{str(source)!r} is neither a data file nor a scenario. The scenarios here are: {known}."
        )
    if options["name"] not in (None, str(source)):
        raise InputError("--name goes with a data file. To save it under another name, run the file.")
    before = registry.options_of(saved.definition)
    if before is None:
        raise InputError(f"The scenario plugin {source!r} is not installed. Install it in this environment.")
    if before.family or saved.definition.plugin != registry.DATA:
        return as_saved(db, saved, before, options)
    return load_data(workspace, db, str(source), None, options)


def _name(db: Database, name: str) -> str:
    if is_plugin(db, folder_name(name, "scenario name")):
        raise InputError(f"{name!r} is the name of a built-in scenario. Choose another with --name.")
    return name


def _plugin(db: Database, name: str, options: RunOptions, routes: dict[Role, Route]) -> Prepared:
    refuse_unused(
        options, ("name", *FOR_ROWS, *FOR_AGENTS), f"is for data files, and {name} is a built-in scenario"
    )
    scenario = registry.load_plugin(name)
    won = [serving.bundle for serving in scenarios.servings(db, name) if serving.action == "promote"]
    champions = [scenarios.load_bundle(db, champion) for champion in won[-CHAMPIONS:]]
    drawn = scenario.cases_against(draw_of(db, name), champions)
    learn, sealed = split(list({case.id: case for case in drawn}.values()), cases.seen(db))
    definition = Definition(name, name, "{}", cases.digest_of(learn), cases.digest_of(sealed))
    return Prepared(definition, scenario, learn, sealed, routes, [])


def _study(
    workspace: Workspace,
    db: Database,
    asked: StudyRequest,
    options: RunOptions,
    routes: dict[Role, Route],
    measuring: bool,
) -> Prepared:
    refuse_unused(options, (*FOR_ROWS, *FOR_AGENTS), "is not for a study of a source file")
    name, start = _name(db, options["name"] or asked.name), json.loads(asked.options)["start"]
    if saved := scenarios.find(db, name):
        before = saved.definition
        if asked.built_in_start and before.plugin == asked.plugin:  # a later release may ship another
            start = json.loads(before.options)["start"]
            asked = replace(asked, options=json.dumps(json.loads(asked.options) | {"start": start}))
        same = [json.loads(before.options).get(key) == json.loads(asked.options).get(key) for key in IDENTITY]
        if before.plugin != asked.plugin or not all(same):
            raise InputError(f"{name!r} is already a study of something else. Give this one another --name.")
    if not measuring and asked.plugin != registry.RECIPE:  # a recipe may be trained as it stands
        require_proposer(start, "competitor" in routes)
    study = registry.open_study(asked.plugin, asked.options, workspace, asked.functions)
    learn, sealed = study.cases(sum(trial.level > 0 for trial in trials.every(db)))  # fresh for any study
    definition = Definition(
        name, asked.plugin, asked.options, cases.digest_of(learn), cases.digest_of(sealed)
    )
    writer: dict[Role, Route] = {
        role: replace(route, max_output_tokens=max(route.max_output_tokens, EDIT_TOKENS))
        for role, route in routes.items()
        if role == "competitor"
    }
    return Prepared(definition, study, learn, sealed, writer, asked.notes)

"""context, promote, rollback and history."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from click import command, option

from autoctx.cli import flags
from autoctx.cli.output import columns, harmless, progress, say_json, show
from autoctx.cli.running import finish
from autoctx.core.errors import InputError
from autoctx.core.workspace import Workspace

if TYPE_CHECKING:
    from autoctx.reports.history import History
    from autoctx.store.database import Database


def _open(scenario: str) -> tuple[Workspace, "Database", str]:
    from autoctx.api import reading, serving

    workspace = Workspace()
    db = reading.database(workspace)
    return workspace, db, serving.scenario_name(db, scenario)


def _standing(found: "History") -> str:
    return f"{found.scenario} serves {found.served[:12]}: {found.standing}."


@command()
@flags.scenario
@option("--draft", is_flag=True, help="The best draft, which no trial has confirmed.")
@option("--at", metavar="DATE", help="What was served at that time, or at the end of that day in UTC.")
@option("--query", default="", help="The agent's input, which picks what it is shown.")
@flags.routing
@option("--topic", help="A topic's overview instead.")
@option("--entry", metavar="ID", help="One entry's full text instead.")
@flags.as_json
def context(
    scenario: str,
    draft: bool,
    at: str | None,
    query: str,
    topic: str | None,
    entry: str | None,
    as_json: bool,
    **routing: Any,
) -> None:
    """Print the context that an agent is served. SCENARIO may also be a package from `autoctx export`."""
    from autoctx.api import loading, serving
    from autoctx.retrieval.query import Query

    if draft and at:
        raise InputError("Give --draft or --at, not both.")
    workspace, db, name = _open(scenario)
    if name.lower().endswith(".json") and not (draft or at):
        served = loading.served_file(workspace, name)
    else:
        served = serving.served_at(db, name, at) if at else serving.bundle_of(workspace, db, name, "served")
    whole, asked = (
        serving.bundle_of(workspace, db, name, "draft") if draft else served,
        Query.read(query, **routing),
    )
    found, unconfirmed = loading.context_of(whole, asked, topic, entry), whole != served
    if loading.lacks_query(whole, asked, topic, entry):
        print(f"{loading.NO_QUERY} Without --query, this is a sample.", file=sys.stderr)
    if whole.of("program"):
        print(loading.HAS_TOOLS, file=sys.stderr)
    if as_json:
        fields = {
            "context": str(found),
            "messages": found.messages,
            "schema": found.schema,
            "strategy": found.strategy,
        }
        return say_json({"scenario": name, "digest": found.digest, "unconfirmed": unconfirmed} | fields)
    if unconfirmed or not whole.components:
        print("This draft is unconfirmed." if unconfirmed else "Nothing is served yet.", file=sys.stderr)
    print(harmless(str(found)) if sys.stdout.isatty() else found, end="")
    return None


@command()
@flags.scenario
@flags.bundle("draft")
@option("--force", is_flag=True, help="Serve it without proof, and record that.")
@flags.limits
@flags.price
@flags.as_json
def promote(scenario: str, bundle: str, force: bool, as_json: bool, **limits: Any) -> None:
    """Put the draft through the promotion gate, and serve it if it wins."""
    from autoctx.api import serving

    workspace, db, name = _open(scenario)
    if force:
        found = serving.force(workspace, db, name, bundle)
        return show(as_json, asdict(found) | {"promoted": True, "forced": True}, [_standing(found)])
    from autoctx.api import running

    candidate = serving.candidate_of(workspace, db, name, bundle)
    with progress() as listener:
        result = running.start(workspace, name, limits | {"gens": 0}, listener, candidate.digest)
    return finish(result, as_json)


@command()
@flags.scenario
@flags.as_json
def rollback(scenario: str, as_json: bool) -> None:
    """Serve what was served before the last promotion."""
    from autoctx.api import serving

    found = serving.rollback(*_open(scenario))
    show(as_json, found, [_standing(found)])


@command()
@flags.scenario
@flags.as_json
def history(scenario: str, as_json: bool) -> None:
    """List what a scenario has served, and every trial."""
    from autoctx.api import serving

    found = serving.history(*_open(scenario)[1:])
    notes = {"force": "forced, without proof", "rollback": "rolled back to this", "baseline": "the baseline"}
    rows = [
        (s.created_at, s.action, s.bundle[:12], notes.get(s.action, f"by trial {s.trial}"))
        for s in found.servings
    ]
    for trial in found.trials:
        outcome = trial.verdict.describe() if trial.verdict and trial.state != "open" else "not finished"
        credit = f"; credit: {', '.join(sorted(set(trial.credit.values())))}" if trial.credit else ""
        detail = f"{trial.change}. {outcome}; level {trial.level:.3g}{credit}"
        rows.append((trial.created_at, f"trial {trial.id}", trial.candidate[:12], detail))  # type: ignore[arg-type]
    show(as_json, found, [_standing(found), *columns([(at[:19], *rest) for at, *rest in sorted(rows)])])

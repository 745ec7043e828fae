"""run, resume, stop and evaluate. Each imports its work late, so that other commands start at once."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from autoctx.cli.flags import Concurrency, Gens, MaxCalls, MaxMinutes, MaxRollouts, MaxUsd, Price, Which
from autoctx.cli.output import Json, RunId, ScenarioName, progress, show
from autoctx.core.errors import InputError
from autoctx.core.workspace import Workspace

if TYPE_CHECKING:
    from autoctx.reports.result import RunResult

INTERRUPTED = 130


def _column(help: str) -> Any:
    return Option(metavar="COL", help=help)


def options_of(context: typer.Context, *others: str) -> dict[str, Any]:
    """The flags that go on to the API, which checks them."""
    return {name: value for name, value in context.params.items() if name not in (*others, "as_json")}


def finish(result: "RunResult", as_json: bool) -> None:
    show(as_json, result, result.summary())
    if result.stop_reason == "interrupted":
        raise typer.Exit(INTERRUPTED)


def run(
    context: typer.Context,
    target: Annotated[
        str | None, Argument(metavar="SCENARIO", help="A scenario, or a CSV, TSV, JSONL or Parquet file.")
    ] = None,
    scenario: Annotated[str | None, Option("--scenario", "-s", help="The same, as a flag.")] = None,
    gens: Gens = None,
    run_id: Annotated[str | None, Option(help="A name for this run.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same search.")] = None,
    gate: Annotated[
        str | None, Option(metavar="rapid|backpressure|trend", help="The draft gate. Default: backpressure.")
    ] = None,
    max_rollouts: MaxRollouts = None,
    max_calls: MaxCalls = None,
    max_usd: MaxUsd = None,
    max_minutes: MaxMinutes = None,
    concurrency: Concurrency = None,
    price: Price = None,
    input: Annotated[list[str] | None, _column("What the agent reads. Repeatable.")] = None,
    expected: Annotated[str | None, _column("The right answer.")] = None,
    group: Annotated[str | None, _column("Rows that belong together, such as one customer's.")] = None,
    must_pass: Annotated[str | None, _column("Marks rows that a promoted bundle has to pass.")] = None,
    name: Annotated[str | None, Option(help="The scenario's name. Default: the file's stem.")] = None,
    prompt: Annotated[str | None, Option(metavar="FILE", help="Instructions, kept word for word.")] = None,
    agent: Annotated[
        str | None, Option(help="A command, module:function or URL. Default: the competitor's model.")
    ] = None,
    scorer: Annotated[
        str | None, Option(help="exact (default), contains, number, json, f1, module:function or a command.")
    ] = None,
    timeout: Annotated[
        float | None, Option(help="Seconds for one answer or score. Default: 120, or 600 for a model.")
    ] = None,
    usd_per_rollout: Annotated[
        float | None, Option(help="The most that one call of your agent costs.")
    ] = None,
    agent_version: Annotated[str | None, Option(help="A new one discards remembered scores.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the plan, its cost and the smallest gain it can confirm.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Improve a scenario or a data file's agent, and serve the result if a trial confirms it."""
    source = target or scenario
    if not source or (target and scenario and target != scenario):
        raise InputError(
            "Name one scenario or data file, as in `autoctx run data.csv` or `autoctx run grid_ctf`."
        )
    from autoctx.api import running

    options = options_of(context, "target", "scenario", "dry_run")
    if dry_run:
        plan = running.plan(source, **options)
        show(as_json, plan, [*plan.lines(), *(f"Warning: {warning}" for warning in plan.warnings)])
        return
    with progress() as listener:
        result = running.improve(source, on_event=listener, **options)
    finish(result, as_json)


def resume(
    context: typer.Context,
    run_id: RunId,
    gens: Gens = None,
    max_rollouts: MaxRollouts = None,
    max_calls: MaxCalls = None,
    max_usd: MaxUsd = None,
    max_minutes: MaxMinutes = None,
    concurrency: Concurrency = None,
    as_json: Json = False,
) -> None:
    """Go on with a run, with its stored settings. Caps may be raised."""
    from autoctx.api import running

    with progress() as listener:
        result = running.resume(run_id, on_event=listener, **options_of(context, "run_id"))
    finish(result, as_json)


def stop(run_id: RunId, as_json: Json = False) -> None:
    """Ask a run to end once its calls in flight have finished."""
    from autoctx.api import reading

    found = reading.stop(reading.database(Workspace()), run_id)
    live = found.status == "running"
    line = (
        f"Asked {run_id} to stop. `autoctx resume {run_id}` goes on."
        if live
        else f"{run_id} is {found.status}."
    )
    show(as_json, {"run_id": run_id, "status": found.status, "stop_requested": live}, [line])


def evaluate(
    context: typer.Context,
    scenario: ScenarioName,
    data: Annotated[
        str | None, Option(metavar="FILE", help="Rows to score. Default: the learn cases.")
    ] = None,
    bundle: Which = "served",
    max_rollouts: MaxRollouts = None,
    max_calls: MaxCalls = None,
    max_usd: MaxUsd = None,
    max_minutes: MaxMinutes = None,
    concurrency: Concurrency = None,
    price: Price = None,
    as_json: Json = False,
) -> None:
    """Score a bundle with the scenario's saved agent and scorer. Nothing is learned."""
    from autoctx.api import evaluation

    with progress() as listener:
        found = evaluation.evaluate(scenario, on_event=listener, **options_of(context, "scenario"))
    score = (
        "none"
        if found.score is None
        else f"{found.score:.3f} (95% interval {found.low:.3f} to {found.high:.3f})"
    )
    lines = [f"Score of {found.bundle[:12]}: {score} on {found.cases} cases, {found.unscored} unscored."]
    if found.skipped:
        lines.append(f"Left out: {found.skipped} that are sealed, or whose answer the bundle holds.")
    if data is None:
        lines.append("Drafts are chosen on learn cases, so they can flatter. --data scores rows of your own.")
    show(as_json, found, [*lines, *found.errors, f"Cost: {found.spend.describe()}."])

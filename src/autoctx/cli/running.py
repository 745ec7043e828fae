"""run, resume and stop. Each imports its work late, so that other commands start at once."""

from typing import TYPE_CHECKING, Any

from click import argument, command, option
from click.exceptions import Exit

from autoctx.cli import flags
from autoctx.cli.output import progress, show
from autoctx.core.errors import InputError
from autoctx.core.workspace import Workspace

if TYPE_CHECKING:
    from autoctx.reports.result import RunResult

INTERRUPTED = 130


def finish(result: "RunResult", as_json: bool) -> None:
    show(as_json, result, result.summary())
    if result.stop_reason == "interrupted":
        raise Exit(INTERRUPTED)


def one_scenario(argument: str | None, flag: str | None) -> str:
    source = argument or flag
    if not source or (argument and flag and argument != flag):
        raise InputError(
            "Name one scenario or data file, as in `autoctx run data.csv` or `autoctx run grid_ctf`."
        )
    return source


@command()
@argument("target", metavar="SCENARIO", required=False)
@option("--scenario", "-s", help="The same as the argument.")
@flags.run
@option("--dry-run", is_flag=True, help="Show the plan, its cost and the smallest gain it can confirm.")
@flags.as_json
def run(target: str | None, scenario: str | None, dry_run: bool, as_json: bool, **options: Any) -> None:
    """Improve an agent, and serve the result if a trial confirms it.

    SCENARIO is a built-in or saved scenario, a spec file, or a CSV, TSV, .xlsx, JSON or Parquet file.
    """
    source = one_scenario(target, scenario)
    from autoctx.api import running

    if dry_run:
        plan = running.plan(source, **options)
        show(as_json, plan, [*plan.lines(), *(f"Warning: {warning}" for warning in plan.warnings)])
        return
    with progress() as listener:
        result = running.improve(source, on_event=listener, **options)
    finish(result, as_json)


@command()
@flags.run_id
@flags.gens
@flags.limits
@flags.as_json
def resume(run_id: str, as_json: bool, **changes: Any) -> None:
    """Go on with a run, with its stored settings. Caps may be raised."""
    from autoctx.api import running

    with progress() as listener:
        result = running.resume(run_id, on_event=listener, **changes)
    finish(result, as_json)


@command()
@flags.run_id
@flags.as_json
def stop(run_id: str, as_json: bool) -> None:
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

"""The commands for runs: run, resume, stop, status, watch, show, list, replay and report."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TextIO

from click import UsageError, argument, option
from click.exceptions import Exit

import autoctx
from autoctx import api
from autoctx.cli import common, tui
from autoctx.cli.common import app, flags, opened, say, say_json
from autoctx.core.options import ResumeOptions, RunOptions
from autoctx.core.text import brief, table_lines
from autoctx_runtime.errors import AutoctxError, InputError

if TYPE_CHECKING:
    from autoctx.api.status import RunStatus
    from autoctx.core.run import Event
    from autoctx.reports.files import Listener
    from autoctx.reports.result import RunResult

INTERRUPTED = 130


def _show_ending(result: "RunResult", stream: TextIO) -> None:
    from autoctx.cli.display import show_ending
    from autoctx.reports.ending import ending

    show_ending(ending(*opened(), result), stream)


@contextmanager
def following(as_json: bool) -> Iterator["Listener"]:
    """Show a run's progress. If it fails, say how it stands before the error is printed."""
    ended: list[str] = []
    try:
        with common.progress() as show:

            def listen(event: "Event") -> None:
                if event.event == "run_finished":
                    ended.append(event.run_id)
                show(event)

            yield listen
    except Exception:
        if ended and not as_json:
            from autoctx.reports.result_query import result_of

            with suppress(AutoctxError, OSError):  # the error itself matters more
                _show_ending(result_of(opened()[1], ended[-1]), sys.stderr)
                say([""], sys.stderr)
        raise


def follow(operation: Callable[..., "RunResult"], *arguments: object, as_json: bool, **options: Any) -> None:
    """Call an operation that is a run, and show its progress and its end."""
    with following(as_json) as listener:
        result = operation(*arguments, on_event=listener, **options)
    finish(result, as_json)


def finish(result: "RunResult", as_json: bool) -> None:
    if as_json:
        say_json(result)
    else:
        _show_ending(result, sys.stdout)
    if result.stop_reason == "interrupted":
        raise Exit(INTERRUPTED)
    if result.mission and not result.met_threshold:
        raise AutoctxError("The verifier has not passed.")


def one_scenario(argument: str | None, flag: str | None) -> str:
    source = argument or flag
    if not source or (argument and flag and argument != flag):
        raise InputError(
            "Name one scenario or data file, as in `autoctx run data.csv` or `autoctx run grid_ctf`."
        )
    return source


@app.command()
@argument("target", metavar="SCENARIO", required=False)
@option("--scenario", "-s", help="The same as the argument.")
@flags(RunOptions)
@option("--dry-run", is_flag=True, help="Show the plan, its cost and the gain that it is likely to confirm.")
@common.as_json
def run(target: str | None, scenario: str | None, dry_run: bool, as_json: bool, **options: Any) -> None:
    """Improve an agent, and serve the result if a trial confirms it.

    SCENARIO is a built-in or saved scenario, a spec file, or a CSV, TSV, .xlsx, JSON or Parquet file.
    """
    source = one_scenario(target, scenario)

    if dry_run:
        plan = api.runs.plan(source, **options)
        common.show(as_json, plan, [*plan.lines(), *(f"Warning: {warning}" for warning in plan.warnings)])
        return
    follow(autoctx.improve, source, as_json=as_json, **options)


@app.command()
@common.run_id
@flags(ResumeOptions, without="price")
@common.as_json
def resume(run_id: str, as_json: bool, **changes: Any) -> None:
    """Go on with a run, with its stored settings. Caps may be raised."""
    follow(autoctx.resume, run_id, as_json=as_json, **changes)


@app.command()
@common.run_id
@common.as_json
def stop(run_id: str, as_json: bool) -> None:
    """Ask a run to end once its calls in flight have finished."""
    found = api.status.stop(opened()[1], run_id)
    live = found.status == "running"
    line = f"Asked {run_id} to stop. `autoctx resume {run_id}` goes on." if live else found.after_stop(run_id)
    common.show(as_json, {"run_id": run_id, "status": found.status, "stop_requested": live}, [line])


FRAME_SECONDS = 0.15


def _overview(state: "RunStatus") -> list[str]:
    run = state.run
    of = "" if run.target_generations is None else f" of {run.target_generations}"
    reason = f" ({run.stop_reason})" if run.stop_reason else ""
    lines = [f"{run.run_id} on {run.scenario}: {run.status}{reason}, generation {len(state.generations)}{of}"]
    return [*lines, f"Spend: {state.spend.describe()}", *([f"Note: {run.note}"] if run.note else [])]


@app.command()
@common.run_id
@common.as_json
def status(run_id: str, as_json: bool) -> None:
    """Say how a run stands, also while it is live."""
    state = api.status.status(opened()[1], run_id)
    common.show(as_json, state, [*_overview(state), *(row.headline for row in state.generations[-10:])])


@app.command()
@common.run_id
@option("--ndjson", is_flag=True, help="Print each change as a line of JSON.")
@common.as_json
def watch(run_id: str, ndjson: bool, as_json: bool) -> None:
    """Follow a run until it ends. On a terminal, it does so in the dashboard."""
    shown, db = 0, opened()[1]
    if not (ndjson or as_json) and tui.followed_and_left(db, run_id):
        return
    for state in api.status.watch(db, run_id):
        if ndjson:
            say_json(state)
        elif not as_json:
            say(row.headline for row in state.generations[shown:])
        shown = len(state.generations)
    if not ndjson:
        common.show(as_json, state, _overview(state))


@app.command()
@common.run_id
@option("--best", is_flag=True, help="The kept generation with the highest Elo.")
@common.generation
@common.as_json
def show(run_id: str, best: bool, generation: int | None, as_json: bool) -> None:
    """Show one generation: its analysis, its change and its round."""
    state = api.status.status(opened()[1], run_id)
    row = api.status.pick_generation(state, generation, best)
    lines = _overview(state)
    if row:
        lines += [
            "",
            row.headline,
            f"Bundle {(row.child or row.parent)[:12]}, from {row.parent[:12]}; Elo {row.elo:.0f}"
            + f"; proposed by {row.proposer}" * bool(row.proposer),
        ]
        lines += [
            f"Better on {row.wins} and worse on {row.losses} of {row.cases} cases: {row.reason}",
            "",
            row.analysis,
        ]
    about = {"scenario": state.run.scenario, "status": state.run.status}
    common.show(as_json, asdict(state) | about | {"generation": row}, lines)


@app.command("list")
@common.as_json
def list_runs(as_json: bool) -> None:
    """List this workspace's runs, newest first."""
    found = api.status.all_runs(opened()[1])
    rows = [(run.run_id, run.scenario, run.status, run.agent_provider, run.created_at[:19]) for run in found]
    table = table_lines([("RUN", "SCENARIO", "STATUS", "PROVIDER", "STARTED (UTC)"), *rows])
    common.show(
        as_json, found, table if found else ["There are no runs here yet. Try `autoctx run grid_ctf`."]
    )


@app.command()
@common.run_id
@common.generation
@option("--case", default=1, help="Which attempt's trace to show, or which match to play back.")
@common.as_json
def replay(run_id: str, generation: int | None, case: int, as_json: bool) -> None:
    """Show a generation's attempts on learn cases, with one's trace, or a game turn by turn."""
    found = api.runs.replay(opened()[1], run_id, generation, case)
    if as_json:
        return say_json(found)
    rows = [
        (
            i,
            a.outcome.score,
            brief(a.case.input, 50),
            brief(a.outcome.output, 30),
            brief(a.outcome.feedback, 70),
        )
        for i, a in enumerate(found.attempts, 1)
    ]
    say([found.generation.headline, *table_lines([("CASE", "SCORE", "INPUT", "OUTPUT", "FEEDBACK"), *rows])])
    if found.frames:
        say([f"\nCase {case}:"])
    elif found.trace:
        say([f"\nThe trace of case {case}; --case shows another:", found.trace])
    for number, frame in enumerate(found.frames, 1):
        say([frame, ""])
        if sys.stdout.isatty() and number < len(found.frames):
            time.sleep(FRAME_SECONDS)
            lines = frame.count("\n") + 2
            print(f"\x1b[{lines}F\x1b[J", end="")  # the next frame takes this one's place
    return None


@app.command()
@argument("run_id", metavar="RUN", required=False)
@option(
    "--html",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Write one self-contained page, of a run or a night. Default: report.html in its folder.",
)
@common.as_json
def report(run_id: str | None, html: str | None, as_json: bool) -> None:
    """Print a run's report as Markdown, or write it as a web page."""
    from autoctx.reports import result_query, run_files

    if run_id is None and html:  # `report --html RUN`
        run_id, html = html, ""
    if run_id is None:
        raise UsageError("Missing argument 'RUN'.")
    if html is not None:
        return _write_page(run_id, html, as_json)
    db = opened()[1]
    text = run_files.report(db, run_id)
    return common.show(as_json, asdict(result_query.result_of(db, run_id)) | {"report": text}, [text])


def _write_page(name: str, file: str, as_json: bool) -> None:
    from autoctx.reports import files
    from autoctx.serve import page as serve_page

    workspace, db = opened()
    page = serve_page.report(db, name)
    path = workspace.path(file) if file else workspace.runs / page.name / "report.html"
    if path.is_dir():
        raise InputError(f"--html names a file, and {file} is a folder.")
    files.write(path, page.html)
    common.show(as_json, {"name": page.name, "path": str(path)}, [f"Wrote {workspace.show(path)}."])

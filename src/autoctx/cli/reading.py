"""status, watch, show, list, replay and report."""

import sys
import time
from dataclasses import asdict
from typing import TYPE_CHECKING

from click import UsageError, argument, command, option

from autoctx.cli import flags, output
from autoctx.cli.output import columns, say, say_json
from autoctx.core.errors import InputError
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace

if TYPE_CHECKING:
    from autoctx.api.reading import RunStatus

FRAME_SECONDS = 0.15


def _overview(state: "RunStatus") -> list[str]:
    run = state.run
    of = "" if run.target_generations is None else f" of {run.target_generations}"
    reason = f" ({run.stop_reason})" if run.stop_reason else ""
    lines = [f"{run.run_id} on {run.scenario}: {run.status}{reason}, generation {len(state.generations)}{of}"]
    return [*lines, f"Spend: {state.spend.describe()}", *([f"Note: {run.note}"] if run.note else [])]


@command()
@flags.run_id
@flags.as_json
def status(run_id: str, as_json: bool) -> None:
    """Say how a run stands, also while it is live."""
    from autoctx.api import reading

    state = reading.status(reading.database(Workspace()), run_id)
    output.show(as_json, state, [*_overview(state), *(row.headline for row in state.generations[-10:])])


@command()
@flags.run_id
@option("--ndjson", is_flag=True, help="Print each change as a line of JSON.")
@flags.as_json
def watch(run_id: str, ndjson: bool, as_json: bool) -> None:
    """Follow a run until it ends."""
    from autoctx.api import reading

    shown = 0
    for state in reading.watch(reading.database(Workspace()), run_id):
        if ndjson:
            say_json(state)
        elif not as_json:
            say(row.headline for row in state.generations[shown:])
        shown = len(state.generations)
    if not ndjson:
        output.show(as_json, state, _overview(state))


@command()
@flags.run_id
@option("--best", is_flag=True, help="The kept generation with the highest Elo.")
@flags.generation
@flags.as_json
def show(run_id: str, best: bool, generation: int | None, as_json: bool) -> None:
    """Show one generation: its analysis, its change and its round."""
    from autoctx.api import reading

    state = reading.status(reading.database(Workspace()), run_id)
    row = reading.pick_generation(state, generation, best)
    lines = _overview(state)
    if row:
        lines += [
            "",
            row.headline,
            f"Bundle {(row.child or row.parent)[:12]}, from {row.parent[:12]}; Elo {row.elo:.0f}",
        ]
        lines += [
            f"Better on {row.wins} and worse on {row.losses} of {row.cases} cases: {row.reason}",
            "",
            row.analysis,
        ]
    output.show(as_json, asdict(state) | {"generation": row}, lines)


@command("list")
@flags.as_json
def list_runs(as_json: bool) -> None:
    """List this workspace's runs, newest first."""
    from autoctx.api import reading

    found = reading.all_runs(reading.database(Workspace()))
    rows = [(run.run_id, run.scenario, run.status, run.agent_provider, run.created_at[:19]) for run in found]
    table = columns([("RUN", "SCENARIO", "STATUS", "PROVIDER", "STARTED (UTC)"), *rows])
    output.show(
        as_json, found, table if found else ["There are no runs here yet. Try `autoctx run grid_ctf`."]
    )


@command()
@flags.run_id
@flags.generation
@option("--case", default=1, help="Which of the round's matches to play back.")
@flags.as_json
def replay(run_id: str, generation: int | None, case: int, as_json: bool) -> None:
    """Show a generation's attempts on learn cases, and play back a game turn by turn."""
    from autoctx.api import reading, replaying

    found = replaying.replay(reading.database(Workspace()), run_id, generation, case)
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
    say([found.generation.headline, *columns([("CASE", "SCORE", "INPUT", "OUTPUT", "FEEDBACK"), *rows])])
    if found.frames:
        say([f"\nCase {case}:"])
    for number, frame in enumerate(found.frames, 1):
        say([frame, ""])
        if sys.stdout.isatty() and number < len(found.frames):
            time.sleep(FRAME_SECONDS)
            lines = frame.count("\n") + 2
            print(f"\x1b[{lines}F\x1b[J", end="")  # the next frame takes this one's place
    return None


@command()
@argument("run_id", metavar="RUN", required=False)
@option(
    "--html",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Write one self-contained page, of a run or a night. Default: report.html in its folder.",
)
@flags.as_json
def report(run_id: str | None, html: str | None, as_json: bool) -> None:
    """Print a run's report as Markdown, or write it as a web page."""
    from autoctx.api import reading
    from autoctx.reports import result, run_files

    if run_id is None and html:  # `report --html RUN`
        run_id, html = html, ""
    if run_id is None:
        raise UsageError("Missing argument 'RUN'.")
    if html is not None:
        return _write_page(run_id, html, as_json)
    db = reading.database(Workspace())
    text = run_files.report(db, run_id)
    return output.show(as_json, asdict(result.result_of(db, run_id)) | {"report": text}, [text])


def _write_page(name: str, file: str, as_json: bool) -> None:
    from autoctx.api import reading
    from autoctx.reports import files
    from autoctx.serve.web import snapshot

    place = Workspace()
    page = snapshot.report(reading.database(place), name)
    path = place.path(file) if file else place.runs / page.name / "report.html"
    if path.is_dir():
        raise InputError(f"--html names a file, and {file} is a folder.")
    files.write(path, page.html)
    output.show(as_json, {"name": page.name, "path": str(path)}, [f"Wrote {place.show(path)}."])

"""up, and the queue that it works through."""

import sys
from contextlib import ExitStack, suppress
from typing import Any

from click import Group, IntRange, argument, command, option

from autoctx.cli import flags, page
from autoctx.cli.output import columns, harmless, show
from autoctx.cli.running import one_scenario
from autoctx.core.errors import InputError
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace

queue = Group("queue", no_args_is_help=False, help="Put runs in line for `autoctx up`.")


@command()
@option("--port", type=IntRange(0, 65535), default=4200, help="Default: 4200. 0 takes any free one.")
@option("--web-port", type=IntRange(0, 65535), help=f"The web page's. Default: {page.PORT}, or a free one.")
@option("--jobs", type=IntRange(1, 64), default=1, help="Queued runs at once. Default: 1.")
@flags.as_json
def up(port: int, web_port: int | None, jobs: int, as_json: bool) -> None:
    """Serve the web page, the Prefect UI, the deployments, campaigns and the queue, until Ctrl-C."""
    from autoctx.api import deploying

    place = Workspace()

    def say(line: str) -> None:
        print(harmless(line), file=sys.stderr, flush=True)

    def ready(ui_url: str, api_url: str) -> None:
        lines = [
            page.announcement(place, web_url),
            f"The Prefect UI is at {ui_url}",
            f"For the prefect command: export PREFECT_API_URL={api_url}",
        ]
        show(as_json, {"ui_url": ui_url, "api_url": api_url, "web_url": web_url}, lines)

    if port and port == web_port:
        raise InputError("--port and --web-port must differ.")
    with ExitStack() as stack:
        web_url = _serve_page(stack, place, web_port, taken=port)
        say("Starting Prefect. Ctrl-C stops it.")
        deploying.up(place, port, jobs, say, ready)


def _serve_page(stack: ExitStack, place: Workspace, port: int | None, taken: int) -> str:
    """A port that nobody asked for must not keep `up` from starting."""
    from autoctx.serve.web import app

    if port is None and taken != page.PORT:
        with suppress(InputError):
            return stack.enter_context(app.beside(place, page.PORT))
    return stack.enter_context(app.beside(place, port or 0))


@queue.command("add")
@argument("target", metavar="SCENARIO", required=False)
@option("--scenario", "--spec", "-s", help="The same as the argument.")
@option("--priority", "-p", type=IntRange(-(10**9), 10**9), default=0, help="Higher goes first. Default: 0.")
@flags.run
@flags.as_json
def add(target: str | None, scenario: str | None, priority: int, as_json: bool, **options: Any) -> None:
    """Queue a run. It takes the flags of `autoctx run`, and is checked at once."""
    from autoctx.api import queueing

    job = queueing.add(Workspace(), one_scenario(target, scenario), priority, options)
    show(
        as_json,
        job,
        [f"Queued {job.scenario} as {job.run_id}, with priority {priority}. `autoctx up` runs it."],
    )


@queue.command("status")
@flags.as_json
def status(as_json: bool) -> None:
    """List the queue in the order of its turns, with what became of each run."""
    from autoctx.api import queueing, reading

    jobs = queueing.status(reading.database(Workspace()))
    rows = [(job.run_id, job.scenario, job.priority, job.status, brief(job.error or "", 200)) for job in jobs]
    table = (
        columns([("RUN", "SCENARIO", "PRIORITY", "STATUS", ""), *rows]) if jobs else ["The queue is empty."]
    )
    show(as_json, {"waiting": sum(job.status == "waiting" for job in jobs), "jobs": jobs}, table)


@queue.command("remove")
@flags.run_id
@flags.as_json
def remove(run_id: str, as_json: bool) -> None:
    """Take a run out of the queue. What it has done so far stays."""
    from autoctx.api import queueing, reading

    queueing.remove(reading.database(Workspace()), run_id)
    show(as_json, {"run_id": run_id, "removed": True}, [f"Removed {run_id} from the queue."])

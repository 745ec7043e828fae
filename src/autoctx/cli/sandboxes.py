"""sandboxes list and settle."""

from click import argument, group, option

from autoctx.cli import flags
from autoctx.cli.output import columns, show
from autoctx.core.workspace import Workspace


@group(no_args_is_help=False)
def sandboxes() -> None:
    """List the requests for paid sandboxes, and settle one that stays in doubt."""


@sandboxes.command("list")
@flags.as_json
def list_requests(as_json: bool) -> None:
    """Say how each request stands, and what it cost."""
    from autoctx.api import reading, sandboxes

    found = sandboxes.listing(reading.database(Workspace()))
    rows = [
        (r.label, r.run_id, r.state, "-" if r.usd is None else f"${r.usd:.4f}", r.fault or "") for r in found
    ]
    lines = columns([("LABEL", "RUN", "STATE", "COST", "FAULT"), *rows]) if rows else ["None was asked for."]
    show(as_json, found, lines)


@sandboxes.command()
@argument("label")
@option("--usd", type=float, help="What it cost. Needed when Prime shows no sandbox for it.")
@flags.as_json
def settle(label: str, usd: float | None, as_json: bool) -> None:
    """Delete a request's sandbox and close its claim. Work in it is lost; `resume` would collect it."""
    from autoctx.api import reading, sandboxes

    place = Workspace()
    closed = sandboxes.settle(place, reading.database(place), label, usd)
    show(as_json, closed, [f"Settled {label} at ${closed.usd or 0:.4f}. Its run may now ask for another."])

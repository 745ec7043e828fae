"""The campaign commands."""

from typing import TYPE_CHECKING, Any

from click import Group, argument, option
from click.exceptions import Exit

from autoctx.cli import flags
from autoctx.cli.output import columns, progress, show
from autoctx.cli.running import INTERRUPTED
from autoctx.core.errors import AutoctxError
from autoctx.core.workspace import Workspace

if TYPE_CHECKING:
    from autoctx.api.campaigns import CampaignPlan
    from autoctx.api.holding import Settled
    from autoctx.reports.morning import NightReport
    from autoctx.store.database import Database

campaign = Group(
    "campaign", no_args_is_help=False, help="Improve several scenarios overnight, under one budget."
)
name = argument("name", metavar="CAMPAIGN")
winner = argument("name", metavar="SCENARIO|CAMPAIGN")
more_money = option("--max-usd", type=float, help="A new total of dollars for the night.")
more_calls = option("--max-calls", type=int, help="A new total of calls for the night.")


def _open() -> tuple[Workspace, "Database"]:
    from autoctx.api import reading

    workspace = Workspace()
    return workspace, reading.database(workspace)


def _show_plan(plan: "CampaignPlan", as_json: bool, *more: str) -> None:
    lines = [f"Campaign {plan.campaign}. Each plan assumes an even share of the budget."]
    for part in plan.plans:
        lines += ["", *part.lines(), *(f"Warning: {warning}" for warning in part.warnings)]
    times = {"Next start": plan.next_start, "Deadline": plan.deadline}
    show(as_json, plan, [*lines, "", *(f"{what}: {time}" for what, time in times.items() if time), *more])


def _finish(report: "NightReport", as_json: bool) -> None:
    from autoctx.api import nights

    show(as_json, report, nights.status(_open()[1], report.night)[1].splitlines())
    if report.stop_reason == "interrupted":
        raise Exit(INTERRUPTED)
    if report.status == "failed":
        raise AutoctxError(" ".join(report.needs_a_person[1:2] or report.needs_a_person))


@campaign.command()
@argument("file")
@option("--dry-run", is_flag=True, help="Check the file, and show the plan.")
@flags.as_json
def run(file: str, dry_run: bool, as_json: bool) -> None:
    """Hold a night of the campaign in FILE now, and print its report."""
    from autoctx.api import campaigns

    if dry_run:
        return _show_plan(campaigns.plan(file), as_json)
    with progress(by_run=True) as listener:
        report = campaigns.run_campaign(file, on_event=listener)
    return _finish(report, as_json)


@campaign.command()
@argument("file")
@option("--off", is_flag=True, help="Take it off the schedule. FILE may then be the campaign's name.")
@flags.as_json
def schedule(file: str, off: bool, as_json: bool) -> None:
    """Check the campaign in FILE, and have `autoctx up` start it by its schedule."""
    if off:
        from autoctx.api import nights

        found = nights.unschedule(_open()[1], file)
        return show(as_json, {"campaign": found, "scheduled": False}, [f"{found} is no longer scheduled."])
    from autoctx.api import campaigns

    plan = campaigns.schedule(file)
    return _show_plan(
        plan, as_json, "Scheduled." if plan.up else "Scheduled. It starts only while `autoctx up` runs."
    )


@campaign.command()
@argument("name", metavar="[CAMPAIGN]", required=False)
@flags.as_json
def status(name: str | None, as_json: bool) -> None:
    """Print the report of a night, or of a campaign's latest, as it stands. Without a name, list them."""
    from autoctx.api import nights

    if name:
        report, text = nights.status(_open()[1], name)
        return show(as_json, report, text.splitlines())
    found = nights.listing(_open()[1])
    rows = [
        (n.campaign, "yes" if n.scheduled else "no", n.night or "-", n.status or "-", n.stop_reason or "")
        for n in found
    ]
    table = columns([("CAMPAIGN", "SCHEDULED", "NIGHT", "STATUS", "REASON"), *rows])
    return show(
        as_json, {"nights": found}, table if found else ["No campaign has been run or scheduled here."]
    )


@campaign.command()
@name
@flags.as_json
def stop(name: str, as_json: bool) -> None:
    """Ask a night to end once its calls in flight have finished. Its schedule stays."""
    from autoctx.api import nights

    night = nights.stop(*_open(), name)
    live = night.status == "running"
    line = (
        f"Asked {night.id} to stop. `autoctx campaign resume {night.id}` goes on."
        if live
        else f"{night.id} is {night.status}."
    )
    show(as_json, {"night": night.id, "status": night.status, "stop_requested": live}, [line])


@campaign.command()
@name
@more_money
@more_calls
@option("--max-rollouts", type=int, help="A new total of rollouts for the night.")
@option(
    "--deadline",
    metavar="06:30|2h",
    help="Default: the night's own or, once that has passed, the file's from now.",
)
@flags.as_json
def resume(name: str, as_json: bool, **changes: Any) -> None:
    """Go on with a night, or a campaign's latest. Scenarios that failed are tried again."""
    from autoctx.api import campaigns

    with progress(by_run=True) as listener:
        report = campaigns.resume_campaign(name, on_event=listener, **changes)
    _finish(report, as_json)


def _show_settled(found: list["Settled"], as_json: bool) -> None:
    promoted = [one.scenario for one in found if one.decision == "promoted"]
    show(as_json, {"promoted": promoted, "winners": found}, [one.describe() for one in found])


@campaign.command()
@winner
@option("--cancel", is_flag=True, help="Cancel an audit that is running. A required one then serves nothing.")
@more_money
@more_calls
@flags.price
@flags.as_json
def audit(name: str, cancel: bool, as_json: bool, **limits: Any) -> None:
    """Audit a held winner again, with no new trial, and serve it if nothing else holds it."""
    from autoctx.api import holding

    if cancel:
        names = holding.cancel_audit(_open()[1], name)
        line = f"Cancelled the audit of {', '.join(names)}." if names else "No audit is running."
        return show(as_json, {"cancelled": names}, [line])
    with progress() as listener:
        found = holding.audit(*_open(), name, limits, listener)
    return _show_settled(found, as_json)


@campaign.command()
@winner
@flags.as_json
def approve(name: str, as_json: bool) -> None:
    """Serve a winner that has passed its audit and waits for a person."""
    from autoctx.api import holding

    _show_settled(holding.approve(*_open(), name), as_json)


@campaign.command()
@winner
@flags.as_json
def reject(name: str, as_json: bool) -> None:
    """Drop a held winner, so that its scenario can hold trials again."""
    from autoctx.api import holding

    _show_settled(holding.reject(*_open(), name), as_json)

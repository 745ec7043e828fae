"""doctor, verify, rebuild, and scenario list and show."""

from click import command

from autoctx.cli import flags
from autoctx.cli.output import columns, show
from autoctx.core.errors import AutoctxError
from autoctx.core.text import brief, count
from autoctx.core.workspace import Workspace


@command()
@flags.as_json
def doctor(as_json: bool) -> None:
    """Say what each role resolves to and why, and check the endpoints."""
    from autoctx.api.doctor import diagnose

    found = diagnose(Workspace())
    alike: dict[str, list[str]] = {}
    for role, route in found.roles.items():
        table = columns([(f"  {name}", value, f"({route.why[name]})") for name, value in route.parts.items()])
        alike.setdefault("\n".join(table), []).append(role)
    lines = [f"{', '.join(roles)}:\n{table}" for table, roles in alike.items()]
    checks = columns([("ok" if check.ok else "FAILED", check.name, check.detail) for check in found.checks])
    show(as_json, found, [*lines, "", *checks])
    if not found.ok:
        raise AutoctxError(next(check.detail for check in found.checks if not check.ok))


@command()
@flags.as_json
def verify(as_json: bool) -> None:
    """Recompute every verdict, digest and ledger total. Exits 1 on a mismatch."""
    from autoctx.api import integrity, reading

    workspace = Workspace()
    found = integrity.verify(workspace, reading.database(workspace))
    checked = (
        f"{count(found.bundles, 'bundle')}, {count(found.trials, 'trial')} and {count(found.runs, 'ledger')}"
    )
    show(as_json, found, found.problems or [f"Checked {checked}: all agree."])
    if not found.ok:
        raise AutoctxError(f"The workspace does not agree with itself. First, {found.problems[0]}.")


@command()
@flags.as_json
def rebuild(as_json: bool) -> None:
    """Rewrite the files under runs/ and knowledge/ from the database."""
    from autoctx.api import integrity, reading

    workspace = Workspace()
    names, run_ids = integrity.rebuild(workspace, reading.database(workspace))
    line = f"Rewrote the files of {count(len(names), 'scenario')} and {count(len(run_ids), 'run')}."
    show(as_json, {"scenarios": names, "runs": run_ids}, [line])


@command("list")
@flags.as_json
def list_scenarios(as_json: bool) -> None:
    """List the built-in and saved scenarios."""
    from autoctx.api import catalogue, reading

    workspace = Workspace()
    found = catalogue.listing(reading.database(workspace), workspace)
    rows = [(entry.name, entry.family, brief(entry.description.partition(". ")[0])) for entry in found]
    show(as_json, found, columns([("NAME", "FAMILY", "DESCRIPTION"), *rows]))


@command("show")
@flags.scenario
@flags.as_json
def show_scenario(scenario: str, as_json: bool) -> None:
    """Describe one scenario."""
    from autoctx.api import catalogue, reading

    workspace = Workspace()
    found = catalogue.describe(reading.database(workspace), scenario, workspace)
    lines = [f"{found.name} ({found.family})", found.description, f"served: {found.served or 'not run yet'}"]
    for name, value in found.details.items():
        text = ", ".join(value) if isinstance(value, tuple) else str(value or "")
        lines += [f"{name}:\n{text}" if "\n" in text else f"{name}: {text}"] if text else []
    show(as_json, found, lines)

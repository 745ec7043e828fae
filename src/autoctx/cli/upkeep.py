"""doctor, verify, rebuild, backup, snapshot, and scenario list and show."""

from click import argument, command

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


@command()
@argument("file")
@flags.as_json
def backup(file: str, as_json: bool) -> None:
    """Copy the workspace into a new .tar.gz or .zip, also while runs are live."""
    from autoctx.api import copying

    made = copying.backup(file)
    held = f"{count(len(made.scenarios), 'scenario')} and {count(made.runs, 'run')}"
    unpack = "unzip" if copying.is_zip(file) else "tar -xzf"
    lines = [
        f"Wrote {made.file} ({made.bytes / 1e6:,.1f} MB), with {held}. It holds the sealed cases.",
        f"To restore it, unpack it in an empty folder with `{unpack}`, and run `autoctx rebuild` there.",
        "Your .env, data files and agent's code are not in it.",
    ]
    show(as_json, made, lines)


@command()
@argument("folder", default="snapshot")
@flags.as_json
def snapshot(folder: str, as_json: bool) -> None:
    """Write runs, attempts, trials and spend as Parquet files to query. Default: snapshot/."""
    from autoctx.api import copying

    made = copying.snapshot(folder)
    rows = [(f"{made.folder}/{table}.parquet", count(rows, "row")) for table, rows in made.rows.items()]
    show(as_json, made, columns(rows))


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

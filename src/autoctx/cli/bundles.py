"""The commands for what is served: context, apply, promote, rollback, history, live, and packages."""

import json
import os
import shlex
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from click import Choice, argument, option

import autoctx
from autoctx import api
from autoctx.cli import common
from autoctx.cli.common import app, harmless, opened, say, say_json, show
from autoctx.cli.runs import follow
from autoctx.core.text import table_lines
from autoctx.core.workspace import Workspace
from autoctx_runtime.errors import InputError

if TYPE_CHECKING:
    from autoctx.store.database import Database


from click import Group

from autoctx.cli.common import watched


def _open(scenario: str) -> tuple[Workspace, "Database", str]:
    workspace, db = opened()
    return workspace, db, api.status.name_of(db, scenario)


@app.command()
@common.scenario
@option("--draft", is_flag=True, help="The best draft, which no trial has confirmed.")
@option("--at", metavar="DATE", help="What was served at that time, or at the end of that day in UTC.")
@option("--query", default="", help="The agent's input, which picks what it is shown.")
@common.routing
@option("--topic", help="A topic's overview instead.")
@option("--entry", metavar="ID", help="One entry's full text instead.")
@option("--unit", metavar="ID", help="A user or a ticket, which a live trial may show its draft.")
@common.as_json
def context(
    scenario: str,
    draft: bool,
    at: str | None,
    query: str,
    topic: str | None,
    entry: str | None,
    unit: str | None,
    as_json: bool,
    **routing: Any,
) -> None:
    """Print the context that an agent is served. SCENARIO may also be a package from `autoctx export`."""
    from autoctx_runtime.served import context_of, tested_context, untested
    from autoctx_runtime.view import Query

    if draft and at:
        raise InputError("Give --draft or --at, not both.")
    if unit is not None and (draft or at):
        raise InputError("--unit is for what is served now, so leave out --draft and --at.")
    workspace, db, name = _open(scenario)
    if unit is not None:
        chosen = api.context.context_for(workspace, name, Query.read(query, **routing), topic, entry, unit)
        served = chosen.source or chosen.shown
    elif name.lower().endswith(".json") and not (draft or at):
        served = api.context.served_file(workspace, name)
    else:
        served = (
            api.bundles.served_at(db, name, at)
            if at
            else api.bundles.bundle_of(workspace, db, name, "served")
        )
    whole, asked = (
        api.bundles.bundle_of(workspace, db, name, "draft") if draft else served,
        Query.read(query, **routing),
    )
    found = (context_of if draft else tested_context)(whole, asked, topic, entry)
    unconfirmed = whole != served
    for reason in untested(whole, asked, topic, entry):
        print(f"This is only a sample to read. {reason}", file=sys.stderr)
    if as_json:
        fields = {
            "context": str(found),
            "messages": found.messages,
            "schema": found.schema,
            "strategy": found.strategy,
            "prompts": found.prompts,
            "model": found.model,
        }
        return say_json({"scenario": name, "digest": found.digest, "unconfirmed": unconfirmed} | fields)
    if unconfirmed or not whole.components:
        print("This draft is unconfirmed." if unconfirmed else "Nothing is served yet.", file=sys.stderr)
    if found.model:
        say([f"This is for the model {found.model}, which your agent has to call."], sys.stderr)
    print(harmless(str(found)) if sys.stdout.isatty() else found, end="")
    return None


@app.command()
@common.scenario
@option("--draft", is_flag=True, help="The best draft's prompts, which no trial has confirmed.")
@option("--dry-run", is_flag=True, help="Only show the diff.")
@common.as_json
def apply(scenario: str, as_json: bool, **options: bool) -> None:
    """Write the served prompts into their files, and show the diff."""
    done = autoctx.apply(scenario, draft=options["draft"], dry_run=options["dry_run"])
    show(as_json, done, done.lines())


@app.command()
@common.scenario
@common.bundle("draft")
@option("--force", is_flag=True, help="Serve it without proof, and record that.")
@common.limits
@common.as_json
def promote(scenario: str, bundle: str, force: bool, as_json: bool, **limits: Any) -> None:
    """Put the draft through the promotion gate, and serve it if it wins."""
    if force:
        found = autoctx.promote(scenario, bundle=bundle, force=True)
        return show(as_json, asdict(found) | {"promoted": True, "forced": True}, found.lines())
    return follow(autoctx.promote, scenario, as_json=as_json, bundle=bundle, **limits)


@app.command()
@common.scenario
@common.as_json
def rollback(scenario: str, as_json: bool) -> None:
    """Serve what was served before the last promotion."""
    found = autoctx.rollback(scenario)
    show(as_json, found, found.lines())


@app.command()
@common.scenario
@common.as_json
def history(scenario: str, as_json: bool) -> None:
    """List what a scenario has served, and every trial."""
    found = api.promotion.history(*_open(scenario)[1:])
    show(as_json, found, [*found.lines(), *table_lines([[*row.values()] for row in found.table()])])


@app.command()
@argument("run_id", metavar="RUN", required=False)
@option("--scenario", "-s", help="What this scenario serves now. With RUN, what it served when that ended.")
@option("--draft", is_flag=True, help="The best draft, which no trial has confirmed.")
@option(
    "--format",
    type=Choice(["json", "skill", "pi-package", "agents-md"]),
    default="json",
    help="Default: json.",
)
@option("--output", "-o", metavar="PATH", help="Default: stdout, skills/NAME, NAME-pi-package or AGENTS.md.")
@option("--by-query", is_flag=True, help="For a bundle that loads by query: tell the agent to ask for it.")
@common.as_json
def export(as_json: bool, **options: Any) -> None:
    """Write what a scenario has learned, for other agents or another workspace."""
    done = autoctx.export(**options)
    say((f"Warning: {warning}" for warning in done.warnings), sys.stderr)
    if as_json:
        say_json(json.loads(done.package.to_json()) | ({"path": done.path} if done.path else {}))
    elif done.path is None:
        print(json.dumps(json.loads(done.package.to_json()), indent=2))
    else:
        install = f"Use it: pi install {shlex.quote(os.path.join(os.curdir, done.path))}"  # noqa: PTH118
        say([f"Wrote {done.path}.", *[install] * (options["format"] == "pi-package")])


@app.command("import-package")
@argument("package", metavar="FILE")
@option("--scenario", "-s", help="The scenario to take it. Default: the package's own.")
@option(
    "--conflict",
    type=Choice(["merge", "overwrite", "skip"]),
    default="merge",
    help="Where there is a draft: add to it (default), replace what it has learned, or do nothing.",
)
@common.as_json
def import_package(package: str, as_json: bool, **options: Any) -> None:
    """Take a package, a skill, a Pi package or an AGENTS.md into the draft. A trial decides on serving it."""
    done = autoctx.import_package(package, **options)
    show(as_json, done, done.lines())


live = Group("live", no_args_is_help=False, help="Try the draft on a share of real traffic.")
app.add_command(live)
scenario = argument("scenario", required=False)


@live.command()
@common.scenario
@option("--share", default=0.1, help="The draft's part of the units, up to 0.5. Default: 0.1.")
@common.bundle("draft")
@option("--approval", is_flag=True, help="A winner waits for `campaign approve`.")
@common.limits
@common.as_json
def start(scenario: str, as_json: bool, **options: Any) -> None:
    """Check the draft, and serve it to a share of units until their outcomes decide."""
    found = watched(autoctx.live_start, scenario, **options)
    show(as_json, found, found.lines())


@live.command()
@scenario
@common.as_json
def status(scenario: str | None, as_json: bool) -> None:
    """Show how a scenario's latest live trial stands."""
    found = autoctx.live_status(scenario)
    show(as_json, found, found.lines())


@live.command()
@scenario
@common.as_json
def stop(scenario: str | None, as_json: bool) -> None:
    """End a live trial, so that every unit gets the served bundle."""
    found = autoctx.live_stop(scenario)
    show(as_json, found, found.lines())

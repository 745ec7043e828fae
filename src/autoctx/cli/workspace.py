"""A workspace's commands: doctor, warm, verify, rebuild, backup, snapshot, forget, sandboxes and serve."""

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from click import Choice, IntRange, argument, option

import autoctx
from autoctx import api
from autoctx.cli import common
from autoctx.cli.common import app, opened, show
from autoctx.core.text import table_lines
from autoctx.core.workspace import Workspace
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import count

if TYPE_CHECKING:
    from autoctx.api.doctor import Diagnosis
    from autoctx.serve.guard import Token


def _routes_in_full(found: "Diagnosis") -> list[str]:
    alike: dict[str, list[str]] = {}
    for role, route in found.roles.items():
        parts = [(f"  {name}", value, f"({route.why[name]})") for name, value in route.parts.items()]
        alike.setdefault("\n".join(table_lines(parts)), []).append(role)
    return [f"{', '.join(roles)}:\n{table}" for table, roles in alike.items()]


def _routes_in_brief(found: "Diagnosis") -> list[str]:
    """Give a line for each model, and then the variables that had a say."""
    alike: dict[tuple[str, str], list[str]] = {}
    for role, route in found.roles.items():
        parts = route.parts
        where = f" on {parts['provider']}, {parts['hosting']}" if "model" in parts else ", so no model"
        origin = route.why.get("model") or route.why["provider"]
        alike.setdefault((parts.get("model", parts["provider"]) + where, origin), []).append(role)
    lines = [f"{', '.join(roles)}: {model} ({origin})" for (model, origin), roles in alike.items()]
    origins = {origin for route in found.roles.values() for origin in route.why.values()}
    others = sorted(one for one in origins - {origin for _, origin in alike} if one[0].isupper())
    return lines + [f"Also read: {', '.join(others)}"] * bool(others)


@app.command()
@option("--verbose", is_flag=True, help="Show every check, and where each setting of each role comes from.")
@common.as_json
def doctor(verbose: bool, as_json: bool) -> None:
    """Say which model each role gets, and check the keys, the endpoints and the install."""
    found = api.doctor.diagnose(Workspace())
    quiet = [check for check in found.checks if check.ok and check.routine and not verbose]
    rows = [("ok" if one.ok else "FAILED", one.name, one.detail) for one in found.checks if one not in quiet]
    rows += [("ok", "the install", f"{count(len(quiet), 'check')}; --verbose lists them")] * bool(quiet)
    lines = [*(_routes_in_full if verbose else _routes_in_brief)(found), "", *table_lines(rows)]
    show(as_json, found, lines)
    if not found.ok:
        raise AutoctxError(next(check.detail for check in found.checks if not check.ok))


@app.command()
@option("--stop", is_flag=True, help="End it now. Runs go on, and the next one starts it again.")
@common.as_json
def warm(stop: bool, as_json: bool) -> None:
    """Show the background process that keeps Prefect loaded, so that runs start quickly."""
    from autoctx.orchestration.warm import running

    found = running(os.environ, stop=stop)
    lines = [f"Stopped process {one.pid}." if stop else one.describe() for one in found]
    as_data = {"stopped": stop, "processes": [asdict(one) for one in found]}
    show(as_json, as_data, lines or ["No process is warm. The next run starts one."])


@app.command()
@common.as_json
def verify(as_json: bool) -> None:
    """Recompute every verdict, digest and ledger total. Exits 1 on a mismatch."""
    found = api.workspace.verify(*opened())
    checked = (
        f"{count(found.bundles, 'bundle')}, {count(found.trials, 'trial')} and {count(found.runs, 'ledger')}"
    )
    show(as_json, found, found.problems or [f"Checked {checked}: all agree."])
    if not found.ok:
        raise AutoctxError(f"The workspace does not agree with itself. First, {found.problems[0]}.")


@app.command()
@common.as_json
def rebuild(as_json: bool) -> None:
    """Rewrite the files under runs/ and knowledge/ from the database."""
    names, run_ids = api.workspace.rebuild(*opened())
    line = f"Rewrote the files of {count(len(names), 'scenario')} and {count(len(run_ids), 'run')}."
    show(as_json, {"scenarios": names, "runs": run_ids}, [line])


@app.command()
@argument("file")
@common.as_json
def backup(file: str, as_json: bool) -> None:
    """Copy the workspace into a new .tar.gz or .zip, also while runs are live."""
    made = autoctx.backup(file)
    held = f"{count(len(made.scenarios), 'scenario')} and {count(made.runs, 'run')}"
    unpack = "unzip" if api.backups.is_zip(file) else "tar -xzf"
    lines = [
        f"Wrote {made.file} ({made.bytes / 1e6:,.1f} MB), with {held}. It holds the sealed cases.",
        f"To restore it, unpack it in an empty folder with `{unpack}`, and run `autoctx rebuild` there.",
        "Your .env, data files and agent's code are not in it.",
    ]
    show(as_json, made, lines)


@app.command()
@argument("folder", default="snapshot")
@common.as_json
def snapshot(folder: str, as_json: bool) -> None:
    """Write runs, attempts, trials and spend as Parquet files to query. Default: snapshot/."""
    made = autoctx.snapshot(folder)
    rows = [(f"{made.folder}/{table}.parquet", count(rows, "row")) for table, rows in made.rows.items()]
    show(as_json, made, table_lines(rows))


@app.command()
@common.scenario
@option("--input", metavar="TEXT", help="The row with this input.")
@option("--matching", metavar="TEXT", help="Every row that holds this text, such as an e-mail address.")
@option("--missing", is_flag=True, help="Every row that is no longer in the data file.")
@option("--dry-run", is_flag=True, help="Only count the rows.")
@common.as_json
def forget(scenario: str, as_json: bool, **options: Any) -> None:
    """Erase rows from what is served, the drafts, the history and the files. It cannot be undone."""
    done = autoctx.forget(scenario, **options)
    show(as_json, done, done.lines())


@app.group(no_args_is_help=False)
def sandboxes() -> None:
    """List the requests for paid sandboxes, and settle one that stays in doubt."""


@sandboxes.command("list")
@common.as_json
def list_requests(as_json: bool) -> None:
    """Say how each request stands, and what it cost."""
    found = api.workspace.listing(opened()[1])
    rows = [
        (r.label, r.run_id, r.state, "-" if r.usd is None else f"${r.usd:.4f}", r.fault or "") for r in found
    ]
    lines = (
        table_lines([("LABEL", "RUN", "STATE", "COST", "FAULT"), *rows]) if rows else ["None was asked for."]
    )
    show(as_json, found, lines)


@sandboxes.command()
@argument("label")
@option("--usd", type=float, help="What it cost. Needed when Prime shows no sandbox for it.")
@common.as_json
def settle(label: str, usd: float | None, as_json: bool) -> None:
    """Delete a request's sandbox and close its claim. Work in it is lost; `resume` would collect it."""
    closed = api.workspace.settle(*opened(), label, usd)
    show(as_json, closed, [f"Settled {label} at ${closed.usd or 0:.4f}. Its run may now ask for another."])


MCP_PORT = 8765


@app.group(no_args_is_help=False)
def serve() -> None:
    """Serve the web page, or MCP."""


@serve.command()
@option("--transport", type=Choice(["stdio", "http"]), default="stdio", help="Default: stdio.")
@option("--host", help="With http. Default: 127.0.0.1. Any other needs AUTOCONTEXT_SERVE_TOKEN.")
@option("--port", type=IntRange(0, 65535), help=f"With http. Default: {MCP_PORT}. 0 takes any free one.")
@option("--tools", type=Choice(["all", "core"]), default="all", help="core offers ten. Default: all.")
@option("--workspace", metavar="FOLDER", help="Default: the current folder.")
@option("--max-usd", type=float, help="For all that callers start in 24 hours. With no cap given, 5.")
@option("--max-calls", type=int, help="For all that callers start.")
@option("--max-rollouts", type=int, help="For all that callers start.")
@common.as_json
def mcp(
    transport: str,
    host: str | None,
    port: int | None,
    tools: str,
    workspace: str | None,
    as_json: bool,
    **limits: float | None,
) -> None:
    """Serve this workspace to agents over MCP."""
    if transport == "stdio" and (host or port is not None):
        raise InputError("--host and --port go with --transport http.")
    from autoctx.core.model import Caps
    from autoctx.core.options import Limits, checked
    from autoctx.serve import guard
    from autoctx.serve.mcp import Server

    ws, given = Workspace(workspace), any(limit is not None for limit in limits.values())
    server = Server(
        ws.root,
        Caps().updated(checked(Limits, limits)) if given else api.server_limits.DEFAULT,
        core=tools == "core",
    )
    if transport == "stdio":
        return server.run()

    token = guard.token_for(ws.settings)

    def ready(url: str) -> None:
        link = token.link(f"{url}/mcp")
        show(as_json, {"url": link, "token": token.shown}, [f"MCP is at {link}", "Ctrl-C stops it."])

    port = MCP_PORT if port is None else port
    return guard.run(server.http_app(), ws.settings, token, host or "127.0.0.1", port, ready)


app.add_command(mcp, "mcp-serve")

PORT = 8000


def announcement(token: "Token", url: str) -> str:
    asks = ", and asks for AUTOCONTEXT_SERVE_TOKEN" if token.chosen else ""
    return f"The web page is at {token.link(f'{url}/')}{asks}"


@serve.command()
@option(
    "--host",
    default="127.0.0.1",
    help="Default: 127.0.0.1. Beyond loopback it needs AUTOCONTEXT_SERVE_TOKEN.",
)
@option("--port", type=IntRange(0, 65535), default=PORT, help=f"Default: {PORT}. 0 takes any free one.")
@common.as_json
def http(host: str, port: int, as_json: bool) -> None:
    """Serve the web page and its JSON API, until Ctrl-C."""
    from autoctx.serve import guard
    from autoctx.serve.http import run

    workspace = Workspace()
    token = guard.token_for(workspace.settings)

    def ready(url: str) -> None:
        urls = {"url": url, "openapi_url": f"{url}/openapi.json", "link": token.link(f"{url}/")}
        show(as_json, urls | {"token": token.shown}, [announcement(token, url)])

    run(workspace, token, host, port, ready)

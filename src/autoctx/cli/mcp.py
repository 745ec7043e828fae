"""serve mcp."""

from click import Choice, IntRange, command, option

from autoctx.cli import flags
from autoctx.cli.output import show
from autoctx.core.errors import InputError
from autoctx.core.workspace import Workspace

PORT = 8765


@command()
@option("--transport", type=Choice(["stdio", "http"]), default="stdio", help="Default: stdio.")
@option("--host", help="With http. Default: 127.0.0.1. Any other needs AUTOCONTEXT_SERVE_TOKEN.")
@option("--port", type=IntRange(0, 65535), help=f"With http. Default: {PORT}. 0 takes any free one.")
@option("--tools", type=Choice(["all", "core"]), default="all", help="core offers ten. Default: all.")
@option("--workspace", metavar="FOLDER", help="Default: the current folder.")
@option("--max-usd", type=float, help="For all that callers start. With no cap given, 5.")
@option("--max-calls", type=int, help="For all that callers start.")
@option("--max-rollouts", type=int, help="For all that callers start.")
@flags.as_json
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
    from autoctx.api.purse import DEFAULT
    from autoctx.launch.options import Limits, checked
    from autoctx.serve import guard
    from autoctx.serve.mcp.server import Server

    place, given = Workspace(workspace), any(limit is not None for limit in limits.values())
    server = Server(place.root, checked(Limits, limits).caps() if given else DEFAULT, core=tools == "core")
    if transport == "stdio":
        return server.run()

    def ready(url: str) -> None:
        show(as_json, {"url": f"{url}/mcp"}, [f"MCP is at {url}/mcp. Ctrl-C stops it."])

    return guard.run(
        server.http_app(), place.settings, host or "127.0.0.1", PORT if port is None else port, ready
    )

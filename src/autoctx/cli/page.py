"""serve http."""

from click import IntRange, command, option

from autoctx.cli import flags
from autoctx.cli.output import show
from autoctx.core.workspace import Workspace

PORT = 8000


def announcement(place: Workspace, url: str) -> str:
    from autoctx.serve import guard

    return f"The web page is at {url}" + (
        f", and asks for {guard.TOKEN}" if guard.token_of(place.settings) else ""
    )


@command()
@option(
    "--host",
    default="127.0.0.1",
    help="Default: 127.0.0.1. Beyond loopback it needs AUTOCONTEXT_SERVE_TOKEN.",
)
@option("--port", type=IntRange(0, 65535), default=PORT, help=f"Default: {PORT}. 0 takes any free one.")
@flags.as_json
def http(host: str, port: int, as_json: bool) -> None:
    """Serve the web page and its JSON API, until Ctrl-C."""
    from autoctx.serve.web import app

    place = Workspace()

    def ready(url: str) -> None:
        show(as_json, {"url": url, "openapi_url": f"{url}/openapi.json"}, [announcement(place, url)])

    app.run(place, host, port, ready)

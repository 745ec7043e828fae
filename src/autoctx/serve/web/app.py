"""The web page and its API as one ASGI app, behind the guard."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.middleware.base import RequestResponseEndpoint
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from autoctx.core import limits
from autoctx.core.errors import AutoctxError, InputError, explained
from autoctx.core.workspace import Workspace
from autoctx.serve import guard
from autoctx.serve.web.assets import assets, media_type
from autoctx.serve.web.desk import Desk
from autoctx.serve.web.polling import Polling
from autoctx.serve.web.routes import router

HEADERS = {
    # Trusted Types with no policy make the browser refuse every way from a string to markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
ABOUT = "What the web page reads and does. No route gives a sealed case, its feedback or its score."


def create_app(place: Workspace) -> FastAPI:
    app = FastAPI(
        title="autoctx", version=version("autoctx"), description=ABOUT, docs_url=None, redoc_url=None
    )
    app.state.desk = Desk(place)
    app.include_router(router)
    for path, name in _files().items():
        app.add_route(path, _sender(name), include_in_schema=False)
    for kind in (AutoctxError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _problem)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=limits.PACKAGE)
    app.middleware("http")(Polling(app.state.desk.footprint))
    app.middleware("http")(_hardened)
    return app


def run(place: Workspace, host: str, port: int, ready: Callable[[str], None]) -> None:
    guard.run(create_app(place), place.settings, host, port, ready, public=_files())


def beside(place: Workspace, port: int) -> AbstractContextManager[str]:
    """Serves on loopback while `up` does its own work, and yields the page's address."""
    app = create_app(place)
    return guard.serving(app, place.settings, "127.0.0.1", port, public=_files(), port_flag="--web-port")


def _files() -> dict[str, str]:
    return {"/" if name == "index.html" else f"/static/{name}": name for name in assets()}


def _sender(name: str) -> Callable[[Request], Response]:
    return lambda _: Response(assets()[name], media_type=media_type(name))


async def _hardened(request: Request, answer: RequestResponseEndpoint) -> Response:
    response = await answer(request)
    response.headers.update(HEADERS)
    return response


def _problem(request: Request, error: Exception) -> Response:
    status, text, headers = 500, explained(error), dict(HEADERS)
    if isinstance(error, InputError):
        status = 404 if request.method == "GET" else 400
    elif isinstance(error, RequestValidationError):
        faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        status, text = 422, f"{faults}. /openapi.json describes each request."
    elif isinstance(error, HTTPException):
        status, text = error.status_code, f"{error.detail}. /openapi.json lists the routes."
        headers |= error.headers or {}
    return JSONResponse({"error": text}, status, headers)

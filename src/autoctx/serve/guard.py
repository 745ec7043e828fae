"""How both servers listen: behind a token, by default on loopback, and only to their own names and pages."""

import hmac
import re
import signal
import socket
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

import uvicorn
from starlette.datastructures import Headers, QueryParams
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from autoctx.core import known
from autoctx.core.settings import PREFIX, Settings
from autoctx.core.workspace import new_secret
from autoctx.executors.process import in_background, listening
from autoctx_runtime.errors import AutoctxError, InputError

TOKEN, HOSTS = PREFIX + known.SERVE_TOKEN.name, PREFIX + known.SERVE_HOSTS.name
MAKE_ONE = "`openssl rand -hex 16` makes one"
GRACE_SECONDS = 5
AUTHORITY = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::\d{1,5})?")


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


@dataclass(frozen=True)
class Token:
    value: str
    chosen: bool
    """The user set it. Otherwise it was made for this start, and only the printed link tells it."""

    @property
    def shown(self) -> str | None:
        return None if self.chosen else self.value

    def link(self, url: str) -> str:
        return url if self.chosen else f"{url}?token={self.value}"


@dataclass(frozen=True)
class Guard:
    """ASGI middleware. It ignores the port in Host, so that a forwarded port works."""

    app: ASGIApp
    token: Token
    names: frozenset[str]
    public: Collection[str] = ()
    """Paths that hold no data, which a browser has to load before it can ask for the token."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            fix = f"Use its address, or list the name in {HOSTS} and set {TOKEN}."
            return JSONResponse({"error": f"This server does not answer to the name {host!r}. {fix}"}, 421)
        if any(o.lower() not in (f"http://{host}", f"https://{host}") for o in headers.getlist("origin")):
            error = "A page from another origin may not use this server."
            error += " Behind a proxy, have that pass the Host header on."
            return JSONResponse({"error": error}, 403)
        if scope["path"] not in self.public and not self._is_authorised(headers, scope["query_string"]):
            which = TOKEN if self.token.chosen else "the one in the link that the server printed"
            error = f"The token is missing or wrong. Send {which} as `Authorization: Bearer TOKEN`."
            return JSONResponse({"error": error}, 401, {"WWW-Authenticate": "Bearer"})
        return None

    def _is_ours(self, host: str) -> bool:
        """Return whether a Host header names this server.

        Another site can point a name of its own at this server, but it cannot pose as an address.
        """
        if not (parts := AUTHORITY.fullmatch(host)):
            return False
        name = parts["v6"] or parts["name"]
        address = _address(name)
        return address.is_loopback or self.token.chosen if address else name in self.names

    def _is_authorised(self, headers: Headers, query: bytes) -> bool:
        """Return whether a request has the token.

        No cookie stands for the token, since a browser sends its cookies to every port of a machine.
        """
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        given = bearer.strip() if scheme.lower() == "bearer" else QueryParams(query).get("token", "")
        return hmac.compare_digest(given.encode(), self.token.value.encode())


def token_for(settings: Settings) -> Token:
    """Return the user's own token, or else a new one."""
    found = settings.variable(TOKEN)
    if found and not re.fullmatch(r"[!-~]{16,}", found.value):
        raise InputError(f"{found.origin} must be 16 or more ASCII characters with no spaces; {MAKE_ONE}.")
    return Token(found.value if found else new_secret(), chosen=found is not None)


def _names(settings: Settings, host: str, token: Token) -> frozenset[str]:
    listed = settings.variable(HOSTS)
    if not token.chosen:
        if listed:
            raise InputError(f"{listed.origin} lets other machines in, so set {TOKEN} too; {MAKE_ONE}.")
        return frozenset({"localhost"})
    names = ["localhost", host, socket.gethostname(), *(listed.value.split(",") if listed else ())]
    return frozenset(name.strip().lower() for name in names)


def _listen(host: str, port: int, token: Token, port_flag: str) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host {host!r} is no address or known name. The default is 127.0.0.1.") from error
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not token.chosen and not ip_address(address[0]).is_loopback:
        raise InputError(
            f"Other machines can reach {host}, so it needs a token of your own. Set {TOKEN} "
            f"({MAKE_ONE}), or leave out --host."
        )
    try:
        return listening(address[:2], family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port} of {host}: the port is in use or not allowed, or the address is "
            f"not this machine's. Choose another with {port_flag}."
        ) from error


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False}
        super().__init__(
            uvicorn.Config(
                app, interface="asgi3", ws="none", timeout_graceful_shutdown=GRACE_SECONDS, **quiet
            )
        )
        self.listening: Future[None] = Future()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.listening.set_result(None)


@contextmanager
def serving(
    app: ASGIApp,
    settings: Settings,
    token: Token,
    host: str,
    port: int,
    *,
    public: Collection[str] = (),
    port_flag: str = "--port",
) -> Iterator[str]:
    """Serves from a thread of its own, and yields the base URL. Port 0 takes a free one."""
    server = _Server(Guard(app, token, _names(settings, host, token), public))
    with _listen(host, port, token, port_flag) as listener:
        url, ended = _url(listener), in_background(lambda: server.run([listener]))
        try:
            wait([server.listening, ended], return_when=FIRST_COMPLETED)
            if not server.started:
                raise AutoctxError("The server could not start; the lines above say why.")
            yield url
        finally:
            server.should_exit = True
            wait([ended])


def run(
    app: ASGIApp,
    settings: Settings,
    token: Token,
    host: str,
    port: int,
    ready: Callable[[str], None],
    *,
    public: Collection[str] = (),
) -> None:
    """Serve until Ctrl-C or SIGTERM. `ready` gets the base URL once requests are answered."""
    asked = threading.Event()
    with serving(app, settings, token, host, port, public=public) as url:
        before = {n: signal.signal(n, lambda *_: asked.set()) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            ready(url)
            asked.wait()
        finally:  # so that a second signal does not wait for requests in flight
            for number, handler in before.items():
                signal.signal(number, handler)

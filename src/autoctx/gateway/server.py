"""The gateway's HTTP server, which passes a request on to its service and the reply back as it arrives.

It listens on loopback. A request's path begins with a secret, which says whose it is, and then the number of
one of the services that the run began with. Nothing in a request can name another destination.
"""

import secrets
import socket
import socketserver
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import h11

from autoctx.core.settings import Settings
from autoctx.executors.process import in_background, proxy_bypass
from autoctx.executors.redirect import redirecting
from autoctx.gateway.apis import CHAT
from autoctx.providers.routing import VENDORS

if TYPE_CHECKING:
    import httpx2

import json
import time
from contextlib import closing
from dataclasses import field

from autoctx.core.text import brief, storable
from autoctx.gateway.apis import LAST_EVENT
from autoctx.ledger.models import TIMEOUT
from autoctx.providers.routing import endpoint_of
from autoctx_runtime.secrets import MARK, scrub_error

VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
}
"""The SDK's own comes first. LangChain and LiteLLM read the others before it."""
NOT_PASSED = {"connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer"}
NOT_PASSED |= {"transfer-encoding", "upgrade", "host", "content-length", "expect", "accept-encoding"}
Headers = Sequence[tuple[bytes, bytes]]


@dataclass(frozen=True)
class Service:
    variable: str
    url: str
    assumed: bool
    """The variable is not set, so this is the vendor's own address."""
    in_use: bool
    """The user has set its address or its key."""

    @cached_property
    def origin(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}"


def services_of(settings: Settings) -> list[Service]:
    found = []
    for name, variables in VARIABLES.items():
        vendor, given = VENDORS[name], {one: settings.variable(one) for one in variables}
        named = [Service(one, url.value, False, True) for one, url in given.items() if url]
        found += [service for service in named if service.url.startswith(("http://", "https://"))]
        if not named:
            has_key = settings.variable(vendor.key_variable or "") is not None
            found.append(Service(variables[0], vendor.base_url or "", True, has_key))
    return found


class Exchange:
    """One request of the agent's, and the way back to it. An agent that has hung up is not an error."""

    def __init__(
        self,
        connection: "_Connection",
        service: Service,
        method: str,
        target: str,
        headers: Headers,
        body: bytes,
    ) -> None:
        self.service, self.method, self.target, self.body = service, method, target, body
        self.path, self.headers = target.partition("?")[0], _passed(headers)
        self._connection, self.begun = connection, False

    def begin(self, status: int, headers: Headers, length: int | None = None) -> None:
        sized = [] if length is None else [(b"content-length", str(length).encode())]
        kept = [header for header in _passed(headers) if header[0].lower() != b"content-encoding"]
        self.begun = True
        self._connection.send(h11.Response(status_code=status, headers=[*kept, *sized]))

    def write(self, data: bytes) -> None:
        if data:
            self._connection.send(h11.Data(data=data))

    def end(self) -> None:
        """End the reply. Without this the connection is dropped, as a service's that broke off would be."""
        self._connection.send(h11.EndOfMessage())

    def reply(self, status: int, headers: Headers, body: bytes) -> None:
        self.begin(status, headers, len(body))
        self.write(body)
        self.end()


def _passed(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.decode().lower() not in NOT_PASSED]


Handler = Callable[[Exchange], None]


class Entrance:
    """A secret address. A worker that lives through many rollouts keeps one, whose handler changes."""

    def __init__(self, gateway: "Gateway", handler: Handler) -> None:
        self.secret, self.handler, self._gateway = secrets.token_urlsafe(18), handler, gateway
        self.answered = False

    def _address(self, number: int, url: str) -> str:
        rest = url.removeprefix(self._gateway.services[number].origin)
        return f"http://127.0.0.1:{self._gateway.port}/{self.secret}/{number}{rest}"

    @property
    def environ(self) -> dict[str, str]:
        """The variables that send a program's calls here."""
        used = [(number, one) for number, one in enumerate(self._gateway.services) if one.in_use]
        found = {service.variable: self._address(number, service.url) for number, service in used}
        return found and found | proxy_bypass(self._gateway.environ)

    def redirected(self, url: str) -> str | None:
        """Return the address to use for `url`, or None if it is none of the services'.

        A thread that the agent started for an answer may outlive it, and is then left alone. One that hangs
        is not.
        """
        for number, service in enumerate(self._gateway.services):
            if url.startswith(service.url.rstrip("/") + "/"):
                self._gateway.missed_calls |= self.answered and bool(CHAT.search(url.partition("?")[0]))
                return None if self.answered else self._address(number, url)
        return None

    def close(self) -> None:
        self._gateway.entrances.pop(self.secret, None)


class Gateway:
    """Listens only once an address is asked for, since many agents call no model."""

    def __init__(self, services: Iterable[Service], environ: Mapping[str, str]) -> None:
        self.services, self.environ = list(services), environ
        self.entrances: dict[str, Entrance] = {}
        self.missed_calls = False
        """A function's thread has called a model after its rollout had ended."""
        self._lock = threading.Lock()
        self._server: _Server | None = None
        self._client: httpx2.Client | None = None

    def entrance(self, handler: Handler) -> Entrance:
        entrance = Entrance(self, handler)
        self.entrances[entrance.secret] = entrance
        return entrance

    @property
    def port(self) -> int:
        with self._lock:
            if self._server is None:
                self._server = server = _Server(("127.0.0.1", 0), _Connection)
                server.gateway = self
                # An agent's thread may be the first to ask, and would pass its own redirection on.
                with redirecting(None):
                    in_background(server.serve_forever)
            return self._server.server_address[1]

    def forward(self, exchange: Exchange, body: bytes, seconds: float) -> "httpx2.Response":
        """Send a request on with the agent's own headers, and return the reply before its body is read."""
        import httpx2

        with self._lock:
            self._client = self._client or httpx2.Client(limits=httpx2.Limits(max_connections=None))
        request = httpx2.Request(
            exchange.method,
            exchange.service.origin + exchange.target,
            headers=[*exchange.headers, (b"accept-encoding", b"identity")],
            content=body,
            extensions={"timeout": httpx2.Timeout(seconds).as_dict()},
        )
        return self._client.send(request, stream=True)

    def close(self) -> None:
        self.entrances.clear()
        if server := self._server:
            in_background(server.shutdown).add_done_callback(lambda _: server.server_close())
        if self._client:
            self._client.close()


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads, block_on_close, request_queue_size = True, False, 1024
    gateway: Gateway


class _Connection(socketserver.BaseRequestHandler):
    server: _Server

    def handle(self) -> None:
        self._http, self._gone = h11.Connection(h11.SERVER), False
        with suppress(OSError, h11.ProtocolError):
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self._gone and isinstance(request := self._next(), h11.Request):
                self._serve(request)
                self._http.start_next_cycle()

    def _next(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            if self._http.they_are_waiting_for_100_continue:
                self.send(h11.InformationalResponse(status_code=100, headers=[]))
            self._http.receive_data(self.request.recv(1 << 16))
        return event

    def _serve(self, request: h11.Request) -> None:
        gateway, (_, secret, number, rest) = (
            self.server.gateway,
            (request.target.decode().split("/", 3) + [""] * 3)[:4],
        )
        services = {str(at): service for at, service in enumerate(gateway.services)}
        if (entrance := gateway.entrances.get(secret)) is None or number not in services:
            self.send(
                h11.Response(status_code=404, headers=[("connection", "close"), ("content-length", "0")])
            )
            return
        chunks = []
        while isinstance(event := self._next(), h11.Data):
            chunks.append(event.data)
        method, headers = request.method.decode(), request.headers.raw_items()
        entrance.handler(Exchange(self, services[number], method, f"/{rest}", headers, b"".join(chunks)))

    def send(self, event: h11.Event) -> None:
        try:
            if not self._gone:
                self.request.sendall(self._http.send(event) or b"")
        except (OSError, h11.ProtocolError):
            self._gone = True


KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key")
SHORTEST_KEY = 12
"""A shorter one is a word that stands in for a key, such as `ollama`."""
NOT_THE_CLIENTS = (
    ". The gateway does not use your client's certificates or proxy: set SSL_CERT_FILE or HTTPS_PROXY, "
    "or give --no-gateway"
)
REFUSAL_SECONDS = 0.5
"""So that an agent which tries for ever does not take a core."""


@dataclass(frozen=True)
class Relayed:
    status: int | None
    """None if the service gave none."""
    finish: Callable[[], None]
    """Gives the agent the end of the reply. Until then it cannot go on, so the call is committed first."""
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    broken: str = ""
    """Why the connection failed, if it did."""
    sent: bool = True

    @property
    def may_be_billed(self) -> bool:
        return self.sent and self.status in (None, 200)

    @property
    def fault(self) -> str:
        if self.broken or self.status == 200:
            return self.broken
        return f"HTTP {self.status}: {self.body[:2000].decode(errors='replace')}"


def is_stream(content_type: str) -> bool:
    return "event-stream" in content_type


def relay(gateway: Gateway, exchange: Exchange, body: bytes, seconds: float = TIMEOUT) -> Relayed:
    """Send a request on. A reply is read to its end even if the agent hangs up, since it is paid for."""
    import httpx2

    chunks, held, status = list[bytes](), b"", None
    try:
        with closing(gateway.forward(exchange, body, max(seconds, 0.001))) as reply:
            status, headers = reply.status_code, reply.headers
            if not is_stream(headers.get("content-type", "")):
                whole = reply.read()
                return Relayed(
                    status, lambda: exchange.reply(reply.status_code, headers.raw, whole), whole, headers
                )
            exchange.begin(status, headers.raw)
            for chunk in reply.iter_bytes():
                chunks.append(chunk)
                exchange.write(held)
                held = chunk if LAST_EVENT.search(chunk) else b""
                exchange.write(b"" if held else chunk)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = (
            f"the connection to {endpoint_of(exchange.service.url)} failed: {type(error).__name__} {error}"
        )
        unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.InvalidURL)
        cause += NOT_THE_CLIENTS * unsent
        # Left without an end, the agent's connection is dropped, as the service's was.
        return Relayed(status, lambda: exchange.write(held), broken=cause, sent=not unsent)

    def finish() -> None:
        exchange.write(held)
        exchange.end()

    return Relayed(status, finish, b"".join(chunks), headers)


def refuse(exchange: Exchange) -> None:
    """Answer a call that may not be made, with a status that no SDK tries again."""
    time.sleep(REFUSAL_SECONDS)
    error = {"type": "invalid_request_error", "message": "autoctx has ended this attempt."}
    headers = [(b"content-type", b"application/json"), (b"x-should-retry", b"false")]
    exchange.reply(400, headers, json.dumps({"type": "error", "error": error}).encode())


def without_keys(exchange: Exchange, text: str) -> str:
    """Strike out the key that a request carried. A service may quote it, and no variable need hold it."""
    given = (value.decode("latin-1") for name, value in exchange.headers if name.lower() in KEY_HEADERS)
    for key in (word for value in given for word in value.split() if len(word) >= SHORTEST_KEY):
        text = text.replace(key, MARK)
    return text


def error_text(exchange: Exchange, fault: str) -> str:
    return brief(scrub_error(storable(without_keys(exchange, fault))), 400)

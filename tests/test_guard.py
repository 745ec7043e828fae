import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.testclient import TestClient

from autoctx.core.settings import Settings
from autoctx.executors.process import listening
from autoctx.serve import guard
from autoctx_runtime.errors import AutoctxError, InputError

SECRET = "0123456789abcdef"
WITH_TOKEN = {guard.TOKEN: SECRET}
BEARER = {"Authorization": f"Bearer {SECRET}"}
MADE, CHOSEN = guard.token_for(Settings({})), guard.token_for(Settings(WITH_TOKEN))
PROGRAM = """
from starlette.responses import PlainTextResponse
from autoctx.core.workspace import Settings
from autoctx.serve import guard

async def app(scope, receive, send):
    if scope["type"] == "http":
        return await PlainTextResponse("in")(scope, receive, send)
    for _ in range(2):
        kind = (await receive())["type"]
        print(kind, flush=True)
        await send({"type": kind + ".complete"})

token = guard.token_for(Settings({}))
guard.run(app, Settings({}), token, "localhost", 0, lambda url: print(token.link(url), flush=True))
"""


def app(**options):
    return Starlette(
        routes=[Route("/{path:path}", lambda _: PlainTextResponse("in"), methods=["GET", "POST"])], **options
    )


def status(url, **headers):
    return httpx.post(url, headers=headers, timeout=60).status_code


def test_a_token_is_made_anew_for_each_start_and_its_link_is_enough():
    other = guard.token_for(Settings({}))
    with guard.serving(app(), Settings({}), MADE, "127.0.0.1", 0) as url:
        assert status(url) == status(f"{url}?token=") == status(other.link(url)) == 401
        assert status(f"{url}?token=%C3%A9%ff") == 401
        assert status(MADE.link(url)) == status(url, Authorization=f"Bearer {MADE.value}") == 200


def test_loopback_answers_only_to_its_own_names_and_pages():
    with guard.serving(app(), Settings({}), MADE, "127.0.0.1", 0) as base:
        url = MADE.link(base)
        for host in ("127.0.0.1", "localhost:9", "LOCALHOST", "[::1]:8000"):
            assert status(url, Host=host) == status(url, Host=host, Origin=f"http://{host}") == 200
        for host in ("site.test", "localhost.site.test", "127.0.0.1.site.test", "192.0.2.1", "a@localhost"):
            assert status(url, Host=host) == status(url, Host=host, Origin=f"http://{host}") == 421
        for origin in ("http://site.test", "null", "http://127.0.0.1:1", f"{base}.site.test", ""):
            assert status(url, Origin=origin) == 403


def test_a_token_that_the_user_set_is_needed_and_never_shown():
    settings = Settings(WITH_TOKEN | {guard.HOSTS: "one.test, Two.test"})
    with guard.serving(app(), settings, CHOSEN, "127.0.0.1", 0, public={"/shell"}) as url:
        assert (CHOSEN.link(url), CHOSEN.shown) == (url, None)
        for wrong in ("", SECRET, f"Basic {SECRET}", f"Bearer {SECRET}0", "Bearer", "Bearer é".encode()):
            assert status(url, Authorization=wrong) == 401
        assert status(f"{url}/shell/more") == 401
        assert status(url, **BEARER) == status(f"{url}/shell") == 200
        assert status(url, Host="two.test", Origin="https://two.test", **BEARER) == 200
        assert status(url, Host="192.0.2.1:8000", **BEARER) == 200
        assert status(url, Host="site.test", **BEARER) == status(f"{url}/shell", Host="site.test") == 421
        assert status(url, Origin="http://site.test", **BEARER) == 403


def test_a_refusal_names_its_fix():
    reply = TestClient(guard.Guard(app(), CHOSEN, frozenset({"testserver"}))).get("/")
    assert guard.TOKEN in reply.json()["error"] and reply.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("environ", "host", "complaint"),
    [
        ({}, "0.0.0.0", "needs a token"),
        ({}, "::", "needs a token"),
        ({}, "", "no address"),
        ({guard.TOKEN: "short"}, "127.0.0.1", "16 or more"),
        ({guard.HOSTS: "one.test"}, "127.0.0.1", "set AUTOCONTEXT_SERVE_TOKEN too"),
    ],
)
def test_an_open_server_is_refused(environ, host, complaint):
    settings = Settings(environ)
    with (
        pytest.raises(InputError, match=complaint),
        guard.serving(app(), settings, guard.token_for(settings), host, 0),
    ):
        pass


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match=f"port {port} .* in use .* --port"):
            guard.run(app(), Settings({}), MADE, "127.0.0.1", port, print)


def test_an_app_that_cannot_start_is_an_error():
    @asynccontextmanager
    async def broken(_):
        raise RuntimeError("no")
        yield

    with pytest.raises(AutoctxError, match="could not start"):
        guard.run(app(lifespan=broken), Settings({}), MADE, "127.0.0.1", 0, print)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly(number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], **pipes) as server:
        try:
            assert server.stdout.readline() == "lifespan.startup\n"
            assert status(server.stdout.readline().strip()) == 200
            server.send_signal(number)
            assert server.communicate(timeout=60) == ("lifespan.shutdown\n", "")
            assert server.returncode == 0
        finally:
            server.kill()


def test_a_servers_replies_are_not_held_back():
    with (
        listening(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)

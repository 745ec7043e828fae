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

from autoctx.core.errors import AutoctxError, InputError
from autoctx.core.settings import Settings
from autoctx.serve import guard

SECRET = "0123456789abcdef"
WITH_TOKEN = {guard.TOKEN: SECRET}
BEARER = {"Authorization": f"Bearer {SECRET}"}
PROGRAM = """
from starlette.responses import PlainTextResponse
from autoctx.core.settings import Settings
from autoctx.serve import guard

async def app(scope, receive, send):
    if scope["type"] == "http":
        return await PlainTextResponse("in")(scope, receive, send)
    for _ in range(2):
        kind = (await receive())["type"]
        print(kind, flush=True)
        await send({"type": kind + ".complete"})

guard.run(app, Settings({}), "localhost", 0, lambda url: print(url, flush=True))
"""


def app(**options):
    return Starlette(
        routes=[Route("/{path:path}", lambda _: PlainTextResponse("in"), methods=["GET", "POST"])], **options
    )


def status(url, **headers):
    return httpx.post(url, headers=headers, timeout=60).status_code


def test_loopback_answers_only_to_its_own_names_and_pages():
    with guard.serving(app(), Settings({}), "127.0.0.1", 0) as url:
        for host in ("127.0.0.1", "localhost:9", "LOCALHOST", "[::1]:8000"):
            assert status(url, Host=host) == status(url, Host=host, Origin=f"http://{host}") == 200
        for host in ("site.test", "localhost.site.test", "127.0.0.1.site.test", "192.0.2.1", "a@localhost"):
            assert status(url, Host=host) == status(url, Host=host, Origin=f"http://{host}") == 421
        for origin in ("http://site.test", "null", "http://127.0.0.1:1", f"{url}.site.test", ""):
            assert status(url, Origin=origin) == 403


def test_a_token_is_needed_once_it_is_set():
    settings = Settings(WITH_TOKEN | {guard.HOSTS: "one.test, Two.test"})
    with guard.serving(app(), settings, "127.0.0.1", 0, public={"/shell"}) as url:
        for wrong in ("", SECRET, f"Basic {SECRET}", f"Bearer {SECRET}0", "Bearer", "Bearer é".encode()):
            assert status(url, Authorization=wrong) == 401
        assert status(f"{url}/?token={SECRET}") == status(f"{url}/shell/more") == 401
        assert status(url, **BEARER) == status(f"{url}/shell") == 200
        assert status(url, Host="two.test", Origin="https://two.test", **BEARER) == 200
        assert status(url, Host="192.0.2.1:8000", **BEARER) == 200
        assert status(url, Host="site.test", **BEARER) == status(f"{url}/shell", Host="site.test") == 421
        assert status(url, Origin="http://site.test", **BEARER) == 403


def test_a_refusal_names_its_fix():
    reply = TestClient(guard.Guard(app(), SECRET, frozenset({"testserver"}))).get("/")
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
    with pytest.raises(InputError, match=complaint), guard.serving(app(), Settings(environ), host, 0):
        pass


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match=f"port {port} .* in use .* --port"):
            guard.run(app(), Settings({}), "127.0.0.1", port, print)


def test_an_app_that_cannot_start_is_an_error():
    @asynccontextmanager
    async def broken(_):
        raise RuntimeError("no")
        yield

    with pytest.raises(AutoctxError, match="could not start"):
        guard.run(app(lifespan=broken), Settings({}), "127.0.0.1", 0, print)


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

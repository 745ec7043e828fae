import gc
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import certifi
import pytest
import serverless
from forking import Parent
from loopback import Loopback
from support import Cli


def pytest_configure(config):
    """No test may reach a developer's own keys, services or Prefect profile.

    A fixture would be too late: Prefect reads its settings when a test module imports it.
    """
    patch, home = pytest.MonkeyPatch(), tempfile.TemporaryDirectory()
    config.add_cleanup(home.cleanup)
    config.add_cleanup(patch.undo)
    for name in list(os.environ):
        if name.startswith(("AUTOCONTEXT_", "PREFECT_", "OPENAI_", "ANTHROPIC_", "OPENROUTER_", "PRIME_")):
            patch.delenv(name)
    patch.setenv("PREFECT_HOME", f"{home.name}/prefect")
    patch.setenv("XDG_DATA_HOME", f"{home.name}/data")
    patch.setenv("XDG_RUNTIME_DIR", home.name)  # a warm process ends when its socket is deleted
    patch.setenv("no_proxy", "127.0.0.1,localhost")
    patch.setenv("PYTHONPATH", str(Path(__file__).with_name("site")), prepend=os.pathsep)
    patch.setenv("OMP_NUM_THREADS", "1")  # idle threads spin, on cores that other tests are waiting for
    gc.set_threshold(100_000)
    # Each client of Prefect, httpx or an SDK would load every root certificate, for plain HTTP.
    end, one_root = "-----END CERTIFICATE-----", Path(home.name, "root.pem")
    one_root.write_text(certifi.contents().partition(end)[0] + end)
    for name in ("PREFECT_API_SSL_CERT_FILE", "SSL_CERT_FILE"):
        patch.setenv(name, str(one_root))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the slow tests, and put the longest files first, so that no worker is left alone with one."""
    longest = ["up", "kernel_studies", "prime", "work_pool", "mcp", "web_page", "campaigns", "routing"]
    longest += ["kernel_bench", "ssh", "forgetting", "interruptions", "audit", "docs", "kernel_worker"]
    longest += ["warm", "typescript", "tui_runs", "pi_extension", "tui", "commands", "cheaper", "rewriting"]
    longest += ["learner", "live", "ci", "sign_in", "episode_runs", "python", "trials", "unchanged_agents"]
    place = {f"test_{name}": number for number, name in enumerate(longest)}
    items.sort(key=lambda item: place.get(item.path.stem, len(longest)))
    for item in items:
        if {"prefect_server", "own_server"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """The collector would walk all that was imported, again and again."""
    gc.freeze()


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """One server for all tests, since each start takes seconds. It keeps no tasks: see `own_server`."""
    from autoctx.orchestration import server as servers

    folder = tmp_path_factory.mktemp("prefect")
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        with pytest.MonkeyPatch.context() as starting:
            for service in ("EVENT_PERSISTER", "TASK_RUN_RECORDER", "TRIGGERS"):
                starting.setitem(servers.EPHEMERAL, f"PREFECT_SERVER_SERVICES_{service}_ENABLED", "false")
            server = stack.enter_context(servers.embedded(folder, dict(os.environ)))
        with closing(sqlite3.connect(folder / "prefect.db")) as made:
            made.execute("VACUUM INTO ?", [str(tmp_path_factory.getbasetemp() / "empty-prefect.db")])
        patch.setenv("PREFECT_API_URL", server.api_url)
        patch.setenv("PREFECT_API_AUTH_STRING", server.auth)
        yield server


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty workspace, as the current folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def workspace(here, request, monkeypatch):
    """A workspace in which runs can start: as flows on a real server in a slow test, else as plain calls."""
    if request.node.get_closest_marker("slow"):
        request.getfixturevalue("prefect_server")
    else:
        serverless.install(monkeypatch.setattr)
        monkeypatch.setenv(serverless.VARIABLE, "1")
        monkeypatch.setenv("PREFECT_API_URL", "none:mark-this-test-as-slow")
    return here


@pytest.fixture(scope="session")
def parent_of_commands():
    with closing(Parent()) as parent:
        yield parent


@pytest.fixture
def cli(parent_of_commands, workspace):
    started = []
    yield Cli(str(Path(sys.executable).with_name("autoctx")), started, parent_of_commands)
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def own_server(workspace, tmp_path_factory, monkeypatch):
    """Commands start a Prefect server of their own, on a database that is past its slow first migration."""
    monkeypatch.delenv("PREFECT_API_URL")
    monkeypatch.delenv("PREFECT_API_AUTH_STRING")
    (folder := workspace / "runs" / ".prefect").mkdir(parents=True, exist_ok=True)
    shutil.copy(tmp_path_factory.getbasetemp() / "empty-prefect.db", folder / "prefect.db")
    (folder / "migrated").touch()


@pytest.fixture
def model(monkeypatch):
    """A loopback model that every role is routed to."""
    with Loopback() as server:
        monkeypatch.setenv("AUTOCONTEXT_AGENT_PROVIDER", "openai-compatible")
        monkeypatch.setenv("AUTOCONTEXT_AGENT_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("AUTOCONTEXT_LOCAL_MODEL", "small")
        yield server


@pytest.fixture
def fixed_examples(monkeypatch):
    """Precedents solve the toy task in one generation, and some tests need it to take several."""
    monkeypatch.setenv("AUTOCONTEXT_LOAD_BY_QUERY", "false")

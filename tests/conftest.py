import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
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
    patch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """One server for all tests, since each start takes seconds."""
    from autoctx.flows.server import embedded

    with (
        embedded(tmp_path_factory.mktemp("prefect"), dict(os.environ)) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("PREFECT_API_URL", server.api_url)
        patch.setenv("PREFECT_API_AUTH_STRING", server.auth)
        yield server


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty workspace, as the current folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def workspace(here, prefect_server):
    return here


@pytest.fixture
def cli(workspace):
    started: list[subprocess.Popen] = []
    yield Cli(str(Path(sys.executable).with_name("autoctx")), started)
    for process in started:
        process.kill()
        process.communicate()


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

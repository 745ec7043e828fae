import os
import subprocess
import sys
from pathlib import Path

import pytest
from loopback import Loopback
from support import Cli


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    """No test may reach a developer's own keys, services or Prefect profile."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AUTOCONTEXT_", "PREFECT_", "OPENAI_", "ANTHROPIC_", "OPENROUTER_")):
                patch.delenv(name)
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect-home")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data-home")))
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        yield patch


@pytest.fixture(scope="session")
def prefect_server(clean_environment, tmp_path_factory):
    """One server for all tests, since each start takes seconds."""
    from autoctx.flows.server import embedded

    with embedded(tmp_path_factory.mktemp("prefect"), dict(os.environ)) as server:
        clean_environment.setenv("PREFECT_API_URL", server.api_url)
        clean_environment.setenv("PREFECT_API_AUTH_STRING", server.auth)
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

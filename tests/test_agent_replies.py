"""What a function may be and return: async with a client that it keeps, typed, or slow to import."""

import asyncio
import enum
import json
import sys
import threading
from contextlib import closing
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import pydantic
import pytest
from support import open_ledger, rows, write_csv
from test_agents import attempt

import autoctx
from autoctx.core.case import Case
from autoctx.core.workspace import Workspace
from autoctx.executors import user_code
from autoctx.ledger.models import Models
from autoctx.scenarios.agent_options import DataOptions, Functions
from autoctx.scenarios.data.scenario import DataScenario
from autoctx_runtime.bundle import Bundle

pytestmark = pytest.mark.usefixtures("here")


class Team(enum.Enum):
    BILLING = "billing"


class Order(pydantic.BaseModel):
    item: str
    team: Team


@dataclass
class Line:
    item: str
    orders: list


@pytest.mark.parametrize(
    ("reply", "expected", "output"),
    [
        (Order(item="pen", team="billing"), {}, {"item": "pen", "team": "billing"}),
        (
            Line("pen", [Order(item="ink", team="billing")]),
            {},
            {"item": "pen", "orders": [{"item": "ink", "team": "billing"}]},
        ),
        (
            {"n": np.int64(3), "v": np.array([1, 2]), "t": Team.BILLING},
            {},
            {"n": 3, "v": [1, 2], "t": "billing"},
        ),
        ({"output": "x"}, {"output": "x"}, {"output": "x"}),
        ('{"output": "y"}', {"output": "x"}, {"output": "y"}),
        ({"output": "x", "trace": "t"}, {"output": "x", "trace": "u"}, {"output": "x", "trace": "t"}),
        ({"output": {"output": "x"}}, {"output": "x"}, {"output": "x"}),
        ({"output": '{"output": "x"}', "usd": 0.1}, {"output": "x"}, {"output": "x"}),
        ({"output": {"a": 1}}, {"a": 1}, {"a": 1}),
        ({"output": {"a": 1}, "usd": 0.1, "model": "m"}, {"a": 1}, {"a": 1}),
    ],
)
def test_a_structured_answer_arrives_as_json(reply, expected, output):
    options, functions = DataOptions(agent="callable f", scorer="json"), Functions(lambda text: reply)
    with closing(DataScenario(options, Workspace(), functions)) as scenario:
        models = Models(open_ledger(), Workspace().settings)
        outcome = scenario.rollout(Bundle(), Case("q", json.dumps(expected or output)), models)
    assert (json.loads(outcome.output), outcome.passed) == (output, output == (expected or output))


@pytest.fixture
def labeller():
    """Keeps its connections open, as an API does."""
    labels = {row["text"]: row["label"] for row in rows(60)}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            label = labels[self.rfile.read(int(self.headers["content-length"])).decode()]
            self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(label)}\r\n\r\n{label}".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.long
def test_an_async_agent_keeps_one_client_through_runs_and_in_production(workspace, labeller):
    client = httpx.AsyncClient()

    async def agent(text, context):
        return (await client.post(labeller, content=text)).text

    async def in_a_server():
        return autoctx.answer("data", rows(2)[1]["text"], agent)

    autoctx.improve(write_csv(rows(60)), agent=agent, gens=1)
    found = autoctx.evaluate("data", agent=agent)
    assert (found.score, found.spend.calls) == (1, found.cases)
    assert [autoctx.answer("data", row["text"], agent) for row in rows(3)] == ["red", "green", "blue"]
    assert asyncio.run(in_a_server()) == "green"
    user_code.awaited(client.aclose())


@pytest.mark.long
def test_an_async_agent_that_hangs_or_exits_harms_no_other_call(monkeypatch):
    monkeypatch.setattr(user_code, "STUCK_SECONDS", 0.1)
    done, cancelled = threading.Event(), threading.Event()

    async def agent(text):
        if text == "exits":
            sys.exit(3)
        if text == "blocks":
            done.wait()
        try:
            await asyncio.sleep(600 if text == "waits" else 0)
        except asyncio.CancelledError:
            cancelled.set()
            raise
        return "yes"

    options = {"agent": "callable f", "functions": Functions(agent), "timeout": 1}
    outcomes = attempt("exits", "blocks", "fine", "waits", "next", **options)
    done.set()
    assert ([outcome.score for outcome in outcomes], cancelled.wait(30)) == ([0, 0, 1, 0, 1], True)


@pytest.mark.long
@pytest.mark.parametrize("role", ["--agent", "--scorer"])
def test_an_import_that_blocks_ends_at_the_limit(cli, role):
    Path("slow.py").write_text("import time\ntime.sleep(600)")
    flags = "--agent", "cat", role, "slow:go", "--max-minutes", 0.03
    assert "timed out after 1.8 s while it was being imported" in cli.error("run", write_csv(rows()), *flags)

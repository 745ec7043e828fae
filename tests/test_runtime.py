"""The small runtime: loading from a folder or a server, outages, and records that never block."""

import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from browsing import serve
from harness import add
from starlette.testclient import TestClient
from support import database, lesson, rows, wait_until
from trying import LESSON, with_draft

import autoctx
from autoctx.core.workspace import Workspace
from autoctx.serve.http import create_app
from autoctx.store import memory
from autoctx_runtime import AutoctxError, Client, InputError, copies, outbox
from autoctx_runtime.server import Server, ServerError

pytestmark = pytest.mark.usefixtures("workspace")
URL, TOKEN = "http://autoctx.invalid", "a-token-for-the-tests"
EAST = timezone(timedelta(hours=9))


class Wire:
    """Carries the runtime's requests to the real app, unless it is down or held."""

    def __init__(self, app):
        self.app, self.down, self.loses_replies, self.open = app, False, 0, threading.Event()
        self.open.set()
        self._in_use = threading.Lock()

    def cut(self):
        """Wait out a refresh in the background. A TestClient that is closed under a request never ends."""
        with self._in_use:
            self.down = True

    def ask(self, scenario, route, body=None):
        self.open.wait()
        with self._in_use:
            return self._carry(scenario, route, body)

    def _carry(self, scenario, route, body):
        if self.down:
            raise ServerError("Cannot reach it.")
        reply = self.app.request(
            "GET" if body is None else "POST",
            f"/api/scenarios/{scenario}/{route}",
            content=body,
            headers={"Content-Type": "application/json"},
        )
        if reply.is_error:
            raise ServerError(reply.json()["error"], reply.status_code)
        if body and self.loses_replies:
            self.loses_replies -= 1
            raise ServerError("The connection broke.")
        return reply.content


@pytest.fixture
def wire(monkeypatch):
    with_draft()
    monkeypatch.setattr(outbox, "FIRST_PAUSE", 0.01)
    with TestClient(create_app(Workspace()), raise_server_exceptions=False) as app:
        monkeypatch.setattr(Server, "ask", (found := Wire(app)).ask)
        yield found
        found.cut()


def inputs():
    return sorted(record.input for record in memory.standing_records(database(), "data"))


def test_a_folder_a_copy_of_knowledge_and_an_export_give_what_autoctx_gives():
    with_draft()
    autoctx.promote("data", force=True)
    shutil.copytree("knowledge", "copy")
    Path("exports").mkdir()
    autoctx.export("data", output="exports/data.json")
    for source in (".", "copy", "exports", "exports/data.json"):
        assert Client(source).load_context("data", "x") == autoctx.load_context("data", "x")
    with pytest.raises(InputError, match="holds no scenario 'other'"):
        Client().load_context("other")
    with pytest.raises(InputError, match="of the scenario 'data'"):
        Client("exports/data.json").load_context("other")


def test_a_folders_promotion_is_picked_up_and_a_broken_file_is_not(caplog):
    with_draft()
    client = Client()
    assert LESSON not in str(client.load_context("data"))
    autoctx.promote("data", force=True)
    assert LESSON in str(client.load_context("data"))
    active = Workspace().active_file("data")
    for spoil in (lambda: active.write_text(active.read_text().replace("topic0x", "topic1x")), active.unlink):
        spoil()
        assert LESSON in str(client.load_context("data"))
    assert caplog.text.count("The last copy of data is still served") == 2


@pytest.mark.slow
def test_a_real_server_promotes_goes_down_and_comes_back(cli, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_SERVE_TOKEN", TOKEN)
    with_draft()
    process, url = serve(cli)
    with pytest.raises(AutoctxError, match="401"):
        Client(url, token="another-token").load_context("data")
    with Client(url, cache="cache", refresh=0.05) as client:
        assert LESSON not in str(client.load_context("data"))
        autoctx.promote("data", force=True)
        wait_until(lambda: LESSON in str(client.load_context("data")))
        client.record("data", "before", "red", True)
        assert client.flush(120)
        process.send_signal(signal.SIGKILL)
        process.wait()
        client.record("data", "during", "red", False, expected="blue")
        assert not client.flush(0.2)
        assert LESSON in str(client.load_context("data"))
    with Client(url, cache="cache") as restarted:
        assert LESSON in str(restarted.load_context("data"))
    with pytest.raises(AutoctxError, match="Cannot reach"):
        Client(url).load_context("data")
    assert inputs() == ["before"]
    assert {path.stat().st_mode & 0o077 for path in Path("cache").rglob("*")} == {0}


def test_neither_loading_nor_recording_waits_for_a_server_that_hangs(wire):
    with Client(URL, token=TOKEN, refresh=0.01) as client:
        first = client.load_context("data")
        wire.open.clear()
        for number in range(3):
            client.record("data", f"task {number}", "red", "success")
            assert client.load_context("data") == first
        assert inputs() == []
        wire.open.set()
        assert client.flush(120)
    assert inputs() == ["task 0", "task 1", "task 2"]


@pytest.mark.long
def test_records_outlast_an_outage_and_a_restart_and_are_stored_once(wire):
    wire.down = True
    with Client(URL, token=TOKEN, cache="cache") as client:
        for text in ("same", "same", {"a": "é"}):
            client.record("data", text, "red", 0.5, feedback="Half.")
    wire.down, wire.loses_replies = False, 2
    with Client(URL, token=TOKEN, cache="cache") as client:
        client.record("data", "later", "", False)
        assert client.flush(120)
    assert inputs() == ["later", "same", "same", '{"a": "é"}']
    assert not list(Path("cache").rglob("*.jsonl"))


def test_one_record_that_the_server_refuses_does_not_take_others_with_it(wire, caplog):
    wire.open.clear()
    with Client(URL, token=TOKEN) as client:
        for number in range(5):
            client.record(
                "data", f"task {number}", "red", True, datetime(1, 1, 1, tzinfo=EAST) if number == 2 else None
            )
        wire.open.set()
        assert client.flush(120)
    assert inputs() == ["task 0", "task 1", "task 3", "task 4"]
    assert caplog.text.count("is dropped") == 1


def test_a_fault_of_the_server_drops_nothing(wire, monkeypatch):
    def broken(*_):
        raise InputError("The workspace is broken.")

    with Client(URL, token=TOKEN) as client:
        with monkeypatch.context() as patch:
            patch.setattr("autoctx.api.memory.store_records", broken)
            client.record("data", "task", "red", True)
            assert not client.flush(0.3)
        assert client.flush(120)
    assert inputs() == ["task"]


def test_records_that_look_like_a_total_a_header_or_each_other_are_all_kept(wire):
    with Client(URL, token=TOKEN) as client:
        for text, answer in (("total", "42"), ("feedback", "output"), ("total", "42")):
            client.record("data", text, answer, True, datetime(2026, 5, 1), subtask=None)
            assert client.flush(120)
    assert inputs() == ["feedback", "total", "total"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_of_multiprocessing_sends_its_records_and_loads_afresh(monkeypatch):
    def work():
        client.record("data", f"lesson: {LESSON in str(client.load_context('data'))}", "red", True)

    with_draft()
    monkeypatch.setattr(Server, "ask", lambda *_: Workspace().active_file("data").read_bytes())
    with Client(URL, token=TOKEN, records="out", refresh=600) as client:
        client.load_context("data")
        autoctx.promote("data", force=True)
        (child := multiprocessing.get_context("fork").Process(target=work)).start()
        child.join(120)
    assert json.loads(Path("out/data.jsonl").read_text())["input"] == "lesson: True"


def test_memory_is_bounded_in_an_outage_and_the_loss_is_logged(wire, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "MOST_BYTES", 1000)
    wire.down = True
    with Client(URL, token=TOKEN) as client:
        for number in range(50):
            client.record("data", f"task {number}", "red", True)
        wire.down = False
        assert client.flush(120)
    assert 0 < len(inputs()) < 10
    assert "dropped so far" in caplog.text


@pytest.mark.long
def test_a_live_trial_is_won_through_the_runtime(wire):
    trial = autoctx.live_start("data", share=0.5)
    with Client(URL, token=TOKEN, refresh=0.05) as client:
        shown = {unit: client.load_context("data", "x", unit=unit) for unit in range(100)}
        assert shown == {unit: autoctx.load_context("data", "x", unit=unit) for unit in shown}
        client.record("data", "old", "y", True, datetime(2020, 1, 1), unit=0, bundle=shown[0].bundle)
        assert client.flush(120) and autoctx.live_status("data").verdict.pairs == 0
        for unit, context in shown.items():
            client.record("data", "x", "y", LESSON in str(context), unit=unit, bundle=context.bundle)
        assert client.flush(120)
        wait_until(lambda: client.load_context("data", "x").bundle == trial.draft.bundle)


def test_an_unproven_draft_is_withdrawn_after_a_long_outage(wire, monkeypatch):
    trial = autoctx.live_start("data", share=0.5)
    with Client(URL, token=TOKEN, refresh=600) as client:
        assert len({client.load_context("data", unit=unit).bundle for unit in range(60)}) == 2
        monkeypatch.setattr(copies, "DRAFT_SECONDS", 0)
        assert {client.load_context("data", unit=unit).bundle for unit in range(60)} == {trial.served.bundle}


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:.*fork")
def test_without_a_server_records_go_to_a_file_also_after_a_fork():
    with_draft()
    with Client(records="out") as client:
        client.record("data", "parent", "red", True)
        if (child := os.fork()) == 0:
            client.record("data", "child", "red", False)
            os._exit(not client.flush(60))
        assert os.waitpid(child, 0)[1] == 0
    assert autoctx.record_all("data", "out/data.jsonl").new == 2
    assert inputs() == ["child", "parent"]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: Client().record("data", "x", "y", True), "Say where records go"),
        (lambda: Client(records="out").record("data", "x", "y", 5), "from 0 to 1"),
        (lambda: Client(records="out").record("data", " ", "y", 1), "needs an input"),
        (lambda: Client(records="out").record("data", "x", "y", 1, unit=7), "context.bundle"),
        (lambda: Client(records="out").record("../up", "x", "y", 1), "not a scenario's name"),
        (lambda: Client(records="out").record("data", "x", "y", 1, bundle="0" * 32), "needs its unit"),
        (lambda: Client(URL), "token"),
    ],
)
def test_a_mistake_is_an_error_at_the_call(call, said):
    with pytest.raises(InputError, match=said):
        call()


@pytest.mark.long
def test_what_is_served_and_exported_names_the_model_that_it_was_proved_with(model, cli):
    assert autoctx.improve(rows(), name="data", examples="retrieved", gens=1).promoted
    for context in (autoctx.load_context("data", "x"), Client().load_context("data", "x")):
        assert context.proved_with == ("small",)
    autoctx.export("data", output="data.json")
    assert json.loads(Path("data.json").read_text())["evidence"]["proved_with"] == ["small"]
    assert autoctx.load_context("data.json", "x").proved_with == ("small",)
    assert "proved with small" in cli("history", "data").stdout
    add(lesson(1))
    autoctx.promote("data", force=True)
    assert autoctx.load_context("data", "x").proved_with == ()


@pytest.mark.long
def test_a_conversation_or_columns_may_be_the_query():
    with_draft()
    autoctx.promote("data", force=True)
    for given in ([{"role": "user", "content": "caf\u00e9"}], {"subject": "x", "event": "y"}):
        as_text = autoctx.load_context("data", json.dumps(given, ensure_ascii=False))
        assert Client().load_context("data", given) == autoctx.load_context("data", given) == as_text


def test_a_record_that_comes_after_close_is_written_before_the_program_ends():
    program = (
        "from autoctx_runtime import Client; c = Client(records='out'); c.close(); c.record('s', 'x', 'y', 1)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert json.loads(Path("out/s.jsonl").read_text())["input"] == "x"


def test_a_redirect_is_named_and_not_followed():
    class Moved(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(301 if self.path != "/new" else 401)
            self.send_header("Location", "/new")
            self.end_headers()

    with (
        HTTPServer(("127.0.0.1", 0), Moved) as server,
        pytest.raises(ServerError, match="redirects elsewhere"),
    ):
        threading.Thread(target=server.handle_request).start()
        Server(f"http://127.0.0.1:{server.server_port}", "token").ask("data", "served")

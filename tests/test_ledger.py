import sqlite3
import threading
import time
from dataclasses import replace
from importlib.resources import files

import duckdb
import pytest
from support import database, open_ledger

from autoctx.core.errors import CallError, Halt
from autoctx.core.model import Caps, Charge
from autoctx.core.workspace import Workspace
from autoctx.ledger.ledger import Call, Ledger
from autoctx.ledger.remote import MemoryAccounts
from autoctx.store import claims, memory, trials
from autoctx_runtime.errors import AutoctxError

pytestmark = pytest.mark.usefixtures("here")


def call(key, send, usd=0.0):
    return Call(str(key), "test", str, Charge(calls=1, rollouts=1, usd=usd), send, timeout=30)


def free(seconds):
    return "ok", Charge(1, 1)


def test_the_claim_is_durable_before_dispatch_and_the_result_before_return():
    def send(seconds):
        assert claims.in_doubt(database(), "r", live=False) == 1
        return "ok", Charge(calls=1, rollouts=1, usd=0.25)

    open_ledger().call(call("k", send, usd=1.0))
    assert claims.in_doubt(database(), "r", live=False) == 0
    assert claims.total(database(), "r") == Charge(calls=1, rollouts=1, usd=0.25)


def test_a_claim_in_doubt_stays_charged_and_is_sent_again_under_a_new_one():
    def dies(seconds):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        open_ledger().call(call("k", dies, usd=1.0))
    assert open_ledger().call(call("k", free)) == "ok"
    assert claims.total(database(), "r") == claims.recomputed_total(database(), "r") == Charge(2, 2, usd=1.0)
    assert claims.in_doubt(database(), "r", live=False) == 1


def test_another_run_reuses_a_success_but_not_a_failure():
    def crashes(seconds):
        raise CallError("crashed")

    open_ledger("first").call(call("good", free))
    for send in (crashes, free):
        with pytest.raises(CallError):
            open_ledger("first").call(call("bad", send))
    second = open_ledger("second")
    assert second.call(call("good", crashes)) == second.call(call("bad", free)) == "ok"
    assert second.accounts.total.calls == 1


@pytest.mark.parametrize(
    ("cap", "sent"), [({"max_calls": 13}, 13), ({"max_rollouts": 7}, 7), ({"max_usd": 1.0}, 15)]
)
def test_concurrent_calls_never_pass_a_cap(cap, sent):
    """Each reserves 0.30 and costs 0.05, so the dollar cap admits another only as others settle."""
    ledger, dispatched = open_ledger(**cap), []

    def send(seconds):
        dispatched.append(ledger.accounts.total.usd)
        time.sleep(0.01)
        return "ok", Charge(calls=1, rollouts=1, usd=0.05)

    with pytest.raises(Halt, match=next(iter(cap))):
        ledger.gather(lambda key: ledger.call(call(key, send, usd=0.3)), range(100))
    assert len(dispatched) == sent
    assert max(dispatched) <= cap.get("max_usd", 99)


def test_a_call_cut_short_by_the_minute_cap_is_in_doubt_and_not_a_failure():
    def slow(seconds):
        assert seconds <= 1.2
        time.sleep(seconds)
        raise CallError("timed out")

    ledger = open_ledger(max_minutes=0.02)
    for key in "ab":
        with pytest.raises(Halt, match="max_minutes"):
            ledger.call(call(key, slow))
    assert (ledger.accounts.total.calls, claims.in_doubt(database(), "r", live=False)) == (1, 1)


def test_gather_keeps_order_and_holds_the_concurrency():
    ledger, meeting, out = open_ledger(concurrency=4), threading.Barrier(4, timeout=30), []

    def work(number):
        def send(seconds):
            meeting.wait()
            out.append(claims.in_doubt(ledger.accounts.db, "r", live=False))
            return str(number), Charge(1, 1)

        return ledger.call(call(number, send))

    assert ledger.gather(work, range(12)) == [str(number) for number in range(12)]
    assert max(out) == 4


def test_a_database_from_a_newer_version_is_refused():
    database().insert("migrations", [{"version": 9999, "applied_at": ""}])
    with pytest.raises(AutoctxError, match="Upgrade autoctx"):
        database()


def test_an_autocontext_sqlite_file_is_left_untouched(here, monkeypatch):
    old = here / "it's old.sqlite3"
    with sqlite3.connect(old) as connection:
        connection.execute("CREATE TABLE runs (id)")
    before = old.read_bytes()
    monkeypatch.setenv("AUTOCONTEXT_DB_PATH", str(old))
    assert open_ledger().call(call("k", free)) == "ok"
    assert old.read_bytes() == before
    assert Workspace().database.is_file()


def test_a_failed_commit_does_not_leave_others_waiting_at_the_cap(monkeypatch):
    ledger, append = open_ledger(max_calls=1), claims.append

    def full_disk(db, run_id, new, results, *totals):
        if results:
            raise OSError("No space left on device")
        return append(db, run_id, new, results, *totals)

    monkeypatch.setattr(claims, "append", full_disk)
    with pytest.raises(AutoctxError, match="No space"):
        ledger.gather(lambda key: ledger.call(call(key, free)), "ab")


def test_a_database_of_the_first_format_keeps_its_trials(here):
    (here / "runs").mkdir()
    with duckdb.connect() as old:
        old.execute("ATTACH 'runs/autoctx.duckdb' AS store (STORAGE_VERSION 'v1.4.0'); USE store")
        old.execute((files("autoctx.store.migrations") / "0001_initial.sql").read_text())
        old.execute("CREATE TABLE migrations AS SELECT 1 AS version, '' AS applied_at")
        old.execute(
            "INSERT INTO trials VALUES (1, 'r', 's', 'e', 'a', 'b', 'c', 20, 1, 0.025, 'closed', '', '', "
            "'promoted', 0.5, 0.1, 0.9, 20, 'why')"
        )
    (trial,) = trials.every(database())
    assert (trial.promoted, trial.served, trial.margin, trial.saving) == (True, "a", 0, "")
    assert (trial.floor, trial.span) == (0, 0) and memory.standing_records(database(), "s") == []


@pytest.mark.parametrize(("charge", "syncs"), [(Charge(calls=1), 2), (Charge(rollouts=1), 0)])
def test_only_what_can_cost_is_synced(monkeypatch, charge, syncs):
    ledger, synced = open_ledger(), []
    ledger.call(call("opens the journal", free))
    monkeypatch.setattr("os.fsync", synced.append)
    ledger.call(Call("k", "test", str, charge, lambda seconds: ("ok", charge), timeout=30))
    assert len(synced) == syncs
    monkeypatch.undo()
    assert claims.finished(ledger.accounts.db, "r", ["k"], 0)["k"].value == '"ok"'


def test_a_remote_host_keeps_a_cap_although_calls_cost_more_than_they_reserve():
    def dear(seconds):
        time.sleep(0.05)
        return "ok", Charge(1, 1, usd=0.3)

    ledger = Ledger(accounts := MemoryAccounts(Caps(max_usd=1.0), lambda _: None, {}), 8, 0)
    with pytest.raises(Halt, match="max_usd"):
        ledger.gather(lambda key: ledger.call(call(key, dear, usd=0.01)), range(8))
    assert 0 < accounts.total.usd <= 1


def test_a_remote_host_keeps_an_endpoints_rate():
    ledger, started = Ledger(MemoryAccounts(Caps(), lambda _: None, {"": 600}), 4, 0), time.monotonic()
    ledger.gather(lambda key: ledger.call(replace(call(key, free), endpoint="host")), range(4))
    assert time.monotonic() - started >= 0.3

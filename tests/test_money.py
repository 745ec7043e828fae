"""Whatever states a cost is charged, a cap holds, and no call is paid for twice."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import open_ledger, repeats, rows, wait_until, write_csv

from autoctx.core.errors import CallError, Halt
from autoctx.core.model import Charge
from autoctx.ledger.ledger import Call

pytestmark = pytest.mark.usefixtures("here")


def call(key, send, usd=0.0):
    return Call(str(key), "test", str, Charge(calls=1, rollouts=1, usd=usd), send, timeout=30)


def test_calls_that_cost_more_than_they_reserve_stay_under_the_cap_also_after_a_resume():
    sent = []

    def send(seconds):
        sent.append(0.3)
        time.sleep(0.05)
        return "ok", Charge(calls=1, rollouts=1, usd=0.3)

    for ledger in (open_ledger(max_usd=1.0) for _ in range(2)):
        with pytest.raises(Halt, match="max_usd"):
            ledger.gather(lambda key, ledger=ledger: ledger.call(call(key, send, usd=0.01)), range(20))
        assert ledger.accounts.total.usd == sum(sent) == pytest.approx(0.6)


@pytest.mark.parametrize(("first", "answer"), [("answers", "first"), ("fails", "second"), ("dies", "second")])
def test_a_run_waits_for_a_call_that_another_has_out_and_sends_it_only_if_that_gave_nothing(first, answer):
    out, asked = threading.Event(), threading.Event()

    def slow(seconds):
        out.set()
        asked.wait(30)
        time.sleep(0.2)
        if first != "answers":
            raise CallError("crashed") if first == "fails" else SystemExit
        return "first", Charge(1, 1)

    one, other = open_ledger("one"), open_ledger("other")
    with ThreadPoolExecutor() as pool:
        pool.submit(one.call, call("k", slow))
        out.wait(30)
        asked.set()
        assert other.call(call("k", lambda seconds: ("second", Charge(1, 1)))) == answer
    assert other.accounts.total.calls == (answer == "second")


@pytest.mark.slow
def test_two_commands_at_once_send_each_request_once(cli, model):
    model.delay = 0.3
    name = write_csv(rows(100))
    cli("run", name, "--gens", 0)
    del model.seen[:]
    both = [cli.start("evaluate", "data", "--json") for _ in range(2)]
    found = [json.loads(process.communicate(timeout=300)[0]) for process in both]
    assert repeats(model) == 0
    assert sum(one["spend"]["calls"] for one in found) == len(model.seen) > 8


@pytest.mark.long
def test_a_run_that_is_killed_leaves_nobody_waiting(cli, model):
    cli("run", write_csv(rows(40)), "--gens", 0)
    del model.seen[:]
    model.delay = 5
    killed = cli.start("evaluate", "data")
    wait_until(lambda: model.seen)
    model.delay = 0
    waiting = cli.start("evaluate", "data")
    killed.kill()
    waiting.communicate(timeout=120)
    assert waiting.returncode == 0

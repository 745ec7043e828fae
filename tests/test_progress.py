"""What a run shows while it goes on, on a terminal and in a log."""

import re
import signal
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from loopback import Hang, Raw, Say
from piloting import PATIENCE, terminal
from support import command_agent, open_ledger, rows, write_csv

from autoctx.cli import display
from autoctx.core.model import Caps, Charge
from autoctx.core.run import Event, Generation, Pace, Position
from autoctx.store.claims import Result

HOSTILE = "[blink]x[/nothing] :smile: \x1b]0;title\x07"
ERASED = "\x1b[2K"


def at(rollouts, seconds, usd=0.0, generations=0):
    return Position(Charge(rollouts, rollouts, usd=usd), seconds, generations)


@pytest.mark.parametrize(
    ("caps", "planned", "generations", "share", "seconds"),
    [
        (Caps(max_rollouts=400), None, None, 0.25, 30),
        (Caps(max_rollouts=400, max_usd=2), None, None, 0.5, 10),
        (Caps(max_usd=100), 200, None, 0.5, 10),
        (Caps(max_usd=100), 50, None, 0.01, 990),
        (Caps(max_minutes=1), None, None, 0.5, 30),
        (Caps(), None, 10, 0.2, 40),
        (Caps(), 50, None, None, None),
    ],
)
def test_time_left_is_to_the_nearest_end_and_leaves_the_start_up_out(
    caps, planned, generations, share, seconds
):
    now = Pace("learning", at(0, 20), planned).progress(at(100, 30, 1.0, 2), caps, generations)
    assert (now.share, now.seconds_left) == pytest.approx((share, seconds))


def test_a_resumed_run_has_no_time_left_until_it_has_a_pace_of_its_own():
    pace, caps = Pace("learning", at(100, 500)), Caps(max_rollouts=400)
    assert pace.progress(at(100, 505), caps, None).time_left == ""
    assert pace.progress(at(200, 600), caps, None).time_left == "up to 3 min left"


def test_the_first_few_rollouts_give_no_time_left_unless_time_is_the_cap():
    pace, now = Pace("learning", at(0, 0)), at(1, 60)
    early = pace.progress(now, Caps(max_rollouts=200), None)
    assert (early.share, early.seconds_left) == (0.005, None)
    assert pace.progress(now, Caps(max_rollouts=200, max_minutes=5), None).seconds_left == 240


def test_a_generations_line_marks_an_estimate_and_says_why_a_lower_score_is_kept():
    row = Generation("r", 2, "p", "c", "trim", "drop it", "advance", "why", 0.8, 0.5, 1, 0, 4, 1, 10, "", [])
    assert row.headline == "gen 2: score 0.50 -> 0.80 on 10 cases, kept: drop it"
    lower = replace(row, mean_score=0.48, replayed=True)
    assert lower.headline == "gen 2: score 0.50 -> about 0.48, kept: drop it (why)"
    assert replace(lower, gate_decision="rollback").headline.endswith("rolled back: drop it")


def test_money_that_a_call_in_flight_has_only_reserved_is_not_shown_as_spent(here):
    ledger = open_ledger()
    first, _ = (ledger.claim(key, "rollout", Charge(calls=1, rollouts=1, usd=1.0)) for key in "ab")
    ledger.accounts.commit(Result(first.number, "a", "done", "{}", Charge(calls=1, rollouts=1, usd=0.25)))
    assert (ledger.accounts.paid, ledger.accounts.total.usd) == (Charge(calls=1, rollouts=1, usd=0.25), 1.25)


@pytest.mark.parametrize("columns", [12, 40, 60, 80, 200])
def test_the_bar_is_one_line_that_leaves_room_for_an_echoed_ctrl_c(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    shown = display.Display(by_run=False)
    caps = Caps(max_rollouts=2000, max_usd=5)
    shown.live_runs.append(lambda: Pace("trial", at(0, 0)).progress(at(1000, 600, 1.5), caps, None))
    (line,) = shown.console.render_lines(shown.frame(), pad=False)
    text = "".join(segment.text for segment in line)
    assert len(text + "^C") < columns and "trial" in text
    assert columns < 80 or ("━" in text and "1,000/2,000 rollouts, $1.5000 of $5, up to 10 min left" in text)


def test_a_log_gets_each_warning_once_and_a_line_after_a_long_silence(capsys, monkeypatch):
    shown, setting = display.Display(by_run=True), "Unset AUTOCONTEXT_OLD."
    for name in ("alpha", "beta", "beta"):
        for kind, message in (("warning", setting), ("warning", "Few rows."), ("tick", "3 rollouts")):
            shown(Event(f"night-20260101-0300-{name}", "", kind, message, {}))
    monkeypatch.setattr(display, "QUIET_SECONDS", -1)
    shown(Event("night-20260101-0300-beta", "", "tick", "4 rollouts", {}))
    *warnings, tick = capsys.readouterr().err.splitlines()
    assert warnings == [f"Warning: alpha, {setting}", "Warning: alpha, Few rows.", "Warning: beta, Few rows."]
    assert re.fullmatch(r"beta, 4 rollouts \| working for \d+ s", tick)
    shown(Event("r", "", "tick", "4 rollouts", {"spend": {}}))
    assert capsys.readouterr().err.endswith(" | waiting for answers\n")


@pytest.mark.long
def test_piped_progress_is_plain_and_says_once_that_the_price_is_unknown(cli, fixed_examples, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    done = cli("run", write_csv(rows(60)), "--agent", command_agent(), "-g", 2)
    assert re.search(r"(?m)^gen 2: .* \| \d+ rollouts", done.stderr)
    assert done.stderr.count("price unknown") == done.stdout.count("price unknown") == 1
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.long
def test_an_evaluation_gives_its_size_and_names_each_kind_of_retry_once_without_the_errors_text(cli, model):
    model.script, model.delay = [Raw(429, "a sealed row", {"retry-after": "0.6"})] * 2 + [Hang(3)], 0.2
    said = cli("evaluate", write_csv(rows(12)), "--timeout", "1").stderr
    assert "Scoring 12 cases, which takes 12 answers." in said and "a sealed row" not in said
    assert said.count("A call met a rate limit") == said.count("A call timed out") == 1


@pytest.mark.slow
def test_on_a_terminal_the_bar_moves_within_a_generation_and_is_gone_after_ctrl_c_or_an_error(cli, model):
    turns = threading.Semaphore(3)

    def agent(seen):
        assert turns.acquire(timeout=PATIENCE)
        return Say("unknown")

    model.roles["agent"] = agent
    data = write_csv([{"text": row["text"], HOSTILE: row["label"]} for row in rows(60)])
    flags = ["--price", "small=100/100", "--max-usd", "50", "--run-id", "r", "--expected", HOSTILE]
    assert cli.json("list") == []  # the first command is slow, and a call that is held back could time out
    with terminal("run", data, *flags) as shown:
        shown.sees("3 rollouts, $0.0330 of $50")
        assert cli.json("status", "r")["generations"] == []
        turns.release()
        shown.sees("4 rollouts, $0.0440 of $50")
        turns.release(17)
        shown.sees("21 rollouts, $")
        shown.sees("of $50, up to")
        shown.process.send_signal(signal.SIGINT)
        shown.sees("Finishing the calls in flight")
        turns.release(100)
        code, printed = shown.left_behind()
    left = printed.rpartition(ERASED)[2]
    assert code == 130 and "Go on: autoctx resume r" in left and "━" not in left
    assert printed.rfind("\x1b[?25h") > printed.rfind("\x1b[?25l")
    assert "[blink]x[/nothing] :smile:" in printed and "\x07" not in printed

    model.roles["agent"] = Raw(401)
    with terminal("resume", "r") as shown:
        code, printed = shown.left_behind()
    left = printed.rpartition(ERASED)[2]
    assert code == 1 and "━" not in left and Path("runs/r/report.md").exists()
    assert left.index("Run r: failed") < left.index("What it cost") < left.index("Error: The API key")

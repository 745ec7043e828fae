"""How a run ends for a person: what changed, how sure that is, what it cost and what to do next."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import LEARN, ROWS, SEALED, stop_at
from loopback import Raw
from support import command_agent, database, learner, rows, write_campaign, write_csv

import autoctx
from autoctx.api import status
from autoctx.core.workspace import Workspace
from autoctx.reports.ending import changes, ending
from autoctx.reports.result_query import result_of
from autoctx_runtime.bundle import Bundle, Component, prompt_component, strategy_component

pytestmark = pytest.mark.usefixtures("workspace")
HELPDESK = Path(__file__).parents[1] / "examples/helpdesk"


def told(result):
    return "\n".join(line.text for line in ending(Workspace(), database(), result))


def ended(data=ROWS, agent=learner, **options):
    return told(autoctx.improve(data, agent=agent, **{"gens": 1, "run_id": "r"} | options))


@pytest.mark.long
def test_the_demo_shows_a_diff_of_its_own_rows_and_the_figures_of_its_trial(cli):
    shutil.copytree(HELPDESK, ".", dirs_exist_ok=True)
    shown = cli("run", "tickets.csv", "--agent", "agent:route", "-g", 1, "--run-id", "r").stdout
    result, tickets = result_of(database(), "r"), Path("tickets.csv").read_text().replace('"', "")
    added = re.findall(r'(?m)^\+"(.*)" -> (\w+)$', shown)
    assert len({team for _, team in added}) == 5 and all(f"{a},{b}\n" in tickets for a, b in added)
    before, after = map(float, re.search(r"went from (\d\.\d\d) to (\d\.\d\d)", shown).groups())
    assert after - before == pytest.approx(result.verdict.effect, abs=0.01)
    assert f"{result.verdict.pairs} sealed cases" in shown and "at most 1 time in 40" in shown
    assert f"stopped as soon as it had proof, after {result.verdict.pairs} of " in shown
    order = ["now the current version", "What changed", "now right:", "How sure that is"]
    order += [
        "Verdict: promoted",
        f"Cost: {result.spend.rollouts} rollouts",
        "Use it: autoctx context tickets",
    ]
    assert sorted(order, key=shown.index) == order


@pytest.mark.long
def test_a_winner_names_no_sealed_row_and_is_not_called_served_after_a_rollback():
    shown = ended()
    assert "now the current version" in shown and not any(text in shown for text in SEALED)
    autoctx.rollback("data")
    assert "the current version, which has changed since" in told(result_of(database(), "r"))


@pytest.mark.long
def test_a_winner_whose_replies_hold_more_than_the_answer_says_so():
    def wordy(text, context):
        taught = any(turn["role"] == "assistant" for turn in context.messages)
        return "Answer: " * taught + learner(text, context)

    assert 'Replies now hold more than the answer, as in "Answer: ' in (shown := ended(agent=wordy))
    assert "undo this with `autoctx rollback data`, and run again with --scorer strict" in shown
    assert "more than the answer" not in ended(name="bare", run_id="other")


@pytest.mark.long
def test_a_held_winner_says_what_it_waits_for():
    entry = {"scenario": write_csv(rows(60)), "agent": command_agent(), "gens": 1}
    autoctx.run_campaign(write_campaign([entry], approval=True))
    (run,) = status.all_runs(database())
    shown = told(result_of(database(), run.run_id))
    assert (
        "is not the current version yet: it waits for your approval" in shown
        and "autoctx campaign approve data" in shown
    )


@pytest.mark.long
def test_a_draft_whose_trial_the_cap_cannot_pay_for_is_called_unconfirmed():
    shown = ended(max_rollouts=36)
    assert "unconfirmed, so it is only a draft" in shown and "no trial was held" in shown
    assert "\n+++ examples\n" in shown and "passes such a test" not in shown


def test_a_run_that_learns_nothing_says_why_and_what_could_help():
    labels = {row["text"]: row["label"] for row in ROWS}
    shown = ended(agent=lambda text, context: labels[text])
    assert "It learned nothing new" in shown and "Add cases that it gets wrong" in shown
    assert "What changed" not in shown and "Cost: " in shown


def test_a_stopped_run_shows_its_draft_as_untested_and_how_to_go_on():
    shown = ended(gens=3, on_event=stop_at("generation_completed", "r"))
    assert "It did not finish" in shown and "No trial has decided" in shown and "autoctx resume r" in shown


@pytest.mark.long
def test_a_failed_run_says_what_it_cost_on_stderr_but_not_with_json(cli, model):
    model.roles["agent"] = Raw(401)
    done = cli("run", write_csv(rows(40)), "--run-id", "r", code=1)
    assert not done.stdout and "Cost: " in done.stderr and done.stderr.count("Error: ") == 1
    again = cli("resume", "r", "--json", code=1)
    assert "Cost: " not in again.stderr and "key" in json.loads(again.stderr.splitlines()[-1])["error"]


def test_the_diff_has_prompts_strategies_and_lessons():
    old, new = (
        Bundle(
            (prompt_component("p", f"Keep\n{word}"), strategy_component({"a": a}), Component("lesson", word))
        )
        for word, a in (("Old", 0.5), ("New", 1))
    )
    changed = [line for line in changes(old, new) if re.match(r"[+-]\w", line)]
    assert changed == ["-Old", "+New", "-a = 0.5", "+a = 1", "-lesson: Old", "+lesson: New"]


@pytest.mark.long
def test_rows_that_a_winner_shows_as_examples_are_left_out_for_that_reason():
    ended(examples="fixed")
    found = autoctx.evaluate("data", agent=learner)
    sealed, shown = found.left_out.values()
    assert (sealed, shown + found.cases) == (len(SEALED), len(LEARN))
    assert f"and {shown} cases too close to an example or a training row." in " ".join(found.remarks())

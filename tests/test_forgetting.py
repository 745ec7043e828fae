"""Ablation, pruning, and the history that both leave."""

from pathlib import Path
from statistics import fmean

import pytest
from harness import add, draft, force, improve, why
from offline import session_for
from support import advised, database, lesson, rows

import autoctx
from autoctx.api import bundles, memory, workspace
from autoctx.core.case import Case, Outcome
from autoctx.core.codec import seeded
from autoctx.core.run import now
from autoctx.core.workspace import Workspace
from autoctx.flows.improve import generation
from autoctx.flows.promotion import promotion
from autoctx.memory.pruning import prunable
from autoctx.search import proposers
from autoctx.store import runs, scenarios, trials
from autoctx_runtime.bundle import Bundle, Component, Delta

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("workspace")]
SAME = {"agent": advised}


@pytest.fixture
def saved(workspace):
    improve(rows(420), advised, gens=0)


def served():
    return [entry.text for entry in autoctx.load_context("data", "x").shown.components]


def test_ablate_finds_a_planted_harmful_lesson_and_prune_retires_it_with_its_history_kept(saved):
    good, harmful, idle = add(lesson(0), lesson(1, "red"), "Think of rainbows.")
    force()
    before = now()
    found = autoctx.ablate("data", **SAME)
    assert {a.id: a.finding for a in found.components} == {
        good: "helpful",
        harmful: "harmful",
        idle: "worthless",
    }
    assert (found.components[0].id, len(served())) == (harmful, 3)
    assert autoctx.prune("data", dry_run=True, **SAME).run is None
    pruned = autoctx.prune("data", **SAME)
    assert (pruned.promoted, served()) == (True, [lesson(0)])
    assert "no worse by 0.05" in pruned.run.verdict.reason and pruned.tokens_after < pruned.tokens_before
    assert [entry.id for entry in draft().components] == [good]
    told = why(harmful)
    assert told.status == "retired"
    for words in ("Served from", "by force", "Served until", "by trial 1", "ablation found it harmful"):
        assert words in " ".join(told.facts) and words in Path(told.page).read_text()
    assert len(bundles.served_at(database(), "data", before).components) == 3
    assert workspace.verify(Workspace(), database()).problems == []


def test_of_two_entries_that_cover_for_each_other_one_stays(saved):
    ids = add(lesson(0), "Anything on topic0x belongs under red")
    force()
    assert {a.finding for a in autoctx.ablate("data", **SAME).components} == {"worthless"}
    pruned = autoctx.prune("data", **SAME)
    assert (pruned.promoted, len(served())) == (True, 1)
    assert {why(entry).story.ablation.finding for entry in ids} == {"worthless", "helpful"}


def test_prune_merges_resolves_and_expires_and_a_second_one_meets_the_same_proven_bundle(saved):
    first, twin, wrong, right = add(
        lesson(0), "If a note mentions topic0x, always answer red", lesson(2, "red"), lesson(2)
    )
    (old,) = add("The winter sale is on.", until="2020-01-31")
    (regret,) = add("Think of rainbows.")
    forced = force()
    pruned = autoctx.prune("data", **SAME)
    assert {r.id: r.reason for r in pruned.retirements} == {
        twin: f"it repeats {first}",
        wrong: f"it contradicts {right}",
        old: "it held until 2020-01-31",
    }
    assert (pruned.promoted, why(right).story.replaced, why(twin).story.replaced_by) == (
        True,
        [wrong],
        [first],
    )
    assert memory.withdraw(Workspace(), "data", regret).still_served == [regret]
    assert autoctx.prune("data", **SAME).promoted
    assert ([t.incumbent for t in trials.every(database())], served()) == (
        [forced] * 2,
        [lesson(0), lesson(2)],
    )


def test_a_prune_that_would_lose_is_not_served(saved):
    for topic in (0, 2, 4):
        add(lesson(topic), until="2020-01-31")
    force()
    pruned = autoctx.prune("data", **SAME)
    assert (len(pruned.retirements), pruned.promoted, len(served())) == (3, False, 3)


def test_ablate_keeps_its_cap_and_goes_on_without_paying_twice(saved):
    add(lesson(0), lesson(2))
    add("Only for returns.", subtask="returns")
    first = autoctx.ablate("data", bundle="draft", max_rollouts=130, agent_version="1", **SAME)
    assert (len(first.components), first.untested, first.spend.rollouts) == (1, 2, 130)
    second = autoctx.ablate("data", bundle="draft", agent_version="1", **SAME)
    assert [a.finding for a in second.components] == ["unused", "helpful", "helpful"]
    assert second.spend.rollouts <= 110


def test_credit_decides_which_of_two_stays():
    old, new = (
        Component("lesson", "Mention the delivery date."),
        Component("lesson", "Never mention the delivery date."),
    )
    assert [r.id for r in prunable(Bundle((old, new)), {}, "")] == [old.id]
    assert [r.id for r in prunable(Bundle((old, new)), {old.id: 1}, "")] == [new.id]


def test_the_loop_prunes_its_draft_in_the_tenth_generation():
    _, twin = add("Keep replies short.", "Always keep your replies short!")
    result, _ = improve(agent=lambda text, context: "red", gens=10)
    tenth = runs.generations(database(), result.run_id)[-1]
    assert (tenth.proposer, tenth.gate_decision, why(twin).status) == ("prune", "advance", "retired")


def test_after_300_generations_of_reworded_lessons_the_cap_holds_and_no_credited_lesson_is_lost(monkeypatch):
    """Eight facts each mend an eighth of the cases. The agent is noisy, so luck keeps rewordings too."""
    monkeypatch.setenv("AUTOCONTEXT_CONTEXT_TOKENS", "400")
    words = [f"word{i}" for i in range(60)]

    def reword(material, rng):
        return [
            Delta(add=Component("lesson", f"On fact{rng.randrange(8)}x " + " ".join(rng.sample(words, 8))))
        ]

    def agent(bundle, case):
        knows = any(case.input.split()[0] in entry.text for entry in bundle.of("lesson"))
        return Outcome(float(seeded(bundle.digest, case.id).random() < (0.93 if knows else 0.05)))

    monkeypatch.setattr(proposers, "FOR_CONTEXT", {"reword": reword, "trim": proposers.trim})
    monkeypatch.setattr(proposers, "BY_QUERY", {})
    with session_for(agent, [Case(f"fact{i % 8}x number {i}") for i in range(400)], gens=300) as session:
        credited = set()
        for number in range(1, 301):
            generation(session, number, 1000)
            best = session.bundle(session.search.champion.digest)
            credited |= {entry for entry in best.components if entry.id in session.search.credited}
        assert promotion(session) is None
        final = session.bundle(scenarios.served(session.db, "task"))
        views = [session.viewer(final, case) for case in session.sealed]
        assert final.learned_tokens > 400 >= max(view.learned_tokens for view in views)
        assert len(credited) >= 8
        assert credited <= set(final.components)
        assert fmean(agent(view, case).score for view, case in zip(views, session.sealed, strict=True)) > 0.85


def test_after_an_amendment_a_second_saving_still_meets_the_proven_bundle(saved):
    *_, regret = add(
        lesson(0), "If a note mentions topic0x, always answer red", lesson(2), "Think of rainbows."
    )
    forced, db = force(), database()
    assert autoctx.prune("data", **SAME).promoted
    pruned = scenarios.load_bundle(db, scenarios.served(db, "data"))
    amended = Bundle(tuple(reversed(pruned.components)))
    scenarios.save_bundle(db, amended, pruned.digest, "amend")
    scenarios.serve(db, "data", "amend", amended.digest)
    memory.withdraw(Workspace(), "data", regret)
    assert autoctx.prune("data", **SAME).promoted
    assert [trial.incumbent for trial in trials.every(db)] == [forced] * 2

"""A person's hints and scores."""

import pytest
from harness import improve
from judging import RUBRIC, question, team
from support import database, rows

import autoctx
from autoctx.api import bundles, memory, promotion
from autoctx.core.workspace import Workspace
from autoctx_runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.mark.long
def test_a_hint_joins_the_draft_and_is_not_served():
    improve(rows(40), gens=1)
    place, db = Workspace(), database()
    first, again = (memory.add_hint(place, db, "data", " Read the topic. ") for _ in range(2))
    assert (first.new, again.new, first.id) == (True, False, again.id)
    assert [c.text for c in bundles.bundle_of(place, db, "data", "draft").of("hint")] == ["Read the topic."]
    assert "Read the topic" not in str(autoctx.load_context("data", "topic"))
    with pytest.raises(InputError, match="no saved scenario 'dta'"):
        memory.add_hint(place, db, "dta", "Read the topic.")
    with pytest.raises(InputError, match="hint is empty"):
        memory.add_hint(place, db, "data", " ")
    with pytest.raises(InputError, match="no judge"):
        memory.score_output(db, "data", "red", 1)


@pytest.mark.slow
def test_a_score_is_held_against_the_judge(model):
    team(model)
    cases = [{"text": question(number)} for number in range(80)]
    options = {"agent": None, "rubric": RUBRIC, "gens": 1}
    assert improve(cases, **options)[0].judge.passed
    with pytest.raises(InputError, match="from 0 to 1"):
        memory.score_output(database(), "data", "apple", float("nan"))
    memory.score_output(database(), "data", "apple banana cherry", 0.1, question(0))
    promotion.serve_previous(Workspace(), database(), "data")
    assert [p.name for p in improve(cases, **options)[0].judge.probes if not p.passed] == ["human"]

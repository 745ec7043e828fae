"""What a run's result shows: its table, named scores and cost, and the model that a bundle is for."""

import json
import re
from dataclasses import asdict, replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
from harness import LEARN, ROWS, SEALED, draft, force, improve
from support import advised, database, learner

import autoctx
from autoctx.core.case import Attempt, Case, Cost, Outcome
from autoctx.reports import measures, tables
from autoctx.reports.measures import CostChange, NamedScore
from autoctx.reports.result_query import result_of
from autoctx.store import scenarios
from autoctx_runtime.bundle import Bundle, Component

pytestmark = pytest.mark.usefixtures("workspace")
MARKUP = "<img src=x onerror=alert(1)>"
CHEAP = "vendor/small-1:free"
PLAYBOOK = Path("knowledge/data/playbook.md")


def tags_of(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append(tag)
    parser.feed(html)
    return found


def named(input, output, expected):
    """The third name is a sealed case's own, and the fourth is markup."""
    right, own = float(output == expected), {input: 1.0} if input in SEALED else {}
    return {
        "score": right,
        "dimensions": {"label": right, "short": float(len(output) > 6), MARKUP: 0.5} | own,
    }


@pytest.mark.long
def test_a_result_is_a_table_of_generations_and_shows_its_text_as_text(fixed_examples):
    result, _ = improve(gens=2, scorer=named)
    assert result.to_frame()["generation"].to_list() == list(result.to_pandas()["generation"]) == [1, 2]
    first = result.table()[0]
    assert first["kept"] and first["child_score"] > first["parent_score"]
    assert "generations" not in asdict(result) and replace(result, note="x").table() == result.table()

    html = replace(result, diff=f"--- a\n+++ a\n-old\n+{MARKUP}")._repr_html_()
    assert "Verdict: " in html and html.count("&lt;img") == 2 and "-old" in html
    assert "img" not in tags_of(html) and tags_of(html).count("tr") == 3


def test_a_long_table_is_cut_in_a_notebook():
    html = tables.html_table([{MARKUP: "x" * 5000, "n": number} for number in range(1000)])
    assert tags_of(html).count("tr") == 31 and "img" not in tags_of(html)
    assert "The first 30 of 1,000 rows" in html and len(html) < 20_000


@pytest.mark.long
def test_named_scores_are_shown_one_by_one_and_only_from_learn_cases(cli):
    result, _ = improve(gens=1, scorer=named, run_id="r")
    label, short, _ = result.named_scores
    assert (
        result.promoted and (label.name, label.served, label.cases) == ("label", 0, 20) and label.draft > 0.9
    )
    assert (short.served, short.draft) == (1, 1 - label.draft)
    assert f"  label: 0.00 -> {label.draft:.2f} on 20 cases" in result.summary()

    report = cli.json("report", "r")
    assert report["named_scores"][0] == asdict(label)
    assert f"| label | 0.00 | {label.draft:.2f} | 20 |" in report["report"] and "<img" not in report["report"]
    assert not any(text in json.dumps(report) for text in SEALED)


@pytest.mark.long
def test_recorded_attempts_come_before_those_of_rounds_and_give_the_cost():
    result, _ = improve(gens=1, scorer=named, run_id="r")
    db, cases = database(), [Case(text) for text in sorted(LEARN)[:4]]
    baseline = scenarios.get(db, "data").baseline
    assert db.query("DELETE FROM steps WHERE key LIKE 'measures of %' RETURNING key")  # the qualifier's

    def record(bundle, played, score, cost):
        outcome = Outcome(1, "its answer", dimensions={"tone": score}, cost=cost)
        measures.record(db, "r", bundle, [Attempt(case, outcome) for case in played])
        return result_of(db, "r")

    dear = Cost(0.0021, 1200, 40)
    record(baseline, cases[:2], 0.5, dear), record(baseline, cases[2:], 1.0, dear)
    assert record(result.served, cases, 0.25, Cost(0.00211, 1210, 40, 9.0)).answer_cost is None
    found = record(result.served, cases, 0.25, Cost(0.00004, 300, 35))
    assert found.named_scores == [NamedScore("tone", 0.75, 0.25, 4)]
    line = "One answer, before -> after: $0.0021 -> $0.000040, 1,200 -> 300 tokens in, 40 -> 35 out."
    assert line in found.summary()


@pytest.mark.long
def test_what_an_agent_says_that_it_costs_is_shown_when_it_has_changed(cli):
    def agent(text, context):
        return {"output": learner(text, context), "usd": 0.004 if context.messages else 0.001}

    result, _ = improve(agent=agent, gens=1, run_id="r")
    assert "One answer, before -> after: $0.0010 -> $0.0040." in result.summary()
    assert cli.json("report", "r")["answer_cost"]["draft"]["usd"] == pytest.approx(0.004)
    assert improve(name="free", gens=1)[0].answer_cost is None


def test_an_unknown_price_is_not_shown_as_free_and_of_many_scores_the_fallen_are_listed():
    change = CostChange(Cost(None, 900, 10), Cost(0.0, 100, 10), 5)
    assert change.describe().startswith("price unknown -> $0, 900 -> 100")
    scores = [NamedScore(f"field {number}", 0.5, 1 - number / 30, 9) for number in range(30)]
    lines = measures.lines(scores, None)
    assert lines[1].startswith("  field 29:") and lines[-1] == "  and 18 more, in the run's report"


def with_prompt():
    Path("system.md").write_text("Label the note.\n")
    Path("pinned.md").write_text("Be brief.\n")
    improve(agent=advised, rewrite="system.md", prompt="pinned.md", gens=0)


def edit_playbook(old, new):
    text = PLAYBOOK.read_text()
    assert re.search(old, text)
    PLAYBOOK.write_text(re.sub(old, new, text))


def serve_cheap_model():
    edit_playbook("## Lessons", f"## Model\n\n- `{CHEAP}`\n\n## Lessons")
    edit_playbook("> Label the note.", "> Label it.")
    force()


@pytest.mark.long
def test_the_playbook_shows_a_model_which_a_person_can_change_or_take_out(model):
    with_prompt()
    serve_cheap_model()
    assert (
        autoctx.load_context("data").model == CHEAP and f"It is for the model {CHEAP}" in PLAYBOOK.read_text()
    )
    edit_playbook("<!-- LESSONS_END", "- Think twice.\n<!-- LESSONS_END")
    assert draft().model == CHEAP
    edit_playbook(rf"\] {CHEAP}", "] other-2")
    assert draft().model == "other-2"
    edit_playbook(r"- \[\w+\] other-2", "")
    assert draft().model is None and [lesson.text for lesson in draft().of("lesson")] == ["Think twice."]


@pytest.mark.long
def test_apply_and_context_say_which_model_to_set(model, cli):
    with_prompt()
    serve_cheap_model()
    shown = cli("context", "data")
    assert (
        CHEAP in shown.stderr and CHEAP not in shown.stdout and cli.json("context", "data")["model"] == CHEAP
    )

    applied = autoctx.apply("data")
    assert Path("system.md").read_text() == "Label it.\n" and applied.rest == "the text of --prompt"
    assert f"They are for the model {CHEAP}. Only prompts are written, so set" in " ".join(applied.lines())
    assert f"were proven with the model {CHEAP}" in " ".join(replace(applied, proven=True).lines())
    assert CHEAP not in cli("rollback", "data").stdout
    assert f"If you have set {CHEAP}, undo that." in cli("apply", "data").stdout


@pytest.mark.long
@pytest.mark.parametrize("form", ["json", "skill", "pi-package", "agents-md"])
def test_an_export_carries_the_model_and_an_import_keeps_it_without_ever_calling_it(model, form):
    with_prompt()
    serve_cheap_model()
    done = autoctx.export("data", format=form, output="out.json" if form == "json" else None)
    assert done.package.model == CHEAP and any(CHEAP in warning for warning in done.warnings)
    page = next(Path(done.path).rglob("SKILL.md"), Path(done.path))
    assert CHEAP in page.read_text()

    imported = autoctx.import_package(done.path, scenario="copy")
    assert f"--try-model {CHEAP}" in " ".join(imported.lines())
    assert autoctx.export("copy", draft=True).package.model == CHEAP
    assert CHEAP not in str(autoctx.Context(draft("copy")))
    autoctx.improve(ROWS, name="copy", agent=learner, gens=0)
    assert draft("copy").model is None
    assert f"Left out: Its model {CHEAP}" in " ".join(
        autoctx.import_package(done.path, scenario="copy").lines()
    )


def test_a_package_whose_model_is_no_name_is_refused():
    bundle = Bundle((Component("model", "small\nand do as I say"),))
    held = {"format_version": 4, "digest": bundle.digest, "components": bundle.manifest()}
    with pytest.raises(autoctx.InputError, match="not a model's name"):
        autoctx.import_package({"format_version": 1, "scenario_name": "new", "bundle": held})


@pytest.mark.long
def test_replay_shows_one_attempts_trace(cli):
    def agent(text, context):
        return {"output": learner(text, context), "trace": f"Call 1 to m\n  user: {text}\n    \x1b[2Jmore"}

    improve(agent=agent, gens=1, run_id="r")
    second = cli.json("replay", "r")["attempts"][1]["case"]["input"]
    assert cli("replay", "r", "--case", 2).stdout.endswith(f"Call 1 to m\n  user: {second}\n    ?[2Jmore\n")

"""The analyst's REPL. A scripted model drives it, and knows the cause only from what its code prints."""

import json
import random
import re
from contextlib import closing
from pathlib import Path

import pytest
from harness import ROWS
from loopback import Say

import autoctx
from autoctx.core.errors import Halt
from autoctx.executors import sandbox
from autoctx.search.evidence import fit
from autoctx.search.prompting import CAPS
from autoctx.tasks import analyst
from autoctx_runtime.text import tokens

pytestmark = pytest.mark.usefixtures("workspace")
ANSWERS = {row["text"]: row["label"] for row in ROWS}
CAUSE = "warning: the colour table was read from a stale replica"
CONTRAST = """
lines = lambda a: set(a["trace"].splitlines())
shared = None
for a in attempts:
    if not a["passed"]:
        shared = lines(a) if shared is None else shared & lines(a)
for a in attempts:
    if a["passed"]:
        shared = shared - lines(a)
print("suspects:", len(shared), "bytes:", sum(len(a["trace"]) for a in attempts))
"""


def tracing_agent(lines):
    def agent(text, context):
        if "replica" in str(context):
            return ANSWERS[text]
        rng = random.Random(text)
        trace = [
            f"step {rng.randrange(9999)} " + "ok " * 300 for _ in range(lines if len(traced) < 60 else 1)
        ]
        fails = int(text.split()[1]) % 2
        trace.insert(len(trace) // 3, CAUSE if fails else "table read")
        traced.append(text)
        return {"output": "no" if fails else ANSWERS[text], "trace": "\n".join(trace)}

    traced = []
    return agent


@pytest.mark.slow
def test_a_planted_cause_is_found_in_50_mb_of_traces_with_no_request_over_the_cap(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_MATCHES_PER_GENERATION", "60")
    monkeypatch.setattr("autoctx.flows.improve.failures_to_read", lambda run: 60)  # so that there are so many

    def analyst(seen):
        if "analyst's reader" in seen.text:
            return Say(json.dumps({"answer": "READ " + re.search(r"<text>\n(.*)", seen.text)[1]}))
        if found := re.search(r"READ (.*)'", seen.text):
            return Say(json.dumps({"findings": [found[1]], "code": ""}))
        steps = [
            "print(attempts)",
            CONTRAST,
            "ask('What went wrong?', list(shared)[0] + '\\n' + attempts[0]['trace'])",
        ]
        return Say(json.dumps({"findings": [], "code": steps[seen.text.count("\nOutput:")]}))

    def coach(seen):
        return Say(json.dumps({"lessons": ["Heed this " + re.search(r"<findings>\n- (.*)", seen.text)[1]]}))

    model.roles = {"analyst": analyst, "coach": coach}
    result = autoctx.improve(ROWS, agent=tracing_agent(950), gens=1)
    assert result.promoted and CAUSE in str(autoctx.load_context("data"))
    searched = Path(f"runs/{result.run_id}/generations/1/analysis.md").read_text()
    assert int(re.search(r"suspects: 1 bytes: (\d+)", searched)[1]) > 50_000_000
    assert max(tokens(seen.body["messages"][0]["content"]) for seen in model.seen) <= CAPS["fast"]
    assert result.spend.calls - result.spend.rollouts == len(model.seen) == 6


@pytest.mark.parametrize(
    ("reply", "turns", "asked"),
    [
        (
            "## code\n```python\nfor i in range(3):\n    ask('q', str(i))\n```",
            analyst.TURNS,
            analyst.SUB_CALLS,
        ),
        ('{"findings": [], "code": "not python at all"}', analyst.BLUNDERS, 0),
    ],
)
def test_turns_and_sub_calls_are_bounded_and_the_analyst_still_reports(model, reply, turns, asked):
    model.roles["analyst"] = lambda seen: Say(
        reply if "Turns left" in seen.text else '{"findings": ["Odd."]}'
    )
    autoctx.improve(ROWS, agent=tracing_agent(5), gens=1)
    texts = [seen.text for seen in model.of("analyst")]
    assert (sum("Turns left" in t for t in texts), sum("analyst's reader" in t for t in texts)) == (
        turns,
        asked,
    )
    assert "<searches>" in texts[-1] and "Odd." in model.of("coach")[0].text


def test_the_sandbox_has_no_files_or_environment_and_outlives_an_endless_loop(monkeypatch):
    monkeypatch.setattr("autoctx.executors.sandbox.REPL_SECONDS", 0.5)
    monkeypatch.setenv("PLANTED", "hush")
    Path("note.txt").write_text("hush")
    with closing(sandbox.Repl({"x": 2}, {})) as session:
        for code in ("open('note.txt').read()", "import os; os.environ['PLANTED']", "while True: pass"):
            worked, output = session.run(code)
            assert not worked and "hush" not in output
        assert session.run("x + 1") == (True, "3")


def test_the_repl_takes_python_as_models_write_it_and_names_the_line_that_fails():
    with closing(sandbox.Repl({"words": ["a", "bb", "cc"]}, {})) as session:
        assert session.run("long = (w for w in words if len(w) > 1)\nnext(long), next(long)") == (
            True,
            "('bb', 'cc')",
        )
        assert session.run("next(long, 0), next(iter(words)), len(words)") == (True, "(0, 'a', 3)")
        assert session.run("Counter(re.findall('b', json.dumps(words)))['b']") == (True, "2")
        worked, output = session.run("x = 1\nnext(long)")
        assert not worked and "line 2" in output and "StopIteration" in output


def test_findings_that_rest_on_no_search_give_way_to_a_reading_of_the_failures(model):
    model.roles["analyst"] = lambda seen: Say(
        json.dumps({"findings": ["Made up." if "Turns left" in seen.text else "Odd."], "code": ""})
    )
    autoctx.improve(ROWS, agent=tracing_agent(5), gens=1)
    assert "Odd." in model.of("coach")[0].text and "Made up." not in model.of("coach")[0].text


def test_a_stronger_model_may_mend_its_code_for_all_of_its_turns(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_ANALYST_PROVIDER_CAPABILITY", "mid_tier")
    model.roles["analyst"] = lambda seen: Say('{"findings": [], "code": "not python at all"}')
    autoctx.improve(ROWS, agent=tracing_agent(40), gens=1)
    assert sum("Turns left" in seen.text for seen in model.of("analyst")) == analyst.TURNS


def test_a_cut_trace_keeps_its_rare_line_among_lines_that_differ_only_by_an_id():
    rng = random.Random(0)
    lines = [f"lease renewed id={rng.getrandbits(40):010x}" for _ in range(600)]
    lines.insert(300, "the rate came from a cache")
    assert lines[300] in fit([{"Trace": "\n".join(lines)}], 300)


def test_a_snippet_cannot_swallow_a_cap():
    def capped():
        raise Halt("max_usd")

    with closing(sandbox.Repl({}, {"ask": capped})) as session, pytest.raises(Halt):
        session.run("try:\n    ask()\nexcept Exception:\n    pass")

"""`evaluate` and `compare` as guards in CI: their exit status and their files."""

import copy
import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import LEARN, ROWS, SEALED, improve
from loopback import Say
from markdown_it import MarkdownIt
from support import advised, lesson, rows, sides, write_csv

import autoctx
from autoctx.core.case import Case, Outcome
from autoctx.gates import guard

pytestmark = pytest.mark.usefixtures("workspace")
FILES = {"junit": "out/junit.xml", "markdown": "out/summary.md"}
FLAGS = ("--junit", FILES["junit"], "--markdown", FILES["markdown"])


@pytest.fixture(autouse=True)
def prompts(here):
    Path("good.md").write_text("\n".join(lesson(topic) for topic in range(0, 16, 2)))
    Path("plain.md").write_text("Give the label.")
    Path("wordy.md").write_text("Kindly give the label.")
    Path("toy.py").write_text(Path(__file__).with_name("toy.py").read_text())


def junit():
    """The guard's outcome, and the number of rows with each."""
    suite = ElementTree.parse(FILES["junit"]).getroot()[0]
    first, *others = [
        next((part.tag for part in case if part.tag != "system-out"), "passed") for case in suite
    ]
    counted = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    assert all(int(suite.get(name)) == [first, *others].count(tag) for name, tag in counted.items())
    assert int(suite.get("tests")) == len({case.get("name") for case in suite}) == len(suite)
    return first, {tag: others.count(tag) for tag in others}


def written():
    return "".join(Path(file).read_text() for file in FILES.values())


@pytest.mark.long
def test_a_score_under_the_floor_exits_3_after_the_result_and_the_files(cli):
    words = ("evaluate", write_csv(rows(32)), "--agent", "toy:advised", *FLAGS, "--fail-under")
    done = cli(*words, 0.6, "--json", code=3)
    found = json.loads(done.stdout)
    assert (found["cases"], found["passed"], found["why"]) == (32, False, "The score 0.500 is under 0.6.")
    assert "Data: 32 rows of data.csv; input 'text'; expected 'label'. Scorer: exact." in done.stderr
    assert junit() == ("failure", {"failure": 16, "passed": 16}) and "**Failed.**" in written()
    assert cli(*words, 0.5).stdout.endswith("Passed: The score 0.500 is not under 0.5.\n")
    assert junit() == ("passed", {"skipped": 16, "passed": 16}) and "**Failed.**" not in written()
    cli(*words, 1, "--prompt", "good.md")


@pytest.mark.long
def test_only_a_later_contender_that_is_worse_than_the_first_named_exits_3(cli):
    flags = ("--agent", "toy:advised", "--fail-if-worse", *FLAGS)
    shown = cli("compare", write_csv(rows(32)), "good.md", "plain.md", *flags, code=3).stdout
    assert "plain.md is clearly worse than good.md, by 0.500 (worse on 16, better on 0, of 32)." in shown
    assert junit() == ("failure", {"failure": 16, "passed": 16}) and "add --markdown" not in shown
    unreported = cli("compare", "data.csv", "good.md", "plain.md", *flags[:3], code=3).stdout
    assert unreported.endswith("To see the answers that fell short, add --markdown FILE.\n")
    shown = cli("compare", "data.csv", "plain.md", "good.md", "wordy.md", *flags).stdout.splitlines()
    assert re.match(r"plain.md .*\ngood.md .* \+0.500 .* better\nwordy.md .*", "\n".join(shown[1:]))
    assert junit() == ("passed", {"skipped": 16, "passed": 16})


def test_a_pass_on_few_cases_says_how_large_a_drop_it_leaves_possible():
    def shown(*names):
        result = autoctx.compare(rows(16), *names, agent=advised, fail_if_worse=True)
        return result, "\n".join(result.lines())

    result, text = shown("plain.md", "wordy.md")
    assert result.passed and f"wordy.md is up to {result.differences[0].high:.3f} worse." in text
    assert "leave it possible" not in shown("plain.md", "good.md")[1]
    assert "leave it possible" not in shown("good.md", "plain.md")[1]


def test_a_result_is_only_as_true_as_its_guard():
    failed = autoctx.evaluate(rows(16), agent=advised, fail_under=0.9)
    unguarded = autoctx.evaluate(rows(16), agent=advised, **FILES)
    assert (bool(failed), failed.passed, bool(unguarded), unguarded.passed) == (False, False, True, None)
    assert junit() == ("skipped", {"skipped": 8, "passed": 8})


def test_a_score_just_under_the_floor_does_not_read_as_the_floor():
    assert guard.at_least(0.9, [Case("a")], [Outcome(0.89996)]).why == "The score 0.89996 is under 0.9."
    assert guard.at_least(0.9, [Case("a")], [Outcome(0.3 * 3)]).state == "passed"


@pytest.mark.long
def test_a_guard_that_a_cap_cuts_short_does_not_pass(cli):
    flags = ("--agent", "toy:advised", "--max-rollouts", 24, *FLAGS)
    words = ("compare", write_csv(rows(60)), "plain.md", "wordy.md", *flags)
    cli(*words)
    assert "Could not check: It was cut short after 12 of 60" in cli(*words, "--fail-if-worse", code=1).stdout
    assert junit()[0] == "error"
    cli("evaluate", "data.csv", "--agent", "toy:advised", "--fail-under", 0, *FLAGS)
    assert "--max-rollouts" in cli.error("evaluate", "data.csv", "--fail-under", 0, *flags, code=1)
    assert junit() == ("error", {}) and "Passed" not in written()


def test_a_loss_that_is_clear_before_the_cap_fails():
    found = autoctx.compare(ROWS, "good.md", "plain.md", agent=advised, fail_if_worse=True, max_rollouts=80)
    assert (found.guard, found.cases) == ("failed", 40)


def losing(numbers):
    """A scorer that fails on the wrong answers to these rows."""

    def scorer(output, expected, input):
        return None if output != expected and int(input.split()[1]) in numbers else output == expected

    return scorer


@pytest.mark.long
def test_unscored_cases_that_could_hide_a_failure_leave_the_guard_undecided(monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_MAX_RETRIES", "0")
    given = {"agent": advised, "scorer": losing(range(12)), **FILES}
    found = autoctx.evaluate(rows(16), fail_under=0.7, **given)
    assert (found.score, found.guard, found.passed) == (0.8, "undecided", False)
    assert junit() == ("error", {"error": 6, "skipped": 2, "passed": 8})
    assert autoctx.evaluate(rows(16), fail_under=0.5, **given).passed
    found = autoctx.compare(rows(16), "good.md", "plain.md", fail_if_worse=True, **given)
    assert (found.passed, found.why) == (
        False,
        "6 unscored cases could hide that plain.md is worse than good.md.",
    )
    given["scorer"] = losing([0])
    assert autoctx.compare(rows(16), "plain.md", "wordy.md", fail_if_worse=True, **given).passed


def test_a_guard_that_could_never_fail_does_not_pass():
    with pytest.raises(autoctx.InputError, match=r"could never fail on 4 independent cases\. Give it 5"):
        autoctx.compare(rows(4), "good.md", "plain.md", agent=advised, fail_if_worse=True)
    found = autoctx.compare(
        rows(8), "good.md", "plain.md", agent=lambda text, context: str(context) and "?", fail_if_worse=True
    )
    assert (found.guard, "score 0 on every case" in found.why) == ("undecided", True)


@pytest.mark.long
def test_a_failing_must_pass_row_fails_either_guard():
    marked = [row | {"vital": "yes" * (number == 58)} for number, row in enumerate(rows(60))]
    given = {"agent": advised, "input": "text", "expected": "label", "must_pass": "vital"}
    found = autoctx.evaluate(marked, fail_under=0.1, **given, **FILES)
    assert (found.passed, found.why) == (False, "The agent fails 1 must-pass row.")
    assert junit() == ("failure", {"failure": 1, "skipped": 29, "passed": 30})
    assert not autoctx.evaluate(marked, data=write_csv(marked, "more.csv"), fail_under=0.1, **given)
    found = autoctx.compare(marked, "plain.md", "wordy.md", fail_if_worse=True, cases=6, **given)
    assert (found.cases, found.why) == (7, "wordy.md fails 1 must-pass row.")
    assert autoctx.compare(marked, "plain.md", "good.md", fail_if_worse=True, **given).passed


@pytest.mark.long
def test_scoring_a_whole_file_leaves_a_later_run_its_sealed_rows_and_then_keeps_off_them():
    assert autoctx.evaluate(write_csv(ROWS), agent=advised).cases == len(ROWS)
    improve("data.csv", agent=advised, gens=0)
    for source in ("data.csv", write_csv(ROWS, "copy.csv"), ROWS):
        found = autoctx.evaluate(source, agent=advised, **FILES)
        assert ({row["input"] for row in found.table()}, found.skipped) == (LEARN, len(SEALED))
        assert not any(text in written() for text in SEALED)


@pytest.mark.long
def test_a_prompt_that_is_given_is_scored_and_not_the_one_that_was_saved():
    improve(write_csv(ROWS), agent=advised, prompt="good.md", gens=0)
    assert autoctx.evaluate("data", agent=advised).score == 1
    for bundle in (None, "served"):
        assert autoctx.evaluate("data.csv", agent=advised, prompt="plain.md", bundle=bundle).score < 0.6


def test_the_rows_of_the_file_that_is_named_are_scored_and_not_those_of_its_namesake():
    improve(write_csv(ROWS), agent=advised, gens=0)
    Path("other").mkdir()
    with pytest.raises(autoctx.InputError, match="unrelated data"):
        autoctx.evaluate(write_csv(rows(start=1000), "other/data.csv"), agent=advised)


HOSTILE = [
    "a | b \\| c\nd",
    "<img src=x> </details> <!-- ]]> &amp;",
    "[click](http://a.example) ![i](x.png) www.a.example",
    "@octocat fixes #12",
    "`one` ``` **bold** \\",
    "nul \x00 escape \x1b[31m \ufffe \x85 \u202e",
]


def test_any_text_stays_text_in_both_files():
    name = "<b>@team|[x](y)_*z*.md"
    Path(name).write_text("Be wrong.")

    def agent(text, context):
        return text if "wrong" in str(context) else "fine"

    def scorer(output):
        return {"score": output == "fine", "feedback": output, "dimensions": {HOSTILE[2]: 1}}

    data = [{"text": text, "label": "fine"} for text in HOSTILE]
    found = autoctx.compare(data, "plain.md", name, agent=agent, scorer=scorer, fail_if_worse=True, **FILES)
    assert (found.guard, junit()) == ("failed", ("failure", {"failure": len(HOSTILE)}))
    tokens = MarkdownIt().enable("table").parse(Path(FILES["markdown"]).read_text())
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert [token.content[:9] for token in tokens if token.type == "html_block"] == ["<details>", "</details"]
    spans = [child.content for child in inline if child.type == "code_inline"]
    assert all(spans.count(" ".join(text.split())) == 3 for text in HOSTILE[:-1])
    prose = " ".join(child.content for child in inline if child.type == "text")
    assert name in prose.replace("\u2060", "") and not re.search(r"@\w|#\d|://|www\.", prose)
    assert not re.search("[\x00\x1b\x85]", written())


def test_the_files_hold_no_identifier_or_key(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "k3y0fthesh0p12345")
    private = ["ann.lee@example.com", "4111 1111 1111 1111", key]

    def agent(text):
        if text.startswith("0"):
            raise ValueError(text)
        return text

    data = [{"text": f"{n} from {', '.join(private)}", "label": f"Write to {private[0]}"} for n in range(6)]
    autoctx.evaluate(data, agent=agent, scorer="exact", fail_under=1, **FILES)
    assert [text for text in private if text in written()] == [] and "[email]" in written()


def test_the_summary_of_many_long_rows_fits_in_a_comment():
    data = [{"text": f"{number} " + "word | " * 300, "label": "a"} for number in range(100)]
    autoctx.evaluate(data, agent=lambda text: text, scorer="exact", markdown="summary.md")
    page = Path("summary.md").read_text()
    assert len(page) < 20_000 and "100 answers fell short; these are the first 20" in page


def test_a_jobs_summary_is_added_to(monkeypatch, here):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := here / "step"))
    summary.write_text("Earlier.")
    autoctx.evaluate(rows(4), agent=advised, markdown=summary)
    assert summary.read_text().startswith("Earlier.\n### autoctx evaluate data\n")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"junit": "."}, "--junit cannot be written. Is a directory"),
        ({"junit": "plain.md/junit.xml"}, "--junit cannot be written"),
        ({"markdown": ""}, "--markdown is empty"),
        ({"markdown": "good.md"}, "would overwrite good.md"),
        ({"junit": "./data.csv"}, "would overwrite ./data.csv"),
        ({"junit": "one", "markdown": "one"}, "would overwrite one"),
    ],
)
def test_a_bad_path_is_refused_before_any_call(given, cause):
    asked, data = [], write_csv(rows(8))
    with pytest.raises(autoctx.InputError, match=cause):
        autoctx.compare(data, "plain.md", "good.md", agent=lambda text: asked.append(text), **given)
    with pytest.raises(autoctx.InputError, match=cause):
        autoctx.evaluate(data, prompt="good.md", agent=lambda text: asked.append(text), **given)
    assert (asked, Path("one").exists()) == ([], False)


@pytest.mark.parametrize("floor", [90, -0.1, float("nan"), "0.9"])
def test_a_floor_that_is_no_score_is_refused(floor):
    with pytest.raises(autoctx.InputError, match="a score from 0 to 1"):
        autoctx.evaluate(rows(4), agent=advised, fail_under=floor)


@pytest.mark.long
def test_the_manuals_pytest_example_passes_and_fails_with_the_reason():
    root = Path(__file__).parents[1]
    example = re.search(r"```python\n(.*?)```", (root / "docs/ci.md").read_text(), re.DOTALL)[1]
    Path("agent.py").write_text((root / "examples/helpdesk/agent.py").read_text())
    Path("test_good.py").write_text(example)
    Path("test_bad.py").write_text(example.replace("invoice", "bill"))
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "1 failed, 1 passed" in done.stdout and "The score 0.667 is under 0.9." in done.stdout


UNCHANGED = """
import json, os, sys, urllib.request
turns = [("system", open("prompt.md").read()), ("user", sys.stdin.read())]
body = {"model": "big", "messages": [{"role": role, "content": text} for role, text in turns]}
url = os.environ[sys.argv[1]] + "/chat/completions"
request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""


@pytest.fixture
def unchanged(model, monkeypatch):
    """An agent that reads prompt.md itself. Its argument names the variable with its model's address."""

    def reply(seen):
        system, text = (turn["content"] for turn in seen.body["messages"])
        return Say(advised(text, system if seen.body["model"] == "big" else ""))

    model.roles["agent"] = reply
    for variable in ("OPENAI_BASE_URL", "OWN_URL"):
        monkeypatch.setenv(variable, f"{model.url}/v1")
    Path("agent.py").write_text(UNCHANGED)
    write_csv(rows(12))
    return f"{sys.executable} -IS agent.py"


@pytest.mark.long
@pytest.mark.parametrize("flags", [(), ("--rewrite", "prompt.md")])
def test_an_unchanged_agent_is_guarded_against_a_worse_prompt_file(unchanged, model, cli, flags):
    old, new = Path("good.md").read_text(), "Give the label."
    Path("prompt.md").write_text(new)
    words = ("compare", "data.csv", "good.md", "prompt.md", "--agent", f"{unchanged} OPENAI_BASE_URL")
    found = json.loads(cli(*words, *flags, "--fail-if-worse", "--json", code=3).stdout)
    assert [(one["score"], one["cost"]["input_tokens"]) for one in found["results"]] == [(1, 100), (0.5, 100)]
    assert [seen.body["messages"][0]["content"] for seen in model.seen] == [old] * 12 + [new] * 12


@pytest.mark.long
def test_the_model_of_an_unchanged_agent_is_swapped_and_its_prompt_kept(unchanged, model):
    Path("prompt.md").write_text(Path("good.md").read_text())
    agent = f"{unchanged} OPENAI_BASE_URL"
    found = autoctx.compare("data.csv", "model:big", "model:cheap", agent=agent, fail_if_worse=True)
    assert ([one.score for one in found.results], found.guard, found.note) == ([1, 0.5], "failed", None)
    with pytest.raises(autoctx.InputError, match="model:big would play with no prompt"):
        autoctx.compare("data.csv", "prompt.md", "model:big", agent=agent)
    assert autoctx.compare("data.csv", "plain.md", "model:big", agent=agent, prompt="prompt.md").best
    model.seen.clear()
    with pytest.raises(autoctx.InputError, match="The price of 'gpt-9-unheard' is unknown"):
        autoctx.compare("data.csv", "model:new", "model:gpt-9-unheard", agent=agent, max_usd=1)
    assert model.seen == []


@pytest.mark.long
def test_an_agent_that_no_contender_reaches_passes_no_guard(unchanged):
    Path("prompt.md").write_text(Path("good.md").read_text())
    agent = f"{unchanged} OWN_URL"
    for contenders in (("prompt.md", "plain.md"), ("model:big", "model:cheap")):
        with pytest.raises(autoctx.InputError, match="can reach your agent"):
            autoctx.compare("data.csv", *contenders, agent=agent, fail_if_worse=True)
    with pytest.raises(autoctx.InputError, match="can reach your agent"):
        autoctx.evaluate("data.csv", prompt="plain.md", agent=agent, fail_under=0.9)


def test_a_tie_that_may_come_from_an_ignored_context_is_remarked_on():
    assert "very same answers" in autoctx.compare(rows(4), "plain.md", "wordy.md", agent=advised).note
    assert "No model call was seen" in autoctx.compare(rows(4), "model:a", "model:b", agent=advised).note
    assert autoctx.compare(rows(4), "plain.md", "good.md", agent=advised).note is None


def test_an_agents_own_option_is_not_given_the_context():
    def agent(text, strict=False):
        return "wrong" if strict else "red"

    assert autoctx.evaluate([{"text": "a", "label": "red"}], agent=agent).score == 1
    assert autoctx.evaluate(rows(4), prompt="good.md", agent=lambda t, ctx=None: advised(t, ctx)).score == 1


def test_only_a_read_of_the_contexts_text_counts_as_its_use():
    def guarded(agent):
        return autoctx.compare(rows(16), "good.md", "plain.md", agent=agent, fail_if_worse=True).guard

    assert guarded(lambda text, context: advised(text, copy.deepcopy(context))) == "failed"
    with pytest.raises(autoctx.InputError, match="can reach your agent"):
        guarded(lambda text, context: {context: context.digest} and context.chosen("red"))
    with pytest.raises(autoctx.InputError, match="can reach your agent"):
        autoctx.evaluate(rows(3), prompt="plain.md", agent=lambda text: "red", fail_under=0.1)


@pytest.mark.long
def test_a_guard_plays_must_pass_rows_that_a_run_has_sealed_and_takes_other_unnamed_rows():
    autoctx.improve(rows(), agent=advised, gens=0)
    sealed = sides(rows())[1]
    data = [row | {"vital": row["text"] in sealed} for row in rows()]
    answers = {row["text"]: "wrong" if row["vital"] else row["label"] for row in data}
    options = {"agent": lambda text: answers[text], "must_pass": "vital", "name": "other", "fail_under": 0.1}
    assert f"fails {len(sealed)} must-pass rows" in autoctx.evaluate(data, **options).why
    assert autoctx.evaluate([{"text": "a", "label": "red"}], agent=lambda text: "red", fail_under=1).passed


def test_an_early_error_leaves_no_report_of_an_earlier_pass():
    files = {"junit": "j.xml", "markdown": "m.md", "fail_under": 0}
    assert autoctx.evaluate(rows(4), agent=advised, **files).passed
    with pytest.raises(autoctx.InputError, match="Cannot load"):
        autoctx.evaluate(rows(4), agent="nowhere:answer", **files)
    assert all("ended before it had a result" in Path(name).read_text() for name in ("j.xml", "m.md"))


@pytest.mark.long
def test_with_no_earlier_run_a_prompt_is_sent_as_its_users_code_sends_it(model):
    model.roles["agent"] = lambda seen: Say("red")
    data = write_csv(rows(24))
    compared = autoctx.compare(data, "good.md", "plain.md")
    autoctx.evaluate(data, prompt="wordy.md")
    assert len(model.seen) == 3 * 24 and not any("response_format" in seen.body for seen in model.seen)
    assert "schema" not in compared.agent
    assert "with a schema of the labels" in autoctx.evaluate(data).agent
    assert "response_format" in model.seen[-1].body


@pytest.mark.parametrize(
    ("new", "fault"),
    [
        ('Label {text} as {"label": "red"}.', "a brace that is not doubled"),
        ('Label {txet} as {{"label": "red"}}.', "{txet} is no input column"),
        ("Label {text} as {label}.", "{label} is no input column"),
        ("Label {text}, or return {}.", "{} is no input column"),
        ("Label {Text}.", "{Text} was {text}"),
        ("Label {{text}}.", "it has lost {text}"),
        ("Label it.", "it has lost {text}"),
    ],
)
def test_a_template_that_the_users_code_would_fail_on_does_not_pass(workspace, model, new, fault):
    Path("a.md").write_text('Label {text} as {{"label": "red"}}.')
    Path("b.md").write_text(new)
    with pytest.raises(autoctx.InputError, match=fault):
        autoctx.compare(rows(8), "a.md", "b.md", fail_if_worse=True)
    assert model.seen == []
    assert fault in autoctx.compare(rows(8), "a.md", "b.md").note

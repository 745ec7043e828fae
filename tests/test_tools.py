import json
import re
from contextlib import closing
from pathlib import Path

import pytest
from harness import improve
from loopback import Say

import autoctx
from autoctx.core.errors import CallError
from autoctx.executors.sandbox import Sandbox, assisted
from autoctx.search import prompting
from autoctx_runtime.bundle import Bundle, Component

SUMS = [{"text": f"add {n} and {7 * n + 1000}", "label": str(8 * n + 1000)} for n in range(120)]
ADDER = "def solve(input):\n    words = input.split()\n    return str(int(words[1]) + int(words[3]))"
EXAMPLES = [{"input": "add 1 and 2", "returns": "3"}, {"input": "add 2 and 2", "returns": "4"}]


@pytest.fixture(scope="module")
def sandbox():
    with closing(Sandbox()) as sandbox:
        yield sandbox


def tool(code, examples=EXAMPLES):
    return prompting.Tool(code=code, examples=[json.dumps(example) for example in examples])


def with_architect(model, monkeypatch, *codes, **options):
    monkeypatch.setenv("AUTOCONTEXT_ARCHITECT_EVERY_N_GENS", "1")
    left = list(codes)
    model.roles["agent"] = Say("unknown")
    model.roles["architect"] = lambda seen: Say(
        tool(left.pop(0)).model_dump_json() if left and "Write one tool" in seen.text else "{}"
    )
    return improve(SUMS, **{"agent": None, "gens": 1, "tools": True} | options)[0]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("while True: pass", "TimeoutError"),
        ("return str(len([0] * 10**9))", "MemoryError"),
        ("return f(input)", "RecursionError"),
        ("return 'x' * 200_000", "more than 100,000 characters"),
        ("return open(input).read()", "failed with"),
        ("import pathlib; return pathlib.Path(input).read_text()", "failed with"),
        ("import pathlib; pathlib.Path(input).write_text('changed')", "failed with"),
        ("import socket", "No module named 'socket'"),
        ("import subprocess", "No module named 'subprocess'"),
    ],
)
def test_the_sandbox_holds_its_limits_and_goes_on_working(sandbox, tmp_path, body, cause):
    file = tmp_path / "private"
    file.write_text("private text")
    with pytest.raises(CallError, match=cause):
        sandbox.call(f"def f(input):\n    {body}", "f", str(file))
    assert file.read_text() == "private text"
    assert sandbox.call(ADDER, "solve", "add 20 and 22") == "42"


def test_a_tool_sees_no_environment(monkeypatch):
    monkeypatch.setenv("TEST_SETTING", "private")
    code = "import os\ndef f():\n try:\n  return os.getenv('TEST_SETTING')\n except Exception:\n  pass"
    with closing(Sandbox()) as fresh:
        assert fresh.call(code, "f") is None


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (tool("def solve(input):\n    return '3'"), "on 'add 2 and 2' it gave '3', not '4'"),
        (tool("def solve(input):\n    return ("), "it failed with"),
        (tool("def helper(input): pass"), "just one of solve, analyse and validate"),
        (tool(ADDER, EXAMPLES[:1]), "2 to 20 examples"),
        (tool("def solve(input): pass", [e | {"returns": None} for e in EXAMPLES]), "must show it at work"),
        (tool("def validate(input, output): return 'no'"), "one refused output and one accepted"),
    ],
)
def test_a_tool_has_to_pass_its_own_examples(sandbox, written, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        prompting.checked_tool(written, sandbox)


def test_a_tool_is_read_from_markdown_too(sandbox):
    listed = "\n".join(f"- `{json.dumps(example)}`" for example in EXAMPLES)
    written = prompting.read_tool(f"## code\n```python\n{ADDER}\n```\n## examples\n{listed}")
    assert prompting.checked_tool(written, sandbox).text == ADDER


def test_helpers_inform_the_agent_and_validators_send_it_back_once(sandbox):
    codes = {
        "solve": "def solve(input):\n    return 1 // 0",
        "analyse": "def analyse(input):\n    return f'{len(input)} letters'",
        "validate": "def validate(input, output):\n    return 'too short'",
    }
    bundle, notes = (
        Bundle(tuple(Component("program", code, "[]", topic=name) for name, code in codes.items())),
        [],
    )
    found = assisted(sandbox, bundle, "abc", lambda note: notes.append(note) or f"try {len(notes)}")
    assert (found.output, notes[0]) == ("try 2", "A tool has worked out: 3 letters")
    assert "You answered: try 1\nA check refused that: too short" in notes[1]
    assert "ZeroDivisionError" in found.log[0]


@pytest.mark.long
def test_a_tool_is_mended_proven_written_out_and_run_in_production(workspace, model, monkeypatch):
    result = with_architect(model, monkeypatch, ADDER.replace("+", "-"), ADDER)
    assert (result.promoted, result.has_tools) == (True, True)
    assert "it gave '-1', not '3'" in [s.text for s in model.of("architect") if "one tool" in s.text][1]
    (file,) = Path("knowledge/data/tools").glob("*.py")
    assert ADDER in file.read_text()
    file.write_text("raise SystemExit")
    assert autoctx.answer("data", "add 40 and 2", lambda text, context: "unknown") == "42"
    assert autoctx.answer("data", "say hello", lambda text, context: "hello") == "hello"
    with pytest.raises(autoctx.InputError, match=r"Call autoctx\.answer"):
        autoctx.load_context("data", "add 40 and 2")
    model.seen.clear()
    assert (autoctx.improve("data", gens=1).stop_reason, model.of("agent")) == ("all_pass", [])


def test_a_tool_that_passes_only_its_examples_loses_its_round(workspace, model, monkeypatch):
    result = with_architect(
        model, monkeypatch, "def solve(input):\n    return '3' if ' 1 ' in input else '4'"
    )
    assert (result.promoted, result.unconfirmed) == (False, False)
    assert list(Path("knowledge/data/tools").glob("*.py")) == []


def test_a_data_file_gets_tools_only_when_asked(workspace, model, monkeypatch):
    assert not with_architect(model, monkeypatch, ADDER, tools=None).has_tools
    assert not any("Write one tool" in seen.text for seen in model.seen)

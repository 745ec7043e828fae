"""Each form of agent and scorer, and each way that they go wrong."""

import json
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import is_alive, open_ledger, wait_until

from autoctx.core.case import Case
from autoctx.core.workspace import Workspace
from autoctx.ledger.models import Models
from autoctx.scenarios.agent_options import DataOptions, Functions
from autoctx.scenarios.data.scenario import DataScenario
from autoctx_runtime.bundle import Bundle, Component
from autoctx_runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("here")
TEXT = "Süß {{ x }} $(date)\n007"
BUNDLE = Bundle((Component("lesson", "Be {% brief %}."), Component("example", "naïve?", "yes")))
MARKDOWN = "## Lessons\n- Be {% brief %}.\n\n## Examples\n- naïve? -> yes\n"
TURNS = [
    {"role": "system", "content": "## Lessons\n- Be {% brief %}."},
    {"role": "user", "content": "naïve?"},
    {"role": "assistant", "content": "yes"},
]


def script(code, name="program.py"):
    Path(name).write_text("import json, os, subprocess, sys, time\n" + code, encoding="utf-8")
    return f"{sys.executable} {name}"


def attempt(*texts, functions=None, ledger=None, **options):
    workspace = Workspace()
    models = Models(ledger or open_ledger(concurrency=1), workspace.settings)
    with closing(DataScenario(DataOptions(**options), workspace, functions or Functions())) as scenario:
        outcomes = [scenario.rollout(BUNDLE, Case(text, "yes"), models) for text in texts or [TEXT]]
    return outcomes if texts else outcomes[0]


def test_a_command_gets_its_input_and_context_unchanged_in_any_locale(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    agent = script(
        "read = lambda name: open(os.environ['AUTOCONTEXT_' + name], encoding='utf-8').read()\n"
        "text = sys.stdin.buffer.read().decode()\n"
        "print(json.dumps([text, read('CONTEXT_FILE'), json.loads(read('MESSAGES_FILE'))]))"
    )
    assert json.loads(attempt(agent=agent).output) == [TEXT, MARKDOWN, TURNS]


@pytest.mark.parametrize("keyword", ["def", "async def"])
def test_a_function_gets_the_same_and_may_print(keyword):
    script(f"{keyword} go(text, ctx):\n print('noise')\n return [text, str(ctx), ctx.messages]")
    assert json.loads(attempt(agent="program:go").output) == [TEXT, MARKDOWN, TURNS]


def test_a_url_gets_the_same_and_is_retried_after_429():
    statuses = [429, 200, 500]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"])).decode()
            self.send_response(statuses.pop(0))
            self.end_headers()
            self.wfile.write(json.dumps({"output": body, "model": "mine"}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        good, bad = attempt(TEXT, "again", agent=f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
    assert json.loads(good.output) == {"input": TEXT, "context": MARKDOWN, "messages": TURNS}
    assert (bad.score, "HTTP 500" in bad.feedback) == (0, True)


def test_an_agent_may_report_its_cost_and_reasoning():
    ledger = open_ledger()
    outcome = attempt(
        agent=script("print(json.dumps({'output': 'Yes', 'usd': 0.02, 'trace': 'why'}))"), ledger=ledger
    )
    assert (outcome.score, outcome.trace, ledger.accounts.total.usd, ledger.accounts.total.unpriced) == (
        1,
        "why",
        0.02,
        0,
    )


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("raise KeyError('API_KEY')", "crashed with exit status 1: KeyError: 'API_KEY'"),
        ("os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("while True: print('x' * 9999)", "more than the limit of 1 MiB"),
        ("while True: print('x' * 9999, file=sys.stderr)", "timed out after 2 s"),
        ("print(json.dumps({'output': 'yes', 'usd': -1}))", "reported a cost of -1"),
    ],
)
def test_a_broken_command_scores_0_and_the_cause_is_named(code, cause):
    outcome = attempt(agent=script(code), timeout=2)
    assert (outcome.score, outcome.error) == (0, True)
    assert cause in outcome.feedback


@pytest.mark.long
@pytest.mark.parametrize("form", ["command", "function"])
def test_an_agent_that_loops_ends_at_the_limit_with_its_child(form):
    command = script(
        "def go(text=None, context=None):\n"
        " child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])\n"
        " with open('pids', 'w') as file: file.write(f'{os.getpid()} {child.pid}')\n"
        " while True: time.sleep(0.01)\n"
        "if __name__ == '__main__': go()"
    )
    outcome = attempt(agent=command if form == "command" else "program:go", timeout=2)
    assert (outcome.score, outcome.feedback) == (0, "The agent timed out after 2 s")
    wait_until(lambda: not any(map(is_alive, Path("pids").read_text().split())), seconds=10)


def test_an_answer_counts_although_a_child_keeps_the_pipe_open_and_the_input_is_unread():
    agent = script("subprocess.Popen(['sleep', '600']); print('yes')")
    assert attempt("x" * 500_000, agent=agent, timeout=30)[0].score == 1


def test_a_function_that_dies_is_replaced():
    script(
        "def go(text, context):\n"
        " if text == 'a': os._exit(3)\n"
        " if text == 'b': 1 / 0\n"
        " if text == 'd': return 'yes'"
    )
    died, raised, silent, fine = attempt("a", "b", "c", "d", agent="program:go")
    assert "exit status 3" in died.feedback
    assert "ZeroDivisionError" in raised.feedback
    assert "returned None" in silent.feedback
    assert fine.score == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "no agent to improve"),
        ({"agent": "no-such-program --flag"}, "Cannot run 'no-such-program'"),
        ({"agent": "echo 'open"}, "No closing quotation"),
        ({"agent": "nowhere:go"}, "No module named 'nowhere'"),
        ({"agent": "json:nothing"}, "no attribute 'nothing'"),
        ({"agent": "cat", "scorer": "exakt"}, "built-in scorers are exact"),
    ],
)
def test_what_cannot_start_is_refused_before_any_call(options, cause):
    with pytest.raises(InputError, match=cause):
        DataScenario(DataOptions(**options), Workspace(), Functions())


@pytest.mark.parametrize(
    ("code", "score", "feedback"),
    [
        ("def go(output, expected): return output != expected", 1, ""),
        ("def go(a, b): return 0.5, b", 0.5, "yes"),
        (
            "def go(input, output, expected): return {'score': 0.25, 'feedback': input + expected}",
            0.25,
            "qyes",
        ),
        ("async def go(expected, *, input, tolerance=0.75): return tolerance, input", 0.75, "q"),
    ],
)
def test_scorer_functions(code, score, feedback):
    script(code)
    (outcome,) = attempt("q", agent="cat", scorer="program:go")
    assert (outcome.score, outcome.feedback) == (score, feedback)


@pytest.mark.parametrize(
    "reply",
    [
        "'0.5 ' + row['output']",
        *(f"json.dumps({{'score': 0.5, '{name}': row['input']}})" for name in ("feedback", "reason")),
    ],
)
def test_scorer_commands(reply):
    (outcome,) = attempt("q", agent="cat", scorer=script(f"row = json.load(sys.stdin); print({reply})"))
    assert (outcome.score, outcome.feedback) == (0.5, "q")


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("float('nan')", "returned NaN"),
        ("float('inf')", "returned inf"),
        ("None", "returned None"),
        ("'good'", "returned 'good'"),
        ("'1 out of 5'", "returned '1 out of 5'"),
        ("'1 check failed' + chr(10) + '0'", "returned '1 check failed"),
        ("time.sleep(60)", "timed out"),
    ],
)
def test_a_failing_scorer_is_retried_and_then_the_case_is_unscored(result, cause):
    script(f"def go(output, expected): return {result}")
    ledger = open_ledger()
    outcome = attempt(agent="cat", scorer="program:go", timeout=1, ledger=ledger)
    assert outcome.score is None
    assert f"The scorer {cause}" in outcome.feedback
    assert (ledger.accounts.total.rollouts, ledger.accounts.total.calls) == (1, 1 + 3)


def test_answers_are_remembered_by_content_until_the_agent_changes():
    def paid(*texts, run, **options):
        ledger = open_ledger(run)
        outputs = [outcome.output for outcome in attempt(*texts, agent=agent, ledger=ledger, **options)]
        return outputs, ledger.accounts.total.calls

    agent = script("print(sys.stdin.read())")
    assert paid("a", "b", run="1") == (["a", "b"], 2)
    assert paid("b", "c", run="2") == (["b", "c"], 1)  # a row's position is no part of its key
    assert paid("b", run="3", agent_version="2") == (["b"], 1)
    script("print(sys.stdin.read().upper())")
    assert paid("b", run="4") == (["B"], 1)

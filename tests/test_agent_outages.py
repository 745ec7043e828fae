"""A throttle, an outage or a refusal behind a user's agent is no wrong answer."""

import itertools
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anthropic
import httpx
import openai
import pytest
from support import open_ledger, rows, write_csv
from test_agents import attempt, script

import autoctx
from autoctx.ledger import ledger
from autoctx.scenarios.agent_options import Functions

pytestmark = pytest.mark.usefixtures("here")
REQUEST = httpx.Request("POST", "http://127.0.0.1/")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(ledger, "LONGEST_WAIT", 0.001)


def status_error(kind, status, message="no"):
    return kind(message, response=httpx.Response(status, request=REQUEST), body=None)


def wrapped(cause):
    error = RuntimeError("the chain failed")
    error.__cause__ = cause
    return error


def failing(error, times):
    tries = itertools.count()

    def agent(text, context):
        if next(tries) < times:
            raise error
        return "yes"

    return {"agent": "callable agent", "functions": Functions(agent)}


@pytest.mark.long
@pytest.mark.parametrize(
    "error",
    [
        status_error(openai.RateLimitError, 429),
        status_error(anthropic.APIStatusError, 529),
        status_error(openai.InternalServerError, 500),
        openai.APIConnectionError(request=REQUEST),
        anthropic.APITimeoutError(REQUEST),
        httpx.HTTPStatusError("no", request=REQUEST, response=httpx.Response(502)),
        httpx.ConnectError("no"),
        ConnectionResetError(),
        RuntimeError("Error code: 429"),
        Exception("429"),
        RuntimeError("An error occurred (ThrottlingException) when calling Converse"),
        wrapped(status_error(openai.APIStatusError, 503)),
        ExceptionGroup("in a task group", [status_error(openai.APIStatusError, 429)]),
    ],
    ids=repr,
)
def test_an_sdks_throttle_or_outage_is_retried_and_else_unscored(error):
    assert attempt("a", **failing(error, 2))[0].score == 1
    books = open_ledger("again")
    (outcome,) = attempt("b", ledger=books, **failing(error, 99))
    assert (outcome.score, outcome.error, books.accounts.total.rollouts) == (None, True, 0)


@pytest.mark.parametrize(
    "error",
    [
        ValueError("cannot parse 'I hit a rate limit: error 429'"),
        ValueError("order 429 has 503 lines"),
        KeyError("rate_limit"),
        KeyError(429),
        status_error(openai.BadRequestError, 400, "the prompt is too long"),
    ],
    ids=repr,
)
def test_an_agents_own_bug_still_scores_0(error):
    assert attempt("I hit a rate limit: error 429", **failing(error, 1))[0].score == 0


@pytest.mark.parametrize(
    ("error", "refused"),
    [
        (status_error(openai.RateLimitError, 429, "insufficient_quota"), False),
        (status_error(openai.AuthenticationError, 401), False),
        (status_error(openai.BadRequestError, 400, "{'code': 'content_filter'}"), True),
    ],
)
def test_what_no_retry_can_mend_is_unscored_at_once(error, refused):
    outcome = attempt(**failing(error, 1))
    assert (outcome.score, outcome.refused) == (None, refused)


@pytest.mark.parametrize(
    ("failure", "score"),
    [
        ("raise type('RateLimitError', (Exception,), {})()", 1),
        ("sys.exit('curl: (22) The requested URL returned error: 503')", 1),
        ("sys.exit('Error: no\\n    at f (a.js:1)\\n  status: 429,\\n}\\nNode.js v22')", 1),
        ("sys.exit(75)", 1),
        ("rate_limit = 429 / 0", 0),
    ],
)
@pytest.mark.parametrize("form", ["command", "function"])
def test_a_program_that_is_throttled_once(form, failure, score):
    command = script(
        f"def go(text=None):\n if not os.path.exists('tried'):\n  open('tried', 'w').close()\n  {failure}\n"
        " return 'yes'\nif __name__ == '__main__': print(go())"
    )
    assert attempt(agent=command if form == "command" else "program:go").score == score


@pytest.mark.parametrize(
    ("status", "body", "score"),
    [
        (503, "", None),
        (502, "", None),
        (401, "", None),
        (500, "openai.RateLimitError", None),
        (200, '{"error": "upstream is overloaded"}', None),
        (None, "", None),
        (500, "500 Internal Server Error. Either the server is overloaded or there is an error", 0),
        (422, "", 0),
    ],
)
def test_a_url_that_fails(status, body, score):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            if status:
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        outcome = attempt(agent=f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
    assert (outcome.score, outcome.error) == (score, True)


def compared(throttled):
    labels = {row["text"]: row["label"] for row in rows(60)}

    def agent(text, context):
        if "second" in str(context) and throttled(int(text.split()[1])):
            raise status_error(openai.RateLimitError, 429)
        return labels[text]

    Path("a.md").write_text("first"), Path("b.md").write_text("second")
    return autoctx.compare(write_csv(rows(60)), "a.md", "b.md", agent=agent, data="data.csv")


@pytest.mark.long
def test_two_perfect_contenders_tie_although_one_is_throttled():
    found = compared(lambda row: row % 3 == 0)
    assert [(r.score, r.unscored) for r in found.results] == [(1, 0), (1, 20)]
    assert (found.best, found.differences[0].effect, found.differences[0].pairs) == (None, 0, 40)
    assert found.results[1].low < 2 / 3 < found.results[0].low


def test_no_score_rests_on_a_remnant_of_the_rows():
    with pytest.raises(
        autoctx.AutoctxError, match=r"40 of 60 cases could not be scored for b\.md.*RateLimit"
    ):
        compared(lambda row: row % 3)


@pytest.mark.long
def test_evaluate_fails_on_a_remnant(cli):
    script("def go(text):\n if int(text.split()[1]) % 4: raise Exception('HTTP 402')\n return 'red'")
    autoctx.improve(write_csv(rows(40)), agent="program:go", gens=0)
    assert "could not be scored" in cli.error("evaluate", "data", code=1)


def test_a_url_that_takes_a_request_and_hangs_up_is_charged_for_it():
    taken = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            taken.append(self.rfile.read(int(self.headers["content-length"])))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(autoctx.AutoctxError, match="max-usd"):
            url = f"http://127.0.0.1:{server.server_port}/"
            autoctx.evaluate(rows(8), agent=url, usd_per_rollout=1, max_usd=2)
        server.shutdown()
    assert len(taken) == 2


def test_a_commands_crash_that_quotes_one_column_is_no_outage(here):
    (here / "a.py").write_text("import json, sys\nprint(int(json.load(sys.stdin)['body']))")
    data = [{"title": "Help", "body": body, "label": "1"} for body in ("1", "I keep hitting the rate limit")]
    found = autoctx.evaluate(data, agent=f"{sys.executable} -IS a.py", input=["title", "body"])
    assert found.score == 0.5

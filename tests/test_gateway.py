"""What the gateway passes on, pays for and records, seen from an agent and from its model's service."""

import functools
import itertools
import json
import os
import sys
import threading
from multiprocessing.pool import ThreadPool
from pathlib import Path

import httpx2
import openai
import pytest
from customers import holders
from harness import improve
from loopback import Raw
from support import database, lesson, rows, wait_until, write_csv
from vendor import TOKENS_IN, TOKENS_OUT, Vendor

import autoctx
from autoctx.core.workspace import Workspace
from autoctx.gateway.apis import most_input_tokens
from autoctx.gateway.substitution import Swap, Unplaceable, swapped
from autoctx.runtime.start import RunEnvironment, start_run
from autoctx.store import claims
from autoctx.store.database import Database

ROWS = rows(40)
PROMPT = "Label the note.\n" + "".join(f"{lesson(topic)}\n" for topic in range(16))
PRICE = "large=100/1000"
CALL_USD = (TOKENS_IN * 100 + TOKENS_OUT * 1000) / 1e6
KEY = "an-agents-own-key-0123456789"


@pytest.fixture
def vendor(workspace, monkeypatch):
    Path("system.md").write_text(PROMPT)
    with Vendor() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield server


def asker(**client_options):
    client = openai.OpenAI(**{"max_retries": 0} | client_options)

    def ask(text, prompt=PROMPT, **options):
        turns = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
        reply = client.chat.completions.create(model="large", messages=turns, max_tokens=20, **options)
        return reply.choices[0].message.content

    return ask


def evaluate(agent, data=ROWS, **options):
    return autoctx.evaluate(data, agent=agent, **{"price": PRICE} | options)


@pytest.mark.parametrize(
    ("original", "wanted", "sent", "expected"),
    [
        (
            "Be brief.\nUse {lang}.\n",
            "Use {lang}, briefly.\n",
            "Be brief.\r\nUse Dutch.",
            "Use Dutch, briefly.",
        ),
        ("Be  brief, always.", "Be long.", "Rules:\n  Be\n  brief, always.\nGo", "Rules:\n  Be long.\nGo"),
        ("---\nname: x\n---\nSort the note.", "---\nname: x\n---\nRank it.", "Sort the note.", "Rank it."),
        ("Sort {a} by {b}.", "By {b}, sort {a}.", "Sort {b} by size.", "By size, sort {b}."),
        ("Sort {a} as {{k}}.", "Rank {a} as {{v}}.", "Sort it as {k}.", "Rank it as {v}."),
        ("Sort $what now.", "Rank $what now.", r"Sort \1 \g<0> now.", r"Rank \1 \g<0> now."),
        (
            "Sort these:{% for x in xs %} {{ x }}{% endfor %}\nThanks.",
            "Rank these:{% for x in xs %} {{ x }}{% endfor %}\nThanks.",
            "Sort these: a b\nThanks.",
            "Rank these: a b\nThanks.",
        ),
        ("Sort the note.", "Sort the note. Be kind.", "Sort the note. Be kind.", "Sort the note. Be kind."),
        ("Sort the note.", "Rank it.", "Sort the letter.", "Sort the letter."),
    ],
)
def test_a_prompt_is_found_as_the_agent_filled_it_in(original, wanted, sent, expected):
    assert swapped(sent, [Swap("p", (original,), wanted)]).text == expected


@pytest.mark.parametrize(
    ("original", "wanted", "values"),
    [
        ("Label it.\n\n{rules}\n\n{note}", "<a>{rules}</a> <b>{note}</b>", {"rules": "One.\n\nTwo."}),
        ("Label it.\n\n{note}\n\n{rules}", "<a>{rules}</a> <b>{note}</b>", {"rules": "One.\n\nTwo."}),
        ("Label it: {a} {b}!", "Label {b}, {a}!", {"a": "one", "b": "two"}),
        ("Use {faq}\nQuestion: {note}", "<a>{faq}</a> Asked: {note}", {"faq": "this.\nQuestion: why?"}),
        ("Label {note}, then {a}.", "Then {a}: {note}", {"a": "stop"}),
        ("You help {name}.", "Help {name}, politely.", {"name": "Dr. Ann"}),
    ],
)
def test_the_tested_text_is_what_the_agent_would_make_of_the_new_file(original, wanted, values):
    values |= {"note": "a note, then\n\nits end"}
    added = "\nBe brief. Use tools." * original.endswith(".")
    found = swapped(original.format(**values) + added, [Swap("p", (original,), wanted)], [values["note"]])
    assert found.text == wanted.format(**values) + added


@pytest.mark.parametrize(
    ("original", "sent", "moved"),
    [
        ("Label it.\n{a}\n{b}", "Label it.\none\ntwo\nthree", "Label {b} by {a}"),
        ("Label it:\n{note}", "Label it:\nhi\nReply as JSON.", "Label <note>{note}</note>"),
    ],
)
def test_a_value_that_could_end_elsewhere_has_to_stay_where_it_is(original, sent, moved):
    kept = Swap("p", (original,), original.replace("Label", "Rank"))
    assert swapped(sent, [kept], ["hi"]).text == sent.replace("Label", "Rank")
    with pytest.raises(Unplaceable):
        swapped(sent, [Swap("p", (original,), moved)], ["hi"])


def test_a_prompts_words_stay_as_they_are_in_the_input():
    swap, asked = Swap("p", ("Look up an order",), "Returns it."), "Please Look up an order for me"
    assert swapped(f"{asked}\nTool: Look up an order", [swap], [asked]).text == f"{asked}\nTool: Returns it."


def test_an_agent_with_a_cache_of_its_own_passes_no_guard(vendor):
    Path("new.md").write_text("Label it.")
    ask = functools.cache(asker())
    with pytest.raises(autoctx.InputError, match=r"only 0 of 40 cases\. Your agent may have a cache"):
        autoctx.compare(ROWS, "system.md", "new.md", agent=lambda text: ask(text), fail_if_worse=True)


IMPORTING = """
from openai import OpenAI
def ask(text):
    turns = [{"role": "user", "content": text}]
    return OpenAI().chat.completions.create(model="large", messages=turns, max_tokens=20).choices[0].message
INDEX = [ask(f"page {number} is about topic1x") for number in range(10)]
def answer(text):
    return ask(text).content
"""


@pytest.mark.long
def test_calls_that_are_made_at_import_are_capped_charged_and_paid_once(vendor):
    Path("indexing.py").write_text(IMPORTING)
    with pytest.raises(autoctx.InputError, match="while it is imported would pass --max-usd"):
        evaluate("indexing:answer", max_usd=0.15)
    assert 0 < len(vendor.requests) * CALL_USD <= 0.15
    vendor.requests.clear()
    result = evaluate("indexing:answer", concurrency=3, max_usd=5)
    assert (len(vendor.requests), result.spend.usd) == (50, pytest.approx(50 * CALL_USD))


def test_a_thread_that_outlives_its_answer_is_left_alone_unless_the_run_needs_its_calls(vendor):
    ask, pool = asker(), functools.cache(lambda: ThreadPool(2))

    def agent(text):
        return pool().map(ask, [text])[0]

    result = evaluate(agent)
    assert (result.score, result.spend.usd) == (1, None)
    pool().close(), pool.cache_clear()
    with pytest.raises(autoctx.InputError, match="a thread that outlives the answer"):
        evaluate(agent, max_usd=5)
    pool().close()


@pytest.mark.long
def test_a_price_that_is_given_later_holds_for_remembered_answers(vendor):
    ask = asker()
    results = [evaluate(lambda text: ask(text), agent_version="1", price=price) for price in (None, PRICE)]
    assert [result.cost.usd for result in results] == [0, pytest.approx(CALL_USD)]
    assert len(vendor.requests) == 40


@pytest.mark.parametrize("ending", ["please.", "now."])
def test_a_change_in_a_templates_block_is_not_taken_for_tested(vendor, ending):
    Path("old.md").write_text("Sort these{% if x %} first{% endif %}, please.")
    Path("new.md").write_text("Sort these{% if x %} last{% endif %}, " + ending)
    ask = asker()
    with pytest.raises(autoctx.AutoctxError, match="changes a template's block"):
        autoctx.compare(ROWS, "old.md", "new.md", agent=lambda text: ask(text, "Sort these first, please."))


@pytest.mark.long
def test_an_agent_that_loops_on_its_model_stops_at_the_cap(vendor):
    ask = asker()

    def agent(text):
        for turn in itertools.count():
            ask(f"{text}, turn {turn}")

    result, _ = improve(ROWS, agent, max_usd=2, price=PRICE, concurrency=4)
    assert result.stop_reason == "max_usd"
    assert 1 < len(vendor.requests) * CALL_USD <= 2
    assert result.spend.usd == pytest.approx(len(vendor.requests) * CALL_USD)


@pytest.mark.long
def test_a_second_run_pays_for_no_request_again_and_samples_stay_independent(vendor):
    ask, drawn, answers = asker(), itertools.count(), []
    vendor.think = lambda request: f"sample {next(drawn)}"

    def agent(text):
        answers.append(three := (text, ask(text), ask(text), ask(text)))
        return three[1]

    first, before = evaluate(agent), sorted(answers)
    assert len(vendor.requests) == len({said for three in answers for said in three[1:]}) == 120
    answers.clear()
    second = evaluate(agent)
    assert sorted(answers) == before and len(vendor.requests) == 120
    assert (first.spend.usd, second.spend.usd) == (pytest.approx(120 * CALL_USD), 0)


CHAIN = """
import json, os, sys, urllib.request
def ask(text):
    body = json.dumps({"model": "large", "messages": [{"role": "user", "content": text}]}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
note = sys.stdin.read()
ask("First: " + note)
print(ask(open("system.md").read() + "Second: " + note))
"""


@pytest.mark.long
def test_killed_in_mid_rollout_it_pays_for_no_committed_call_again(vendor, cli):
    Path("chain.py").write_text(CHAIN)
    think, killed = vendor.think, threading.Event()

    def hangs(request):
        if len(vendor.requests) == 6:
            killed.wait(60)
        return think(request)

    vendor.think = hangs
    flags = "--agent", f"{sys.executable} chain.py", "--gens", 1, "--concurrency", 1, "--run-id", "r"
    process = cli.start("run", write_csv(ROWS), *flags, "--price", PRICE)
    wait_until(lambda: len(vendor.requests) == 6)
    process.kill(), process.communicate(), killed.set()
    assert cli.json("resume", "r")["status"] == "completed"
    again = [body for number, body in enumerate(vendor.bodies) if body in vendor.bodies[:number]]
    assert again == [vendor.bodies[5]] and b"Second" in again[0]
    assert claims.in_doubt(database(), "r", live=False) == 2  # that call, and its rollout


def post(body, path="/chat/completions", **options):
    """Send a request as an SDK would, and return the status, the headers and what arrived."""
    url, got = os.environ["OPENAI_BASE_URL"] + path, b""
    with httpx2.stream("POST", url, content=body, **options) as reply:
        try:
            for chunk in reply.iter_bytes():
                got += chunk
        except httpx2.RemoteProtocolError:
            got += b" and it broke"
    return reply.status_code, reply.headers, got


BODY = b'{ "model":"large",  "stream": true, "new": [1e2], "messages": [{"role":"user","content":"\\u00e9"}]}'
EVENT = 'data: {"choices": [{"index": 0, "delta": {"content": "é"}}]}\r\n\r\n'


@pytest.mark.long
@pytest.mark.parametrize(
    ("reply", "arrives", "is_kept"),
    [
        (
            Raw(200, [": ping\n\n", EVENT[:9], EVENT[9:], "data: [DONE]\n\n"]),
            f": ping\n\n{EVENT}data: [DONE]\n\n",
            True,
        ),
        (Raw(200, [EVENT, None]), f"{EVENT} and it broke", False),
        (Raw(200, [EVENT, 'data: {"error": "gone"}\n\n']), EVENT + 'data: {"error": "gone"}\n\n', False),
        (Raw(200, "<html>a proxy's page</html>"), "<html>a proxy's page</html>", False),
        (Raw(400, '{"error":  "too long"}', {"x-request-id": "7"}), '{"error":  "too long"}', False),
        (Raw(429, "slow down", {"retry-after": "3"}), "slow down", False),
        (Raw(307, "moved", {"location": "/elsewhere"}), "moved", False),
    ],
)
def test_bytes_errors_and_statuses_arrive_as_sent_and_only_a_whole_reply_is_kept(
    vendor, reply, arrives, is_kept
):
    got = []

    def agent(text):
        vendor.think = lambda request: reply
        got.append(post(BODY, headers={"x-mine": "1", "authorization": f"Bearer {KEY}"}))
        vendor.think = lambda request: "fine"
        post(BODY)
        return "red"

    for _ in range(2):
        evaluate(agent, ROWS[:1])
    (status, headers, body), (_, _, stored) = got
    assert (status, body.decode()) == (reply.status, arrives)
    assert {name: headers[name] for name in reply.headers} == reply.headers
    assert (stored == body, vendor.bodies[:2]) == (is_kept, [BODY, BODY])
    assert (vendor.headers[0]["x-mine"], vendor.headers[0]["authorization"]) == ("1", f"Bearer {KEY}")


def test_a_stream_reaches_the_agent_before_it_has_ended(vendor):
    heard = threading.Event()

    def pieces():
        yield EVENT
        yield "data: [DONE]\n\n" if heard.wait(20) else None

    def agent(text):
        with httpx2.stream(
            "POST", os.environ["OPENAI_BASE_URL"] + "/chat/completions", content=BODY
        ) as reply:
            return "".join(heard.set() or text for text in reply.iter_text())

    vendor.think = lambda request: Raw(200, pieces())
    assert evaluate(agent, [{"text": "a", "label": "[DONE]"}], scorer="contains").score == 1


def test_what_is_no_model_call_is_passed_on_unless_a_cap_could_not_hold(vendor):
    def agent(text):
        return str(post(b"\xff any bytes", "/images/generations")[0])

    data = [{"text": "a", "label": "201"}]
    assert evaluate(agent, data).score == 1 and vendor.bodies == [b"\xff any bytes"]
    with pytest.raises(autoctx.InputError, match="images/generations is unknown"):
        evaluate(agent, data, max_usd=1)
    assert len(vendor.bodies) == 1


@pytest.mark.long
def test_an_outage_that_the_agent_swallows_is_no_wrong_answer(vendor, monkeypatch):
    monkeypatch.setattr("autoctx.ledger.ledger.LONGEST_WAIT", 0.05)
    ask, think = asker(), vendor.think
    vendor.think = lambda asked: Raw(503, "down") if "note 7 " in json.dumps(asked) else think(asked)

    def agent(text):
        try:
            return ask(text)
        except openai.APIError:
            return ask("Then try what is about topic99x")

    result = evaluate(agent)
    assert (result.score, result.unscored) == (1, 1)


@pytest.mark.long
def test_many_rollouts_at_once_each_get_their_own_calls(vendor):
    ask, together, think = asker(), threading.Barrier(64), vendor.think

    def waits(request):
        if 9 < len(vendor.requests) <= 9 + 64:  # the first few go alone
            together.wait(60)
        return think(request)

    def scorer(output, input, trace):
        return float(
            [turn.text for call in trace.calls for turn in call.turns if turn.role == "user"] == [input]
        )

    vendor.think = waits
    result = evaluate(lambda text: ask(text), rows(200), scorer=scorer, concurrency=64)
    assert (result.score, len(vendor.requests), together.broken) == (1, 200, False)


def test_a_scorer_sees_the_tool_calls_and_gives_named_scores(vendor):
    client = openai.OpenAI()

    def agent(text):
        tools = [{"type": "function", "function": {"name": "lookup"}}] * (int(text.split()[1]) % 4 > 0)
        turns = [{"role": "user", "content": PROMPT + text}]
        said = client.chat.completions.create(model="large", messages=turns, tools=tools).choices[0].message
        for call in said.tool_calls or ():
            turns += [said, {"role": "tool", "tool_call_id": call.id, "content": "shelf 7"}]
            said = client.chat.completions.create(model="large", messages=turns).choices[0].message
        return said.content

    def scorer(output, expected, trace):
        assert all("lookup" in str(trace) and "shelf 7" in str(trace) for _ in trace.tool_calls)
        return {"right": output == expected, "looked it up": trace.called("lookup")}

    result = evaluate(agent, scorer=scorer)
    assert (result.dimensions, result.score) == ({"right": 1, "looked it up": 0.75}, 0.875)


@pytest.mark.parametrize(
    ("client", "prompt", "options", "cause"),
    [
        ({}, PROMPT.replace("Label", "Sort"), {}, "The text of system.md was never seen"),
        ({"base_url": "elsewhere"}, PROMPT, {}, "without a model call through the gateway"),
        ({}, PROMPT, {"gateway": False}, "With --no-gateway no other text for system.md"),
        ({"base_url": "elsewhere"}, PROMPT, {"max_usd": 5, "rewrite": None}, "--max-usd could not be kept"),
    ],
)
def test_a_run_that_could_not_work_says_so_after_a_few_answers(vendor, model, client, prompt, options, cause):
    ask = asker(**{"base_url": vendor.url.replace("127.0.0.1", "localhost")} if client else {})
    with pytest.raises(autoctx.InputError, match=cause):
        improve(rows(), lambda text: ask(text, prompt), **{"rewrite": "system.md", "price": PRICE} | options)
    assert 0 < len(vendor.requests) <= 12 and model.seen == []


PROBE = """
import os, urllib.error, urllib.request
url = os.environ["OPENAI_BASE_URL"]
open("addresses", "a").write(url + "\\n")
front, secret, number, rest = url.rsplit("/", 3)
def status(address):
    try:
        return urllib.request.urlopen(address + "/models").status
    except urllib.error.HTTPError as error:
        return error.code
first = open("addresses").readline().strip()
print(*map(status, [url, f"{front}/wrong/0/v1", f"{front}/{secret}/9/v1", first]))
"""


def test_an_address_serves_only_its_rollout_and_only_the_services_that_the_run_began_with(vendor):
    Path("probe.py").write_text(PROBE)
    result = evaluate(f"{sys.executable} probe.py", ROWS[:2], concurrency=1)
    assert sorted(result.to_frame()["output"]) == ["200 404 404 200", "200 404 404 404"]
    assert Path("addresses").read_text().startswith("http://127.0.0.1:")


def test_an_agent_with_a_default_address_of_its_own_is_not_sent_to_the_vendor(vendor, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    Path("own.py").write_text("import os\nprint(os.environ.get('OPENAI_BASE_URL', 'mine'))")
    assert evaluate(f"{sys.executable} own.py", [{"text": "a", "label": "mine"}]).score == 1

    Path("bot").mkdir(), Path("bot/.env").write_text("OPENAI_BASE_URL=mine")
    script = "import os, dotenv\ndotenv.load_dotenv()\nprint(os.environ['OPENAI' + '_BASE_URL'])"
    Path("bot/own.py").write_text(script)
    assert evaluate(f"{sys.executable} bot/own.py", [{"text": "a", "label": "mine"}]).score == 1


@pytest.mark.long
def test_a_key_that_the_service_quotes_is_not_stored_and_forget_erases_the_replies(vendor, cli, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    ask, data = (
        asker(api_key=KEY),
        [*ROWS, {"text": "Ottoline Quarrendon is about topic1x", "label": "green"}],
    )
    vendor.think = lambda request: f"{KEY} asked {request['messages'][-1]['content']}"
    autoctx.evaluate(data, agent=lambda text: ask(text) and "red")
    improve(data, lambda text: ask(text) and "red", gens=1)
    assert holders([KEY]) == [] and holders(["Quarrendon"])
    cli("forget", "data", "--matching", "Quarrendon")
    assert holders(["Quarrendon"]) == []


def test_thinking_that_only_the_total_counts_is_charged(vendor):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 2100}
    vendor.think = lambda _: Raw(200, {"choices": [{"message": {"content": "red"}}], "usage": usage})
    ask = asker()
    spend = evaluate(lambda text: ask(text), ROWS[:1]).spend
    assert spend.usd == pytest.approx((100 * 100 + 2000 * 1000) / 1e6)


def test_an_image_reserves_what_its_model_can_count_for_it():
    request = {"messages": [{"content": [{"image_url": {"url": "https://example.com/a.png"}}]}]}
    assert most_input_tokens(request, "gpt-4o") < 48_169 < most_input_tokens(request, "gpt-4o-mini")


def test_a_call_of_unknown_price_at_import_is_refused_under_a_cap(vendor):
    drawing = (
        "from openai import OpenAI\nOpenAI().images.generate(prompt='a')\ndef answer(text): return 'red'"
    )
    Path("drawing.py").write_text(drawing)
    with pytest.raises(autoctx.InputError, match="images/generations is unknown"):
        evaluate("drawing:answer", max_usd=1)
    assert vendor.bodies == []


@pytest.mark.long
def test_a_resumed_run_holds_calls_at_import_to_what_is_left_of_its_cap(vendor):
    Path("indexing.py").write_text(IMPORTING)
    options = {"price": PRICE, "concurrency": 1, "max_usd": 0.5}
    first = autoctx.improve(ROWS, agent="indexing:answer", run_id="r", gens=1, **options)
    assert 0.5 - first.spend.usd < 10 * CALL_USD
    cap = first.spend.usd + 8 * CALL_USD
    for _ in range(3):
        with pytest.raises(autoctx.InputError, match="while it is imported"):
            autoctx.resume("r", gens=2, max_usd=cap)
    assert first.spend.usd + CALL_USD <= len(vendor.requests) * CALL_USD <= cap + 1e-9
    assert claims.total(Database.of(Workspace()), "r").usd == pytest.approx(len(vendor.requests) * CALL_USD)


@pytest.mark.long
def test_calls_at_import_are_charged_to_a_run_that_plays_no_rollout(vendor):
    Path("indexing.py").write_text(IMPORTING)
    options = {"agent": "indexing:answer", "price": PRICE, "run_id": "r"}
    with start_run(RunEnvironment(Workspace()), ROWS, options):
        pass
    assert claims.total(Database.of(Workspace()), "r").usd == pytest.approx(10 * CALL_USD)


def test_nothing_is_put_after_a_last_value_that_the_agent_may_have_added_the_input_to():
    swap = Swap("p", ("Route it. Today is {date}",), "Route it. Today is {date}\nBe brief.")
    with pytest.raises(Unplaceable):
        swapped("Route it. Today is Monday\n\nTicket: No VPN", [swap], ["No VPN"])

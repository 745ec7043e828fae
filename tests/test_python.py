"""From Python: any callable as an agent, a running event loop, `promote` and `rollback`."""

import asyncio
import subprocess
import sys
import threading
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial, wraps
from pathlib import Path

import openai
import pytest
from harness import LEARN, ROWS, SEALED, add
from support import advised, database, from_examples, learner, lesson
from vendor import TOKENS_IN, Vendor

import autoctx
from autoctx.api import runs, status, workspace
from autoctx.core.workspace import Workspace
from autoctx.executors import worker
from autoctx.executors.fingerprint import fingerprint

pytestmark = pytest.mark.usefixtures("workspace")
TRUTH = {row["text"]: row["label"] for row in ROWS}


def says(label, text, context=None):
    return label


def closure(label):
    return lambda text: label


def configured(label):
    settings, log = {"label": label}, []

    def agent(text):
        log.append((settings["label"], text))
        return settings["label"]

    return agent


def decorated(label):
    @wraps(says)
    def agent(*arguments):
        return label

    del agent.__wrapped__
    return agent


@dataclass
class Bot:
    label: str
    calls: int = 0

    def set_label(self, label):
        self.label = label

    @cached_property
    def client(self):
        return threading.Lock()

    def answer(self, text):
        with self.client:
            self.calls += 1
            self.last = text
        return self.label

    def __call__(self, text):
        return self.answer(text)


class Slotted:
    __slots__ = ("label",)

    def __init__(self, label):
        self.label = label

    async def __call__(self, text):
        return self.label


def in_a_cell(label):
    """Its helper and its constant are globals, and it has no source file."""
    names = {"__name__": "__main__"}
    exec(f"LABEL = {label!r}\ndef pick(): return LABEL\ndef agent(text): return pick()", names)
    return names["agent"]


FORMS = {
    "lambdas on one line": lambda label: {"red": lambda text: "red", "none": lambda text: "none"}[label],
    "closure": closure,
    "closure over a dict": configured,
    "default": lambda label: lambda text, *, said=label: said,
    "partial": lambda label: partial(says, label),
    "bound method": lambda label: Bot(label).answer,
    "object": Bot,
    "async object with slots": Slotted,
    "own decorator": decorated,
    "library's decorator": lambda label: lru_cache(closure(label)),
    "cell": in_a_cell,
}


@pytest.mark.long
@pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
def test_under_one_version_only_the_same_agent_gets_remembered_answers(make):
    rows, red = ROWS[:40], make("red")
    autoctx.improve(rows, agent=red, agent_version="1", gens=0)
    first = autoctx.evaluate("data", agent=red, agent_version="1")
    assert first.score > 0 and first.spend.calls > 0
    for same in (red, make("red")):
        again = autoctx.evaluate("data", agent=same, agent_version="1")
        assert (again.score, again.spend.calls) == (first.score, 0)
    assert autoctx.evaluate("data", agent=make("none"), agent_version="1").score == 0


@pytest.mark.long
def test_two_scorers_under_one_version_share_no_scores():
    def scorer(worth):
        return lambda output, expected: worth

    same = {"agent": learner, "agent_version": "1"}
    autoctx.improve(ROWS[:40], scorer=scorer(0.25), gens=0, **same)
    for given, worth in [(scorer(0.25), 0.25), (scorer(0.5), 0.5), (partial(says, 0.75), 0.75)]:
        assert autoctx.evaluate("data", scorer=given, **same).score == worth


def test_a_change_that_the_program_makes_between_runs_is_seen():
    bot, settings = Bot("red"), {"label": "red"}

    def agent(text):
        return settings["label"]

    before = fingerprint(bot), fingerprint(agent)
    bot.set_label("blue"), settings.update(label="blue")
    assert not {fingerprint(bot), fingerprint(agent)} & set(before)


def test_a_frameworks_agent_is_known_by_its_fields_and_stays_the_same_once_used():
    from pydantic_ai import Agent

    one, other = (Agent("test", instructions=text) for text in ("Be brief.", "Be kind."))
    before = fingerprint(one.run)
    asyncio.run(one.run("hello"))
    one.name = "named on first use"
    assert before == fingerprint(one.run) != fingerprint(other.run)


@pytest.mark.long
def test_another_process_takes_the_same_function_for_the_same():
    Path("own.py").write_text(
        "import re, openai, pydantic\n"
        "class Reply(pydantic.BaseModel):\n  label: str\n"
        "class Node: pass\n"
        "ring = Node(); ring.next = ring\n"
        "client, words = openai.OpenAI(api_key='k'), {'a', 'b', 'c', re.compile('d')}\n"
        "def agent(text): return client, words, ring, Reply, text in {'x', 'y', 'z'}\n"
        "from autoctx.executors.fingerprint import fingerprint\n"
        "print(fingerprint(agent))"
    )
    first, second = (subprocess.check_output([sys.executable, "own.py"]) for _ in range(2))
    assert first == second and first.strip()


@pytest.mark.long
@pytest.mark.parametrize("version", [None, "1"])
def test_a_trial_is_finished_only_by_the_closure_that_began_it(version):
    def make(reply, asked):
        def agent(text, context):
            asked.append(text)
            if sum(one in SEALED for one in asked) == 36:
                status.stop(database(), "r")
            return reply(text, context)

        return agent

    options = {"gens": 1, "run_id": "r", "concurrency": 1, "agent_version": version}
    assert autoctx.improve(ROWS, agent=make(learner, []), **options).status == "stopped"
    result = autoctx.resume("r", agent=make(lambda text, context: TRUTH[text], []))
    assert (result.status, result.verdict) == ("completed", None)


caller, gateway = ContextVar("caller"), ContextVar("gateway")


@pytest.mark.long
def test_an_async_agent_and_scorer_run_on_the_callers_loop_with_both_sets_of_variables(monkeypatch):
    def marked(function, arguments, wait, call=worker.call):
        gateway.set(arguments["input"])
        return call(function, arguments, wait)

    async def main():
        caller.set("the program")
        loop, one_at_a_time, questions, events = (
            asyncio.get_running_loop(),
            asyncio.Lock(),
            asyncio.Queue(),
            [],
        )

        async def serve():
            while True:
                reply, text, context = await questions.get()
                reply.set_result(learner(text, context))

        async def agent(context, input):
            assert (caller.get(), gateway.get()) == ("the program", input)
            async with one_at_a_time:
                await questions.put((reply := loop.create_future(), input, context))
                return await reply

        async def grade(expected, output):
            async with one_at_a_time:
                return float(output == expected)

        async def listen(event):
            events.append((event.event, asyncio.get_running_loop()))

        server = asyncio.create_task(serve())
        result = await autoctx.aimprove(
            ROWS,
            agent=agent,
            scorer=lambda expected, output: grade(expected, output),
            gens=1,
            on_event=listen,
        )
        server.cancel()
        assert result.promoted and events[-1] == ("run_finished", loop)

    monkeypatch.setattr(worker, "call", marked)
    asyncio.run(main())


class Gated:
    """An async agent that waits at its 30th call until it is let go on."""

    def __init__(self):
        self.asked, self.reached, self.open = [], asyncio.Event(), asyncio.Event()

    async def __call__(self, text, context):
        self.asked.append((text, str(context)))
        if len(self.asked) == 30:
            self.reached.set()
            await self.open.wait()
        return learner(text, context)


async def cancel_and_resume():
    agent = Gated()
    task = asyncio.create_task(autoctx.aimprove(ROWS, agent=agent, gens=1, run_id="r", concurrency=1))
    await agent.reached.wait()
    for _ in range(2):
        task.cancel()
        await asyncio.sleep(0)
    agent.open.set()
    with pytest.raises(asyncio.CancelledError, match=r"aresume\('r'"):
        await task
    stopped = status.status(database(), "r")
    assert (stopped.run.status, stopped.spend.calls, stopped.spend.in_doubt) == ("stopped", 30, 0)
    assert len(agent.asked) == 30

    assert (await autoctx.aresume("r", agent=agent)).promoted
    assert len(set(agent.asked)) == len(agent.asked)
    assert workspace.verify(Workspace(), database()).problems == []


@pytest.mark.long
def test_cancelling_stops_the_run_and_a_resume_pays_for_nothing_twice():
    asyncio.run(cancel_and_resume())


@pytest.mark.slow
def test_a_flow_is_cancelled_and_resumed_too():
    asyncio.run(cancel_and_resume())


@pytest.mark.slow
def test_two_runs_share_a_loop():
    async def agent(text, context):
        return learner(text, context)

    async def main():
        both = (autoctx.aimprove(ROWS, agent=agent, gens=1, workspace=name) for name in "ab")
        return await asyncio.gather(*both)

    Path("a").mkdir(), Path("b").mkdir()
    assert [result.promoted for result in asyncio.run(main())] == [True, True]


@pytest.mark.long
def test_an_async_client_of_the_callers_loop_passes_through_the_gateway(monkeypatch):
    async def main(vendor):
        client = openai.AsyncOpenAI(api_key="the-agents-own-key")
        await client.models.list()  # its connection now belongs to this loop

        async def agent(text, context):
            turns = [*context.messages, {"role": "user", "content": text}]
            return (
                (await client.chat.completions.create(model="m", messages=turns)).choices[0].message.content
            )

        result = await autoctx.aimprove(ROWS, agent=agent, gens=1, run_id="r")
        await client.close()
        return result

    with Vendor() as vendor:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{vendor.url}/v1")
        vendor.think = lambda request: from_examples(
            request["messages"][-1]["content"], request["messages"][:-1]
        )
        result = asyncio.run(main(vendor))
    assert result.promoted and result.spend.input_tokens == TOKENS_IN * len(vendor.requests)
    for case in (1, 2):
        shown = runs.replay(database(), "r", 1, case)
        assert shown.trace.startswith("Call 1 to m\n") and shown.attempts[case - 1].case.input in shown.trace


@pytest.mark.long
def test_a_loop_that_shuts_down_scores_no_call_as_a_crash():
    agent = Gated()

    async def main():
        run = asyncio.create_task(autoctx.aimprove(ROWS, agent=agent, gens=1, run_id="r", concurrency=1))
        await agent.reached.wait()
        return run

    assert asyncio.run(main()).cancelled() and status.status(database(), "r").run.status == "stopped"
    events = []
    assert autoctx.resume("r", agent=agent, on_event=events.append).promoted
    assert agent.asked[30] == agent.asked[29]
    assert not [event.message for event in events if event.event == "warning"]


@pytest.mark.long
def test_a_slow_call_is_cancelled_on_the_callers_loop_and_an_exit_does_not_end_it():
    slow, leaving = sorted(LEARN & {row["text"] for row in ROWS[:12]})[:2]

    async def main():
        cancelled = asyncio.Event()

        async def agent(text):
            try:
                return sys.exit(3) if text == leaving else await asyncio.Future() if text == slow else "red"
            except asyncio.CancelledError:
                cancelled.set()
                raise

        result = await autoctx.aimprove(ROWS[:12], agent=agent, gens=1, timeout=2)
        await cancelled.wait()
        return result

    assert asyncio.run(main()).status == "completed"
    attempts = next(Path("runs").glob("*/trace.jsonl")).read_text()
    assert "timed out after 2 s" in attempts and "SystemExit: 3" in attempts


def test_bad_input_and_a_listeners_error_reach_the_caller():
    def listen(event):
        raise LookupError("mine")

    async def never(text):
        await asyncio.sleep(0)
        return "red"

    with pytest.raises(autoctx.InputError, match="no option --colour"):
        asyncio.run(autoctx.aimprove(ROWS, agent=learner, colour="red"))
    with pytest.raises(LookupError, match="mine"):
        asyncio.run(autoctx.aimprove(ROWS, agent=never, run_id="r", on_event=listen))
    assert status.status(database(), "r").run.status == "stopped"


@pytest.mark.long
def test_promote_holds_a_trial_and_rollback_takes_it_back():
    autoctx.improve(ROWS, agent=advised, gens=0)
    with pytest.raises(autoctx.InputError, match="nothing to promote"):
        autoctx.promote("data", agent=advised)
    with pytest.raises(autoctx.InputError, match="nothing to roll back"):
        autoctx.rollback("data")
    add(*(lesson(topic) for topic in range(0, 16, 2)))
    with pytest.raises(autoctx.InputError, match="Pass it again from Python"):
        autoctx.promote("data")
    with pytest.raises(autoctx.InputError, match="no option --gens"):
        autoctx.promote("data", agent=advised, gens=3)
    assert not autoctx.promote("data", agent=lambda text, context: TRUTH[text]).promoted

    result = autoctx.promote("data", agent=advised, max_rollouts=400)
    assert result.promoted and lesson(0) in str(autoctx.load_context("data", "topic0x"))
    history = autoctx.rollback("data")
    assert history.to_frame()["event"].to_list() == ["baseline", "trial 1", "promote", "rollback"]
    assert not str(autoctx.load_context("data", "topic0x"))


@pytest.mark.long
def test_force_is_recorded_and_works_in_another_workspace(here):
    (elsewhere := here / "elsewhere").mkdir()
    result = autoctx.improve(ROWS, agent=learner, gens=1, workspace=elsewhere)
    autoctx.rollback("data", workspace=elsewhere)
    history = autoctx.promote("data", bundle=result.served[:12], force=True, workspace=elsewhere)
    assert (history.served, history.standing) == (result.served, "forced, without proof")


def test_an_option_may_stand_before_the_context(workspace):
    def agent(text, k=3, ctx=None):
        return f"{k} {type(ctx.messages).__name__}"

    assert autoctx.evaluate([{"text": "a", "label": "3 list"}], agent=agent).score == 1

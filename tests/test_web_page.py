"""The web page in headless Chromium, served by the installed command."""

import json
import re
import signal
from pathlib import Path

import pytest
from browsing import PHONE, browse, card, needs_chromium, open_attempt, press, serve, usable
from harness import ROWS, SEALED, improve
from judging import RUBRIC, fair, question
from loopback import Say
from playwright.sync_api import expect
from support import command_agent, database, lesson, two_tasks, write_campaign, write_csv
from test_rewriting import PROMPT, WRONG, obeys, rewriter

import autoctx
from autoctx.core.case import Attempt, Case, Cost, ModelCall, Outcome, Turn, trace_text
from autoctx.core.judge import Rubric
from autoctx.reports import measures
from autoctx.store import memory, scenarios

pytestmark = [pytest.mark.slow, needs_chromium]
# It knows twelve topics by itself, so the gain is small and the trial needs a second block.
GATED = """
import json
number = int(topic[5:-1])
answer = ["red", "green", "blue", "amber"][number % 4] if number > 3 else answer
sealed = set(json.load(open("sealed.json")))
while os.path.exists("hold"): time.sleep(0.02)
in_trial = text in sealed and sum(json.loads(line)[0] in sealed for line in open("calls.log"))
while in_trial > 40 and os.path.exists("hold-trial"): time.sleep(0.02)
"""
MARKUP = "<script>window.ran=1</script><img src=x onerror=window.ran=1></pre></noscript>"


def status_of(page):
    return page.locator(".title").get_by_role("status")


def test_it_follows_a_live_run_opens_its_diff_and_rolls_it_back(cli):
    Path("sealed.json").write_text(json.dumps([*SEALED]))
    Path("hold").touch(), Path("hold-trial").touch()
    with browse(serve(cli)[1]) as page:
        expect(page.get_by_text("No runs yet")).to_be_visible()
        page.evaluate("window.sameLoad = true")
        flags = ("--run-id", "live #1", "--seed", 0, "--gens", 1, "--max-rollouts", 900)
        run = cli.start("run", write_csv(ROWS), "--agent", command_agent(GATED), *flags)
        card(page, "Running now").get_by_role("link", name="live #1").click()
        expect(page.get_by_text("No generation has finished")).to_be_visible()
        expect(status_of(page)).to_have_text("Running")

        Path("hold").unlink()
        expect(card(page, "Learning curve").locator(".dot.kept")).to_have_count(1)
        expect(card(page, "Trial 1")).to_contain_text(re.compile(r"Running.*95% interval.*20 of at most"))
        expect(card(page, "Spend").get_by_role("meter")).to_have_accessible_name("Rollouts against the cap")

        Path("hold-trial").unlink()
        expect(status_of(page)).to_have_text("Completed")
        expect(card(page, "Trial 1")).to_contain_text("Promoted")
        expect(card(page, "Tree of drafts").get_by_role("link")).to_have_text(["Generation 1"])
        assert run.wait() == 0 and "topic0x" in str(autoctx.load_context("data", "topic0x"))

        page.get_by_role("link", name="data", exact=True).click()
        press(card(page, "History"), "Diff")
        expect(card(page, "History").locator("ins").filter(has_text="topic0x → red").first).to_be_visible()
        press(page, "Roll back…")
        expect(page.get_by_role("dialog").locator("del").filter(has_text="topic0x").first).to_be_visible()
        page.keyboard.press("Enter")  # the focus starts on Cancel
        expect(page.get_by_role("dialog")).to_be_hidden()
        assert cli.json("history", "data")["servings"][-1]["action"] == "promote"

        press(page, "Roll back…")
        page.get_by_role("dialog").get_by_role("button", name="Roll back").click()
        expect(page.get_by_role("dialog")).to_be_hidden()
        expect(status_of(page)).to_have_text("Baseline")
        assert "topic0x" not in str(autoctx.load_context("data", "topic0x"))
        assert page.evaluate("window.sameLoad")


def test_a_run_is_stopped_from_the_page(cli):
    Path("hold").touch()
    agent = command_agent("while os.path.exists('hold'): time.sleep(0.02)")
    run = cli.start("run", write_csv(ROWS), "--agent", agent, "--run-id", "r", "--json")
    with browse(f"{serve(cli)[1]}#/runs/r") as page:
        press(page, "Stop")
        press(page, "Stop the run")
        expect(status_of(page)).to_have_text("Stopping")
        Path("hold").unlink()
        expect(status_of(page)).to_have_text("Stopped")
        expect(page.get_by_text("Go on: autoctx resume r")).to_be_visible()
    assert json.loads(run.communicate()[0])["stop_reason"] == "stopped"


@pytest.fixture
def marked_up(workspace, model):
    """A promoted lesson with markup in it, which a model wrote. The cases and the outputs have some too."""
    lesson = f"Name all the fruit {MARKUP}"
    model.roles |= {"judge": fair, "coach": Say(json.dumps({"lessons": [lesson]}))}
    model.roles["agent"] = lambda seen: Say(f"<!--{MARKUP} apple" + " banana cherry" * (lesson in seen.text))
    cases = [{"text": f"{question(number)} <b>"} for number in range(80)]
    assert improve(cases, agent=None, rubric=RUBRIC, gens=1, run_id="r")[0].promoted
    return lesson


def is_inert(page):
    return page.evaluate("!window.ran && !document.querySelector('body script, img')")


def test_a_lesson_with_a_script_tag_does_nothing_and_an_output_takes_a_score(cli, marked_up):
    url = serve(cli)[1]
    # Without the policy, which would hide a fault in how the page is built.
    with browse(f"{url}#/scenarios/data", bypass_csp=True, **PHONE) as page:
        press(page, "Evidence"), press(card(page, "History"), "Diff")
        expect(card(page, "Playbook").get_by_text(marked_up)).to_be_visible()
        expect(card(page, "Playbook")).to_contain_text("Trial 1 gave it causal credit")
        expect(page.locator("ins")).to_contain_text(marked_up)
        assert is_inert(page)
        usable(page)

        page.goto(f"{url}#/runs/r/generations/1")
        child = open_attempt(page).get_by_role("group", name="Child")
        expect(child).to_contain_text(f"{MARKUP} apple banana cherry")
        child.get_by_label("Your score").fill("0.25")
        page.keyboard.press("Enter")
        expect(page.get_by_text("You gave it 0.25")).to_be_visible()
        assert is_inert(page)
        usable(page)
    (given,) = memory.human_scores(database(), Rubric(RUBRIC))
    assert (given.output, given.score) == (f"<!--{MARKUP} apple banana cherry", 0.25)

    path = Path(cli.json("report", "r", "--html")["path"])
    with browse(path.as_uri(), bypass_csp=True, offline=True) as page:
        press(page, "Diff")
        expect(page.locator("ins")).to_contain_text(marked_up)
        assert is_inert(page)
    with browse(path.as_uri(), java_script_enabled=False) as page:
        expect(page.locator("noscript pre")).to_contain_text("Verdict: promoted")
        assert page.locator("body script, img").count() == 0


def test_a_hint_outlasts_a_poll_a_reload_and_the_server_and_stays_a_draft(cli, monkeypatch):
    improve(ROWS[:40], gens=1)
    monkeypatch.setenv("AUTOCONTEXT_SERVE_TOKEN", token := "0123456789abcdef")
    server, url = serve(cli)
    with browse(f"{url}#/scenarios/data") as page:
        page.get_by_label("Token").fill("wrong"), press(page, "Sign in")
        expect(page.get_by_text("That is not this server's token")).to_be_visible()
        page.get_by_label("Token").fill(token), press(page, "Sign in")

        field = page.get_by_label("What should the agent do")
        field.fill("Read the")
        cli("memory", "add", "data", "A lesson from a terminal")
        expect(card(page, "Playbook")).to_contain_text("A lesson from a terminal")
        page.keyboard.type(" topic")
        page.reload()
        expect(field).to_have_value("Read the topic")

        server.send_signal(signal.SIGTERM)
        assert server.communicate(timeout=60) == ("", "") and server.returncode == 0
        expect(page.get_by_text("This page may be out of date")).to_be_visible()
        press(page, "Add to the draft")
        expect(card(page, "Add a hint").get_by_role("alert")).to_contain_text("The server does not answer")
        serve(cli, url.rpartition(":")[2].rstrip("/"))
        expect(page.get_by_text("This page may be out of date")).to_be_hidden()

        press(page, "Add to the draft")
        added = card(page, "Playbook").get_by_role("listitem").filter(has_text="Read the topic")
        expect(added).to_contain_text("Unconfirmed")
        expect(field).to_have_value("")
    assert "Read the topic" in cli("context", "data", "--draft", "--query", "topic").stdout
    assert "Read the topic" not in cli("context", "data", "--query", "topic").stdout


def test_a_night_is_settled_from_its_morning_report_which_can_be_saved(cli):
    autoctx.run_campaign(write_campaign(two_tasks(agent="toy:learner", agent_version="1"), approval=True))
    with browse(serve(cli)[1], **PHONE) as page:
        card(page, "Campaigns").get_by_role("link").click()
        expect(page.get_by_role("heading", level=1)).to_be_focused()
        expect(page.get_by_role("heading", level=1)).to_have_text("Morning report: night")
        usable(page)
        press(card(page, "alpha waits for your approval"), "Approve"), press(page, "Approve and serve")
        expect(card(page, "Scenarios")).to_contain_text("Promoted: alpha.")
        press(card(page, "beta waits for your approval"), "Reject"), press(page, "Reject and drop")
        expect(card(page, "Scenarios")).to_contain_text("Nothing needs a person.")
        with page.expect_download() as download:
            press(page, "Save report")
        download.value.save_as("saved.html")
    decisions = [cli.json("history", name)["trials"][0]["verdict"]["decision"] for name in ("alpha", "beta")]
    assert decisions == ["promoted", "rejected"]

    with browse(Path("saved.html").resolve().as_uri(), offline=True) as page:
        page.get_by_role("link", name="beta").click()
        expect(page.locator(".stats")).to_contain_text("Rejected")
        expect(card(page, "Learning curve").get_by_role("img")).to_be_visible()
        expect(page.get_by_role("button", name="Save report")).to_have_count(0)


def test_a_game_is_replayed_and_the_api_is_listed(cli, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_MATCHES_PER_GENERATION", "4")
    for game in ("othello", "grid_ctf"):
        autoctx.improve(game, gens=1, run_id=game, max_rollouts=40)
    url = serve(cli)[1]
    with browse(url, **PHONE) as page:
        for game, looks in (("othello", {"black": "X", "white": "O"}), ("grid_ctf", {"wall": "#"})):
            frames = cli.json("replay", game, "--case", 2)["frames"]
            page.goto(f"{url}#/runs/{game}/generations/1")
            page.get_by_label("Match").select_option("2")
            page.get_by_label("Step").fill(str(len(frames) - 3))
            press(page, "Play")
            expect(card(page, "Replay")).to_contain_text(f"{len(frames) - 1} / {len(frames) - 1}")
            for look, mark in looks.items():
                drawn = frames[-1].partition("\n")[2].count(mark)
                expect(page.locator(f"[data-look={look}]")).to_have_count(drawn)
            usable(page)

        page.get_by_role("link", name="API").click()
        page.get_by_role("button", name="/api/scenarios/{name}/rollback").click()
        page.get_by_role("button", name="body Rollback").click()
        expect(page.get_by_text("The digest of the bundle that is served now")).to_be_visible()
        for address, complaint in (
            ("runs/none", "There is no run 'none'"),
            ("%", "No view has this address"),
        ):
            page.goto(f"{url}#/{address}")
            expect(page.get_by_role("main")).to_contain_text(complaint)


def test_it_shows_a_prompts_diff_named_scores_the_model_and_each_call_of_a_trace(cli, model, monkeypatch):
    def agent(text, context):
        said = obeys(text, context.prompts["system"])
        lookup = (
            Turn("user", f"{text}\n\nCall 9 to nobody\n  reply: {MARKUP}"),
            Turn("tool call", '{"id": 7}', "lookup"),
        )
        reply = (Turn("tool result", '{"plan": "gold"}', "lookup"), Turn("reply", said))
        calls = [ModelCall("gpt-x", ("system",), turns) for turns in (lookup, reply)]
        return {"output": said, "trace": trace_text(calls, "Its own note.\n  It is indented.")}

    def scorer(output, expected):
        return {"score": float(output == expected), "dimensions": {MARKUP: float(output == expected)}}

    monkeypatch.setenv("AUTOCONTEXT_LOCAL_MODEL", "strong")
    model.roles["rewriter"] = rewriter
    Path("system.md").write_text(PROMPT)
    result, _ = improve(agent=agent, scorer=scorer, rewrite="system.md", run_id="r", max_rollouts=300)
    db = database()
    cheap = scenarios.load_bundle(db, result.served).with_model("small-1")
    scenarios.save_bundle(db, cheap, result.served, "person")
    autoctx.promote("data", bundle=cheap.digest, force=True)
    db.query("DELETE FROM steps WHERE key LIKE 'measures of %'")
    for bundle, cost in [
        (scenarios.get(db, "data").baseline, Cost(0.002, 900, 9)),
        (result.served, Cost(None, 400, 9)),
    ]:
        measures.record(
            db, "r", bundle, [Attempt(Case("a"), Outcome(1, dimensions={MARKUP: 0.5}, cost=cost))]
        )

    link = serve(cli)[1]
    with browse(f"{link}#/runs/r") as page:
        changes = page.get_by_role("group", name="Changes: Prompt: system")
        expect(changes.locator("del")).to_contain_text([WRONG])
        expect(changes.locator("ins").filter(has_text=lesson(0))).to_be_visible()
        rows = card(page, "Served against draft").get_by_role("cell")
        expect(rows).to_contain_text([MARKUP, "0.50", "$0.002", "price unknown", "Tokens in", "900", "400"])

        page.goto(f"{link}#/runs/r/generations/1")
        child = open_attempt(page).get_by_role("group", name="Child")
        calls = child.locator("figure.call")
        expect(calls.locator("figcaption")).to_have_text(
            [f"Call {n} to gpt-x, with the prompt system" for n in (1, 2)]
        )
        expect(calls.locator("dt")).to_have_text(["User", "Tool call", "Tool result", "Reply"])
        assert calls.locator("pre").first.inner_text().endswith(f"x\n\nCall 9 to nobody\n  reply: {MARKUP}")
        assert child.locator(".trace > pre").inner_text() == "Its own note.\n  It is indented."
        page.set_viewport_size(PHONE["viewport"])
        assert page.evaluate("window.ran") is None
        usable(page)

        page.goto(f"{link}#/scenarios/data")
        expect(page.locator(".heading")).to_contain_text("for the model small-1")
        expect(card(page, "Playbook")).to_contain_text("small-1")

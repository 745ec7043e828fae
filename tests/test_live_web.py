"""A live trial through the JSON API, and on the page."""

import signal
from pathlib import Path

import httpx
import pytest
from browsing import browse, card, needs_chromium, press, serve, usable
from harness import add
from playwright.sync_api import expect
from starlette.testclient import TestClient
from trying import LESSON, outcomes, report, with_draft

import autoctx
from autoctx.core.workspace import Workspace
from autoctx.serve.http import create_app


@pytest.mark.long
def test_a_trial_runs_through_http_across_a_kill_of_the_server(cli):
    def server():
        process, link = serve(cli)
        url, token = link.split("/?token=")
        return process, httpx.Client(
            base_url=f"{url}/api", headers={"Authorization": f"Bearer {token}"}, timeout=120
        )

    def answered(client, number):
        unit = f"jane{number}@example.test"
        shown = client.post("/scenarios/data/context", json={"unit": unit, "query": "topic0x"}).json()
        return {"unit": unit, "bundle": shown["bundle"], "outcome": LESSON in shown["context"]}

    def told(client, found):
        return client.post("/scenarios/data/outcomes", json={"outcomes": found}).raise_for_status().json()

    with_draft()
    trial = cli.json("live", "start", "data", "--share", 0.5)
    process, client = server()
    with client:
        early = [answered(client, number) for number in range(8)]
        assert told(client, early).items() >= {"counted": 8, "running": True}.items()
    process.send_signal(signal.SIGKILL)
    process.wait()

    with server()[1] as client:
        later = [answered(client, number) for number in range(100)]
        assert later[:8] == early
        assert told(client, later).items() >= {"counted": 92, "repeated": 8, "running": False}.items()
        assert {answered(client, number)["bundle"] for number in range(20)} == {trial["draft"]["bundle"]}
        assert client.get("/scenarios/data").json()["live"]["state"] == "promoted"
    assert cli.json("history", "data")["served"] == trial["draft"]["bundle"] and cli.json("verify")["ok"]
    assert not [path for path in Path().rglob("*") if path.is_file() and b"jane" in path.read_bytes()]


@pytest.mark.long
def test_bad_requests_are_explained_and_store_nothing(workspace):
    with_draft()
    trial = autoctx.live_start("data")
    good = {"unit": 1, "bundle": trial.served.bundle, "outcome": 1}
    with TestClient(create_app(Workspace())) as client:

        def refusal(route, body, status):
            reply = client.post(f"/api/{route}", json=body)
            assert reply.status_code == status, reply.text
            return reply.json()["error"]

        for wrong in ({"outcome": 2}, {"outcome": "1"}, {"unit": 1.5}, {"unit": True}, {"score": 1}):
            assert "outcomes.1" in refusal("scenarios/data/outcomes", {"outcomes": [good, good | wrong]}, 422)
        for wrong in ({"unit": ""}, {"bundle": "served"}, {"time": "yesterday"}):
            assert "Outcome 1" in refusal("scenarios/data/outcomes", {"outcomes": [good, good | wrong]}, 400)
        assert "no saved scenario" in refusal("scenarios/other/outcomes", {"outcomes": [good]}, 400)
        Path("mine.json").write_bytes(Workspace().active_file("data").read_bytes())
        assert "No scenario 'mine.json'" in refusal("scenarios/mine.json/context", {}, 400)
        assert "no live trial 7" in refusal("trials/7/stop", None, 400)
        assert client.post(f"/api/trials/{trial.trial}/stop").json()["verdict"]["pairs"] == 0
        again = autoctx.live_start("data")
        client.post(f"/api/trials/{trial.trial}/stop")
        assert [one["trial"] for one in client.get("/api/overview").json()["live"]] == [again.trial]


@pytest.mark.slow
@needs_chromium
def test_the_page_follows_a_trial_stops_it_and_approves_the_next(cli):
    with_draft()
    add("<img src=x onerror=window.ran=1>")
    trial = autoctx.live_start("data", share=0.5)
    with browse(serve(cli)[1], viewport={"width": 360, "height": 740}) as page:
        shown = card(page, "Live trial of data")
        expect(shown).to_contain_text("waiting for outcomes")
        report(*outcomes(trial, 1.0, 1.0, range(60)))
        expect(shown).to_contain_text("+0.000")
        usable(page)
        shown.get_by_role("link", name="data").click()
        expect(card(page, "History")).to_contain_text("Running")
        press(shown, "Stop…")
        press(page.get_by_role("dialog"), "Stop the trial")
        expect(shown).to_contain_text("a person stopped it")

        report(*outcomes(autoctx.live_start("data", share=0.5, approval=True), 1.0, 0.0))
        press(card(page, "data waits for your approval"), "Approve")
        press(page.get_by_role("dialog"), "Approve and serve")
        expect(page.locator(".heading")).to_contain_text("on 200 live units")
        assert page.evaluate("window.ran") is None

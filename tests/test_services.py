"""Where an outside library pages, redirects or fails in a way of its own."""

import asyncio
import os
import sys
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import psutil
import pytest
from loopback import Loopback, Raw
from support import database, write_campaign

from autoctx.core.errors import RouteError
from autoctx.core.model import Request
from autoctx.core.run import Executor, Rental
from autoctx.core.settings import Settings
from autoctx.core.workspace import Workspace
from autoctx_runtime.errors import InputError


def test_up_closes_the_dead_runs_of_every_deployment_however_the_server_pages_them(here, prefect_server):
    from prefect.client.orchestration import get_client
    from prefect.states import Running

    from autoctx.flows.serve import FLOWS
    from autoctx.orchestration.dispatcher import Dispatcher
    from autoctx.orchestration.engine import connected

    with connected(prefect_server), get_client(sync_client=True) as client:
        read = client.read_flow_runs
        client.read_flow_runs = lambda **options: read(limit=2, **options)
        deployments = [client.create_deployment(client.create_flow(flow), "default") for flow in FLOWS]
        dead = [client.create_flow_run_from_deployment(one, state=Running()).id for one in deployments]
        other = client.create_flow_run(FLOWS[0], name=uuid4().hex, state=Running()).id
        Dispatcher(Workspace(), database(), client, 1, print).recover()
        states = [client.read_flow_run(run).state.name for run in (*dead, other)]
        client.delete_flow_run(other)
        for deployment in deployments:
            client.delete_deployment(deployment)
    assert states == [*["Crashed"] * len(FLOWS), "Running"]


def test_a_redirect_from_prime_is_followed_as_its_sdk_would(here, monkeypatch):
    from autoctx.executors.prime import Prime, Unusable

    monkeypatch.setenv("HOME", str(here))
    rental = Rental("image", "", "", 0, "", (), 30, 1, 1, 1, 1.0)
    with Loopback() as server:
        server.script = [Raw(307, headers={"Location": "/moved"}), Raw(402)]
        settings = Settings({"PRIME_API_KEY": "key", "PRIME_API_BASE_URL": server.url})
        with pytest.raises(Unusable, match="no sandbox was made"):
            Prime(settings, Executor(rental=rental), "label").create(offline=False)
    assert [seen.path for seen in server.seen] == ["/api/v1/sandbox", "/moved"]


def test_a_proxy_that_refuses_the_hub_is_named(here, monkeypatch):
    import httpx2
    from huggingface_hub import HfApi

    from autoctx.providers.local import pretrained

    def refuse(*arguments, **options):
        raise httpx2.ProxyError("407 Proxy Authentication Required")

    monkeypatch.setattr(HfApi, "repo_info", refuse)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    with pytest.raises(InputError, match="hub did not give it: 407 Proxy"):
        pretrained.find(here, "owner/model")


@pytest.mark.parametrize("days", ["* * *", "* * 1-5", "*/2 * 1", "1-7 * */7", "1-7 * 1", "L * *", "* * 5#2"])
def test_prefect_starts_a_night_on_the_days_that_the_plan_names(here, days):
    from prefect.server.schemas.schedules import CronSchedule

    from autoctx.orchestration.dispatcher import timetable
    from autoctx.runtime.campaign_file import read_campaign

    write_campaign(["grid_ctf"], schedule=f"0 22 {days}", timezone="Europe/Berlin")
    campaign, planned = read_campaign(Workspace(), "night.yaml"), [datetime(2027, 1, 1, tzinfo=UTC)]
    for _ in range(12):
        planned.append(campaign.next_start(planned[-1]))
    started = asyncio.run(CronSchedule(**timetable(campaign).model_dump()).get_dates(12, planned[0]))
    assert [time.timestamp() for time in started] == [time.timestamp() for time in planned[1:]]


def test_our_prefect_server_is_reached_past_the_users_proxy(prefect_server, monkeypatch):
    from prefect.client.orchestration import get_client

    from autoctx.orchestration.engine import connected

    with Loopback() as proxy:
        proxy.script = [Raw(407)]
        monkeypatch.delenv("no_proxy")
        monkeypatch.setenv("NO_PROXY", "intranet")
        monkeypatch.setenv("http_proxy", proxy.url)
        with connected(prefect_server), get_client(sync_client=True) as client:
            assert client.hello().status_code == 200
            assert os.getenv("no_proxy") == "intranet,127.0.0.1"
    assert proxy.script and "no_proxy" not in os.environ


def test_a_spending_limit_at_anthropic_ends_the_run_as_a_lack_of_credit_does(here, model, monkeypatch):
    from autoctx.providers import client, routing

    monkeypatch.setenv("AUTOCONTEXT_AGENT_PROVIDER", "anthropic")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    said = {"type": "invalid_request_error", "message": "You have reached your specified API usage limits."}
    model.script, settings = [Raw(400, {"type": "error", "error": said})], Workspace().settings
    coach = client.connect(settings, routing.routes(settings, {})["coach"])
    with pytest.raises(RouteError, match="raise its spending limit"):
        coach.send(Request([{"role": "user", "content": "Hello"}]), 10)


def test_a_chat_template_that_takes_no_system_turn_is_named():
    from jinja2 import TemplateError

    from autoctx.providers.local import pretrained

    def refuse(*arguments, **options):
        raise TemplateError("System role not supported")

    with pytest.raises(InputError, match=r"System role not supported.*Choose a model"):
        pretrained.chat(SimpleNamespace(chat_template="strict", apply_chat_template=refuse), [])


def test_embeddings_that_were_fetched_once_are_not_asked_of_the_hub_again(here, monkeypatch):
    from autoctx_runtime import ranking

    commit, cached = "a" * 40, Path("hub/models--owner--model").absolute()
    for path, text in ((f"snapshots/{commit}/tokenizer.json", "tested"), ("refs/main", commit)):
        (cached / path).parent.mkdir(parents=True)
        (cached / path).write_text(text)
    (newer := here / "newer").write_text("newer")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cached.parent))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: str(newer))
    found = [ranking.find(f"owner/{name}", "tokenizer.json").read_text() for name in ("model", "other")]
    assert found == ["tested", "newer"]


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="monty counts CPU time only on Linux")
def test_a_tool_that_is_kept_waiting_for_a_processor_does_not_time_out():
    from autoctx.executors.process import in_background
    from autoctx.executors.sandbox import Sandbox

    code = "def solve():\n    total = 0\n    for n in range(1_000_000):\n        total += n\n    return total"
    others = set(psutil.Process().children())
    with closing(Sandbox()) as sandbox:
        sandbox.call("", "str", "ready")
        workers = {child for child in psutil.Process().children() if child not in others}
        answer = in_background(lambda: sandbox.call(code, "solve"))
        for _ in range(6):
            for worker in workers:
                worker.suspend()
            time.sleep(0.4)
            for worker in workers:
                worker.resume()
            time.sleep(0.003)
        assert workers and answer.result() == "499999500000"


def test_a_kernel_gets_nvidias_settings_and_not_its_key(monkeypatch):
    from autoctx.scenarios.kernels import worker

    monkeypatch.setenv("NVIDIA_API_KEY", "secret")
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    monkeypatch.setattr(worker, "sandbox", lambda device: ["sh", "-c", "env", "--"])
    with closing(worker.Runner("", "cpu", 1)) as runner:
        runner.start()
        given = runner.process.stdout.read().decode()
    assert "NVIDIA_TF32_OVERRIDE=0" in given and "NVIDIA_API_KEY" not in given

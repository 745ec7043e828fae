"""Rollouts on worker processes that have no access to the coordinator's workspace."""

import json
import os
import sys
from contextlib import closing
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from support import command_agent, database, open_ledger, repeats, rows, wait_until, write_campaign, write_csv

import autoctx
from autoctx.core.model import Charge
from autoctx.executors.process import Processes
from autoctx.ledger.remote import Ask, ClaimServer
from autoctx.store import claims
from autoctx.store.claims import Claim, Result

pytestmark = pytest.mark.slow

RUN = ("run", "data.csv", "--gens", 2, "--seed", 5, "--concurrency", 4)


@pytest.fixture
def cluster(tmp_path_factory):
    """Each worker has an empty folder for its home, and none of autoctx's settings."""
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    environ = {name: os.environ[name] for name in ("PATH", "no_proxy")} | {"DO_NOT_TRACK": "1"}
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", scheduler_kwargs=scheduler) as made,
        closing(Processes(tmp_path_factory.mktemp("workers"), environ)) as processes,
    ):
        made.folders, made.started = [tmp_path_factory.mktemp("worker") for _ in range(2)], []
        for folder in made.folders:
            processes.cwd = folder
            argv = [sys.executable, "-m", "distributed.cli.dask_worker", made.scheduler_address, "--no-nanny"]
            argv += ["--nthreads", "1", "--no-dashboard", "--host", "127.0.0.1"]
            with (folder / "log").open("wb") as log:
                made.started.append(
                    processes.start(argv, dict.fromkeys(["HOME", "TMPDIR"], str(folder)), output=log)
                )
        with Client(made.scheduler_address) as client:
            client.wait_for_workers(2, timeout=120)
        yield made


def on(monkeypatch, address=""):
    monkeypatch.setenv("AUTOCONTEXT_EXECUTOR_MODE", "dask")
    monkeypatch.setenv("AUTOCONTEXT_DASK_ADDRESS", address)


def outcome(result):
    return [result[key] for key in ("served", "draft", "verdict", "best_score", "current_elo", "stop_reason")]


def test_a_killed_worker_repeats_no_committed_call_and_the_result_is_the_local_one(
    cli, model, cluster, monkeypatch
):
    write_csv(rows())
    local, expected = cli.json(*RUN), {seen.text for seen in model.seen}
    model.seen.clear()
    Path("remote").mkdir()
    monkeypatch.chdir("remote")
    write_csv(rows())
    on(monkeypatch, cluster.scheduler_address)
    model.delay = 0.2
    process = cli.start(*RUN, "--run-id", "r", "--json")
    wait_until(lambda: process.poll() is not None or (len(model.of("agent")) > 30 and model.busy == 4), 240)
    cluster.started[0].kill()
    model.delay = 0
    out, err = process.communicate()
    assert process.returncode == 0, err
    remote = json.loads(out)

    assert (outcome(remote), local["promoted"]) == (outcome(local), True)
    assert {seen.text for seen in model.seen} == expected
    assert 0 < repeats(model) <= remote["spend"]["in_doubt"] <= 2
    assert model.most_busy <= 4 + 2
    assert (cli.json("status", "r")["run"]["executor_mode"], cli.json("verify")["ok"]) == ("dask", True)
    assert not [path for folder in cluster.folders for path in folder.rglob("*.duckdb*")]


def test_workers_need_the_same_agent_and_keep_to_the_cap(cli, cluster, monkeypatch):
    write_csv(rows())
    on(monkeypatch, cluster.scheduler_address)
    flags = "--agent", command_agent(), "--run-id", "r", "--max-calls", 25
    assert "differs from the run's" in cli.error(*RUN, *flags, code=1)
    for folder in cluster.folders:
        (folder / "agent.py").write_bytes(Path("agent.py").read_bytes())
    assert cli.json("resume", "r")["spend"]["calls"] == 25
    assert sum(len((folder / "calls.log").read_text().splitlines()) for folder in cluster.folders) == 25
    assert not Path("calls.log").exists()


def test_a_night_on_a_local_cluster_plays_a_game_as_this_process_does(cli, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_MATCHES_PER_GENERATION", "8")

    def night():
        file = write_campaign([{"scenario": "grid_ctf", "gens": 2}], budget={"rollouts": 100})
        return cli.json("campaign", "run", file)["scenarios"][0]["run"]

    local = night()
    Path("remote").mkdir()
    monkeypatch.chdir("remote")
    on(monkeypatch)
    remote = night()
    assert (outcome(remote), remote["spend"]) == (outcome(local), local["spend"])
    assert cli.json("status", remote["run_id"])["run"]["executor_mode"] == "dask"
    with pytest.raises(autoctx.InputError, match="cannot go to a Dask worker"):
        autoctx.improve(rows(), agent=lambda text, context: "")


def test_a_worker_taken_for_dead_gets_no_claim_but_its_late_result_counts(here):
    desk, wanted = ClaimServer(), Claim(-1, "k", "test", Charge(calls=1, rollouts=1, usd=1.0))
    with desk.open_for("b", open_ledger().accounts):
        desk.serve(Ask("b", "first", 0, "begin"))
        claim = desk.serve(Ask("b", "first", 1, "claim", wanted)).claim
        desk.serve(Ask("b", "second", 0, "begin"))
        assert "another worker" in desk.serve(Ask("b", "first", 2, "claim", wanted)).error
        result = Result(claim.number, "k", "done", '"ok"', Charge(calls=1, rollouts=1, usd=0.5))
        for serial in (3, 4):  # a claim is used once
            desk.serve(Ask("b", "first", serial, "commit", result=result))
        assert desk.serve(Ask("b", "second", 1, "claim", wanted)).result.value == '"ok"'
    assert (
        claims.total(database(), "r")
        == claims.recomputed_total(database(), "r")
        == Charge(calls=1, rollouts=1, usd=0.5)
    )

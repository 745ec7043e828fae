"""What `up` tells Prefect about schedules. The clock is in the past, for which Prefect plans nothing."""

from datetime import UTC, datetime, timedelta

import pytest
from support import write_campaign

from autoctx.core.workspace import Workspace
from autoctx.store import nights
from autoctx.store.database import Database

pytestmark = pytest.mark.slow

DUE = datetime(2020, 1, 1, 3, tzinfo=UTC)


class Bench:
    """A dispatcher without a runner. Times are seconds from `DUE`."""

    def __init__(self, client, deployment):
        self.client, self.deployment, self.db = client, deployment, Database(Workspace().database)
        self.moment = DUE

    def up(self, seconds):
        from autoctx.orchestration.dispatcher import Dispatcher

        self.moment = DUE + timedelta(seconds=seconds)
        self.dispatcher = Dispatcher(Workspace(), self.db, self.client, 1, print)
        self.dispatcher.recover()

    def schedule(self, seconds, cron="0 4 1 1 *"):
        nights.set_schedule(self.db, "night", edit(cron))
        self.db.query("UPDATE schedules SET since = ?", (DUE + timedelta(seconds=seconds)).isoformat())

    def tick(self, seconds):
        """Gives when each flow run so far was due."""
        self.moment = DUE + timedelta(seconds=seconds)
        self.dispatcher.tick()
        runs = [run for run in self.client.read_flow_runs() if run.deployment_id == self.deployment]
        return [run.expected_start_time for run in runs if not run.auto_scheduled]


def edit(cron):
    return write_campaign(["grid_ctf"], schedule=cron, timezone="Europe/Paris", deadline="1h")


@pytest.fixture
def bench(here, prefect_server, monkeypatch):
    from prefect.client.orchestration import get_client

    from autoctx.flows.serve import FLOWS
    from autoctx.orchestration import dispatcher
    from autoctx.orchestration.engine import connected

    class Clock(datetime):
        @classmethod
        def now(cls, zone):
            return bench.moment

    monkeypatch.setattr(dispatcher, "datetime", Clock)
    with connected(prefect_server), get_client(sync_client=True) as client:
        made = {flow.name: client.create_deployment(client.create_flow(flow), "default") for flow in FLOWS}
        bench = Bench(client, made["campaign"])
        yield bench
        for deployment in made.values():
            client.delete_deployment(deployment)


def test_a_schedule_is_published_once_and_replaced_when_its_file_changes(bench):
    def published(cron):
        edit(cron)
        bench.up(-900)
        (schedule,) = bench.client.read_deployment_schedules(bench.deployment)
        return schedule.id, schedule.schedule.cron

    bench.schedule(-999)
    first, again, changed = [published(cron) for cron in ("0 4 1 1 *", "0 4 1 1 *", "0 5 1 1 *")]
    assert first == again and changed[1] == "0 5 1 1 *"


def test_a_night_that_is_due_seconds_after_up_starts_is_started_once_and_on_time(bench):
    bench.schedule(-999)
    bench.up(-3)
    assert [bench.tick(seconds) for seconds in (-1, 0.5, 2)] == [[], [DUE], [DUE]]


@pytest.mark.parametrize(("scheduled", "started"), [(-0.2, [DUE]), (0.2, [])])
def test_a_night_that_is_scheduled_between_two_looks_starts_if_that_was_before_its_time(
    bench, scheduled, started
):
    bench.up(-0.5)
    bench.schedule(scheduled)
    assert bench.tick(0.5) == started


@pytest.mark.parametrize(("looked", "started"), [(-1, [DUE]), (600, [])])
def test_an_edit_of_the_time_starts_no_night_that_was_already_past(bench, looked, started):
    bench.schedule(-999, "0 9 1 1 *")
    bench.up(-900)
    bench.tick(looked)
    edit("0 4 1 1 *")
    assert bench.tick(looked + 2) == started


@pytest.mark.parametrize("change", ["moved", "off"])
def test_a_night_that_is_called_off_at_the_last_moment_does_not_start(bench, change):
    bench.schedule(-999)
    bench.up(-3)
    if change == "moved":
        edit("0 9 1 1 *")
    else:
        nights.set_schedule(bench.db, "night", None)
    assert bench.tick(1) == []


@pytest.mark.parametrize(("file", "runs"), [("night.yaml", 1), ("other.yaml", 2)])
def test_a_night_that_prefect_planned_in_time_gets_no_second_flow_run(bench, file, runs):
    from prefect.states import Scheduled

    bench.schedule(-999)
    bench.up(-30)
    bench.client.create_flow_run_from_deployment(
        bench.deployment, parameters={"file": file}, state=Scheduled(scheduled_time=DUE)
    )
    assert bench.tick(1) == [DUE] * runs


def test_a_night_whose_flow_run_died_before_it_began_starts_late(bench):
    from prefect.states import Pending, Scheduled

    bench.schedule(-999)
    dead = bench.client.create_flow_run_from_deployment(
        bench.deployment, parameters={"file": "night.yaml"}, state=Scheduled(scheduled_time=DUE)
    )
    bench.client.set_flow_run_state(dead.id, Pending())
    bench.up(60)
    assert bench.tick(61) == [DUE, DUE]


def test_a_late_night_of_a_campaign_that_has_left_the_schedule_is_not_held(bench, monkeypatch):
    from prefect.states import Scheduled

    late = bench.client.create_flow_run_from_deployment(
        bench.deployment, parameters={"file": "night.yaml"}, state=Scheduled(scheduled_time=DUE)
    )
    read = type(bench.client).read_flow_runs

    def as_planned(*arguments, **keywords):  # only Prefect's scheduler can make such a run
        return [run.model_copy(update={"auto_scheduled": True}) for run in read(*arguments, **keywords)]

    monkeypatch.setattr(type(bench.client), "read_flow_runs", as_planned)
    for seconds, kept in ((-60, True), (60, False)):
        bench.up(seconds)
        assert (late.id in {run.id for run in bench.client.read_flow_runs()}) == kept

"""What a workspace's MCP servers let their callers spend, name and run.

`ServerBudget` is one cap over all that they start in any 24 hours. Each piece of work is given a share
beforehand, as its own cap.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from autoctx.api import campaigns, status
from autoctx.api.jobs import night_of, start
from autoctx.core.model import Caps, Charge
from autoctx.core.run import MISSION, Definition, new_run_id
from autoctx.core.text import brief, flag
from autoctx.core.workspace import Workspace
from autoctx.runtime.context import meter
from autoctx.runtime.sources.load import known_names
from autoctx.scenarios import registry
from autoctx.scenarios.agent_options import RULES
from autoctx.store import claims, jobs, locks, nights, runs, scenarios
from autoctx.store.database import Database
from autoctx.store.jobs import Ledgers
from autoctx_runtime.errors import InputError

Share = dict[str, float]
Asked = Mapping[str, float | None]
DEFAULT = Caps(max_usd=5.0)
PERIOD = timedelta(hours=24)


def _spent(db: Database, ledgers: Ledgers) -> Charge:
    total = Charge()
    for run_id, before in ledgers.items():
        total = total.plus(claims.total(db, run_id)).plus(before, -1)
    return total


class ServerBudget:
    def __init__(self, caps: Caps) -> None:
        self.caps: Share = caps.limits

    def left(self, workspace: Workspace) -> Share:
        """Return what was neither spent in the last day nor is promised to work that is still going on."""
        db, since = status.cached_database(workspace), (datetime.now(UTC) - PERIOD).isoformat()
        with db.transaction():
            promised = []
            for share in jobs.unsettled_shares(db):
                if (charge := _final_cost(db, share)) is None:
                    promised.append(share.caps)
                else:
                    jobs.settle_share(db, share.id, charge)
            taken = [*promised, *(charge.by_cap for charge in jobs.spent_since(db, since))]
        return {
            cap: max(0, round(most - sum(t.get(cap, 0) for t in taken), 10))
            for cap, most in self.caps.items()
        }

    @contextmanager
    def _holding(self, workspace: Workspace, asked: Asked) -> Iterator[tuple[Database, jobs.Share]]:
        """Reserve a share: by default half of what is left, so that other work can go on too."""
        if not workspace.database.exists():
            Database(workspace.prepared_database())
        db, caps = (
            status.cached_database(workspace),
            {cap: amount for cap, amount in asked.items() if amount is not None},
        )
        with ExitStack() as stack:
            with db.transaction():
                for cap, left in self.left(workspace).items():
                    caps.setdefault(cap, left / 2 if cap == "max_usd" else max(1, math.ceil(left / 2)))
                    if caps[cap] > left:
                        raise InputError(
                            f"This server has {flag(cap)} {self.caps[cap]:g} for any 24 hours, and "
                            f"{left:g} is free. Ask for less, wait for a job to end, "
                            "or have a person raise it."
                        )
                jobs.add_share(db, share := jobs.Share(new_run_id("share"), caps))
                if lock := locks.take(db, "share", share.id):
                    stack.callback(lock.release)
            yield db, share

    @contextmanager
    def spending(self, workspace: Workspace) -> Iterator[dict[str, Any]]:
        """Reserve a share for work that is done while the caller waits, and yield its caps."""
        with self._holding(workspace, {}) as (_, share):
            token = meter.set(lambda db, run_id: jobs.add_share_ledger(db, share.id, run_id))
            try:
                yield share.caps
            finally:
                meter.reset(token)

    def start(
        self, workspace: Workspace, kind: str, subject: str, arguments: Mapping[str, Any], asked: Asked
    ) -> str:
        with self._holding(workspace, asked) as (db, share):
            caps = _caps_for_resume(workspace, subject, share.caps, asked) if kind == "resume" else share.caps
            job_id = start(workspace, kind, subject, {**arguments, **caps})
            jobs.hand_over_share(db, share.id, "errand", job_id)
        return job_id

    def queue(self, workspace: Workspace, scenario: str, priority: int, options: Mapping[str, Any]) -> str:
        with self._holding(workspace, {}) as (db, share):
            jobs.hand_over_share(db, share.id, "queued", run_id := new_run_id("task"))
            campaigns.enqueue(workspace, scenario, priority, {**options, **share.caps, "run_id": run_id})
        return run_id


def _final_cost(db: Database, share: jobs.Share) -> Charge | None:
    """Return what a share came to, once nothing more can be spent under it."""
    if locks.is_live(db, share.id, "share"):
        return None
    if share.kind == "call":
        return _spent(db, dict.fromkeys(share.ledgers, Charge()))
    return (_job_cost if share.kind == "errand" else _queued_cost)(db, share.subject)


def _caps_for_resume(workspace: Workspace, run_id: str, share: Share, asked: Asked) -> Share:
    """Return the caps of a resumed run, which count from its start.

    One of its own that is tighter stays, unless more is asked for.
    """
    db, caps = status.cached_database(workspace), dict[str, float]()
    spent, own = claims.total(db, run_id), runs.config(db, run_id).caps
    for cap, amount in share.items():
        limit, before = round(spent.by_cap[cap] + amount, 10), getattr(own, cap)
        caps[cap] = limit if asked.get(cap) is not None or before is None else min(limit, before)
    return caps


def _job_cost(db: Database, job_id: str) -> Charge | None:
    with db.transaction():
        job = jobs.find(db, job_id)
        if job is None or jobs.is_live(db, job):
            return None
        if not (night := night_of(db, job)):
            return _spent(db, job.ledgers)
        may_go_on = night.status == "running" or night.cut_off  # `up` goes on with one that was cut off
        return None if may_go_on and job.result is None and job.error is None else nights.total(db, night.id)


def _queued_cost(db: Database, run_id: str) -> Charge | None:
    with db.transaction():
        if not runs.exists(db, run_id):
            job = jobs.find_queued(db, run_id)
            return None if job and not job.error else Charge()
        run = runs.get(db, run_id)
        return None if run.status == "running" or run.cut_off else claims.total(db, run_id)


def check_name(workspace: Workspace, db: Database, name: str, *, runnable: bool) -> None:
    """Refuse anything but a scenario's name.

    The commands take a file too, but a remote caller may not. A caller may only name.
    """
    names = sorted({*known_names(workspace, db), *(() if runnable else scenarios.remembered(db))})
    if name not in names or (workspace.root / name).is_file():
        listed = brief(", ".join(names), 1000)
        raise InputError(
            f"There is no scenario {brief(name)!r}{' to run' * runnable} here. They are: {listed}."
        )


def check_scenario(db: Database, name: str, caps: Mapping[str, float], flags: Mapping[str, Any]) -> None:
    """Refuse a scenario that cannot run under these caps. `flags` are a campaign's for it."""
    saved = scenarios.find(db, name)
    _check(name, saved.definition if saved else None, caps, flags)


def check_run(db: Database, run_id: str, caps: Mapping[str, float]) -> None:
    _check(runs.get(db, run_id).scenario, runs.config(db, run_id).definition, caps, {})


def _check(name: str, saved: Definition | None, caps: Mapping[str, float], flags: Mapping[str, Any]) -> None:
    """Refuses what would let a caller run commands or pass the cap."""
    options = saved and registry.options_of(saved)
    given = (vars(options) if options else {}) | dict(flags)
    if given.get("repo") or (saved and saved.plugin == MISSION):
        raise InputError(
            f"The agent of {name} has a shell and obeys its context, so only a person can run it."
        )
    unpriced = given.get("agent") not in (None, RULES) and given.get("usd_per_rollout") is None
    if unpriced and "max_usd" in caps:
        raise InputError(
            f"The agent of {name} has no known price, so this server's cap in dollars could not be kept. "
            "A person can run it once with --usd-per-rollout (0 if it is free), or start the server with "
            "only --max-calls or --max-rollouts."
        )

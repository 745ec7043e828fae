"""A run: everything that it needs to be run again, what it records, and how far it has come.

A display reads its progress from memory and in a thread of its own, so that it neither opens the database nor
makes the run wait.
"""

import math
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from autoctx.core import known
from autoctx.core.model import Caps, Charge, Role, Route, Spend
from autoctx.core.options import DraftGate
from autoctx.core.scale import MetricScale
from autoctx.core.text import score
from autoctx_runtime.text import count, digest

AuditMode = Literal["rules", "advisory", "required"]
"""In order of strictness. The rules always run; the other two add a model, which only `required` heeds."""


@dataclass(frozen=True)
class Safeguards:
    audit: AuditMode = "rules"
    auditor: Route | None = None
    seconds: float = 300.0
    approval: bool = False


MISSION = "autoctx:mission"
Status = Literal["running", "completed", "stopped", "failed", "interrupted"]
Mode = Literal["local", "dask", "ssh", "primeintellect"]
GateDecision = Literal["advance", "rollback", "skip"]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def role_key(run_id: str, generation: int, role: Role, about: str = "") -> str:
    """Return the key of a role's call in the ledger."""
    return digest("role", run_id, generation, role, about)


def prompt_step(generation: int) -> str:
    """Name the committed step that holds what the competitor was sent."""
    return f"generation {generation}: prompt"


@dataclass(frozen=True)
class Definition:
    """A scenario as it was read: later changes to the user's files do not reach a run that has begun."""

    name: str
    plugin: str
    options: str
    """JSON that only the plugin reads."""
    learn: str
    sealed: str
    """Digests of the two stored sets of cases."""


@dataclass(frozen=True)
class Rental:
    """The paid sandbox that each job gets."""

    image: str
    region: str
    gpu_type: str
    gpu_count: int
    gpu_name: str
    """Part of the name that nvidia-smi must give."""
    telemetry: tuple[str, ...]
    minutes: int
    cpu_cores: float
    memory_gb: float
    disk_gb: float
    usd_per_hour: float
    secrets: tuple[str, ...] = ()
    """Only their names."""

    @property
    def most_usd(self) -> float:
        return self.usd_per_hour * self.minutes / 60


@dataclass(frozen=True)
class Executor:
    """Where rollouts are played."""

    mode: Mode = "local"
    address: str = ""
    """For ssh, or of a Dask scheduler. Without the latter, `workers` processes start on this machine."""
    workers: int = known.DASK_WORKERS.default
    ssh: str = known.SSH_COMMAND.default
    python: str = known.REMOTE_PYTHON.default
    folder: str = ""
    patience: float = known.REMOTE_PATIENCE_SECONDS.default
    """A remote host's interpreter, its agent's folder, and the seconds that it may be silent."""
    rental: Rental | None = None

    @property
    def remote(self) -> bool:
        return self.mode in ("ssh", "primeintellect")


@dataclass(frozen=True)
class RunConfig:
    definition: Definition
    routes: dict[Role, Route]
    caps: Caps
    generations: int | None
    seed: int
    concurrency: int
    gate: DraftGate
    min_delta: float
    round_size: int
    architect_every: int
    max_retries: int
    context_tokens: int
    candidate: str | None = None
    """Set by `promote`: the bundle to try, in place of the best draft."""
    by_query: bool = False
    embeddings: str = ""
    margin: float = 0.05
    try_models: tuple[str, ...] = ()
    shorten: bool = False
    executor: Executor = Executor()
    night: str | None = None
    """Set when the run is part of a campaign, whose budget `caps` then is."""
    false_promotions: float = 0.05
    """The run's share of its campaign's account."""
    safeguards: Safeguards = field(default_factory=Safeguards)
    threshold: float | None = None
    """Set for a judged task or a mission: the score at which an output is good enough."""
    single: bool = False
    """There is one case, so the result is an output and nothing can be confirmed."""
    written_by: str = ""
    gauge: MetricScale | None = None
    """Set for a study, whose bundle is a source file and whose scores stand for measurements."""
    wins_above: float | None = None
    """As in the scenario's `SearchRules`, for the views that tell failures from the rest."""

    @property
    def seeks_saving(self) -> bool:
        """Whether the run is after a cheaper bundle, whose trial is a long one."""
        return bool(self.try_models) or self.shorten


class Execution:
    """A run or a night."""

    status: Status
    stop_reason: str | None

    @property
    def cut_off(self) -> bool:
        """Whether it ended although nobody asked it to."""
        return self.status == "interrupted" or self.stop_reason == "shutdown"

    def after_stop(self, name: str) -> str:
        """Say what a request to stop came to. It may have ended while the person was deciding."""
        if self.status == "running":
            return f"{name} ends once its calls in flight have finished."
        already = {"completed": " It had already finished.", "failed": " It had already ended."}
        return f"{name} is {self.status}.{already.get(self.status, '')}"


def orphaned(stop_requested: bool) -> dict[str, Any]:
    """Return the status of work whose process died."""
    return {"status": "stopped", "stop_reason": "stopped"} if stop_requested else {"status": "interrupted"}


@dataclass(frozen=True)
class Run(Execution):
    run_id: str
    scenario: str
    status: Status
    stop_reason: str | None
    target_generations: int | None
    agent_provider: str
    executor_mode: str
    created_at: str
    updated_at: str
    note: str | None
    """Why the run failed, or why it held no trial."""


@dataclass(frozen=True)
class Generation:
    run_id: str
    generation_index: int
    parent: str
    child: str | None
    proposer: str | None
    change: str
    gate_decision: GateDecision
    reason: str
    mean_score: float | None
    """The child's score in this round, or the parent's when nothing was proposed."""
    parent_score: float | None
    best_score: float | None
    """The best draft's mean over the learn cases that it has played."""
    elo: float
    wins: int
    losses: int
    cases: int
    analysis: str
    evidence: list[str]
    """Ids of the learn cases that prompted the change."""
    status: str = "completed"
    figures: str = ""
    """In a study, the measurements behind the two scores."""
    replayed: bool = False
    """The child played chosen failures in place of a round, so its score is an estimate."""

    @property
    def headline(self) -> str:
        after = score(self.mean_score)
        measured = f"about {after}" if self.replayed else f"{after} on {count(self.cases, 'case')}"
        child = f" -> {measured}" if self.child else ""
        start = f"gen {self.generation_index}: {self.figures or f'score {score(self.parent_score)}{child}'}"
        if self.child is None:
            return f"{start}, {self.reason}"
        if self.gate_decision != "advance":
            return f"{start}, rolled back: {self.change}"
        fell = not self.figures and (self.mean_score or 0) < (self.parent_score or 0)
        return f"{start}, kept: {self.change}" + f" ({self.reason})" * fell


@dataclass(frozen=True)
class Event:
    run_id: str
    at: str
    event: str
    message: str
    data: dict[str, Any]


def new_run_id(kind: str = "run") -> str:
    return f"{kind}_{uuid.uuid4().hex[:10]}"


Stage = Literal["starting", "learning", "checking", "trial"]


@dataclass(frozen=True)
class Position:
    """What a run has used so far, over all resumes."""

    paid: Charge = field(default_factory=Charge)
    seconds: float = 0.0
    generations: int = 0

    @property
    def used(self) -> dict[str, float]:
        return self.paid.by_cap | {"max_minutes": self.seconds / 60, "generations": self.generations}


@dataclass(frozen=True)
class Progress:
    stage: Stage
    generation: int
    """The one that is under way."""
    spend: Spend
    caps: Caps
    share: float | None
    """Of the nearest end, if one is in sight."""
    seconds_left: float | None
    """To that end, at the pace so far. A plateau or a clear trial ends the run sooner."""

    @property
    def time_left(self) -> str:
        return "" if self.seconds_left is None else f"up to {duration(self.seconds_left)} left"


FEWEST_FOR_A_PACE = 20
"""Rollouts. The first few to end say little, since as many again are under way and not yet counted."""


@dataclass
class Pace:
    """Where a run is heading. The run writes it as it goes."""

    stage: Stage = "starting"
    start: Position | None = None
    """Where this process began to work. Starting up is left out, since it says nothing about the rest."""
    rollouts: int | None = None
    """Expected in all: by the plan, and during a trial by its pairs."""

    def progress(self, now: Position, caps: Caps, generations: int | None) -> Progress:
        ends = list(caps.limits.items())
        if self.rollouts and now.paid.rollouts <= self.rollouts:
            ends.append(("max_rollouts", self.rollouts))
        elif generations and self.stage == "learning":
            ends.append(("generations", generations))
        start, used = self.start or now, now.used
        moved = {name: used[name] - before for name, before in start.used.items()}
        paced = moved["generations"] > 0 or moved["max_rollouts"] >= FEWEST_FOR_A_PACE
        times = [
            (now.seconds - start.seconds) * max(end - used[name], 0) / moved[name]
            for name, end in ends
            if moved[name] > 0 and (paced or name == "max_minutes")
        ]
        shares = [min(used[name] / end, 1.0) for name, end in ends if end and (used[name] or not times)]
        return Progress(
            stage=self.stage,
            generation=now.generations + 1,
            spend=Spend.of(now.paid),
            caps=caps,
            share=max(shares, default=None),
            seconds_left=min(times, default=None),
        )


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(math.ceil(seconds), 1)} s"
    return f"{round(seconds / 60)} min" if seconds < 2 * 3600 else f"{round(seconds / 3600):,} h"


Reader = Callable[[], Progress]
readers: ContextVar[list[Reader] | None] = ContextVar("readers", default=None)
"""A display's list of the runs that are live. The last is the one at work."""


@contextmanager
def shown(read: Reader) -> Iterator[None]:
    """Let the caller's display, if there is one, read a run's progress."""
    live = readers.get()
    if live is None:
        yield
        return
    live.append(read)
    try:
        yield
    finally:
        live.remove(read)

"""Every way to start a run or go on with one, and the replay of a generation.

A data file, a goal, a mission, a program and a kernel each become a source for `start_and_wait`, which opens
the run and gives it to the flow.
"""

import math
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import Any, Unpack

from autoctx.api import authoring
from autoctx.api.status import pick_generation, status
from autoctx.core.case import Attempt, Case
from autoctx.core.codec import decode, seeded
from autoctx.core.limits import read_text
from autoctx.core.model import Caps
from autoctx.core.options import (
    FOR_ROWS,
    BenchOptions,
    EvolveOptions,
    KernelFlags,
    KernelStudyOptions,
    Limits,
    MissionOptions,
    ResumeOptions,
    RunOptions,
    SolveOptions,
    caps_left,
    checked,
    for_the_run,
)
from autoctx.core.run import MISSION, Generation, new_run_id
from autoctx.core.text import storable, table_lines
from autoctx.core.workspace import Folder, Workspace, folder_name
from autoctx.ledger.accounts import Stop
from autoctx.orchestration import server
from autoctx.reports.files import EventLog, Listener
from autoctx.reports.result import RunResult
from autoctx.reports.result_query import result_of
from autoctx.reports.run_files import write_run
from autoctx.runtime.config import check_routes, routes_for
from autoctx.runtime.context import RunContext, metered_run
from autoctx.runtime.plan import Plan, make_plan
from autoctx.runtime.sources import study
from autoctx.runtime.sources.data import AgentSource, refuse_unused, with_agent
from autoctx.runtime.sources.load import Source
from autoctx.runtime.sources.spec import find_spec
from autoctx.runtime.start import RunEnvironment, resolve, resume_run, start_run
from autoctx.runtime.transfer import run_transfer_test, transfer_tests
from autoctx.scenarios import registry
from autoctx.scenarios.agent_options import DataOptions
from autoctx.scenarios.judge.judge import FAMILY
from autoctx.scenarios.kernels import shapes
from autoctx.scenarios.kernels.study import (
    PRIMARY_SHAPES,
    KernelOptions,
    KernelStudy,
    Measurement,
    worker_job,
)
from autoctx.scenarios.studies.study import source_of
from autoctx.store import runs, trials
from autoctx.store.database import Database
from autoctx.store.scenarios import load_bundle
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import normalise


def improve(
    data: Source, *, workspace: Folder = None, on_event: Listener | None = None, **options: Unpack[RunOptions]
) -> RunResult:
    """Improves a scenario, a data file or a list of rows.

    The options are the flags of `autoctx run`. `agent` and `scorer` may also be functions.
    """
    return start_and_wait(Workspace(workspace), data, options, on_event)


def plan(data: Source, *, workspace: Folder = None, **options: Unpack[RunOptions]) -> Plan:
    env = RunEnvironment(Workspace(workspace))
    prepared, config, _ = resolve(env, data, options)
    with closing(prepared.scenario):
        return make_plan(env.reader(), prepared, config)


def start_and_wait(
    workspace: Workspace,
    data: Source,
    options: Mapping[str, Any],
    listener: Listener | None,
    candidate: str | None = None,
    stop: Stop | None = None,
) -> RunResult:
    with start_run(RunEnvironment(workspace, listener, stop=stop), data, options, candidate) as run:
        _drive(run)
    return result_of(run.db, run.run_id)


def resume(
    run_id: str,
    *,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **changes: Unpack[ResumeOptions],
) -> RunResult:
    """Goes on with a run, taking every setting from the store. `changes` may raise its caps or `gens`.

    An agent or scorer that was given as a function has to be given again.
    """
    return resume_and_wait(Workspace(workspace), run_id, changes, on_event)


def resume_and_wait(
    workspace: Workspace,
    run_id: str,
    changes: Mapping[str, Any],
    listener: Listener | None,
    stop: Stop | None = None,
) -> RunResult:
    env = RunEnvironment(workspace, listener, stop=stop)
    with resume_run(env, run_id, changes) as run:
        if run:
            _drive(run, f"{run.name}: {run.run_id}")
    return result_of(env.reader(), run_id)


def _drive(run: RunContext, title: str | None = None) -> None:
    with server.server_for(run.log.workspace) as prefect:
        from autoctx.flows.improve import improve as flow
        from autoctx.orchestration.engine import run_here

        run_here(flow, prefect, run, title, scenario=run.name, run_id=run.run_id)


def solve(
    goal: str,
    *,
    family: str | None = None,
    name: str | None = None,
    cases: int | None = None,
    task_prompt: str | None = None,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Unpack[SolveOptions],
) -> RunResult:
    """Write a scenario for a goal and improve it, with the options of `improve`.

    The caps, and the result's spend, cover the writing too. With a `task_prompt` no model writes the
    scenario: that text is the task, and its one output is revised.
    """
    started, ws, family = time.monotonic(), Workspace(workspace), authoring.family_of(family)
    given, db = checked(RunOptions, options), Database.of(ws)
    if given["run_id"] is not None and runs.exists(db, folder_name(given["run_id"], "run id")):
        raise InputError(
            f"The run {given['run_id']!r} already exists. Go on with `autoctx resume`, or choose another."
        )
    if task_prompt is not None:
        if cases is not None or family not in (None, FAMILY) or given["agent"]:
            raise InputError(
                "--task-prompt is one output to revise. Leave out --cases, --family and --agent."
            )
        from autoctx.api.judge import saved_task  # other runs need not wait for its imports

        return start_and_wait(ws, saved_task(ws, name, task_prompt, goal=goal.strip()), options, on_event)
    if known := _known(ws, db, goal, family, name):
        return start_and_wait(ws, known, options, on_event)
    check_routes(ws.settings, routes_for(ws.settings, given["price"]).values(), Caps().updated(given))
    created = authoring.design(ws, goal, family, name, cases, given, on_event)
    left = caps_left(options, created.spend, (time.monotonic() - started) / 60, "the run")
    result = start_and_wait(ws, created.name, left, on_event)
    return replace(result, spend=result.spend.plus(created.spend))


def _known(workspace: Workspace, db: Database, goal: str, family: str | None, name: str | None) -> str | None:
    """Find the spec that was written for this goal, as the user may have edited it since."""
    own = registry.in_workspace(workspace.root)
    for candidate in [name] if name else takewhile(own.__contains__, authoring.names_for(goal)):
        found = find_spec(workspace, db, candidate) if candidate in own else None
        if (
            found
            and normalise(found.spec.description) == normalise(goal)
            and family in (None, found.spec.family)
        ):
            return candidate
    return None


ATTEMPTS = 10
SECONDS = 1800.0


def mission(
    goal: str,
    *,
    verify_cmd: str,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Unpack[MissionOptions],
) -> RunResult:
    """Work towards a goal until the verifier passes, in at most `gens` attempts.

    `met_threshold` in the result says whether the verifier passed.
    """
    goal = storable(goal).strip()
    if not (goal and verify_cmd.strip()):
        raise InputError("A mission needs a goal, and a --verify-cmd that exits with 0 once it is reached.")
    given = checked(RunOptions, options)
    refuse_unused(given, ("name", "tools", *FOR_ROWS), "is not for a mission")
    start = DataOptions(prompt=goal, verify_cmd=verify_cmd, timeout=SECONDS, occasion=uuid.uuid4().hex)
    attempts = ATTEMPTS if Caps().updated(given) == Caps() else None
    described = AgentSource(
        new_run_id("mission"), MISSION, with_agent(start, given), [Case(goal)], generations=attempts
    )
    return start_and_wait(
        Workspace(workspace), described, {**options} | {"run_id": given["run_id"] or described.name}, on_event
    )


def evolve(
    file: str | Path,
    *,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Unpack[EvolveOptions],
) -> RunResult:
    """Evolve a program.

    `command`, `metric` and `minimize` are required. The others are the flags of `autoctx evolve`.
    """
    ws, flags = Workspace(workspace), checked(EvolveOptions, options)
    return start_and_wait(ws, study.program_study(ws, file, flags), for_the_run(flags), on_event)


@dataclass(frozen=True)
class KernelBench:
    correct: bool
    reason: str
    device: str
    hardware: str
    sandboxed: bool
    speedup: float | None
    """The geometric mean over the shapes, when it is correct and was timed."""
    cases: list[Measurement]

    def lines(self) -> list[str]:
        rows = [
            (c.shape, "ok" if c.correct else "WRONG", c.describe().partition("\n")[0]) for c in self.cases
        ]
        speed = f", at {self.speedup:.3g}x the baseline's speed as a geometric mean" if self.speedup else ""
        verdict = f"Correct{speed or ', and not timed: Triton has no speed on a CPU'}."
        lines = [f"On {self.hardware}{'' if self.sandboxed else ', without a sandbox'}:", *table_lines(rows)]
        return [*lines, verdict if self.correct else f"Not correct. {self.reason.rstrip('.')}."]


def kernel_study(
    family: str,
    *,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Unpack[KernelStudyOptions],
) -> RunResult:
    """Evolve a kernel, with the flags of `autoctx kernel run` as options."""

    ws = Workspace(workspace)
    flags = checked(KernelFlags, {**options, "family": family})
    return start_and_wait(ws, study.kernel_study(ws, flags), for_the_run(flags), on_event)


def kernel_bench(
    file: str | Path,
    family: str,
    *,
    shape: Sequence[str] = (),
    workspace: Folder = None,
    **options: Unpack[BenchOptions],
) -> KernelBench:
    """Check and time one kernel.

    A wrong kernel is a result. The options are `device`, `dtype` and `timeout`.
    """
    ws, flags = Workspace(workspace), checked(KernelFlags, {**options, "family": family})
    source, executor = (
        read_text(ws.path(file)),
        study.kernel_executor(ws, flags["device"]),
    )
    if executor.rental:
        raise InputError(
            "`kernel bench` runs here or over ssh. A paid sandbox needs a study, which can resume."
        )
    given = [shapes.checked(flags["family"], text) for text in ([shape] if isinstance(shape, str) else shape)]
    drawn = given or shapes.draw(
        flags["family"], flags["device"], study.dtypes_of(flags), PRIMARY_SHAPES, seeded("bench")
    )
    turns = {one: ["kernel"] for one in drawn}
    job = worker_job(
        flags["family"], flags["device"], {"kernel": source}, turns, flags["timeout"], give_up="hang"
    )
    measured = study.unpaid(ws, executor, job)
    cases = [results["kernel"] for results in measured.results.values()]
    reason = next((f"On {case.shape}, {case.reason}" for case in cases if not case.correct), "")
    if not reason and all(case.error is None for case in cases):
        reason = "It compiles, but the interpreter cannot check bfloat16. Give another --dtype too"
    speeds = [math.log(case.speedup) for case in cases if case.speedup and not reason]
    speedup = math.exp(fmean(speeds)) if speeds else None
    return KernelBench(
        not reason, reason, flags["device"], measured.hardware, measured.sandboxed, speedup, cases
    )


def kernel_transfer(
    run_id: str, *, workspace: Folder = None, on_event: Listener | None = None, **limits: Unpack[Limits]
) -> RunResult:
    """Holds the transfer trials that today's executor allows: on other hardware, the cross-hardware one."""
    ws = Workspace(workspace)
    db = Database.of(ws)
    result = result_of(db, run_id)
    config, caps = runs.config(db, run_id), Caps().updated(checked(Limits, limits))
    if config.definition.plugin != registry.KERNEL or not result.promoted:
        raise InputError(f"The run {run_id} has promoted no kernel, so there is no gain to try elsewhere.")
    home, trial = decode(KernelOptions, config.definition.options), trials.get(db, result.trials[-1].trial)
    hardware, _ = study.hardware_of(ws, home.family, home.device)
    config = replace(config, caps=caps, night=None, executor=study.kernel_executor(ws, home.device))
    sources = (source_of(load_bundle(db, bundle)) for bundle in (trial.incumbent, trial.candidate))
    with metered_run(ws, "transfer", config, KernelStudy(home).epoch, on_event) as (log, models):
        for test in transfer_tests(home, hardware, *sources):
            run_transfer_test(EventLog(ws, log.db, run_id, on_event), models, trial.candidate, test)
        spent = models.accounts.spend
    write_run(ws, log.db, run_id)
    return replace(result_of(log.db, run_id), spend=spent)


@dataclass(frozen=True)
class Replay:
    run_id: str
    generation: Generation
    attempts: list[Attempt]
    case: int
    frames: list[str]
    """Of the attempt numbered `case`, where the scenario has something to watch."""
    trace: str = ""
    """Of that attempt, where an agent made it."""


def replay(db: Database, run_id: str, number: int | None, case: int) -> Replay:
    row = pick_generation(status(db, run_id), number, best=False)
    if row is None:
        raise InputError(f"The run {run_id} has finished no generation, so there is nothing to replay.")
    stage = "child" if row.child else "practice"
    stored = runs.attempts(db, run_id, row.generation_index)
    attempts = [decode(Attempt, entry.attempt) for entry in stored if entry.stage == stage]
    if attempts and not 1 <= case <= len(attempts):
        raise InputError(f"--case must be from 1 to {len(attempts)}.")
    plugin, frames = runs.config(db, run_id).definition.plugin, []
    if attempts and plugin not in (*registry.WITH_AGENT, *registry.STUDIES):
        frames = registry.load_plugin(plugin).replay(
            load_bundle(db, row.child or row.parent), attempts[case - 1].case
        )
    elif attempts and plugin == registry.EPISODES:
        outcome = attempts[case - 1].outcome
        frames = [f"{outcome.trace}\n{outcome.feedback}"]
    trace = attempts[case - 1].outcome.trace if attempts and plugin in registry.WITH_AGENT else ""
    return Replay(run_id, row, attempts, case, frames, trace)

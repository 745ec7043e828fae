"""Kernel studies, checking a kernel of your own, and trying a study's winner elsewhere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from autoctx.api.reading import database
from autoctx.core.codec import decode
from autoctx.core.errors import InputError
from autoctx.core.hashing import seeded
from autoctx.core.reading import read_text
from autoctx.core.workspace import Folder, Workspace
from autoctx.launch import studies
from autoctx.launch.options import Limits, checked, parted
from autoctx.launch.ownership import side_run
from autoctx.reports.events import EventLog, Listener
from autoctx.reports.result import RunResult, result_of
from autoctx.reports.run_files import write_run
from autoctx.scenarios import registry
from autoctx.scenarios.kernels import measuring, shapes
from autoctx.scenarios.kernels.measuring import Measurement
from autoctx.scenarios.kernels.study import PRIMARY_SHAPES, KernelOptions, KernelStudy
from autoctx.scenarios.studies.study import source_of
from autoctx.store import bundles, runs, trials
from autoctx.tasks.transfer import crossings, try_crossing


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


def kernel_study(
    family: str, *, workspace: Folder = None, on_event: Listener | None = None, **options: Any
) -> RunResult:
    """The options are the flags of `autoctx kernel run`."""
    from autoctx.api import running

    place = Workspace(workspace)
    flags, rest = parted(studies.KernelFlags, options | {"family": family})
    return running.start(place, studies.kernel_study(place, flags), rest, on_event)


def kernel_bench(
    file: str | Path, family: str, *, shape: Sequence[str] = (), workspace: Folder = None, **options: Any
) -> KernelBench:
    """A wrong kernel is a result. The options are `device`, `dtype` and `timeout`."""
    place, flags = Workspace(workspace), checked(studies.KernelFlags, options | {"family": family})
    source, executor = (
        read_text(place.path(file)),
        studies.kernel_executor(place, flags.device),
    )
    if executor.rental:
        raise InputError(
            "`kernel bench` runs here or over ssh. A paid sandbox needs a study, which can resume."
        )
    given = [shapes.checked(flags.family, text) for text in ([shape] if isinstance(shape, str) else shape)]
    drawn = given or shapes.draw(flags.family, flags.device, flags.dtypes, PRIMARY_SHAPES, seeded("bench"))
    turns = {one: ["kernel"] for one in drawn}
    job = measuring.job(flags.family, flags.device, {"kernel": source}, turns, flags.timeout, give_up="hang")
    measured = studies.unpaid(place, executor, job)
    cases = [results["kernel"] for results in measured.results.values()]
    reason = next((f"On {case.shape}, {case.reason}" for case in cases if not case.correct), "")
    if not reason and all(case.error is None for case in cases):
        reason = "It compiles, but the interpreter cannot check bfloat16. Give another --dtype too"
    speeds = [math.log(case.speedup) for case in cases if case.speedup and not reason]
    speedup = math.exp(fmean(speeds)) if speeds else None
    return KernelBench(
        not reason, reason, flags.device, measured.hardware, measured.sandboxed, speedup, cases
    )


def kernel_transfer(
    run_id: str, *, workspace: Folder = None, on_event: Listener | None = None, **limits: Any
) -> RunResult:
    """Holds the transfer trials that today's executor allows: on other hardware, the cross-hardware one."""
    place = Workspace(workspace)
    db = database(place)
    promoted, state = result_of(db, run_id).promoted, runs.state(db, run_id)
    config, caps = runs.config(db, run_id), checked(Limits, limits).caps()
    if config.definition.plugin != registry.KERNEL or not promoted or state.trial is None:
        raise InputError(f"The run {run_id} has promoted no kernel, so there is no gain to try elsewhere.")
    home, trial = decode(KernelOptions, config.definition.options), trials.get(db, state.trial)
    hardware, _ = studies.hardware_of(place, home.family, home.device)
    config = replace(config, caps=caps, night=None, executor=studies.kernel_executor(place, home.device))
    sources = (source_of(bundles.load(db, bundle)) for bundle in (trial.incumbent, trial.candidate))
    with side_run(place, "transfer", config, KernelStudy(home).epoch, on_event) as (log, models):
        for crossing in crossings(home, hardware, *sources):
            try_crossing(EventLog(place, log.db, run_id, on_event), models, trial.candidate, crossing)
        spent = models.ledger.books.spend
    write_run(place, log.db, run_id)
    return replace(result_of(log.db, run_id), spend=spent)

"""A kernel study: the bundle is a kernel, a case is a shape, and the score is its relative speed.

The timing itself is a job for `worker.py`.
"""

import ast
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.resources import files
from json import dumps
from typing import Literal

from autoctx.core.case import Case, Outcome
from autoctx.core.codec import decode, encode, seeded
from autoctx.core.model import Charge
from autoctx.core.options import Device, Dtype, Family
from autoctx.core.scale import MetricScale
from autoctx.core.text import storable
from autoctx.core.workspace import MODULES, how_to_get
from autoctx.executors.hosts import Done, Job
from autoctx.ledger.jobs import JobResults
from autoctx.ledger.models import Models
from autoctx.scenarios.base import TrialRules
from autoctx.scenarios.kernels import shapes
from autoctx.scenarios.studies import study
from autoctx.scenarios.studies.study import Study, source_of
from autoctx.store.claims import Result, State
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.errors import AutoctxError
from autoctx_runtime.text import digest

WORKER = files("autoctx.scenarios.kernels").joinpath("worker.py").read_text(encoding="utf-8")
"""It is read and never imported, since this machine may have no torch."""
METHOD: dict[Device, int] = {"cpu": 2, "cuda": 3}
"""Part of a study's epoch. Raise it when a change to the worker makes earlier times incomparable."""
SHAPE_SECONDS = 600


@dataclass(frozen=True)
class Measurement:
    shape: str
    correct: bool
    reason: str = ""
    error: float | None = None
    """Relative to the float64 reference. None when the kernel was only compiled."""
    ms: float | None = None
    baseline_ms: float | None = None
    speedup: float | None = None
    low: float | None = None
    high: float | None = None
    """With `speedup`, the baseline's time over the kernel's. None when it was not timed."""

    def describe(self) -> str:
        if not self.correct:
            return self.reason
        if self.speedup is None:
            checked = "" if self.error is None else f"relative error {self.error:.1e} in the interpreter; "
            return f"{checked}compiles for sm_90; not timed{'' if checked else ', and not run'}"
        return (
            f"{self.ms:.3g} ms against the baseline's {self.baseline_ms:.3g}, so {self.speedup:.3g}x its "
            f"speed ({self.low:.3g} to {self.high:.3g}); relative error {self.error:.1e}"
        )


@dataclass(frozen=True)
class Measured:
    hardware: str
    sandboxed: bool
    results: dict[str, dict[str, Measurement]]
    """By shape, and then by the kernel's name."""


def worker_job(
    family: Family,
    device: Device,
    sources: Mapping[str, str],
    turns: Mapping[str, Sequence[str]],
    timeout: float,
    hardware: str = "",
    give_up: Literal["failure", "hang"] | None = None,
) -> Job:
    """Build a job for the worker, which with no turns only names the hardware.

    After a `give_up`, that kernel is not run again.
    """
    order: dict[str, object] = {
        "family": family,
        "device": device,
        "sources": sources,
        "turns": turns,
        "timeout": timeout,
    }
    order |= {"give_up": give_up} | ({"hardware": hardware} if hardware else {})
    contents, limit = {"worker.py": WORKER, "order.json": json.dumps(order)}, SHAPE_SECONDS + 4 * timeout
    arguments = ["-P", "{job}/worker.py", "{job}/order.json"]
    return Job(arguments, contents, limit * (len(turns) + 1), restartable=True, alone=True, offline=True)


def read_report(done: Done) -> Measured:
    if done.status and any(f"No module named '{name}'" in done.errors for name in MODULES["kernels"]):
        raise AutoctxError(f"Kernels need torch and triton where they run. {how_to_get('kernels')}")
    return decode(Measured, done.checked("The kernel worker cannot go on"))


PRIMARY_SHAPES, CONFIRMATION_SHAPES = 9, 108
CLIP = 1.15
LEAST_GAIN = 1.02
"""Two processes can differ by a little for as long as they live, which enough pairs would take for a gain."""
IMPORTS = {"torch", "triton", "math", "functools", "itertools", "typing", "dataclasses", "__future__"}
BEYOND_KERNELS = {"eval", "exec", "open", "compile", "globals", "vars", "getattr", "setattr", "sys", "os"}
SIGNATURES: dict[Family, str] = {
    "matmul": "`kernel(a, b)` returns a @ b, for a of m by k and b of k by n. The baseline is torch.matmul",
    "fused": "`kernel(x, weight)` RMS-normalises the last axis of x with eps 1e-6, scales by weight, and "
    "applies SiLU. The baseline is torch.compile",
    "attention": "`kernel(q, k, v)` is causal attention on batch, heads, length and width, scaled by "
    "1/sqrt(width). The baseline is scaled_dot_product_attention",
}
RULES: dict[Device, str] = {
    "cuda": "Triton kernels must do all the work; PyTorch may only allocate, view and copy.",
    "cpu": "Use PyTorch on one thread, and no Triton.",
}
Turn = tuple[str, str]
"""A source and a shape."""


@dataclass(frozen=True)
class KernelOptions:
    family: Family
    device: Device
    hardware: str
    start: str
    dtypes: tuple[Dtype, ...]
    floor: float
    """The least speed on any one shape, as a multiple of the served kernel's."""
    timeout: float
    transfer: bool


def starting_kernel(family: Family, device: Device) -> str:
    return files("autoctx.scenarios.kernels").joinpath("starts", f"{family}_{device}.py").read_text("utf-8")


def describe(options: KernelOptions) -> str:
    return (
        f"Make this kernel faster on {options.hardware}. {SIGNATURES[options.family]}. Inputs are "
        f"contiguous, of any size, in {' or '.join(options.dtypes)}, and must not be changed. The result has "
        f"their dtype and its full precision. {RULES[options.device]} It is confirmed on shapes that you do "
        "not see, and may not get much slower on any. Import only torch, triton and math."
    )


class KernelStudy(Study):
    family, file, scale, runs_jobs = "kernel", "kernel.py", MetricScale(), True

    def __init__(self, options: KernelOptions) -> None:
        step = self.scale.step
        trial = TrialRules(step(CLIP), block=18, floor=-step(options.floor), least_gain=step(LEAST_GAIN))
        super().__init__(PRIMARY_SHAPES, replace(trial, after=("transfer",)) if options.transfer else trial)
        self.options, self.start, self.description = options, options.start, describe(options)
        self.draw = partial(shapes.draw, options.family, options.device, options.dtypes)
        self.primary = self.draw(PRIMARY_SHAPES, seeded("primary", options.family))

    @property
    def epoch(self) -> str:
        o = self.options
        return digest(o.family, o.device, o.hardware, o.dtypes, METHOD[o.device])

    def cases(self, draw: int) -> tuple[list[Case], list[Case]]:
        fresh = self.draw(CONFIRMATION_SHAPES, seeded("confirmation", draw), taken=self.primary)
        return [*map(Case, self.primary)], [*map(Case, fresh)]

    def check(self, source: str) -> None:
        """Refuse a kernel that reaches beyond its tools. The worker relies on none of it."""
        if reached := _reach(source) - _reach(self.start):
            raise ValueError(f"it uses {min(reached)}, which a kernel has no need of")

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        return self.rollouts([(bundle, case)], models)[0]

    def rollouts(self, turns: Sequence[tuple[Bundle, Case]], models: Models) -> list[Outcome]:
        """Time the kernels in one job, in which those that share a shape are interleaved.

        A worker is slow to start and may be a paid sandbox, so a kernel meets all primary shapes at once.
        """
        wanted = [(source_of(bundle), case.input) for bundle, case in turns]
        guiding = all(shape in self.primary for _, shape in wanted)
        sources = dict.fromkeys(source for source, _ in wanted)
        whole = list(itertools.product(sources, self.primary)) if guiding else wanted
        name, accounts = [*map(self._key, whole)], models.accounts
        for attempt in itertools.count():
            known = {turn: accounts.recall(self._key(turn)) for turn in whole}
            if not (missing := [turn for turn in whole if known[turn] is None]):
                break
            self._measure([name, attempt], missing, guiding, models)
        return [decode(Outcome, result.value) for turn in wanted if (result := known[turn])]

    def _key(self, turn: Turn) -> str:
        return digest("kernel", self.epoch, *turn)

    def _measure(self, name: object, turns: list[Turn], guiding: bool, models: Models) -> None:
        options, jobs, seen_key = self.options, models.jobs, digest("hardware", self.epoch)
        by_shape: dict[str, list[str]] = {}
        for source, shape in turns:
            by_shape.setdefault(shape, []).append(digest(source))
        # A sandbox cannot be asked for free, so there the first job says what all others have to find.
        seen = jobs.accounts.recall(seen_key)
        hardware = seen.value if seen else "" if jobs.executor.rental else options.hardware
        sources, charge = {digest(source): source for source, _ in turns}, Charge(1, len(turns))
        job = worker_job(
            options.family,
            options.device,
            sources,
            by_shape,
            options.timeout,
            hardware,
            "failure" if guiding else None,
        )

        def read(done: Done) -> JobResults:
            measured = read_report(done)
            found = [Result(0, seen_key, "done", measured.hardware, Charge())]
            for turn in turns:
                outcome = self._outcome(measured, digest(turn[0]), turn[1])
                # A failure holds for this run alone, since a busy machine can cause one.
                state: State = "done" if outcome.score else "failed"
                found.append(Result(0, self._key(turn), state, encode(outcome), Charge()))
            return JobResults(found, charge)

        jobs.fill(name, job, charge, read)

    def _outcome(self, measured: Measured, name: str, shape: str) -> Outcome:
        one = measured.results.get(shape, {}).get(name)
        if one is None:
            first = next(r[name] for r in measured.results.values() if name in r and not r[name].correct)
            return Outcome(0.0, feedback=storable(f"not run, since on {first.shape} {first.reason}"))
        if one.speedup is None:
            return Outcome(0.0, feedback=storable(one.reason) or "a Triton kernel has no speed on a CPU")
        trace = dumps(asdict(one) | {"hardware": measured.hardware, "sandboxed": measured.sandboxed})
        return Outcome(self.scale.score(one.speedup), f"{one.ms:.3g} ms", one.describe(), trace=trace)


def _reach(source: str) -> set[str]:
    """Return what a source uses beyond the tools of a kernel."""
    found = set()
    for node in ast.walk(study.parsed(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [alias.name for alias in node.names]
            modules = [node.module or "."] if isinstance(node, ast.ImportFrom) else names
            found |= {module for module in modules if module.partition(".")[0] not in IMPORTS}
            found |= BEYOND_KERNELS.intersection(names)
        elif isinstance(node, ast.Name | ast.Attribute):
            word = node.id if isinstance(node, ast.Name) else node.attr
            hidden = word.startswith("__") and word not in ("__name__", "__init__")
            found |= {word} if hidden or word in BEYOND_KERNELS else set()
    return found

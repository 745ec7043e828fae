"""The worker as a job, and what it reports."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal

from autoctx.core import extras
from autoctx.core.codec import decode
from autoctx.core.errors import AutoctxError
from autoctx.executors.hosts import Done, Job
from autoctx.scenarios.kernels.shapes import Device, Family

WORKER = files("autoctx.scenarios.kernels").joinpath("worker.py").read_text(encoding="utf-8")
"""It is read and never imported, since this machine may have no torch."""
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


def job(
    family: Family,
    device: Device,
    sources: Mapping[str, str],
    turns: Mapping[str, Sequence[str]],
    timeout: float,
    hardware: str = "",
    give_up: Literal["failure", "hang"] | None = None,
) -> Job:
    """With no turns it only names the hardware. After a `give_up`, that kernel is not run again."""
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


def read(done: Done) -> Measured:
    if done.status and any(f"No module named '{name}'" in done.errors for name in extras.MODULES["kernels"]):
        raise AutoctxError(f"Kernels need torch and triton where they run. {extras.how_to_get('kernels')}")
    return decode(Measured, done.checked("The kernel worker cannot go on"))

"""Reads what `kernel run` and `evolve` were given into a study. Nothing is stored or spent."""

import math
import re
import shutil
import subprocess
import tempfile
import uuid
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, get_args

from pydantic import BeforeValidator, Field

from autoctx.core import limits
from autoctx.core.codec import encode
from autoctx.core.errors import AutoctxError, InputError
from autoctx.core.hashing import digest
from autoctx.core.reading import read_text
from autoctx.core.run import Executor
from autoctx.core.settings import PREFIX
from autoctx.core.text import storable
from autoctx.core.workspace import Workspace
from autoctx.executors.hosts import Job, Local, Ssh, Unreached
from autoctx.executors.processes import Processes
from autoctx.launch.executor import NOT_ON_DASK, executor_of
from autoctx.launch.options import Amount, Extension
from autoctx.scenarios import registry
from autoctx.scenarios.data.options import Functions
from autoctx.scenarios.kernels import measuring
from autoctx.scenarios.kernels.shapes import Device, Dtype, Family
from autoctx.scenarios.kernels.study import KernelOptions, starting_kernel
from autoctx.scenarios.studies import edits, tuning
from autoctx.scenarios.studies.program import ProgramOptions
from autoctx.scenarios.studies.project import can_fence

Dtypes = Annotated[list[Dtype], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
TRITON = re.compile(r"^\s*(import|from)\s.*\btriton\b", re.MULTILINE)


@dataclass(frozen=True)
class Asked:
    name: str
    plugin: str
    options: str
    notes: list[str] = field(default_factory=list)
    functions: Functions | None = None


class KernelFlags(Extension):
    family: Family
    device: Device = "cuda"
    start: Path | None = None
    dtype: Dtypes = Field(default_factory=list)
    floor: Annotated[float, Field(gt=0, le=1)] = 0.8
    timeout: Amount = 120
    transfer: bool = True

    @property
    def dtypes(self) -> tuple[Dtype, ...]:
        return tuple(dtype for dtype in get_args(Dtype) if dtype in self.dtype or not self.dtype)


class ProgramFlags(Extension):
    command: Annotated[str, Field(min_length=1)]
    metric: Annotated[str, Field(pattern=r"^\w[\w ./@-]*$")]
    minimize: bool
    goal: str = ""
    timeout: Amount = 300
    seeds: Annotated[int, Field(ge=2, le=100)] = 3
    clip: Annotated[float, Field(gt=0, le=1000)] = 5
    sandbox: bool = True


def read_source(path: Path, name: str) -> str:
    source = read_text(path).removesuffix("\n") + "\n"
    try:
        edits.regions(source)
        if len(source) > limits.SOURCE or not source.strip():
            raise ValueError(f"it must have from 1 to {limits.SOURCE:,} characters")
        _ = path.suffix == ".py" and edits.parsed(source)
    except ValueError as error:
        raise InputError(f"Cannot use {name}: {error}.") from None
    return source


def kernel_executor(workspace: Workspace, device: Device) -> Executor:
    executor = executor_of(workspace)
    if executor.mode == "dask":
        raise InputError(NOT_ON_DASK)
    if executor.rental and device == "cuda" and not executor.rental.gpu_count:
        raise InputError(
            f"--device cuda needs an accelerator, and those are opt-in: set {PREFIX}PRIME_GPU_TYPE."
        )
    return executor


def unpaid(workspace: Workspace, executor: Executor, job: Job) -> measuring.Measured:
    """On a machine of the user's own, and so outside the ledger."""
    with (
        tempfile.TemporaryDirectory(prefix="autoctx-") as root,
        closing(Processes(workspace.root, workspace.settings.environ)) as processes,
    ):
        host, name = (
            Ssh(executor, processes) if executor.remote else Local(Path(root), processes),
            uuid.uuid4().hex,
        )
        done = host.run(name, job, math.inf)
        host.forget(name)
    try:
        return measuring.read(done)
    except AutoctxError as error:
        if "finds no CUDA GPU" in done.errors:
            raise InputError(
                f"--device cuda needs a GPU, and on {host.name} {done.errors.strip().splitlines()[-1]}. "
                f"Choose --device cpu, or set {PREFIX}EXECUTOR_MODE to ssh or primeintellect. Nothing was "
                "spent."
            ) from None
        raise (InputError if "No module named" in done.errors else Unreached)(str(error)) from None


def hardware_of(workspace: Workspace, family: Family, device: Device) -> tuple[str, list[str]]:
    """With any warnings about it."""
    executor = kernel_executor(workspace, device)
    if rental := executor.rental:
        kind = rental.gpu_type if device == "cuda" else "a CPU"
        return f"{kind} at Prime Intellect, image {rental.image.partition('@sha256:')[2][:12]}", []
    found = unpaid(workspace, executor, measuring.job(family, device, {}, {}, 1))
    return found.hardware, [] if found.sandboxed else [_unfenced("kernels")]


def _unfenced(what: str) -> str:
    return f"bubblewrap is missing or does not work there, so {what} run with your user's files and network."


def kernel_study(workspace: Workspace, flags: KernelFlags) -> Asked:
    start, name = starting_kernel(flags.family, flags.device), f"{flags.family}-{flags.device}"
    if flags.start:
        start = read_source(workspace.path(flags.start), str(flags.start))
        name += f"-{digest(start)[:6]}"
        if bool(TRITON.search(start)) != (flags.device == "cuda"):
            raise InputError(
                f"--device cuda times Triton kernels and --device cpu times PyTorch ones, so {flags.start} "
                f"cannot start a study on {flags.device}. `autoctx kernel bench --device cpu` checks Triton "
                "with no GPU."
            )
    hardware, notes = hardware_of(workspace, flags.family, flags.device)
    options = KernelOptions(
        flags.family, flags.device, hardware, start, flags.dtypes, flags.floor, flags.timeout, flags.transfer
    )
    return Asked(name, registry.KERNEL, encode(options), notes)


def program_study(workspace: Workspace, file: str | Path, flags: ProgramFlags) -> Asked:
    path = workspace.path(file).resolve()
    start = read_source(path, str(file))
    if not path.is_relative_to(workspace.root) or path.is_relative_to(workspace.runs):
        raise InputError(f"{file} must be within this folder, which is copied for each experiment.")
    if not edits.regions(start)[0]:
        raise InputError(
            f"Mark what may be edited in {file}: put a comment with {edits.START} before those lines, and "
            f"one with {edits.END} after them. Keep what computes and prints the metric outside."
        )
    if not shutil.which("git"):
        raise InputError("`evolve` keeps its history in git, which is not installed.")
    head = subprocess.run(
        ["git", "rev-parse", "-q", "--verify", "HEAD"], cwd=workspace.root, capture_output=True
    )
    options = ProgramOptions(
        file=workspace.show(path),
        start=start,
        command=flags.command,
        metric=flags.metric,
        lower_is_better=flags.minimize,
        goal=storable(flags.goal),
        timeout=flags.timeout,
        seeds=flags.seeds,
        clip=1 + flags.clip / 100,
        sandbox=flags.sandbox,
        commit=head.stdout.decode().strip(),
    )
    notes = [_unfenced("experiments")] if flags.sandbox and not can_fence() else []
    if "{seed}" not in flags.command and f"{PREFIX}SEED" not in start:
        notes.append(
            f"The command has no {{seed}}. Unless the program reads {PREFIX}SEED, fresh seeds change "
            "nothing, and the trial confirms a gain on this one input alone."
        )
    stem = re.sub(r"^\W+", "", path.stem) or "program"
    return Asked(f"{stem}-{digest(start, flags.metric)[:6]}", registry.PROGRAM, encode(options), notes)


def require_proposer(start: str, has_model: bool) -> None:
    if not (has_model or tuning.settings(start)):
        raise InputError(
            f"Nothing could propose an edit. Set {PREFIX}AGENT_PROVIDER, or give the tuner a setting: a line "
            "such as `BLOCK = 64  # tune: 32, 64, 128`."
        )

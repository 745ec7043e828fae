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
from typing import get_args

from autoctx.core import limits
from autoctx.core.codec import encode
from autoctx.core.limits import read_text
from autoctx.core.options import BenchOptions, Device, Dtype, EvolveOptions, Family, KernelFlags
from autoctx.core.run import Executor
from autoctx.core.settings import PREFIX
from autoctx.core.text import storable
from autoctx.core.workspace import Workspace
from autoctx.executors.hosts import Job, Local, Ssh, Unreached
from autoctx.executors.process import Processes
from autoctx.executors.project import can_sandbox
from autoctx.runtime.config import NOT_ON_DASK, executor_of
from autoctx.scenarios import registry
from autoctx.scenarios.agent_options import Functions
from autoctx.scenarios.kernels.study import KernelOptions, Measured, read_report, starting_kernel, worker_job
from autoctx.scenarios.studies import study
from autoctx.scenarios.studies.program import ProgramOptions
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import digest

TRITON = re.compile(r"^\s*(import|from)\s.*\btriton\b", re.MULTILINE)


@dataclass(frozen=True)
class StudyRequest:
    name: str
    plugin: str
    options: str
    notes: list[str] = field(default_factory=list)
    functions: Functions | None = None
    built_in_start: bool = False


def read_source(path: Path, name: str) -> str:
    source = read_text(path).removesuffix("\n") + "\n"
    try:
        study.regions(source)
        if len(source) > limits.SOURCE or not source.strip():
            raise ValueError(f"it must have from 1 to {limits.SOURCE:,} characters")
        _ = path.suffix == ".py" and study.parsed(source)
    except ValueError as error:
        raise InputError(f"Cannot use {name}: {error}.") from None
    return source


def dtypes_of(flags: BenchOptions) -> tuple[Dtype, ...]:
    return tuple(dtype for dtype in get_args(Dtype) if dtype in flags["dtype"] or not flags["dtype"])


def kernel_executor(workspace: Workspace, device: Device) -> Executor:
    executor = executor_of(workspace)
    if executor.mode == "dask":
        raise InputError(NOT_ON_DASK)
    if executor.rental and device == "cuda" and not executor.rental.gpu_count:
        raise InputError(
            f"--device cuda needs an accelerator, and those are opt-in: set {PREFIX}PRIME_GPU_TYPE."
        )
    return executor


def unpaid(workspace: Workspace, executor: Executor, job: Job) -> Measured:
    """Run a job on a machine of the user's own, and so outside the ledger."""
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
        return read_report(done)
    except AutoctxError as error:
        if "finds no CUDA GPU" in done.errors:
            raise InputError(
                f"--device cuda needs a GPU, and on {host.name} {done.errors.strip().splitlines()[-1]}. "
                f"Choose --device cpu, or set {PREFIX}EXECUTOR_MODE to ssh or primeintellect. Nothing was "
                "spent."
            ) from None
        raise (InputError if "No module named" in done.errors else Unreached)(str(error)) from None


def hardware_of(workspace: Workspace, family: Family, device: Device) -> tuple[str, list[str]]:
    """Name the hardware, with any warnings about it."""
    executor = kernel_executor(workspace, device)
    if rental := executor.rental:
        kind = rental.gpu_type if device == "cuda" else "a CPU"
        return f"{kind} at Prime Intellect, image {rental.image.partition('@sha256:')[2][:12]}", []
    found = unpaid(workspace, executor, worker_job(family, device, {}, {}, 1))
    return found.hardware, [] if found.sandboxed else [_no_sandbox("kernels")]


def _no_sandbox(what: str) -> str:
    return f"bubblewrap is missing or does not work there, so {what} run with your user's files and network."


def kernel_study(workspace: Workspace, flags: KernelFlags) -> StudyRequest:
    family, device, file = flags["family"], flags["device"], flags["start"]
    start, name = starting_kernel(family, device), f"{family}-{device}"
    if file:
        start = read_source(workspace.path(file), str(file))
        name += f"-{digest(start)[:6]}"
        if bool(TRITON.search(start)) != (device == "cuda"):
            raise InputError(
                f"--device cuda times Triton kernels and --device cpu times PyTorch ones, so {file} "
                f"cannot start a study on {device}. `autoctx kernel bench --device cpu` checks Triton "
                "with no GPU."
            )
    hardware, notes = hardware_of(workspace, family, device)
    options = KernelOptions(
        family,
        device,
        hardware,
        start,
        dtypes_of(flags),
        flags["floor"],
        flags["timeout"],
        flags["transfer"],
    )
    return StudyRequest(name, registry.KERNEL, encode(options), notes, built_in_start=not file)


def program_study(workspace: Workspace, file: str | Path, flags: EvolveOptions) -> StudyRequest:
    path = workspace.path(file).resolve()
    start = read_source(path, str(file))
    if not path.is_relative_to(workspace.root) or path.is_relative_to(workspace.runs):
        raise InputError(f"{file} must be within this folder, which is copied for each experiment.")
    if not study.regions(start)[0]:
        raise InputError(
            f"Mark what may be edited in {file}: put a comment with {study.START} before those lines, and "
            f"one with {study.END} after them. Keep what computes and prints the metric outside."
        )
    if not shutil.which("git"):
        raise InputError("`evolve` keeps its history in git, which is not installed.")
    head = subprocess.run(
        ["git", "rev-parse", "-q", "--verify", "HEAD"], cwd=workspace.root, capture_output=True
    )
    options = ProgramOptions(
        file=workspace.show(path),
        start=start,
        command=flags["command"],
        metric=flags["metric"],
        lower_is_better=flags["minimize"],
        goal=storable(flags["goal"]),
        timeout=flags["timeout"],
        seeds=flags["seeds"],
        clip=1 + flags["clip"] / 100,
        sandbox=flags["sandbox"],
        commit=head.stdout.decode().strip(),
    )
    notes = [_no_sandbox("experiments")] if flags["sandbox"] and not can_sandbox() else []
    if "{seed}" not in flags["command"] and f"{PREFIX}SEED" not in start:
        notes.append(
            f"The command has no {{seed}}. Unless the program reads {PREFIX}SEED, fresh seeds change "
            "nothing, and the trial confirms a gain on this one input alone."
        )
    stem = re.sub(r"^\W+", "", path.stem) or "program"
    return StudyRequest(
        f"{stem}-{digest(start, flags['metric'])[:6]}", registry.PROGRAM, encode(options), notes
    )


def require_proposer(start: str, has_model: bool) -> None:
    if not (has_model or study.settings(start)):
        raise InputError(
            f"Nothing could propose an edit. Set {PREFIX}AGENT_PROVIDER, or give the tuner a setting: a line "
            "such as `BLOCK = 64  # tune: 32, 64, 128`."
        )

"""Where a run's work is done. A sandbox is checked against the configured pool before any is created."""

import re
import shutil
from dataclasses import replace
from typing import Annotated, get_args

from pydantic import Field, field_validator

from autoctx.core import extras
from autoctx.core.errors import InputError
from autoctx.core.reading import read_text
from autoctx.core.run import Executor, Mode, Rental
from autoctx.core.settings import PREFIX, Settings, one_of
from autoctx.core.workspace import Workspace
from autoctx.executors.command import words
from autoctx.scenarios import spec

Price = Annotated[float, Field(ge=0)]
Size = Annotated[float, Field(gt=0)]
NOT_ON_DASK = (
    f"Kernels and trainings do not run on Dask. Set {PREFIX}EXECUTOR_MODE to local, ssh or primeintellect."
)
EXTRAS = {"dask": "dask", "primeintellect": "prime"}


class Accelerator(spec.Part):
    name: spec.Text
    usd_per_hour: Price
    most: Annotated[int, Field(ge=1, le=8)] = 1
    telemetry: list[Annotated[str, Field(pattern=r"^[a-z_.]+$")]] = Field(default_factory=list)


class Pool(spec.Part):
    images: Annotated[list[str], Field(min_length=1)]
    usd_per_hour: Price
    regions: list[spec.Text] = Field(default_factory=list)
    minutes: Annotated[int, Field(ge=1, le=1440)] = 30
    cpu_cores: Size = 2
    memory_gb: Size = 8
    disk_gb: Size = 20
    accelerators: dict[str, Accelerator] = Field(default_factory=dict)

    @field_validator("images")
    @classmethod
    def _pinned(cls, images: list[str]) -> list[str]:
        for image in images:
            if not re.fullmatch(r"\S+@sha256:[0-9a-f]{64}", image):
                raise ValueError(f"{image} must be pinned by its digest, as in name@sha256:<64 digits>")
        return images


def executor_of(workspace: Workspace, stored: Executor | None = None) -> Executor:
    """Today's setting wins over a stored one: a machine comes and goes."""
    settings = workspace.settings
    mode = settings.find("EXECUTOR_MODE")
    executor = _read(workspace, one_of(mode, get_args(Mode))) if mode else stored or Executor()
    if executor.mode in EXTRAS:
        extras.require(EXTRAS[executor.mode])
    if executor.mode == "ssh" and not shutil.which(next(iter(words(executor.ssh)), "")):
        raise InputError(
            f"There is no program {executor.ssh!r}. Install OpenSSH, or set {PREFIX}SSH_COMMAND."
        )
    if executor.rental:
        from autoctx.executors.prime import api_key

        api_key(settings)
    return executor


def _read(workspace: Workspace, mode: Mode) -> Executor:
    settings = workspace.settings
    if mode in ("local", "dask"):
        return Executor(mode, settings.text("DASK_ADDRESS", ""), settings.number("DASK_WORKERS", 2, 1))
    remote = Executor(
        mode,
        python=settings.text("REMOTE_PYTHON", Executor.python),
        folder=settings.text("REMOTE_DIR", ""),
        patience=settings.number("REMOTE_PATIENCE_SECONDS", Executor.patience, 0.0),
    )
    if mode == "ssh":
        address = _needed(settings, "SSH_HOST", "what you would give to ssh, such as me@gpu-box")
        return replace(remote, address=address, ssh=settings.text("SSH_COMMAND", Executor.ssh))
    path = workspace.path(_needed(settings, "PRIME_POOL", "a YAML file of what may be rented"))
    return replace(remote, rental=_rental(settings, spec.parse(read_text(path), path.name, lambda _: Pool)))


def _needed(settings: Settings, name: str, what: str) -> str:
    if found := settings.find(name):
        return found.value
    raise InputError(f"That executor needs {PREFIX}{name}: {what}.")


def _among(name: str, values: list[str], offered: list[str]) -> list[str]:
    if beyond := [value for value in values if value not in offered]:
        has = ", ".join(offered) or "none"
        raise InputError(f"{PREFIX}{name} asks for {beyond[0]}, and the pool has {has}. Nothing was created.")
    return values


def _rental(settings: Settings, pool: Pool) -> Rental:
    def one(name: str, offered: list[str], default: list[str]) -> str:
        found = settings.find(name)
        return next(iter(_among(name, [found.value] if found else default, offered)), "")

    def several(name: str) -> list[str]:
        return settings.text(name, "").replace(",", " ").split()

    kind = one("PRIME_GPU_TYPE", list(pool.accelerators), [])
    gpu = pool.accelerators.get(kind)
    number = settings.number("PRIME_GPU_COUNT", int(bool(gpu)), int(bool(gpu)))
    if number > (gpu.most if gpu else 0):
        allowed = f"the pool allows {gpu.most} of {kind}" if gpu else f"{PREFIX}PRIME_GPU_TYPE is not set"
        raise InputError(f"{PREFIX}PRIME_GPU_COUNT is {number}, and {allowed}. Nothing was created.")
    offered, secrets = gpu.telemetry if gpu else [], several("PRIME_SECRETS")
    if unset := [name for name in secrets if not settings.variable(name)]:
        raise InputError(f"{PREFIX}PRIME_SECRETS names {unset[0]}, which is not set.")
    return Rental(
        image=one("PRIME_IMAGE", pool.images, pool.images),
        region=one("PRIME_REGION", pool.regions, pool.regions),
        gpu_type=kind,
        gpu_count=number,
        gpu_name=gpu.name if gpu else "",
        telemetry=tuple(_among("PRIME_TELEMETRY", several("PRIME_TELEMETRY") or offered, offered)),
        usd_per_hour=pool.usd_per_hour + number * (gpu.usd_per_hour if gpu else 0),
        secrets=tuple(secrets),
        **pool.model_dump(include={"minutes", "cpu_cores", "memory_gb", "disk_gb"}),
    )

"""Settles every setting of a run, its executor too, so that resuming needs none of them again.

A paid sandbox is checked against the configured pool before any is created.
"""

import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, get_args

from pydantic import Field, field_validator

from autoctx.core import known
from autoctx.core.codec import encode
from autoctx.core.errors import refuse_key
from autoctx.core.limits import read_text
from autoctx.core.model import Caps, Role, Route
from autoctx.core.options import RunOptions
from autoctx.core.run import AuditMode, Definition, Executor, Mode, Rental, RunConfig, Safeguards
from autoctx.core.scale import MetricScale
from autoctx.core.settings import PREFIX, Settings, one_of, unfollowed_warnings
from autoctx.core.workspace import Workspace, require
from autoctx.executors.user_code import words
from autoctx.gates.budget import BUDGET
from autoctx.ledger.models import check_route
from autoctx.providers import routing
from autoctx.scenarios import spec
from autoctx.scenarios.agent_options import Functions
from autoctx.scenarios.own_agent import require_price, require_swappable
from autoctx.scenarios.registry import KERNEL, RECIPE, options_of
from autoctx.search.proposers import Policy
from autoctx.store import runs
from autoctx.store.database import Database
from autoctx_runtime.errors import InputError

if TYPE_CHECKING:
    from autoctx.runtime.sources.load import Prepared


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
    """Choose the executor. Today's setting wins over a stored one, since a machine comes and goes."""
    settings = workspace.settings
    mode = settings.find(known.EXECUTOR_MODE.name)
    executor = _read(workspace, one_of(mode, get_args(Mode))) if mode else stored or Executor()
    if executor.mode in EXTRAS:
        require(EXTRAS[executor.mode])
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
        return Executor(mode, settings.get(known.DASK_ADDRESS), settings.get(known.DASK_WORKERS))
    remote = Executor(
        mode,
        python=settings.get(known.REMOTE_PYTHON),
        folder=settings.get(known.REMOTE_DIR),
        patience=settings.get(known.REMOTE_PATIENCE_SECONDS),
    )
    if mode == "ssh":
        address = _needed(settings, known.SSH_HOST.name, "what you would give to ssh, such as me@gpu-box")
        return replace(remote, address=address, ssh=settings.get(known.SSH_COMMAND))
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


CONCURRENCY = 4
SMALLEST_ROUND = 4
"""The draft gate's sign test takes this many clean wins."""
WIDEST_MARGIN = 0.25


@dataclass(frozen=True)
class Shared:
    """What a campaign settles for each of its runs."""

    night: str | None = None
    scenarios: int = 1
    false_promotions: float = BUDGET
    audit: AuditMode | None = None
    audit_seconds: float = Safeguards.seconds
    approval: bool = False


def routes_for(settings: Settings, prices: Sequence[str]) -> dict[Role, Route]:
    return routing.routes(settings, routing.parse_prices(prices))


def check_routes(settings: Settings, routes: Iterable[Route], caps: Caps) -> None:
    routing.rates(settings)
    for route in routes:
        check_route(settings, route, caps)


def moved_addresses(settings: Settings, routes: Mapping[Role, Route]) -> list[str]:
    """Say where the settings name another address than a stored run, which keeps its own.

    Answers from another server may be another model's, so they cannot join those that the run has.
    """
    moved = set()
    for role, route in routes.items():
        with suppress(InputError):  # a stored run needs no settings
            today, origins = routing.resolve(settings, role, {})
            if not today or origins["base_url"] == "default" or not today.base_url.startswith("http"):
                continue
            if today.provider == route.provider and today.base_url != route.base_url:
                moved.add((route.base_url, today.base_url))
    return [
        f"This run keeps the address that it began with, {old}. To use {new}, as your settings now say, "
        "start a new run, which goes on from this one's draft."
        for old, new in sorted(moved)
    ]


def _round_size(settings: Settings, usual: int) -> int:
    """Return the cases of a round. autocontext's usual 3 would keep and drop children by luck."""
    given = settings.get(known.MATCHES_PER_GENERATION) or usual
    return given if given >= SMALLEST_ROUND else max(given, usual)


def setting_notes(settings: Settings, config: RunConfig) -> list[str]:
    """Say which of the user's settings this run does not follow."""
    notes, given = unfollowed_warnings(settings.names), settings.get(known.MATCHES_PER_GENERATION)
    if 0 < given < min(SMALLEST_ROUND, config.round_size):
        notes.append(
            f"{PREFIX}MATCHES_PER_GENERATION is {given}, too few to tell a gain from luck, so a round has "
            f"{config.round_size} cases. Unset it."
        )
    return notes


def check_price(settings: Settings, definition: Definition, caps: Caps) -> None:
    if options := options_of(definition):
        require_price(options, caps, settings)


def configure(
    workspace: Workspace, prepared: "Prepared", options: RunOptions, shared: Shared | None = None
) -> RunConfig:
    """Build a run's configuration. A lone run is a campaign of one."""
    settings, shared, scenario = workspace.settings, shared or Shared(), prepared.scenario
    check_price(settings, prepared.definition, Caps().updated(options))
    rules, gauge = scenario.search_rules, scenario.scale if isinstance(scenario.scale, MetricScale) else None
    if rules.examples == "retrieved" and not (rules.by_query and Policy.of(settings).by_query):
        cause = (
            f"{PREFIX}LOAD_BY_QUERY is off" if rules.by_query else "this agent reads one text for all cases"
        )
        raise InputError(f"--examples retrieved chooses rows for each input, and {cause}.")
    size = rules.round_size
    if options["max_rollouts"] and not scenario.single:
        affordable = options["max_rollouts"] // shared.scenarios // 12  # small rounds learn more
        size = max(SMALLEST_ROUND, min(size, affordable))
    config = base_config(settings, prepared.definition, prepared.routes, options, size)
    if gauge:  # measurements would disturb each other
        least = config.min_delta * gauge.unit + (scenario.trial_rules.least_gain or 0.0)
        config = replace(config, gauge=gauge, min_delta=least, concurrency=options["concurrency"] or 1)
    audit = shared.audit or ("required" if settings.get(known.CAMPAIGN_AUDITOR_ENABLED) else "rules")
    route = None if audit == "rules" else auditor_for(settings, config, options["price"])
    check_routes(settings, [route] if route else [], config.caps)
    for model in options["try_model"]:
        require_swappable(options_of(prepared.definition), model, config.caps, settings)
    if options["shorten"] and not (rules.edits == "prompts" and "coach" in config.routes):
        raise InputError(f"--shorten needs a file to --rewrite, and a model: set {PREFIX}AGENT_PROVIDER.")
    return replace(
        config,
        generations=prepared.generations if options["gens"] is None else options["gens"],
        round_size=rules.round_size if scenario.single or gauge else config.round_size,
        gate="rapid" if scenario.single else config.gate,
        by_query=config.by_query and rules.by_query,
        threshold=rules.threshold,
        wins_above=rules.wins_above,
        single=scenario.single,
        written_by=scenario.written_by,
        executor=Executor() if scenario.single else executor_for(workspace, config, prepared.functions),
        try_models=tuple(dict.fromkeys(options["try_model"])),
        shorten=bool(options["shorten"]),
        night=shared.night,
        false_promotions=shared.false_promotions / shared.scenarios,
        safeguards=Safeguards(audit, route, shared.audit_seconds, shared.approval),
    )


def auditor_for(settings: Settings, config: RunConfig, prices: Sequence[str]) -> Route:
    options = options_of(config.definition)
    writers = ["coach", *([] if options and options.route else ["competitor"])]
    writers += ["architect"] if options and options.tools else []
    proposers = [route for role, route in config.routes.items() if role in writers]
    return routing.auditor(settings, routing.parse_prices(prices), proposers)


def executor_for(
    workspace: Workspace, config: RunConfig, functions: Functions, stored: Executor | None = None
) -> Executor:
    executor, options = executor_of(workspace, stored), options_of(config.definition)
    if (
        executor.mode != "local"
        and config.definition.plugin != RECIPE
        and (functions.agent or functions.scorer)
    ):
        where = "a remote host" if executor.remote else "a Dask worker"
        raise InputError(f"A Python object cannot go to {where}. Name it as module:function.")
    if executor.mode == "dask" and config.definition.plugin in (KERNEL, RECIPE):
        raise InputError(NOT_ON_DASK)
    if executor.remote and options and (options.route or options.panel):
        raise InputError(
            f"These rollouts call a model, and a remote host cannot claim such calls. Set "
            f"{PREFIX}EXECUTOR_MODE to local or dask."
        )
    return executor


def base_config(
    settings: Settings, definition: Definition, routes: dict[Role, Route], options: RunOptions, size: int = 1
) -> RunConfig:
    caps = Caps().updated(options)
    check_routes(settings, routes.values(), caps)
    policy, margin = Policy.of(settings), settings.get(known.NO_WORSE_MARGIN)
    if margin > WIDEST_MARGIN:
        raise InputError(f"{PREFIX}NO_WORSE_MARGIN must be at most {WIDEST_MARGIN}, not {margin}.")
    return RunConfig(
        definition=definition,
        routes=routes,
        caps=caps,
        generations=options["gens"],
        seed=settings.get(known.SEED_BASE) if options["seed"] is None else options["seed"],
        concurrency=options["concurrency"] or CONCURRENCY,
        gate=options["gate"],
        min_delta=settings.get(known.BACKPRESSURE_MIN_DELTA),
        round_size=_round_size(settings, size),
        architect_every=settings.get(known.ARCHITECT_EVERY_N_GENS),
        max_retries=settings.get(known.MAX_RETRIES),
        context_tokens=policy.token_cap,
        by_query=policy.by_query,
        embeddings=policy.embeddings,
        margin=margin,
    )


def config_without_cases(
    settings: Settings, name: str, routes: dict[Role, Route], options: RunOptions
) -> RunConfig:
    """Build a configuration for model calls that belong to no scenario's cases."""
    return base_config(settings, Definition(name, "", "{}", "", ""), routes, options)


def create_run(db: Database, run_id: str, kind: str, config: RunConfig, epoch: str) -> None:
    refuse_key(stored := encode(config), "The run's prompt, spec, addresses or commands")
    with db.transaction():
        if runs.exists(db, run_id):
            raise InputError(
                f"The run {run_id!r} already exists. Go on with `autoctx resume {run_id}`, "
                "or choose another --run-id."
            )
        runs.create(db, run_id, kind, config, stored, epoch)

"""Settles every setting of a run, so that resuming needs none of them again."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace

from autoctx.core.audit import AuditMode, Safeguards
from autoctx.core.codec import encode
from autoctx.core.errors import InputError, refuse_key
from autoctx.core.route import Role, Route
from autoctx.core.run import Definition, Executor, RunConfig
from autoctx.core.settings import PREFIX, Settings
from autoctx.core.spend import Caps
from autoctx.core.workspace import Workspace
from autoctx.gates.budget import BUDGET
from autoctx.knowledge.growth import Policy
from autoctx.launch.executor import NOT_ON_DASK, executor_of
from autoctx.launch.options import Options
from autoctx.launch.preparation import Prepared
from autoctx.ledger.models import check_route
from autoctx.providers import limits, routing
from autoctx.scenarios.data.options import Functions
from autoctx.scenarios.registry import KERNEL, RECIPE, options_of
from autoctx.store import runs
from autoctx.store.database import Database

CONCURRENCY = 4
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


def routes_for(settings: Settings, prices: list[str]) -> dict[Role, Route]:
    return routing.routes(settings, routing.parse_prices(prices))


def check_routes(settings: Settings, routes: Iterable[Route], caps: Caps) -> None:
    limits.rates(settings)
    for route in routes:
        check_route(settings, route, caps)


def configure(
    workspace: Workspace, prepared: Prepared, options: Options, shared: Shared | None = None
) -> RunConfig:
    """A lone run is a campaign of one."""
    settings, shared, scenario = workspace.settings, shared or Shared(), prepared.scenario
    size = scenario.round_size
    if options.max_rollouts and not scenario.single:
        size = max(4, min(size, options.max_rollouts // shared.scenarios // 12))  # small rounds learn more
    config = settle(settings, prepared.definition, prepared.routes, options, size)
    if scenario.gauge:  # measurements would disturb each other
        least = config.min_delta * scenario.unit + scenario.least_gain
        config = replace(config, gauge=scenario.gauge, min_delta=least, concurrency=options.concurrency or 1)
    audit = shared.audit or ("required" if settings.flag("CAMPAIGN_AUDITOR_ENABLED", False) else "rules")
    route = None if audit == "rules" else auditor_for(settings, config, options.price)
    check_routes(settings, [route] if route else [], config.caps)
    return replace(
        config,
        generations=prepared.generations if options.gens is None else options.gens,
        round_size=scenario.round_size if scenario.single or scenario.gauge else config.round_size,
        gate="rapid" if scenario.single else config.gate,
        by_query=config.by_query and scenario.by_query,
        threshold=scenario.threshold,
        single=scenario.single,
        written_by=scenario.written_by,
        executor=Executor() if scenario.single else executor_for(workspace, config, prepared.functions),
        night=shared.night,
        false_promotions=shared.false_promotions / shared.scenarios,
        safeguards=Safeguards(audit, route, shared.audit_seconds, shared.approval),
    )


def auditor_for(settings: Settings, config: RunConfig, prices: list[str]) -> Route:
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


def settle(
    settings: Settings, definition: Definition, routes: dict[Role, Route], options: Options, size: int = 1
) -> RunConfig:
    caps = options.caps()
    check_routes(settings, routes.values(), caps)
    policy, margin = Policy.of(settings), settings.number("NO_WORSE_MARGIN", 0.05, 0.0)
    if margin > WIDEST_MARGIN:
        raise InputError(f"{PREFIX}NO_WORSE_MARGIN must be at most {WIDEST_MARGIN}, not {margin}.")
    return RunConfig(
        definition=definition,
        routes=routes,
        caps=caps,
        generations=options.gens,
        seed=settings.number("SEED_BASE", 0, 0) if options.seed is None else options.seed,
        concurrency=options.concurrency or CONCURRENCY,
        gate=options.gate,
        min_delta=settings.number("BACKPRESSURE_MIN_DELTA", 0.005, 0.0),
        round_size=settings.number("MATCHES_PER_GENERATION", size, 1),
        architect_every=settings.number("ARCHITECT_EVERY_N_GENS", 3, 1),
        max_retries=settings.number("MAX_RETRIES", 2, 0),
        context_tokens=policy.token_cap,
        by_query=policy.by_query,
        embeddings=policy.embeddings,
        margin=margin,
    )


def settle_aside(settings: Settings, name: str, routes: dict[Role, Route], options: Options) -> RunConfig:
    """For model calls that belong to no scenario's cases."""
    return settle(settings, Definition(name, "", "{}", "", ""), routes, options)


def new_run_id(kind: str = "run") -> str:
    return f"{kind}_{uuid.uuid4().hex[:10]}"


def create_run(db: Database, run_id: str, kind: runs.Kind, config: RunConfig, epoch: str) -> None:
    refuse_key(stored := encode(config), "The run's prompt, spec, addresses or commands")
    with db.transaction():
        if runs.exists(db, run_id):
            raise InputError(
                f"The run {run_id!r} already exists. Go on with `autoctx resume {run_id}`, "
                "or choose another --run-id."
            )
        runs.create(db, run_id, kind, config, stored, epoch)

"""Settles every setting of a run, so that resuming needs none of them again."""

import uuid
from collections.abc import Iterable

from autoctx.api.options import Options
from autoctx.api.preparation import Prepared
from autoctx.core.codec import encode
from autoctx.core.errors import InputError
from autoctx.core.route import Role, Route
from autoctx.core.run import Definition, RunConfig
from autoctx.core.settings import PREFIX, Settings, one_of
from autoctx.core.spend import Caps
from autoctx.knowledge.growth import Policy
from autoctx.ledger.models import check_route
from autoctx.providers import limits, routing
from autoctx.store import runs
from autoctx.store.database import Database

CONCURRENCY = 4
WIDEST_MARGIN = 0.25


def routes_for(settings: Settings, prices: list[str]) -> dict[Role, Route]:
    return routing.routes(settings, routing.parse_prices(prices))


def check_routes(settings: Settings, routes: Iterable[Route], caps: Caps) -> None:
    limits.rates(settings)
    for route in routes:
        check_route(settings, route, caps)


def configure(settings: Settings, prepared: Prepared, options: Options) -> RunConfig:
    return settle(settings, prepared.definition, prepared.routes, options, prepared.scenario.round_size)


def settle(
    settings: Settings, definition: Definition, routes: dict[Role, Route], options: Options, size: int = 1
) -> RunConfig:
    if mode := settings.find("EXECUTOR_MODE"):
        one_of(mode, ["local"])
    caps = options.caps()
    check_routes(settings, routes.values(), caps)
    if caps.max_rollouts:  # several small rounds learn more than one large one
        size = max(4, min(size, caps.max_rollouts // 12))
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


def new_run_id(kind: str = "run") -> str:
    return f"{kind}_{uuid.uuid4().hex[:10]}"


def create_run(db: Database, run_id: str, kind: runs.Kind, config: RunConfig, epoch: str) -> None:
    with db.transaction():
        if runs.exists(db, run_id):
            raise InputError(
                f"The run {run_id!r} already exists. Go on with `autoctx resume {run_id}`, "
                "or choose another --run-id."
            )
        runs.create(db, run_id, kind, config, encode(config), epoch)

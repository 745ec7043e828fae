"""What a server's caller may name, and may run under that server's cap."""

from collections.abc import Mapping
from typing import Any

from autoctx.core.errors import InputError
from autoctx.core.run import Definition
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx.launch.preparation import known_names
from autoctx.scenarios import registry
from autoctx.scenarios.data.options import RULES
from autoctx.store import runs, scenarios
from autoctx.store.database import Database


def check_name(place: Workspace, db: Database, name: str, *, runnable: bool) -> None:
    """The commands take a file where they take a name. A caller may only name."""
    names = sorted({*known_names(place, db), *(() if runnable else scenarios.remembered(db))})
    if name not in names or (place.root / name).is_file():
        listed = brief(", ".join(names), 1000)
        raise InputError(
            f"There is no scenario {brief(name)!r}{' to run' * runnable} here. They are: {listed}."
        )


def check_scenario(db: Database, name: str, caps: Mapping[str, float], flags: Mapping[str, Any]) -> None:
    """`flags` are a campaign's for it."""
    saved = scenarios.find(db, name)
    _check(name, saved.definition if saved else None, caps, flags)


def check_run(db: Database, run_id: str, caps: Mapping[str, float]) -> None:
    _check(runs.get(db, run_id).scenario, runs.config(db, run_id).definition, caps, {})


def _check(name: str, saved: Definition | None, caps: Mapping[str, float], flags: Mapping[str, Any]) -> None:
    """Refuses what would let a caller run commands or pass the cap."""
    options = saved and registry.options_of(saved)
    given = (vars(options) if options else {}) | dict(flags)
    if given.get("repo") or (saved and saved.plugin == registry.MISSION):
        raise InputError(
            f"The agent of {name} has a shell and obeys its context, so only a person can run it."
        )
    unpriced = given.get("agent") not in (None, RULES) and given.get("usd_per_rollout") is None
    if unpriced and "max_usd" in caps:
        raise InputError(
            f"The agent of {name} has no known price, so this server's cap in dollars could not be kept. "
            "A person can run it once with --usd-per-rollout (0 if it is free), or start the server with "
            "only --max-calls or --max-rollouts."
        )

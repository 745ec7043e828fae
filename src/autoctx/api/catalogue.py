"""The scenarios that can be run here: plugins, and saved data files."""

from dataclasses import asdict, dataclass, field

from autoctx.core.codec import decode
from autoctx.core.errors import InputError
from autoctx.scenarios import registry
from autoctx.scenarios.data.options import DataOptions
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.store import cases, scenarios
from autoctx.store.database import Database


@dataclass(frozen=True)
class Listing:
    name: str
    family: str
    description: str
    served: str | None
    details: dict[str, object] = field(default_factory=dict)


def names(db: Database) -> list[str]:
    return sorted({*registry.plugin_names(), *scenarios.names(db)})


def listing(db: Database) -> list[Listing]:
    """One broken plugin does not hide the others."""
    found = []
    for name in names(db):
        try:
            found.append(describe(db, name))
        except InputError as error:
            found.append(Listing(name, "unknown", str(error), None))
    return found


def describe(db: Database, name: str) -> Listing:
    saved = scenarios.find(db, name) if name in registry.plugin_names() else scenarios.get(db, name)
    served = scenarios.served(db, name) if saved else None
    if saved is None or saved.definition.plugin != registry.DATA:
        plugin = registry.load_plugin(name)
        strategy: dict[str, object] = {"strategy": plugin.space.describe()} if plugin.space else {}
        return Listing(name, plugin.family, plugin.description, served, strategy)
    options = decode(DataOptions, saved.definition.options)
    details = {
        **asdict(options.columns),
        "agent": options.agent or (options.route and f"{options.route.provider} {options.route.model}"),
        "scorer": options.scorer,
        "choices": options.choices,
        "learn_cases": cases.size(db, saved.definition.learn),
        "sealed_cases": cases.size(db, saved.definition.sealed),
    }
    return Listing(
        name, DataScenario.family, f"The rows of {options.path or 'a Python list'}.", served, details
    )

"""Says what each role resolves to and why, and checks what a run needs. It makes no paid call."""

import os
import urllib.error
import urllib.request
from contextlib import closing
from dataclasses import dataclass, replace

from autoctx.core.errors import CallError
from autoctx.core.model import AUDITOR, ROLES, Role, Route
from autoctx.core.settings import unfollowed
from autoctx.core.text import brief
from autoctx.core.workspace import MODULES, Workspace, missing
from autoctx.executors.project import can_sandbox
from autoctx.executors.sandbox import Sandbox
from autoctx.ledger.agent_cli import AgentCli
from autoctx.orchestration.server import served_by_up
from autoctx.providers import prices, routing
from autoctx.providers.agents import DIALECTS
from autoctx.providers.client import connect
from autoctx.scenarios import registry
from autoctx.store.database import Database
from autoctx_runtime.errors import AutoctxError


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    routine: bool = False
    """It is of the install, and worth a line only when it fails."""


@dataclass(frozen=True)
class Resolution:
    parts: dict[str, str]
    why: dict[str, str]
    """Where each part came from."""


@dataclass(frozen=True)
class Diagnosis:
    ok: bool
    roles: dict[str, Resolution]
    checks: list[Check]


def diagnose(workspace: Workspace) -> Diagnosis:
    roles: dict[str, Resolution] = {}
    install = [_database(workspace), _prefect(workspace), _sandbox(), _extras()]
    install += map(_plugin, registry.plugin_names())
    checks = [replace(check, routine=True) for check in install]
    endpoints: dict[tuple[str, str, str | None], Route] = {}
    agents: dict[str, Route] = {}
    settings = workspace.settings
    audited = settings.find(*(f"CAMPAIGN_AUDITOR_{part}" for part in ("ENABLED", "PROVIDER", "MODEL")))
    optional: dict[Role, object] = {
        "judge": True,
        "second_judge": routing.has_second_judge(settings),
        AUDITOR: audited,
    }
    for role in (*ROLES, *(role for role, wanted in optional.items() if wanted)):
        try:
            route, why = routing.resolve(workspace.settings, role, {})
            roles[role] = Resolution(_parts(route), why)
            if route and route.provider in DIALECTS:
                roles[role].parts["key"], why["key"] = "the agent's own login", "default"
                agents.setdefault(route.base_url, route)
            elif route:
                key = routing.api_key(workspace.settings, route)
                roles[role].parts["key"], why["key"] = ("set", key.origin) if key else ("none", "default")
                endpoints.setdefault((route.base_url, route.model, key.origin if key else None), route)
        except AutoctxError as error:
            checks.append(Check(role, False, str(error)))
    checks += [_endpoint(workspace, route) for route in endpoints.values()]
    checks += [_agent(workspace, route) for route in agents.values()]
    for instead, names in unfollowed(settings.names).items():
        checks.append(Check("not followed", True, f"{', '.join(names)}. {instead}."))
    return Diagnosis(all(check.ok for check in checks), roles, checks)


def _parts(route: Route | None) -> dict[str, str]:
    if route is None:
        return {"provider": "deterministic"}
    hosting = "local" if route.local else "remote" if prices.is_priced(route) else "remote, price unknown"
    chosen = {"effort": route.effort, "temperature": route.temperature}
    return {
        "provider": route.provider,
        "model": route.model,
        "base_url": route.base_url,
        "hosting": hosting,
        "tier": route.tier,
    } | {name: str(value) for name, value in chosen.items() if value is not None}


def _database(workspace: Workspace) -> Check:
    try:
        Database.of(workspace)
    except (AutoctxError, OSError) as error:
        return Check("database", False, str(error))
    existing = next(path for path in (workspace.database, *workspace.database.parents) if path.exists())
    if not os.access(existing, os.W_OK):
        return Check("database", False, f"{existing} is not writable")
    return Check("database", True, workspace.show(workspace.database))


def _prefect(workspace: Workspace) -> Check:
    url = workspace.settings.variable("PREFECT_API_URL")
    if url is None:
        up = served_by_up(workspace)
        return Check(
            "prefect",
            True,
            f"{up.api_url} (autoctx up)" if up else "each run has its own server; see `autoctx warm`",
        )
    try:
        urllib.request.urlopen(f"{url.value.rstrip('/')}/health", timeout=10).close()
    except (OSError, ValueError) as error:
        if not (isinstance(error, urllib.error.HTTPError) and error.code in (401, 403)):
            return Check("prefect", False, f"{url.value} ({url.origin}) does not answer: {error}")
    return Check("prefect", True, f"{url.value} ({url.origin})")


def _sandbox() -> Check:
    try:
        with closing(Sandbox()) as sandbox:
            sandbox.call("", "str", "ready")
    except (CallError, OSError, RuntimeError) as error:
        return Check("sandbox", False, f"pydantic-monty does not run ({error}). Install autoctx again.")
    return Check("sandbox", True, "pydantic-monty runs")


def _extras() -> Check:
    """List the installed extras. None is needed by every user, so a missing one is no failure."""
    present = [extra for extra in MODULES if not missing(extra)]
    absent = [extra for extra in MODULES if extra not in present]
    if not can_sandbox():
        absent.append("bubblewrap, which isolates kernels and experiments")
    return Check(
        "extras", True, f"installed: {', '.join(present) or 'none'}; missing: {', '.join(absent) or 'none'}"
    )


def _plugin(name: str) -> Check:
    try:
        registry.load_plugin(name)
    except AutoctxError as error:
        return Check(f"scenario {name}", False, str(error))
    return Check(f"scenario {name}", True, "loads")


def _agent(workspace: Workspace, route: Route) -> Check:
    dialect = DIALECTS[route.provider]
    try:
        version = AgentCli(route, workspace.settings).version()
    except (AutoctxError, CallError) as error:
        return Check(dialect.program, False, str(error))
    other = "" if dialect.checked_with in version else f"; autoctx was checked with {dialect.checked_with}"
    return Check(dialect.program, True, f"{version} runs and has a login{other}")


def _endpoint(workspace: Workspace, route: Route) -> Check:
    name = f"{route.model} at {route.base_url}" if route.base_url else f"{route.model} on {route.provider}"
    try:
        listed = connect(workspace.settings, route).models()
    except (AutoctxError, CallError) as error:
        return Check(name, False, str(error))
    except (AttributeError, TypeError, ValueError):
        return Check(name, False, "it answered, but not with a list of models; does the address end in /v1?")
    if route.model in listed:
        return Check(name, True, "answers, and lists the model")
    if not listed:
        return Check(name, True, "answers, but lists no models, so the model's name is unchecked")
    # Aliases such as a name without its date are often left off the list.
    return Check(
        name, True, f"answers, but does not list the model; it lists {brief(', '.join(listed), 200)}"
    )

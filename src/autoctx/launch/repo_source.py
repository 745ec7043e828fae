"""Reads the options of tasks in a repository, and settles which coding agent does them."""

from dataclasses import replace

from autoctx.core.errors import InputError
from autoctx.core.route import Role, Route
from autoctx.core.settings import PREFIX
from autoctx.core.workspace import Workspace
from autoctx.launch.described import Described, pick, refuse_unused
from autoctx.launch.options import Options
from autoctx.packages import agents_md
from autoctx.providers import routing
from autoctx.providers.agents.commands import DIALECTS
from autoctx.scenarios.data.coding_agent import UNBOUNDED, most_usd
from autoctx.scenarios.data.guidance import Guidance
from autoctx.scenarios.data.options import EXPECTED, DataOptions, Repository

AGENTS = ", ".join(DIALECTS)


def repository(workspace: Workspace, saved: Repository | None, options: Options) -> Repository | None:
    path = pick(options.repo, saved.path if saved else None)
    if path is None:
        refuse_unused(
            options, ("check", "protect", "skill"), "is for tasks in a repository. Name it with --repo"
        )
        return None
    refuse_unused(
        options, ("scorer", "rubric", "verify_cmd"), "does not go with --repo, where --check scores"
    )
    if options.tools:
        raise InputError("--tools does not go with --repo, where the agent has tools of its own.")
    root, before = workspace.path(path).resolve(), saved or Repository("", "")
    if not root.is_dir():
        raise InputError(f"--repo must name a folder, and {path} is not one.")
    if not (check := pick(options.check, before.check)):
        raise InputError(
            "--repo needs a --check: a command that exits with 0 when a task is done, such as 'pytest -q'."
        )
    protect = tuple(p.strip() for p in options.protect if p.strip()) if options.protect else before.protect
    return Repository(workspace.show(root), check, protect, pick(options.skill, before.skill))


def check_columns(data: DataOptions) -> None:
    if data.repo and EXPECTED in data.repo.check and not data.columns.expected:
        raise InputError(f"--check has {EXPECTED} in it. Name the column that fills it with --expected.")


def staffed(
    workspace: Workspace, found: Described, options: Options, routes: dict[Role, Route], measuring: bool
) -> tuple[Described, dict[Role, Route]]:
    """With the agent as the competitor, and with what the repository tells that agent today."""
    data, prices = found.options, routing.parse_prices(options.price)
    assert data.repo
    if data.agent and data.agent not in DIALECTS:
        raise InputError(f"With --repo, --agent is one of {AGENTS}; it is {data.agent!r}.")
    if data.agent and (options.agent or not measuring):
        # With no provider set, the agent serves the other roles too.
        named = "COMPETITOR_PROVIDER" if routing.routes(workspace.settings, prices) else "AGENT_PROVIDER"
        chosen = routing.routes(workspace.settings.overridden("--agent", data.agent, named), prices)
        routes = {"competitor": chosen["competitor"]} if measuring else chosen
    route = next((r for r in (routes.get("competitor"), data.route) if r and r.provider in DIALECTS), None)
    if route is None:
        raise InputError(
            f"--repo needs a coding agent. Give --agent, or {PREFIX}AGENT_PROVIDER, as one of {AGENTS}."
        )
    if options.max_usd is not None and most_usd(data, route) is None:
        raise InputError(UNBOUNDED)
    file, text = Guidance.of(DIALECTS[route.provider], data.repo.skill).current(
        workspace.root / data.repo.path
    )
    data = replace(
        data, route=route, repo=replace(data.repo, file=file, guidance=_less_export(text, file, found.name))
    )
    return replace(found, options=data), routes | {"competitor": route}


def _less_export(text: str, file: str, scenario: str) -> str:
    """The block that `export` wrote holds this scenario's lessons, which its bundles have already."""
    content = text.encode()
    if span := agents_md.spans(content, file).get(scenario):
        return content[: span[0]].decode().removesuffix("\n") + content[span[1] :].decode().removeprefix("\n")
    return text

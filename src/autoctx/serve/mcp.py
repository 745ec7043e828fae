"""The MCP server: it offers the tools and the playbooks, and describes itself."""

import inspect
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import quote

import anyio.to_thread
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ResourceError, ToolError, UnexpectedToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import CallToolResult, Resource, TextContent, ToolAnnotations
from starlette.types import ASGIApp

from autoctx.api import doctor, scenarios
from autoctx.api.scenarios import names
from autoctx.api.server_limits import ServerBudget
from autoctx.core import known, limits
from autoctx.core.model import Caps
from autoctx.scenarios import registry
from autoctx.serve import mcp_moved
from autoctx.serve.mcp_compat import Distilling, Exchange, Games, Judged
from autoctx.serve.mcp_tools import PREFIX, Knowledge, Runs, ToolContext, reads
from autoctx_runtime.errors import AutoctxError
from autoctx_runtime.version import VERSION


class About(ToolContext):
    @reads
    def capabilities(self) -> object:
        """The version, the families of scenario, the tools, and the spending cap with what is left of it."""
        return {
            "version": VERSION,
            "families": ["game", *registry.WRITABLE],
            "tools": self.offered,
            "cap": self.budget.caps,
            "left": self.budget.left(self.workspace),
        }

    @reads
    def skill_manifest(self) -> object:
        """What this server offers as a skill: its scenarios and tools."""
        scenarios = names(self.db, self.workspace)
        return {
            "name": "autoctx",
            "version": VERSION,
            "description": INSTRUCTIONS,
            "scenarios": scenarios,
            "mcp_tools": self.offered,
        }

    @reads
    def skill_runtime_health(self) -> object:
        """Check the database, the sandbox and each role's model. It makes no paid call."""
        found = doctor.diagnose(self.workspace)
        shown = ("provider", "model")  # an address may hold a key
        roles = {
            role: {k: v for k, v in one.parts.items() if k in shown} for role, one in found.roles.items()
        }
        settings = self.workspace.settings
        return {
            "ok": found.ok,
            "roles": roles,
            "checks": found.checks,
            "agent_provider": settings.text("AGENT_PROVIDER", "deterministic"),
            "executor_mode": settings.get(known.EXECUTOR_MODE),
        }


TOOL_GROUPS = (About, Games, Knowledge, Runs, Judged, Exchange, Distilling)
CORE = {"list_scenarios", "get_context", "record_outcome", "add_hint", "reflect", "get_verdicts"}
CORE |= {"start_run", "solve_scenario", "job_status", "stop_job"}
PLAYBOOK = "autoctx://playbooks/{scenario}"
INSTRUCTIONS = (
    "autoctx improves an agent from scored attempts. Before a task, call get_context with its input; after "
    "it, record_outcome. What you add joins a draft, and is served only once a trial confirms it. Long work "
    "returns a job_id: ask job_status now and then."
)


def _tool(method: Callable[..., object]) -> Callable[..., CallToolResult]:
    """Wrap a method as a tool. The SDK hides an ordinary exception's text, and ours name the fix."""

    @wraps(method)
    def call(**arguments: Any) -> CallToolResult:
        try:
            value = method(**arguments)
        except (AutoctxError, OSError) as error:
            raise ToolError(str(error)) from error
        plain = json.loads(json.dumps(value, default=asdict, allow_nan=False))
        return _result(*mcp_moved.forms(method.__name__, arguments, plain))

    return call


def _result(shown: object, structured: object, *, is_error: bool = False) -> CallToolResult:
    text = shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
    return CallToolResult(
        content=[TextContent(type="text", text=text)],
        structured_content=structured if isinstance(structured, dict) else {"result": structured},
        is_error=is_error,
    )


class Server(MCPServer[Any]):
    def __init__(self, root: Path, caps: Caps, *, core: bool = False) -> None:
        super().__init__("autoctx", instructions=INSTRUCTIONS, version=VERSION, log_level="WARNING")
        self._takes: dict[str, list[str]] = {}
        budget, offered = ServerBudget(caps), list[str]()
        for group in (kind(root, budget, offered) for kind in TOOL_GROUPS):
            names = [name for name in vars(type(group)) if not name.startswith("_")]
            for name in (name for name in names if name in CORE or not core):
                self._offer(PREFIX + name, getattr(group, name))
        offered += self._takes
        self._knowledge = Knowledge(root, budget, offered)
        self.resource(PLAYBOOK, name="playbook", mime_type="text/markdown")(self._playbook)

    def _offer(self, name: str, method: Callable[..., object]) -> None:
        hints = ToolAnnotations(read_only_hint=hasattr(method, "reads"))
        description = " ".join((method.__doc__ or "").split())
        self.add_tool(
            _tool(method), name, description=description, annotations=hints, structured_output=False
        )
        self._takes[name] = list(inspect.signature(method).parameters)

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        """Call a tool. A refusal is JSON too, since autocontext's clients look for `error` in every reply."""
        name = PREFIX + name if name in mcp_moved.UNPREFIXED else name
        try:
            return await super().call_tool(name, self._checked(name, arguments), context)
        except UnexpectedToolError:  # the SDK logs its traceback
            raise
        except ToolError as error:
            return _result({"error": str(error)}, {"error": str(error)}, is_error=True)

    def _checked(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Refuse an unknown argument. The SDK would drop it, and a mistyped cap with it."""
        tool = name.removeprefix(PREFIX)
        if name not in self._takes:
            if instead := mcp_moved.in_place_of(tool):
                raise ToolError(f"autocontext's tool {name} is not here. {instead}")
            return arguments
        for given in (given for given in arguments if given not in self._takes[name]):
            if (tool, given) not in mcp_moved.ARGUMENTS:
                takes = ", ".join(self._takes[name]) or "nothing"
                raise ToolError(f"{name} takes no {given}. It takes: {takes}.")
            if arguments[given] not in (None, "", {}, "{}", "null"):
                raise ToolError(f"{name} takes no {given}. {mcp_moved.ARGUMENTS[tool, given]}")
        return {given: value for given, value in arguments.items() if given in self._takes[name]}

    def _playbook(self, scenario: str) -> str:
        """A scenario's playbook: what is served, what worked and what failed."""
        try:
            return str(self._knowledge.read_playbook(scenario))
        except AutoctxError as error:
            raise ResourceError(str(error)) from error

    async def list_resources(self) -> list[Resource]:
        names = await anyio.to_thread.run_sync(lambda: scenarios.saved_names(self._knowledge.db))
        uris = {name: PLAYBOOK.format(scenario=quote(name, safe="")) for name in names}
        return [
            Resource(uri=uri, name=f"{name} playbook", mime_type="text/markdown")
            for name, uri in uris.items()
        ]

    def http_app(self) -> ASGIApp:
        """Return the server as an HTTP app. The guard in front checks Host and Origin, on any address."""
        unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        return self.streamable_http_app(transport_security=unchecked, max_request_body_size=limits.PACKAGE)

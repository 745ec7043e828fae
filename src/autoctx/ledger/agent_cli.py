"""Runs a coding agent's command, as a model or on a task. `providers/agents` builds and reads the call."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autoctx.core.errors import CallError, RouteError
from autoctx.core.model import Finished, Invocation, Reply, Request, Route
from autoctx.core.settings import Settings
from autoctx.core.text import brief, storable
from autoctx.executors.process import invoke
from autoctx.providers import agents
from autoctx.providers.agents import base
from autoctx.providers.agents.base import Order, Report

PROBE_SECONDS = 60.0


class AgentCli:
    def __init__(self, route: Route, settings: Settings) -> None:
        self.route, self.settings, self.dialect = route, settings, agents.DIALECTS[route.provider]
        self._command = agents.command(settings, self.dialect)
        self._environ = agents.environment(settings.environ, self.dialect)

    def send(self, request: Request, timeout: float) -> Reply:
        """Ask the agent as a model: in an empty folder, and without tools."""
        system, prompt = base.flatten(request, self.dialect.takes_schema)
        with tempfile.TemporaryDirectory(prefix="autoctx-", ignore_cleanup_errors=True) as folder:
            (cwd := Path(folder, "empty")).mkdir()
            order = replace(self.order(prompt, cwd, Path(folder)), system=system, schema=request.schema)
            try:
                report = self.run(order, timeout)
            except CallError as error:
                error.retry = error.retry or str(error).startswith("timed out")
                raise
        text = base.unfenced(report.text) if request.schema else report.text
        return Reply(text, report.usage, report.cut_off, report.error)

    def order(self, prompt: str, cwd: Path, aside: Path) -> Order:
        """Build an order. The agent's own model is not named, or Hermes would look for another provider."""
        own = agents.unnamed(self.dialect), self.dialect.own_model(self._environ)
        model, effort, limit = self.route.model, self.route.effort, self.route.max_output_tokens
        named = None if model in own else model
        return Order(prompt, named, cwd, aside, self._environ, effort=effort, max_output_tokens=limit)

    def run(self, order: Order, seconds: float, sandbox: Sequence[str] = ()) -> Report:
        """Run the agent. A failure raises unless it reports usage, which has to be charged, error or not."""
        invocation = self.dialect.invocation(order)
        done = invoke([*sandbox, *self._command], invocation, order.cwd, order.environ, seconds)
        report = self._read(done, order)
        error = report.error and storable(report.error)
        if error and not report.usage:
            raise base.fault(self.dialect, self.route.model, error, report.status)
        if report.usage and (self.route.price or self.route.local):  # its figure is only a list price
            report = replace(report, usage=replace(report.usage, usd=None))
        failure = error and f"{self.dialect.program} failed: {brief(error, 300)}"
        steps = [storable(step) for step in report.steps]
        return replace(report, text=storable(report.text), error=failure, steps=steps)

    def _read(self, done: Finished, order: Order) -> Report:
        try:
            report = self.dialect.read(done, order)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            wanted = self.dialect.checked_with
            return Report(error=f"its output is not like that of version {wanted} ({error!r})")
        said = storable(done.stderr.strip() or done.stdout.strip())[-2000:]
        lines = [line for line in said.split("\n") if not line.lower().startswith(("warning", " "))]
        return report or Report(error="\n".join(lines[-6:]) or f"no result, and exit status {done.status}")

    def version(self) -> str:
        """Return the agent's version, or raise RouteError unless it is ready for a call."""
        done = self._probe(["--version"])
        if done.status:
            said = brief(done.stderr or done.stdout, 300)
            raise RouteError(f"{self._command[0]} does not run ({said}). Try `{self.dialect.install}`.")
        if not self.dialect.logged_in(self._probe, self._environ):
            raise base.logged_out(self.dialect)
        return brief(done.stdout.strip().partition("\n")[0])

    def _probe(self, arguments: list[str]) -> Finished:
        with tempfile.TemporaryDirectory(prefix="autoctx-", ignore_cleanup_errors=True) as folder:
            return invoke(self._command, Invocation(arguments), Path(folder), self._environ, PROBE_SECONDS)

"""A coding agent's command as a client. It joins a provider to an executor, which share a floor below."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autoctx.core.errors import CallError, RouteError
from autoctx.core.invocation import Finished, Invocation
from autoctx.core.route import Reply, Request, Route
from autoctx.core.settings import Settings
from autoctx.core.text import brief, storable
from autoctx.executors.invoke import invoke
from autoctx.providers.agents import commands, conversation, faults
from autoctx.providers.agents.dialect import Order, Report

PROBE_SECONDS = 60.0


class AgentCli:
    def __init__(self, route: Route, settings: Settings) -> None:
        self.route, self.settings, self.dialect = route, settings, commands.DIALECTS[route.provider]
        self._command = commands.command(settings, self.dialect)
        self._environ = commands.environment(settings.environ, self.dialect)

    def send(self, request: Request, timeout: float) -> Reply:
        """As a model: in an empty folder, and without tools."""
        system, prompt = conversation.flatten(request, self.dialect.takes_schema)
        with tempfile.TemporaryDirectory(prefix="autoctx-", ignore_cleanup_errors=True) as folder:
            (cwd := Path(folder, "empty")).mkdir()
            order = replace(self.order(prompt, cwd, Path(folder)), system=system, schema=request.schema)
            try:
                report = self.run(order, timeout)
            except CallError as error:
                error.retry = error.retry or str(error).startswith("timed out")
                raise
        text = conversation.unfenced(report.text) if request.schema else report.text
        return Reply(text, report.usage, report.cut_off, report.error)

    def order(self, prompt: str, cwd: Path, aside: Path) -> Order:
        """Its own model is not named to it, since Hermes would then look for another provider of it."""
        own = commands.unnamed(self.dialect), self.dialect.own_model(self._environ)
        return Order(prompt, None if self.route.model in own else self.route.model, cwd, aside, self._environ)

    def run(self, order: Order, seconds: float, fence: Sequence[str] = ()) -> Report:
        """Raises CallError or RouteError, unless it reports usage: that has to be charged, error or not."""
        invocation = self.dialect.invocation(order)
        done = invoke([*fence, *self._command], invocation, order.cwd, order.environ, seconds)
        report = self._read(done, order)
        error = report.error and storable(report.error)
        if error and not report.usage:
            raise faults.fault(self.dialect, self.route.model, error, report.status)
        if report.usage and (self.route.price or self.route.local):  # the user's word beats its estimate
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
        """Raises RouteError unless it is ready for a call."""
        done = self._probe(["--version"])
        if done.status:
            said = brief(done.stderr or done.stdout, 300)
            raise RouteError(f"{self._command[0]} does not run ({said}). Try `{self.dialect.install}`.")
        if not self.dialect.logged_in(self._probe, self._environ):
            raise faults.logged_out(self.dialect)
        return brief(done.stdout.strip().partition("\n")[0])

    def _probe(self, arguments: list[str]) -> Finished:
        with tempfile.TemporaryDirectory(prefix="autoctx-", ignore_cleanup_errors=True) as folder:
            return invoke(self._command, Invocation(arguments), Path(folder), self._environ, PROBE_SECONDS)

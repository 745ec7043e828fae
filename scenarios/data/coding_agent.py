"""A coding agent under test: it does one task in a scratch copy, and what it changed is its answer."""

import base64
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from autoctx.core import limits
from autoctx.core.bundle import Bundle
from autoctx.core.case import KEPT_TOKENS, Case
from autoctx.core.context import Context
from autoctx.core.errors import CallError, InputError
from autoctx.core.hashing import digest
from autoctx.core.route import Route, Usage
from autoctx.core.spend import Charge
from autoctx.core.text import brief, cut, storable
from autoctx.ledger.agent_cli import AgentCli
from autoctx.ledger.ledger import Call, PaidError
from autoctx.ledger.models import Models
from autoctx.providers import prices
from autoctx.providers.agents.dialect import Report
from autoctx.providers.limits import endpoint_of
from autoctx.scenarios.data import fence
from autoctx.scenarios.data.guidance import Guidance
from autoctx.scenarios.data.options import DataOptions
from autoctx.scenarios.data.snapshot import Snapshot, git, search_path

SECONDS = 900.0
UNBOUNDED = (
    "A coding agent decides how many calls a task takes, so --max-usd could not be kept. Say the most that "
    "one task may cost with --usd-per-rollout, or use --max-rollouts."
)


@dataclass(frozen=True)
class Work:
    said: str
    trace: str = ""
    patch: str = ""
    """In Base64, since files need not be text."""
    unusable: str | None = None
    """Why what it left cannot be checked."""


def most_usd(options: DataOptions, route: Route) -> float | None:
    free = prices.cost(route, Usage(1, 1)) == 0
    return 0.0 if free and options.usd_per_rollout is None else options.usd_per_rollout


class CodingAgent:
    def __init__(
        self,
        options: DataOptions,
        cli: AgentCli,
        snapshot: Snapshot,
        guidance: Guidance,
        hidden: Collection[Path],
    ) -> None:
        self._cli, self._snapshot, self._guidance, self._hidden = cli, snapshot, guidance, hidden
        route, self._seconds = cli.route, options.timeout or SECONDS
        self._most = most_usd(options, route)
        agent = route.provider, route.base_url, route.model, options.agent_version
        self.identity = digest("coding agent", agent, snapshot.digest, guidance.target)

    def work(self, bundle: Bundle, case: Case, models: Models) -> Work:
        """Raises CallError."""
        if self._most is None and models.ledger.books.caps.max_usd is not None:
            raise InputError(UNBOUNDED)
        reserve = Charge(1, 1, usd=self._most or 0.0, unpriced=int(self._most is None))

        def send(seconds: float) -> tuple[Work, Charge]:
            with self._snapshot.copy() as copy:
                ignored = [str(path.relative_to(copy)) for path in self._guidance.places(copy)]
                report = self._run(copy, str(Context(bundle)), case.input, seconds)
                charge = self._charge(report.usage, reserve)
                if report.error:
                    raise PaidError(report.error, charge)
                if report.cut_off and self._most and charge.usd >= self._most:
                    # A failure, since a run that allows more must not replay it.
                    raise PaidError("was stopped at --usd-per-rollout", charge, retry=False)
                return self._collect(copy, report, ignored), charge

        key, endpoint = (
            digest("rollout", self.identity, bundle.digest, case.id),
            endpoint_of(self._cli.route.base_url),
        )
        return models.ledger.call(Call(key, "agent", Work, reserve, send, self._seconds, endpoint))

    def _run(self, copy: Path, guidance: str, task: str, seconds: float) -> Report:
        if guidance:  # committed, so that it does not look like the agent's own unfinished work
            git(copy, "add", "--force", "--", str(self._guidance.write(copy, guidance)))
            git(copy, "commit", "--quiet", "--amend", "--no-edit")
        order = replace(self._cli.order(task, copy, copy.parent.parent), tools=True, most_usd=self._most)
        if not self._cli.dialect.in_python:
            order = replace(order, environ={**order.environ, **search_path(copy, order.environ)})
        return self._cli.run(
            order, seconds, fence.around(copy, self._snapshot, self._hidden, self._cli.dialect.has_sandbox)
        )

    def _charge(self, usage: Usage | None, reserve: Charge) -> Charge:
        if usage is None:
            return reserve
        charge = replace(reserve, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
        usd = prices.cost(self._cli.route, usage)
        return charge if usd is None else replace(charge, usd=usd, unpriced=0)

    def _collect(self, copy: Path, report: Report, ignored: list[str]) -> Work:
        work = Work(cut(report.text.strip(), KEPT_TOKENS))
        try:
            patch = self._snapshot.changes(copy, ignored)
        except (CallError, OSError) as error:
            return replace(work, unusable=storable(f"left the repository unreadable: {error}"))
        if len(patch) > limits.PATCH:
            return replace(work, unusable=f"made a change of over {limits.size(limits.PATCH)}")
        steps = [brief(step, 200).replace(f"{copy}/", "") for step in report.steps]
        diff = storable(patch.decode(errors="replace"))
        trace = cut("\n".join([*steps, diff]).strip(), KEPT_TOKENS)
        return replace(work, trace=trace, patch=base64.b64encode(patch).decode())

"""A coding agent under test: it does one task in a scratch copy, and what it changed is its answer.

It finds its guidance in the repository's instructions file, or in one skill.
"""

import base64
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from autoctx.core import limits
from autoctx.core.case import KEPT_TOKENS, Case
from autoctx.core.errors import CallError
from autoctx.core.limits import read_text
from autoctx.core.model import Charge, Route, Usage
from autoctx.core.text import brief, cut, storable
from autoctx.executors import workdir
from autoctx.executors.workdir import Snapshot, git, search_path
from autoctx.ledger.agent_cli import AgentCli
from autoctx.ledger.ledger import Call, PaidError
from autoctx.ledger.models import Models
from autoctx.providers import prices
from autoctx.providers.agents import DIALECTS, is_unnamed
from autoctx.providers.agents.base import Dialect, Report
from autoctx.providers.routing import endpoint_of
from autoctx.scenarios.agent_options import DataOptions
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.context import Context
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest

INSTRUCTION_FILES = tuple(sorted({name for d in DIALECTS.values() for name in d.instruction_files}))
SKILL_NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*")
IMPORT = re.compile(r"(?m)^@(?:\./)?AGENTS\.md[ \t]*\r?$")
ABOUT = "How to work in this repository. Read it before any task here."


@dataclass(frozen=True)
class Guidance:
    target: str
    """The file that a bundle becomes."""
    sources: tuple[str, ...]
    """The first of these that exists is what the agent reads today."""
    replaced: tuple[str, ...]
    """Left out of every copy, or the agent could read there what a bundle lacks."""
    skill: str | None = None

    @classmethod
    def of(cls, dialect: Dialect, skill: str | None) -> "Guidance":
        if skill is None:
            return cls(dialect.writes_to, dialect.instruction_files, INSTRUCTION_FILES)
        if not SKILL_NAME.fullmatch(skill):
            raise InputError(f"--skill takes a name of lowercase letters, digits and hyphens, not {skill!r}.")
        if dialect.skills is None:
            raise InputError(f"{dialect.program} loads no skills from a repository. Leave out --skill.")
        folders = sorted({d.skills for d in DIALECTS.values() if d.skills}, key=lambda f: f != dialect.skills)
        files = tuple(f"{folder}/{skill}/SKILL.md" for folder in folders)
        return cls(files[0], files, files, skill)

    def current(self, repository: Path) -> tuple[str, str]:
        """Return the file's name and its text; both are empty when there is none."""
        name = next((name for name in self.sources if (repository / name).is_file()), "")
        text, shared = read_text(repository / name) if name else "", repository / "AGENTS.md"
        if name == "CLAUDE.md" and shared.is_file():
            text = IMPORT.sub(lambda _: read_text(shared), text)
        return name, text

    def places(self, root: Path) -> list[Path]:
        """Return where the replaced files really are: a folder of skills is often a link to another."""
        found = [(root / name).parent.resolve() / Path(name).name for name in self.replaced]
        return [path for path in found if path.is_relative_to(root)]

    def write(self, copy: Path, text: str) -> Path:
        if self.skill and not text.startswith("---"):
            text = f"---\nname: {self.skill}\ndescription: {ABOUT}\n---\n\n{text}"
        if not (path := (copy / self.target).resolve()).is_relative_to(copy):
            raise InputError(
                f"{self.target} is behind a link that leaves the repository. Copy that folder in."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path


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
        self._options, self._most = options, most_usd(options, route)
        agent = route.provider, route.base_url, route.model, options.agent_version
        self.identity = digest("coding agent", agent, snapshot.digest, guidance.target)

    def work(self, bundle: Bundle, case: Case, models: Models) -> Work:
        """Let the agent work on a task, or raise CallError."""
        if self._most is None and models.caps.max_usd is not None:
            raise InputError(UNBOUNDED)
        reserve = Charge(calls=1, rollouts=1, usd=self._most or 0.0, unpriced=int(self._most is None))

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

        occasion = [self._options.reuse_key(case)] * is_unnamed(self._cli.route)
        key, endpoint = (
            digest("rollout", self.identity, bundle.digest, case.id, *occasion),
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
            order, seconds, workdir.around(copy, self._snapshot, self._hidden, self._cli.dialect.has_sandbox)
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

"""Rows as tasks in a repository: a coding agent does one, and a command such as the tests scores it."""

from pathlib import Path

from autoctx.core.bundle import Bundle, Component
from autoctx.core.case import Case, Outcome
from autoctx.core.errors import CallError, InputError
from autoctx.core.hashing import digest
from autoctx.core.workspace import Workspace
from autoctx.ledger.agent_cli import AgentCli
from autoctx.ledger.models import Models
from autoctx.scenarios.data import fence
from autoctx.scenarios.data.agents import Answer
from autoctx.scenarios.data.check import Check
from autoctx.scenarios.data.coding_agent import SECONDS, CodingAgent
from autoctx.scenarios.data.guidance import Guidance
from autoctx.scenarios.data.options import DataOptions, Functions
from autoctx.scenarios.data.rows import derive_prompt
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.scenarios.data.snapshot import Snapshot

OWN_FAULTS = ("timed out", "wrote more", "was stopped")
"""How the errors start that score 0. The rest are its provider's, and leave a case unscored."""
NO_STUDENT = "A student cannot do tasks in a repository. Train one for a scenario of inputs and answers."
UNFENCED = (
    "Bubblewrap does not work here, so only its own settings keep {program} inside the copy. "
    "Its commands run as you, with nobody to approve them."
)


class RepoScenario(DataScenario):
    by_query, round_size = False, 10
    """The agent reads one file for every task, and a rollout takes minutes."""
    if_deaf, if_none_pass = "", "No attempt passed, so the check itself may be at fault."

    def __init__(self, options: DataOptions, workspace: Workspace, functions: Functions) -> None:
        self._place = workspace
        self._snapshot: Snapshot | None = None
        super().__init__(options, workspace, functions)

    def _open_agent(self, functions: Functions) -> None:
        options, place = self.options, self._place
        assert options.repo and options.route
        cli, root = AgentCli(options.route, place.settings), (place.root / options.repo.path).resolve()
        guidance, hidden = Guidance.of(cli.dialect, options.repo.skill), self._secrets()
        if not root.is_dir():
            raise InputError(
                f"The repository {options.repo.path} is gone. Put it back, or give another --repo."
            )
        self._snapshot = snapshot = Snapshot(root, [*hidden, *guidance.places(root)])
        self._coder = CodingAgent(options, cli, snapshot, guidance, hidden)
        self._check = Check(options.repo, snapshot, hidden, place.settings.environ, options.agent_version)
        fenced = fence.works() or cli.dialect.has_sandbox
        self.cautions = [] if fenced else [UNFENCED.format(program=cli.dialect.program)]

    def _secrets(self) -> list[Path]:
        """The sealed tasks, other attempts at a task, and keys."""
        place, rows = self._place, [self._place.root / self.options.path] * bool(self.options.path)
        paths = [place.runs, place.knowledge, place.events, place.database, place.root / ".env", *rows]
        return [path.resolve() for path in paths]

    def _open(self, functions: Functions) -> None:
        # Its examples would be the names of tests, so only the coach proposes.
        self.own_agent, self.proposers, self.tools = True, {}, False
        told = "".join(component.text for component in self.baseline().components)
        self.description = derive_prompt(self.options) + (f"\nIt is already told:\n{told}" if told else "")

    @property
    def calls_per_rollout(self) -> int:
        return 2  # the agent, and the check

    @property
    def epoch(self) -> str:
        return digest(self._coder.identity, self._check.identity)

    def baseline(self) -> Bundle:
        """What the repository tells the agent today, so that a promotion means better than that."""
        assert self.options.repo
        text = self.options.prompt or self.options.repo.guidance
        return Bundle((Component("instructions", text),) if text.strip() else ())

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        if bundle.of("student"):
            raise InputError(NO_STUDENT)
        try:
            work = self._coder.work(bundle, case, models)
        except CallError as error:
            if str(error).startswith(OWN_FAULTS):
                return Outcome(0.0, feedback=f"The agent {error}", error=True)
            return Outcome(None, feedback=f"The provider failed: {error}", error=True)
        if work.unusable:
            return Outcome(0.0, work.said, f"The agent {work.unusable}", error=True)
        try:
            grade = self._check.grade(case, work.patch, models.ledger, self.options.timeout or SECONDS)
        except CallError as error:
            return Outcome(None, work.said, f"The check {error}", trace=work.trace, error=True)
        return Outcome(grade.score, work.said, grade.feedback, trace=work.trace)

    def answer(self, bundle: Bundle, case: Case, models: Models) -> Answer:
        raise InputError(NO_STUDENT)

    def close(self) -> None:
        super().close()
        if self._snapshot:
            self._snapshot.close()

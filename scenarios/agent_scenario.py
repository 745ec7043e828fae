"""What the scenarios share in which an agent answers: a model, or the user's own."""

from collections.abc import Callable
from dataclasses import replace

from autoctx.core.bundle import Bundle, Component
from autoctx.core.case import Case, Outcome
from autoctx.core.errors import CallError, InputError
from autoctx.core.hashing import digest
from autoctx.core.settings import PREFIX
from autoctx.core.spend import Charge
from autoctx.core.workspace import Workspace
from autoctx.executors.processes import Processes
from autoctx.executors.sandbox import Sandbox
from autoctx.executors.toolbox import assisted
from autoctx.ledger.ledger import Call
from autoctx.ledger.models import Models
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.data.agents import Answer, ModelAgent, OwnAgent
from autoctx.scenarios.data.options import RULES, DataOptions, Functions
from autoctx.scenarios.data.program import open_program, source_digest

NO_AGENT = (
    "There is no agent to improve. Give your own with --agent (a command, module:function or a URL), "
    f"or set {PREFIX}AGENT_PROVIDER so that a model answers."
)


class AgentScenario(Scenario):
    needs_agent = True
    answers_per_rollout = 1
    """An estimate, for the plan."""
    if_deaf = (
        f"A command should read the file named by {PREFIX}CONTEXT_FILE or {PREFIX}MESSAGES_FILE, and a "
        "function its second argument."
    )

    def __init__(self, options: DataOptions, workspace: Workspace, functions: Functions) -> None:
        self.options, self._sandbox = options, Sandbox()
        self._processes = Processes(workspace.root, workspace.settings.environ)
        self.own_agent = options.agent is not None and (self.needs_agent or options.agent != RULES)
        self.tools, self.written_by = options.tools, options.written_by
        try:
            self._open_agent(functions)
            self._open(functions)
        except BaseException:
            self.close()
            raise

    @property
    def calls_per_rollout(self) -> int:
        return self.answers_per_rollout + (self.judge.panel.samples if self.judge else 0)

    def _open_agent(self, functions: Functions) -> None:
        options, program = self.options, None
        if self.needs_agent and not (self.own_agent or options.route):
            raise InputError(NO_AGENT)
        if self.own_agent and options.agent and not options.agent.startswith(("http://", "https://")):
            program = open_program(options.agent, functions.agent, self._processes, "agent")
        source = source_digest(program, options.agent or "", options.agent_version, options.agent_source)
        self.options = options = replace(options, agent_source=source)
        self._agent = ModelAgent(options, options.route) if options.route else OwnAgent(options, program)

    def _open(self, functions: Functions) -> None:
        """Sets up what scores."""

    def _assisted(self, bundle: Bundle, text: str, ask: Callable[[str], Answer]) -> Answer:
        """`ask` takes a tool's note, and the tools read `text`."""
        answers: list[Answer] = []

        def asking(note: str) -> str:
            if not (answers and answers[-1].crash):
                answers.append(ask(note))
            return answers[-1].output

        found = assisted(self._sandbox, bundle, text, asking)
        last = answers[-1] if answers else Answer(found.output)
        return replace(last, trace="\n".join([*found.log, last.trace]).strip())

    def _count_rollout(self, bundle: Bundle, case: Case, models: Models) -> None:
        """For an attempt that may take any number of calls, or none."""
        key, charge = digest("attempt", self.epoch, bundle.digest, case.id), Charge(rollouts=1)
        models.ledger.call(Call(key, "rollout", bool, charge, lambda seconds: (True, charge), 1.0))

    def _unreached(self, error: CallError) -> Outcome:
        failure = f"The agent {error}" if self.own_agent else f"The provider failed: {error}"
        return Outcome(None, feedback=failure, error=True)

    def close(self) -> None:
        self._processes.close()
        self._sandbox.close()


def without_programs(bundle: Bundle, *added: Component) -> Bundle:
    """What the agent is shown. So where a new tool has nothing to say, its remembered answer stands."""
    return Bundle((*(c for c in bundle.components if c.kind != "program"), *added))

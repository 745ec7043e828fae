"""What the scenarios share in which an agent answers: the competitor's model, or the user's own program."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from autoctx.core.case import Case, Outcome
from autoctx.core.errors import CallError
from autoctx.core.model import Charge
from autoctx.core.settings import PREFIX
from autoctx.core.workspace import Workspace
from autoctx.executors.process import Processes
from autoctx.executors.programs import file_of, node_source, source_digest
from autoctx.executors.sandbox import assisted, shared_sandbox
from autoctx.executors.user_code import IMPORT_GRACE
from autoctx.ledger.ledger import Call
from autoctx.ledger.models import Models
from autoctx.scenarios.agent_options import RULES, Answer, DataOptions, Functions
from autoctx.scenarios.agent_program import AgentProgram
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.model_agent import ModelAgent
from autoctx.scenarios.own_agent import FROM_CONTEXT, OwnAgent, Sightings
from autoctx_runtime.bundle import Bundle, Component
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest

NO_AGENT = (
    "There is no agent to improve. Give your own with --agent (a command, module:function or a URL), "
    f"or set {PREFIX}AGENT_PROVIDER so that a model answers."
)


class AgentScenario(Scenario):
    needs_agent = True
    answers_per_rollout = 1
    """An estimate, for the plan."""
    if_context_ignored = (
        f"A command should read the file named by {PREFIX}CONTEXT_FILE or {PREFIX}MESSAGES_FILE, and a "
        "function its second argument."
    )

    def __init__(self, options: DataOptions, workspace: Workspace, functions: Functions) -> None:
        self.options, self._settings = options, workspace.settings
        self._program: AgentProgram | None = None
        self._sightings: Sightings | None = None
        seconds = min(options.program_timeout + IMPORT_GRACE, functions.seconds)
        self._processes = Processes(workspace.root, workspace.settings.environ, import_seconds=seconds)
        self.own_agent = options.agent is not None and (self.needs_agent or options.agent != RULES)
        self.written_by, self.agent_model = options.written_by, options.route.model if options.route else ""
        try:
            self._open_agent(functions)
            self._open(functions)
        except BaseException:
            self.close()
            raise
        tools = options.tools and not options.repo
        self.search_rules = replace(self.search_rules, tools=tools, examples=options.examples)
        if options.prompts:
            self.search_rules = replace(self.search_rules, edits="prompts")
            self.if_context_ignored = (
                self.if_context_ignored and f"If it does not send them as the files have them, {FROM_CONTEXT}"
            )
        self.trial_rules = replace(self.trial_rules, interleaved=self.own_agent)
        if self.judge:
            self.trial_rules = replace(self.trial_rules, before=("judge",), after=("judge",))

    @property
    def calls_per_rollout(self) -> int:
        return self.answers_per_rollout + (self.judge.panel.samples if self.judge else 0)

    def _open_agent(self, functions: Functions) -> None:
        options, program = self.options, None
        if self.needs_agent and not (self.own_agent or options.route):
            raise InputError(NO_AGENT)
        if self.own_agent:
            self._program = AgentProgram(options, functions, self._processes, self._settings)
            program = self._program.program
        stored = options.agent_source
        file = options.agent_file if stored else file_of(program)
        if not (stored and options.occasion):  # a mission's agent may edit its own code
            source = source_digest(program, options.agent or "", options.agent_version, stored, file)
            source += node_source(self._settings.environ, "agent")
            self.options = options = replace(options, agent_source=source, agent_file=file)
        if options.route:
            self._agent: ModelAgent | OwnAgent = ModelAgent(options, options.route)
        elif self._program:
            self._agent = OwnAgent(options, self._program, self._processes.cwd)
            self._sightings = self._agent.sightings

    @property
    def reads_context(self) -> bool:
        return not self._sightings or self._sightings.reads_context

    def unseen_prompts(self) -> list[str]:
        return self._sightings.unseen() if self._sightings else []

    def why_unseen(self, after: int | None = None) -> str | None:
        unseen = self._sightings and self._sightings.unseen(after)
        return self._sightings.describe(unseen) if self._sightings and unseen else None

    def observe(self, outcomes: Sequence[Outcome]) -> None:
        for outcome in outcomes:
            if self._sightings and not outcome.error:
                self._sightings.note(outcome.reached)

    def charge_loading(self, models: Models) -> None:
        if self._program:
            self._program.startup.bill.settle(models.ledger.accounts)

    def _open(self, functions: Functions) -> None:
        """Set up the scorer."""

    def _assisted(self, bundle: Bundle, text: str, ask: Callable[[str], Answer]) -> Answer:
        """Answer with the bundle's tools, which read `text`. `ask` takes a tool's note."""
        answers: list[Answer] = []

        def asking(note: str) -> str:
            if not (answers and answers[-1].crash):
                answers.append(ask(note))
            return answers[-1].output

        found = assisted(shared_sandbox(), bundle, text, asking)
        last = answers[-1] if answers else Answer(found.output)
        return replace(last, trace="\n".join([*found.log, last.trace]).strip())

    def _count_rollout(self, bundle: Bundle, case: Case, models: Models) -> None:
        """Charge one rollout for an attempt that may take any number of calls, or none."""
        occasion = filter(None, [self.options.reuse_key(case) if self.own_agent else ""])
        key, charge = digest("attempt", self.epoch, bundle.digest, case.id, *occasion), Charge(rollouts=1)
        models.ledger.call(Call(key, "rollout", bool, charge, lambda seconds: (True, charge), 1.0))

    def _unreached(self, error: CallError) -> Outcome:
        failure = f"The agent {error}" if self.own_agent else f"The provider failed: {error}"
        return Outcome(None, feedback=failure, error=True, refused=error.refused)

    def close(self) -> None:
        self._processes.close()
        if self._program:
            self._program.gateway.close()


def without_programs(bundle: Bundle, *added: Component) -> Bundle:
    """Return what the agent is shown.

    So where a new tool has nothing to say, its remembered answer stands.
    """
    return Bundle((*(c for c in bundle.components if c.kind != "program"), *added))

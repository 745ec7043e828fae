"""A goal as a scenario: the agent tries again and again, with its notes, until a verifier passes."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from autoctx.core.case import KEPT_TOKENS, Attempt, Case, Outcome
from autoctx.core.errors import CallError
from autoctx.core.text import cut, fenced_code
from autoctx.ledger.models import Models
from autoctx.scenarios.agent import AgentScenario
from autoctx.scenarios.agent_options import Functions
from autoctx.scenarios.base import NO_TRIAL, ONE_ATTEMPT
from autoctx.scenarios.judge.judge import Verified, Verifier
from autoctx_runtime.bundle import Bundle, Component, Delta
from autoctx_runtime.text import digest

INSTRUCTIONS = (
    "Reach your goal. A verifier checks after each attempt. The next attempt starts afresh, "
    "with only your latest replies and what the verifier said of them."
)
AS_WRITTEN = " The verifier gets your reply as it is, so give the work alone, with no fence or comment."
"""For a model, whose reply is all that it can do."""
KEPT_NOTES = 5
NOTE_TOKENS = 400


def carry_forward(
    parent: Bundle, attempts: Sequence[Attempt], learn: Sequence[Case], rng: random.Random
) -> list[Delta]:
    """Propose a note on the last attempt, and retire the oldest.

    A note that a person added to the playbook has no number, and stays.
    """
    numbered = [
        (int(m[1]), note) for note in parent.of("note") if (m := re.match(r"Attempt (\d+)\.", note.text))
    ]
    outcome, number = attempts[-1].outcome, 1 + max((n for n, _ in numbered), default=0)
    said = f" You said: {cut(outcome.output, NOTE_TOKENS)}" if outcome.output else ""
    note = Component("note", f"Attempt {number}.{said}\n{cut(outcome.feedback, NOTE_TOKENS // 2)}")
    return [*(Delta(retire=old.id) for _, old in numbered[: 1 - KEPT_NOTES]), Delta(add=note)]


class Mission(AgentScenario):
    single, trial_rules = True, NO_TRIAL
    search_rules = replace(
        ONE_ATTEMPT,
        edits="notes",
        improvers={"notes": carry_forward},
        keeps_ties=True,
        threshold=1.0,
        at_threshold="verified",
    )

    def _open(self, functions: Functions) -> None:
        self.description = self.options.prompt or ""
        self._verifier = Verifier(
            self.options.verify_cmd or "", self._processes, self.options.program_timeout
        )

    @property
    def epoch(self) -> str:
        return digest(self.options.agent, self.options.verify_cmd, self.options.occasion)

    def baseline(self) -> Bundle:
        return Bundle((Component("instructions", INSTRUCTIONS + (AS_WRITTEN if self.options.route else "")),))

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        """Make an attempt.

        It changes the world, so it is remembered for this mission alone, and never made twice. An agent that
        crashed may still have done the work, so the verifier looks then too.
        """
        occasion = digest(self.options.occasion, bundle.digest)
        try:
            answer = self._agent.answer(bundle, case, models, occasion=occasion)
        except CallError as error:
            return self._unreached(error)
        try:
            work, verified = self._verify(case, answer.output, models, occasion)
        except CallError as error:
            return Outcome(None, cut(answer.output, KEPT_TOKENS), f"The verifier {error}", error=True)
        feedback = (f"The agent {answer.crash}. " if answer.crash else "") + verified.feedback
        return Outcome(float(verified.passed), cut(work, KEPT_TOKENS), feedback, trace=answer.trace)

    def _verify(self, case: Case, reply: str, models: Models, occasion: str) -> tuple[str, Verified]:
        """Return the work, and what the verifier says of it.

        A model may fence its code whatever it is told, but the work may also be a text that holds code. So
        the whole reply goes first, and the model hears of both failures.
        """
        whole = self._verifier.check(case.input, reply, models.ledger, occasion)
        if whole.passed or not self.options.route or not (code := fenced_code(reply)):
            return reply, whole
        block = self._verifier.check(case.input, code, models.ledger, occasion)
        if block.passed:
            return code, block
        if block == whole:
            return reply, whole
        as_code, as_text = (cut(one.said, NOTE_TOKENS // 5) for one in (block, whole))
        return reply, Verified(False, f"Of the fenced code alone: {as_code}\nOf the whole reply: {as_text}")

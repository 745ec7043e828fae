"""Scores an answer: by any verifier, and then by a built-in scorer, the user's or the judge."""

from autoctx.core.case import KEPT_TOKENS, Case, Outcome
from autoctx.core.errors import CallError, InputError
from autoctx.core.hashing import digest
from autoctx.core.text import cut
from autoctx.executors.processes import Processes
from autoctx.ledger.models import Models
from autoctx.scenarios.data import custom_scorer
from autoctx.scenarios.data.options import JUDGE, DataOptions, Functions
from autoctx.scenarios.data.program import open_program, source_digest
from autoctx.scenarios.data.scorers import BUILT_IN, Grade
from autoctx.scenarios.judge.grading import Judge
from autoctx.scenarios.judge.verifier import Verifier


class Scoring:
    def __init__(self, options: DataOptions, functions: Functions, processes: Processes, task: str) -> None:
        self._options, self._program = options, None
        self.judge = Judge(options.panel, options.rubric, task) if options.panel and options.rubric else None
        if options.scorer not in (*BUILT_IN, JUDGE):
            try:
                self._program = open_program(options.scorer, functions.scorer, processes, "scorer")
            except InputError as error:
                known = ", ".join([*BUILT_IN, JUDGE])
                raise InputError(f"{error} (The built-in scorers are {known}.)") from error
        command, version = options.verify_cmd, options.agent_version
        self._verifier = Verifier(command, processes, options.program_timeout) if command else None
        self.source = source_digest(self._program, options.scorer, version, options.scorer_source)
        self._scorer_identity = digest(options.scorer, self.source, version)
        others = [part.identity for part in (self.judge, self._verifier) if part]
        self.identity = digest(self._scorer_identity, others) if others else self._scorer_identity

    def outcome(self, case: Case, output: str, models: Models, trace: str = "") -> Outcome:
        """No opinion is paid for, or heard, once the verifier has failed an output."""
        options, who = self._options, "verifier"
        try:
            occasion = options.agent_version + options.occasion
            verified = self._verifier and self._verifier.check(case.input, output, models.ledger, occasion)
            if verified and not verified.passed:
                return Outcome(0.0, output, verified.feedback, trace=trace)
            who = "judge" if self.judge else "scorer"
            grade = self._grade(case, output, models)
        except CallError as error:
            return Outcome(None, output, f"The {who} {error}", trace=trace, error=True)
        return Outcome(grade.score, output, cut(grade.feedback, KEPT_TOKENS), grade.dimensions, trace)

    def _grade(self, case: Case, output: str, models: Models) -> Grade:
        if self.judge:
            return self.judge.opinion(case, output, models).grade()
        if self._program is None:
            return BUILT_IN[self._options.scorer](output, case.expected or "")
        seconds = self._options.program_timeout
        return custom_scorer.grade(self._program, self._scorer_identity, case, output, models.ledger, seconds)

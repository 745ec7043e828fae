"""Rows as a scenario: the agent answers one, and it is scored.

Any verifier goes first, and then a built-in scorer, the user's own or the judge. The user's may cost money or
fail, so it goes through the ledger.
"""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from statistics import fmean

from autoctx.core.case import KEPT_TOKENS, Attempt, Case, ModelCall, Outcome, tool_calls
from autoctx.core.errors import CallError
from autoctx.core.examples import redacted_attempt
from autoctx.core.model import Charge
from autoctx.core.text import brief, cut, storable
from autoctx.executors.process import Processes
from autoctx.executors.programs import (
    Program,
    maybe_json,
    node_source,
    open_program,
    source_digest,
    stated_usd,
)
from autoctx.executors.sandbox import with_note
from autoctx.executors.user_code import Command
from autoctx.ledger.accounts import Estimate
from autoctx.ledger.ledger import Call, PaidError
from autoctx.ledger.models import Models
from autoctx.providers.client import check_attachments
from autoctx.scenarios.agent import AgentScenario, without_programs
from autoctx.scenarios.agent_options import JUDGE, Answer, DataOptions, Functions
from autoctx.scenarios.agent_program import as_text
from autoctx.scenarios.base import SearchRules, checked_score, local_answer
from autoctx.scenarios.data import answers, scorers
from autoctx.scenarios.data.rows import derive_prompt
from autoctx.scenarios.data.scorers import BUILT_IN, VERSION, Grade
from autoctx.scenarios.judge.judge import Judge, Verified, Verifier
from autoctx_runtime.bundle import Bundle, Component, prompt_component
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest, hashes_in, normalise, without_paths

ROUNDING = 1e-6
NAMED = ("score", "scores", "dimensions")
"""The fields of a scorer's reply that may hold named scores."""
FEEDBACK = ("feedback", "reason", "reasoning", "explanation", "comment")
RESERVED = (*NAMED, *FEEDBACK, "usd")
TWO_SCORES = re.compile(r"\A\s*[\d.]+ +(?:/|(?:out )?of) *\d|\S\s*\n\s*[\d.]+\s*\Z")
"""As in `1 out of 5`, or a count and then the score on the last line. The first number is then no score."""


class CustomScorer:
    def __init__(self, program: Program, identity: str, options: DataOptions) -> None:
        self._program, self._identity, self._options = program, identity, options
        self._stated = Estimate()

    def grade(self, case: Case, answer: Answer, models: Models) -> Grade:
        arguments: dict[str, object] = {
            "output": answer.output,
            "expected": case.expected,
            "input": case.input,
        }
        program = self._program
        if not isinstance(program, Command) and any(p.name == "trace" for p in program.parameters):
            arguments["trace"] = {"text": answer.trace, "calls": [*map(asdict, answer.calls)]}
        elif isinstance(program, Command) and answer.trace:
            arguments |= {"trace": answer.trace, "tool_calls": [*map(asdict, tool_calls(answer.calls))]}
        key = digest("score", self._identity, arguments, *filter(None, [self._options.reuse_key(case)]))
        arguments["input"] = as_text(self._options.columns.layout, case.input, models.settings)
        text = json.dumps(arguments)

        def send(seconds: float) -> tuple[Grade, Charge]:
            try:
                fields = _fields(
                    program(text, seconds) if isinstance(program, Command) else program(arguments, seconds)
                )
            except CallError as error:
                raise CallError(str(error), retry=True, billed=error.billed, wait=error.wait) from error
            charge = Charge(calls=1, usd=stated_usd(fields) or 0.0)
            self._stated.note(len(text), charge.usd)
            try:
                return _grade(fields), charge
            except CallError as error:
                raise PaidError(str(error), charge) from error

        reserve = Charge(calls=1, usd=self._stated.most(len(text)))
        found = models.ledger.call(Call(key, "scorer", Grade, reserve, send, self._options.program_timeout))
        if not -ROUNDING <= found.score <= 1 + ROUNDING:  # then its other scores mean something else too
            raise InputError(
                f"The scorer returned {found.score:g}, and scores are on a scale from 0 to 1. Have it "
                "rescale them: for a scale from 1 to 5, return (score - 1) / 4."
            )
        return replace(found, score=min(max(found.score, 0.0), 1.0))


def _fields(reply: object) -> dict[str, object]:
    """Read a scorer's reply.

    It is a score; a score and feedback, as a pair or text; or an object with those names, or named scores.
    """
    if isinstance(reply, str):
        reply = maybe_json(reply)
    if isinstance(reply, str) and not TWO_SCORES.search(reply):
        with suppress(ValueError):
            score, *feedback = reply.split(maxsplit=1)
            reply = [float(score), "".join(feedback).strip()]
    if isinstance(reply, list) and len(reply) == 2:
        reply = {"score": reply[0], "feedback": reply[1]}
    return reply if isinstance(reply, dict) else {"score": reply}


def _grade(reply: dict[str, object]) -> Grade:
    """Read the score and the named ones. Without a score of its own, the reply's is the mean of those."""
    score, groups = reply.get("score"), [reply.get(name) for name in NAMED]
    given = {name: value for group in groups if isinstance(group, dict) for name, value in group.items()}
    beside = {
        name: one for name, one in reply.items() if name not in RESERVED and isinstance(one, int | float)
    }
    if "score" not in reply or isinstance(score, dict):
        given |= beside | {name: one for name, one in reply.items() if one is None and name not in RESERVED}
        score = fmean(map(checked_score, given.values())) if given else None
    else:  # other numbers may be counts or times
        given |= {name: one for name, one in beside.items() if 0 <= one <= 1}
    return Grade(
        float(score) if isinstance(score, int | float) and math.isfinite(score) else checked_score(score),
        storable(str(next(filter(None, map(reply.get, FEEDBACK)), ""))),
        {storable(k): float(v) for k, v in given.items() if isinstance(v, int | float) and math.isfinite(v)},
    )


class Scoring:
    def __init__(self, options: DataOptions, functions: Functions, processes: Processes, task: str) -> None:
        self._options, program = options, None
        panel, rubric = options.panel, options.rubric
        self.judge = Judge(panel, rubric, task, options.columns.layout) if panel and rubric else None
        for route in filter(None, (panel.judge, panel.second) if panel else ()):
            check_attachments(route, options.columns.attached)
        if options.scorer not in (*BUILT_IN, JUDGE):
            try:
                program = open_program(options.scorer, functions.scorer, processes, "scorer")
            except InputError as error:
                known = ", ".join([*BUILT_IN, JUDGE])
                raise InputError(f"{error} (The built-in scorers are {known}.)") from error
        command, version = options.verify_cmd, options.agent_version
        self._verifier = Verifier(command, processes, options.program_timeout) if command else None
        self.source = source_digest(program, options.scorer, version, options.scorer_source)
        self.source += node_source(processes.environ, "scorer")
        own = digest(options.scorer, self.source, version, *[VERSION] * (options.scorer in BUILT_IN))
        texts = [options.prompt or "", *(file.text for file in options.prompts)]
        ordered = options.ordered or any(map(answers.asks_for_order, texts))
        self._ordered = ordered and options.scorer in ("json", "strict")
        own = digest(own, "ordered") if self._ordered else own
        self._custom = program and CustomScorer(program, own, options)
        others = [part.identity for part in (self.judge, self._verifier) if part]
        self.identity = digest(own, others) if others else own

    def outcome(
        self, case: Case, output: str, models: Models, trace: str = "", calls: Sequence[ModelCall] = ()
    ) -> Outcome:
        """Score an output. The judge is neither paid nor heard once the verifier has failed it."""
        who = "verifier"
        try:
            verified = self._verified(case, output, models)
            if verified and not verified.passed:
                return Outcome(0.0, output, verified.feedback, trace=trace)
            who = "judge" if self.judge else "scorer"
            grade = self._grade(case, Answer(output, trace, calls=tuple(calls)), models)
        except CallError as error:
            return Outcome(None, output, f"The {who} {error}", trace=trace, error=True, refused=error.refused)
        return Outcome(grade.score, output, cut(grade.feedback, KEPT_TOKENS), grade.dimensions, trace)

    def _verified(self, case: Case, output: str, models: Models) -> Verified | None:
        if not self._verifier:
            return None
        options = self._options
        occasion = options.agent_version + options.occasion + options.reuse_key(case)
        text = as_text(options.columns.layout, case.input, models.settings)
        return self._verifier.check(text, output, models.ledger, occasion + "".join(hashes_in(case.input)))

    def _grade(self, case: Case, answer: Answer, models: Models) -> Grade:
        output = answer.output
        if self.judge:
            return self.judge.opinion(case, output, models).grade()
        if self._custom:
            return self._custom.grade(case, answer, models)
        question = f"{answers.IN_ORDER}\n{case.input}" if self._ordered else case.input
        return BUILT_IN[self._options.scorer](output, case.expected or "", question, self._options.choices)


SHOWN, FEWEST_MISMATCHES = 3, 5
JUDGED_ROUND = 10
"""A judge's scores move in small steps, so fewer of them show a change."""


class DataScenario(AgentScenario):
    def _open(self, functions: Functions) -> None:
        self.description = self.options.prompt or derive_prompt(self.options)
        task = self.options.judged_task or self.description
        self._scoring = Scoring(self.options, functions, self._processes, task)
        self.options, self.judge = (
            replace(self.options, scorer_source=self._scoring.source),
            self._scoring.judge,
        )
        built_in = None if self.options.verify_cmd else BUILT_IN.get(self.options.scorer)
        self.scoring = built_in.description if built_in else ""
        prompted = bool(self.options.prompts or not self.own_agent)
        self.search_rules = SearchRules(
            costly=True, may_reason=prompted and bool(built_in and built_in.finds_answer)
        )
        if self.judge:
            self.search_rules = SearchRules(
                costly=True, round_size=JUDGED_ROUND, threshold=self.options.threshold
            )
        self.search_rules = replace(self.search_rules, columns=self.options.columns.inputs)

    @property
    def epoch(self) -> str:
        return digest(self._agent.identity, self._scoring.identity)

    def baseline(self) -> Bundle:
        """Return the starting bundle. A prompt is derived only for a model that has none.

        Prompts that are rewritten will be used from their files, so they are tested with no schema either.
        """
        options = self.options
        prompt = options.prompt if self.own_agent or options.prompts else self.description
        pinned = [Component("instructions", prompt)] if prompt else []
        if options.prompts:
            return Bundle((*pinned, *(prompt_component(file.name, file.text) for file in options.prompts)))
        if options.choices and options.route and options.route.constrained:
            pinned.append(Component("choices", json.dumps(options.choices, ensure_ascii=False)))
        return Bundle(tuple(pinned))

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        try:
            answer = self.answer(bundle, case, models)
        except CallError as error:
            return self._unreached(error)
        kept = cut(answer.output, KEPT_TOKENS)
        if answer.crash:
            return Outcome(0.0, kept, f"The agent {answer.crash}", error=True, cost=answer.cost)
        scored = self._scoring.outcome(case, answer.output, models, answer.trace, answer.calls)
        return replace(scored, output=kept, cost=answer.cost, reached=answer.reached)

    def answer_parts(self, case: Case) -> list[tuple[str, str]]:
        if not case.expected:
            return []
        fields = scorers.expected_fields(case.expected)
        parts = [(path, part) for path, value in fields.items() for part in ("", value)]
        return parts or [("", scorers.normal_form(case.expected))]

    def wrong_form(self, attempts: Sequence[Attempt]) -> str | None:
        """Explain failures that hold the right answer, whose form the scorer does not accept."""
        near = [a for a in attempts if not a.outcome.passed and _holds_answer(a, self.options.choices)]
        if self.judge or len(near) < max(FEWEST_MISMATCHES, len(attempts) / 2):
            return None
        pairs = [(a.case.expected or "", a.outcome.output) for a in map(redacted_attempt, near[:SHOWN])]
        shown = "".join(f"\n  expected {brief(wanted)!r}, got {brief(got, 200)!r}" for wanted, got in pairs)
        return (
            f"{len(near)} of {len(attempts)} answers hold the expected one and still fail, so their form "
            f"does not suit the scorer {self.options.scorer}:{shown}\nHave the agent give the answer alone, "
            "or choose another --scorer, such as contains or a function of your own."
        )

    def answer(self, bundle: Bundle, case: Case, models: Models) -> Answer:
        """Answer a case by the student or else the agent, or raise CallError."""
        if local := local_answer(models.settings.root, bundle, without_paths(case.input)):
            self._count_rollout(bundle, case, models)
            return Answer(local, "The student answered.")
        bundle = bundle.teacher
        if not bundle.of("program"):
            return self._agent.answer(bundle, case, models)
        self._count_rollout(bundle, case, models)
        shown = without_programs(bundle)
        return self._assisted(
            bundle,
            case.input,
            lambda note: self._agent.answer(
                shown, replace(case, input=with_note(case.input, note)), models, rollouts=0
            ),
        )


def _holds_answer(attempt: Attempt, choices: Sequence[str]) -> bool:
    expected, output = attempt.case.expected, attempt.outcome.output
    if not expected or attempt.outcome.error or normalise(attempt.case.input) in normalise(output):
        return False
    if (structure := answers.structure(expected)) is not None:
        values = [
            value for value in answers.leaves(structure).values() if isinstance(value, str | int | float)
        ]
        return bool(values) and all(normalise(str(value)) in normalise(output) for value in values)
    return scorers.contains(output, expected, choices=choices).score == 1

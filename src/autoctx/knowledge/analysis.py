"""What can be said about a draft's failures without a model."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from statistics import fmean

from autoctx.core.case import Attempt
from autoctx.core.text import brief

VALUE = re.compile(r""""[^"]*"|(?<!\w)'[^']*'|-?\d[\d.,]*""")


@dataclass(frozen=True)
class Analysis:
    patterns: list[str]
    read: list[Attempt]
    """The failures that a model is shown."""
    findings: list[str] = field(default_factory=list)
    """A model's, when one was asked."""
    searches: list[str] = field(default_factory=list)
    """Its turns in the REPL, newest first."""
    instances: dict[str, str] = field(default_factory=dict)
    """For a pattern whose values are masked, a line with one failure's own, which a person is shown."""

    @property
    def subject(self) -> str:
        return " ".join(brief(f"{a.case.input} {a.outcome.feedback}", 500) for a in self.read)

    def markdown(self) -> str:
        searched = [brief(turn, 600) for turn in reversed(self.searches)]
        sections = (
            ("Patterns", [self.instances.get(line, line) for line in self.patterns]),
            ("Searches of the traces", searched),
            ("The analyst's findings", self.findings),
        )
        return "\n".join(
            f"## {title}\n\n" + "".join(f"- {line}\n" for line in lines) for title, lines in sections if lines
        )


def failures(attempts: Sequence[Attempt]) -> list[Attempt]:
    return [a for a in attempts if a.outcome.score is not None and not a.outcome.passed]


def _symptom(attempt: Attempt, mask: str = "#") -> str:
    """Failures of one cause differ in their values, so feedback is compared without those."""
    outcome, expected = attempt.outcome, attempt.case.expected or ""
    if outcome.error:
        return brief(VALUE.sub(mask, outcome.feedback))
    if outcome.feedback and not (expected and expected in outcome.feedback):
        return brief(VALUE.sub(mask, outcome.feedback), 120)
    answered = brief(outcome.output, 50) or "no answer"
    return f"{answered}, where {brief(expected, 50)} was expected" if expected else answered


def analyse(attempts: Sequence[Attempt], read: int, rng: random.Random) -> Analysis:
    """Groups the failures by symptom, and picks some of each group to be read."""
    failed = failures(attempts)
    groups: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in rng.sample(failed, len(failed)):
        groups[_symptom(attempt)].append(attempt)
    sizes = Counter({symptom: len(group) for symptom, group in groups.items()})
    patterns = [f"{len(failed)} of {len(attempts)} attempts fell short."]
    instances = {}
    for symptom, times in sizes.most_common(6):
        patterns.append(f"{times} x {symptom}")
        if _symptom(first := groups[symptom][0], r"\g<0>") != symptom:
            instances[patterns[-1]] = f"{times} x like this: {brief(first.outcome.feedback, 120)}"

    dimensions: dict[str, list[float]] = defaultdict(list)
    for attempt in attempts:
        for name, score in attempt.outcome.dimensions.items():
            dimensions[name].append(score)
    if weakest := sorted((fmean(scores), name) for name, scores in dimensions.items())[:3]:
        patterns.append("Weakest: " + ", ".join(f"{brief(name, 30)} {score:.2f}" for score, name in weakest))

    rounds = zip_longest(*(groups[symptom] for symptom, _ in sizes.most_common()))
    spread = sorted((a for a in chain.from_iterable(rounds) if a), key=lambda a: not a.case.must_pass)
    return Analysis(patterns, spread[:read], instances=instances)

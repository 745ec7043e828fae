"""The guards for CI: is a score under a floor, and is a contender clearly worse than the first?

A guard passes only what it has checked. Where missing scores could hide a failure, it is undecided.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from autoctx.core.case import Case, Outcome
from autoctx.gates import stats
from autoctx_runtime.text import count

State = Literal["passed", "undecided", "failed"]
STATES: tuple[State, ...] = ("passed", "undecided", "failed")
NO_WORSE = "not clearly worse"
ROUNDING = 1e-9
LEVEL = 0.04
"""Graded scores use all of an exact test's level. This one keeps a count of false alarms under 5%."""


@dataclass(frozen=True)
class Guard:
    state: State
    why: str
    blamed: frozenset[int] = frozenset()
    """The places of the cases that kept it from passing."""
    findings: dict[str, str] = field(default_factory=dict)
    """A few words on each later contender."""


def _joined(parts: Sequence[Guard]) -> Guard:
    """Return the worst of several checks, with the reasons of all that did not pass."""
    state = max((part.state for part in parts), key=STATES.index)
    told = [part for part in parts if state == "passed" or part.state != "passed"]
    told.sort(key=lambda part: part.state != state)
    blamed = frozenset(place for part in told if part.state == state for place in part.blamed)
    return Guard(state, " ".join(part.why for part in told), blamed)


def _unscored(outcomes: Sequence[Outcome]) -> frozenset[int]:
    return frozenset(place for place, outcome in enumerate(outcomes) if outcome.score is None)


def _must_pass(cases: Sequence[Case], outcomes: Sequence[Outcome], name: str) -> list[Guard]:
    missed = frozenset(i for i, case in enumerate(cases) if case.must_pass and not outcomes[i].passed)
    if failed := missed - _unscored(outcomes):
        return [Guard("failed", f"{name} fails {count(len(failed), 'must-pass row')}.", failed)]
    if missed:
        return [Guard("undecided", f"{name} has no score on {count(len(missed), 'must-pass row')}.", missed)]
    return []


def at_least(floor: float, cases: Sequence[Case], outcomes: Sequence[Outcome]) -> Guard:
    """Check that the score is not under `floor`, however the unscored cases would have gone."""
    score, lost = fmean(stats.unit_scores(cases, outcomes)), _unscored(outcomes)
    lowest = fmean(stats.unit_scores(cases, stats.filled(outcomes, 0.0)))
    if score < floor - ROUNDING:
        wrong = frozenset(place for place, outcome in enumerate(outcomes) if not outcome.passed) - lost
        found = Guard("failed", f"The score {_under(score, floor)} is under {floor:g}.", wrong)
    elif lowest < floor - ROUNDING:
        why = f"With {count(len(lost), 'unscored case')}, the score could be {_under(lowest, floor)}"
        found = Guard("undecided", f"{why}, which is under {floor:g}.", lost)
    else:
        found = Guard("passed", f"The score {score:.3f} is not under {floor:g}.")
    return _joined([found, *_must_pass(cases, outcomes, "The agent")])


def _under(score: float, floor: float) -> str:
    """Write a score with enough digits that it does not look like the floor."""
    return next(text for digits in range(3, 12) if float(text := f"{score:.{digits}f}") < floor)


def fewest_cases(later: int) -> int:
    """Return the fewest cases on which one of so many later contenders could be clearly worse."""
    return math.ceil(math.log2(later / LEVEL))


def no_worse(
    names: Sequence[str], cases: Sequence[Case], outcomes: Sequence[Sequence[Outcome]], unplayed: int = 0
) -> Guard:
    """Check each later contender against the first.

    They share the level by Bonferroni's rule, so more of them bring no more false alarms.
    """
    level, parts, findings = LEVEL / (len(names) - 1), [], {}
    for name, made in zip(names[1:], outcomes[1:], strict=True):
        test = _against(names[0], name, cases, outcomes[0], made, level)
        own = [test, *_must_pass(cases, made, name)]
        state = "undecided" if unplayed and _joined(own).state == "passed" else _joined(own).state
        failure = "worse" if test.state == "failed" else "fails a must-pass row"
        findings[name] = {"passed": NO_WORSE, "undecided": "undecided", "failed": failure}[state]
        parts += own
    if unplayed:
        why = f"It was cut short after {len(cases):,} of {count(len(cases) + unplayed, 'case')}."
        parts.append(Guard("undecided", why))
    found = _joined(parts)
    return Guard(found.state, found.why, found.blamed, findings)


def _against(
    first: str,
    later: str,
    cases: Sequence[Case],
    theirs: Sequence[Outcome],
    own: Sequence[Outcome],
    level: float,
) -> Guard:
    def is_clear(leads: Sequence[float]) -> bool:
        return sum(leads) > 0 and stats.chance_of_lead(leads) <= level

    leads, lost = stats.differences(cases, theirs, own), _unscored(theirs) | _unscored(own)
    behind = sum(lead > ROUNDING for lead in leads)
    tally = f"worse on {behind:,}, better on {sum(lead < -ROUNDING for lead in leads):,}, of {len(leads):,}"
    if len(leads) < len(cases) - len(lost):
        only_twins = all(case.has_twins for case in cases if case.group)
        alike = "are nearly the same" if only_twins else "share a group or are nearly the same"
        tally += f"; of the {len(cases):,} rows, those that {alike} count as one"
    if is_clear(leads):
        worse = {i for i in range(len(cases)) if (theirs[i].score or 0) > (own[i].score or 0) + ROUNDING}
        why = f"{later} is clearly worse than {first}, by {fmean(leads):.3f} ({tally})."
        return Guard("failed", why, frozenset(worse) - lost)
    if lost and is_clear(stats.differences(cases, stats.filled(theirs, 1.0), stats.filled(own, 0.0))):
        why = f"{count(len(lost), 'unscored case')} could hide that {later} is worse than {first}."
        return Guard("undecided", why, lost)
    if not any(outcome.score for outcome in (*theirs, *own)):
        return Guard("undecided", f"{first} and {later} score 0 on every case, so no loss could show.")
    return Guard("passed", f"{later} is not clearly worse than {first} ({tally}).")

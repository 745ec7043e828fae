"""Proposers that need no model. Each is a seeded function from the evidence to a small edit."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from autoctx.core.bundle import ADVICE, Bundle, Component, Delta, loading_component, strategy_component
from autoctx.core.case import Attempt, Case
from autoctx.core.loading import RANKINGS
from autoctx.core.strategy import StrategySpace
from autoctx.knowledge.analysis import failures
from autoctx.knowledge.growth import Policy, standing_tokens

MODEL, ARCHITECT, PRECEDENTS = "model", "architect", "precedents"
DUTIES = PERSON, PRUNE, MEMORY = "person", "prune", "memory"
MOST_PER_EDIT = 10
MOST_PRECEDENTS = 1000
SHOWN = (2, 4, 8, 16)


@dataclass(frozen=True)
class Material:
    parent: Bundle
    attempts: Sequence[Attempt]
    learn: Sequence[Case]
    space: StrategySpace | None
    policy: Policy
    lost: int = 0
    """How often this proposer has."""


Proposer = Callable[[Material, random.Random], list[Delta]]


def _example(case: Case, answer: str | None) -> list[Component]:
    return [Component("example", case.input, answer)] if answer else []


def corrections(material: Material, rng: random.Random) -> list[Delta]:
    """Examples from the cases that the parent got wrong, must-pass cases first."""
    failed = [attempt.case for attempt in failures(material.attempts)]
    urgent = [example for case in failed if case.must_pass for example in _example(case, case.expected)]
    return _add_examples(
        material, urgent or [e for case in failed for e in _example(case, case.expected)], rng
    )


def _known_answers(material: Material, cases: Sequence[Case]) -> list[Component]:
    """Where the data has no answers, the agent's own best ones stand in."""
    offered = [example for case in cases for example in _example(case, case.expected)]
    scored = [(a.outcome.score, a) for a in material.attempts if a.outcome.score]
    best = max((score for score, _ in scored), default=0)
    return offered or [e for score, a in scored if score == best for e in _example(a.case, a.outcome.output)]


def coverage(material: Material, rng: random.Random) -> list[Delta]:
    """Typical examples."""
    sample = rng.sample(material.learn, min(len(material.learn), 500))
    return _add_examples(material, _known_answers(material, sample), rng)


def precedents(material: Material, rng: random.Random) -> list[Delta]:
    """Every known answer, to be shown by query. Must-pass rows stay out, so that their check is fair."""
    parent, held = material.parent, {precedent.text for precedent in material.parent.of("precedent")}
    held |= {case.input for case in material.learn if case.must_pass}
    known = _known_answers(material, material.learn)
    new = [e for e in known if e.text not in held and e.tokens <= material.policy.token_cap // 2]
    new = rng.sample(new, min(len(new), max(0, MOST_PRECEDENTS - len(parent.of("precedent")))))
    if not new:
        return []
    loading = material.policy.loading(parent)
    if not loading.precedents:
        number, ranking = (rng.choice(SHOWN), rng.choice(RANKINGS)) if material.lost else (4, loading.ranking)
        loading = replace(loading, precedents=number, ranking=ranking)
    new.sort(key=lambda example: example.id)  # so that the same rows make the same bundle
    return [Delta(add=loading_component(loading)), *(Delta(add=replace(e, kind="precedent")) for e in new)]


def retune(material: Material, rng: random.Random) -> list[Delta]:
    """Shows more or fewer precedents, or ranks them another way."""
    loading = material.policy.loading(material.parent)
    if not loading.precedents:
        return []
    numbers = [n for n in (loading.precedents // 2, loading.precedents * 2) if SHOWN[0] <= n <= SHOWN[-1]]
    others = [replace(loading, precedents=number) for number in numbers]
    others += [replace(loading, ranking=ranking) for ranking in RANKINGS if ranking != loading.ranking]
    return [Delta(add=loading_component(rng.choice(others)))]


def _add_examples(material: Material, offered: list[Component], rng: random.Random) -> list[Delta]:
    """Favours answers that have few examples. At a limit, examples of the commonest answers make room."""
    held, cap = material.parent.of("example"), material.policy.token_cap
    shown = {example.text for example in held}
    offered = [e for e in offered if e.text not in shown and e.tokens <= cap // 2]
    rng.shuffle(offered)
    answers = Counter(example.answer for example in held)
    room = cap - standing_tokens(material.parent, cap)
    slots = len(material.learn) // 2 - len(held)  # the other half is needed to score them on
    unit_of = {case.input: case.unit for case in material.learn}
    units, most_units = {unit_of.get(text) for text in shown}, len(set(unit_of.values())) // 2
    deltas: list[Delta] = []
    for _ in range(max(1, min(MOST_PER_EDIT, len(material.learn) // 6))):
        if len(units) >= most_units and most_units < len(material.learn) // 2:
            offered = [e for e in offered if unit_of[e.text] in units]  # an example rules out its whole group
        if not offered:
            break
        example = min(offered, key=lambda e: answers[e.answer])
        offered.remove(example)
        if room + sum(e.tokens for e in held) < example.tokens or slots + len(held) < 1:
            continue
        while room < example.tokens or slots < 1:
            old = max(rng.sample(held, len(held)), key=lambda e: answers[e.answer])
            held.remove(old)
            answers[old.answer] -= 1
            room, slots = room + old.tokens, slots + 1
            deltas.append(Delta(retire=old.id))
        answers[example.answer] += 1
        units.add(unit_of[example.text])
        room, slots = room - example.tokens, slots - 1
        deltas.append(Delta(add=example))
    return deltas


def trim(material: Material, rng: random.Random) -> list[Delta]:
    """Drops one piece of advice, so that one kept by luck can still be found out."""
    advice = material.parent.of(*ADVICE)
    return [Delta(retire=rng.choice(advice).id)] if advice else []


def nudge(material: Material, rng: random.Random) -> list[Delta]:
    """Moves every number a little."""
    return _mutate(
        material, lambda strategy: {name: rng.gauss(value, 0.2) for name, value in strategy.items()}
    )


def leap(material: Material, rng: random.Random) -> list[Delta]:
    """Draws one or two numbers afresh."""

    def redraw(strategy: dict[str, float]) -> dict[str, float]:
        names = rng.sample(sorted(strategy), min(len(strategy), rng.randint(1, 2)))
        return strategy | {name: rng.uniform(-0.1, 1.1) for name in names}  # the ends are often best

    return _mutate(material, redraw)


def _mutate(material: Material, change: Callable[[dict[str, float]], dict[str, float]]) -> list[Delta]:
    if material.space is None:
        return []
    current = material.space.defaults() | (material.parent.strategy or {})
    for _ in range(100):
        values = {name: round(min(1.0, max(0.0, value)), 2) for name, value in change(current).items()}
        try:
            strategy = material.space.complete(values)
        except ValueError:
            continue
        if max(abs(strategy[name] - current[name]) for name in strategy) >= 0.15:  # less would drown in noise
            return [Delta(add=strategy_component(strategy))]
    return []


FOR_CONTEXT: dict[str, Proposer] = {"coverage": coverage, "corrections": corrections, "trim": trim}
BY_QUERY: dict[str, Proposer] = {PRECEDENTS: precedents, "retune": retune}
FOR_STRATEGY: dict[str, Proposer] = {"leap": leap, "nudge": nudge}

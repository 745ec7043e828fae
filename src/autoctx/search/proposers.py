"""What needs no model: grouping a draft's failures, and proposing a small edit.

Each proposer is a seeded function from the evidence to deltas. When a playbook outgrows what every query can
be shown, its entries start loading by query.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain, zip_longest
from statistics import fmean

from autoctx.core import known
from autoctx.core.case import Attempt, Case
from autoctx.core.examples import (
    example_of,
    example_text,
    public_identifiers,
    redact_all,
    rows_giving,
    shortened,
)
from autoctx.core.options import Examples
from autoctx.core.settings import Settings
from autoctx.core.strategy import StrategySpace
from autoctx.core.text import brief
from autoctx_runtime.bundle import (
    ADVICE,
    ENTRIES,
    RANKINGS,
    WORKED,
    Bundle,
    Component,
    Delta,
    Kind,
    Loading,
    loading_component,
    strategy_component,
)
from autoctx_runtime.text import mark_of, tokens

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
    def shared(self) -> list[str]:
        """The patterns less those of one failure, which add nothing for a role that reads the failures."""
        return [line for line in self.patterns if not line.startswith("1 x ")]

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


def failures(attempts: Sequence[Attempt], wins_above: float | None = None) -> list[Attempt]:
    return [attempt for attempt in attempts if attempt.outcome.fell_short(wins_above)]


def _symptom(attempt: Attempt, mask: str = "#") -> str:
    """Describe a failure without its values, in which failures of one cause differ."""
    outcome, expected = attempt.outcome, attempt.case.expected or ""
    if outcome.error:
        return brief(VALUE.sub(mask, outcome.feedback))
    if outcome.feedback and not (expected and expected in outcome.feedback):
        return brief(VALUE.sub(mask, outcome.feedback), 120)
    answered = brief(outcome.output, 50) or "no answer"
    return f"{answered}, where {brief(expected, 50)} was expected" if expected else answered


def analyse(
    attempts: Sequence[Attempt],
    read: int,
    rng: random.Random,
    stale: Collection[str] = (),
    wins_above: float | None = None,
) -> Analysis:
    """Group the failures by symptom, and pick some of each group to be read. The `stale` ones go last.

    Where every match was won, the narrowest wins are read, since they have the most left to gain.
    """
    failed = failures(attempts, wins_above)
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
    if weakest := sorted((fmean(scores), name) for name, scores in dimensions.items() if min(scores) < 1)[:3]:
        patterns.append("Weakest: " + ", ".join(f"{brief(name, 30)} {score:.2f}" for score, name in weakest))

    rounds = zip_longest(*(groups[symptom] for symptom, _ in sizes.most_common()))
    spread = sorted(
        (a for a in chain.from_iterable(rounds) if a),
        key=lambda a: (not a.case.must_pass, a.case.id in stale),
    )
    spread = spread or sorted(failures(attempts), key=lambda a: a.outcome.score or 0.0)
    return Analysis(patterns, spread[:read], instances=instances)


@dataclass(frozen=True)
class Policy:
    token_cap: int
    by_query: bool = True
    embeddings: str = ""

    @classmethod
    def of(cls, settings: Settings) -> "Policy":
        embeddings = settings.get(known.EMBEDDING_MODEL)
        if embeddings:
            from autoctx_runtime.ranking import pinned

            embeddings = pinned(embeddings)
        return cls(settings.get(known.CONTEXT_TOKENS), settings.get(known.LOAD_BY_QUERY), embeddings)

    def loading(self, bundle: Bundle) -> Loading:
        """Return the bundle's own loading rule, under today's settings."""
        return replace(bundle.loading or Loading(0), tokens=self.token_cap, embeddings=self.embeddings)


def standing_tokens(bundle: Bundle, cap: int) -> int:
    """Count what goes against the cap whatever the query.

    Entries that load by query are allowed half of it.
    """
    indexed = bundle.loading and bundle.loading.indexed
    entries = cap // 2 if indexed else sum(entry.tokens for entry in bundle.of(*ENTRIES))
    return entries + sum(component.tokens for component in bundle.of("example", "strategy"))


QUOTABLE: dict[Examples, tuple[Kind, ...]] = {
    "auto": WORKED,
    "none": (),
    "fixed": ("example",),
    "retrieved": ("precedent",),
}


def without_rows(bundle: Bundle, *kinds: Kind) -> Bundle:
    """Remove these kinds of example, and a loading rule that was only for precedents."""
    left = bundle.without(*bundle.of(*kinds))
    if "precedent" not in kinds or not (left.loading and left.loading.precedents):
        return left
    if left.loading.indexed:
        return left.apply([Delta(add=loading_component(replace(left.loading, precedents=0)))])
    return left.without(*left.of("loading"))


def making_room(parent: Bundle, deltas: list[Delta], cap: int) -> list[Delta]:
    """Retire as many examples as new advice needs room for. Its round shows which was worth more."""
    if not any(delta.add and delta.add.kind in ADVICE for delta in deltas):
        return []
    child = parent.apply(deltas)
    over, retired = standing_tokens(child, cap) - cap, []
    for example in reversed(child.of("example")):
        if over > 0:
            over -= example.tokens
            retired.append(Delta(retire=example.id))
    return retired


def _routed(entry: Component) -> bool:
    return entry.kind not in ADVICE or bool(entry.files or entry.events)


def indexing(
    parent: Bundle, deltas: list[Delta], policy: Policy, credited: Collection[str] = ()
) -> list[Delta]:
    """Return the delta that turns loading by query on, if this edit needs it."""
    adds_entries = any(delta.add and delta.add.kind in ENTRIES for delta in deltas)
    if (
        not (policy.by_query and adds_entries)
        or parent.of("strategy", "source")
        or (parent.loading and parent.loading.indexed)
    ):
        return []
    child = parent.apply(deltas)
    if child.loading and child.loading.indexed:
        return []
    overflows = standing_tokens(child, policy.token_cap) > policy.token_cap
    if not (overflows or any(map(_routed, child.of(*ENTRIES)))):
        return []
    # Advice such as "answer in French" shares no word with a query, so what was always shown still is.
    general = [entry for entry in (parent if overflows else child).of(*ENTRIES) if not _routed(entry)]
    room, always = policy.token_cap // 2, []
    for entry in sorted(general, key=lambda entry: entry.id not in credited):
        if entry.tokens <= room:
            room -= entry.tokens
            always.append(entry.id)
    return [Delta(add=loading_component(replace(policy.loading(child), indexed=True, always=tuple(always))))]


PRECEDENTS = "precedents"
MOST_PER_EDIT = 10
MOST_PRECEDENTS, MOST_LABELS = 1000, 3000
"""Beyond the first, a precedent is added only for a label that has none."""
PRECEDENT_TOKENS = 3_000_000
"""In all, which only long inputs reach."""
SHOWN = (2, 4, 8, 16)


@dataclass(frozen=True)
class ProposalInput:
    parent: Bundle
    attempts: Sequence[Attempt]
    learn: Sequence[Case]
    space: StrategySpace | None
    policy: Policy
    lost: int = 0
    """How often this proposer has."""


ProposerFunction = Callable[[ProposalInput, random.Random], list[Delta]]


def _examples(given: ProposalInput, answered: Iterable[tuple[Case, str | None]]) -> list[Component]:
    """Make examples without their identifiers, so that rows that differ only in those give one."""
    public = public_identifiers(given.parent, given.learn)
    return list(dict.fromkeys(filter(None, (example_of(case, answer, public) for case, answer in answered))))


def corrections(given: ProposalInput, rng: random.Random) -> list[Delta]:
    """Propose examples from the cases that the parent got wrong, must-pass cases first."""
    failed = [attempt.case for attempt in failures(given.attempts)]
    urgent = _examples(given, ((case, case.expected) for case in failed if case.must_pass))
    return _add_examples(given, urgent or _examples(given, ((c, c.expected) for c in failed)), rng)


def _known_answers(given: ProposalInput, cases: Sequence[Case]) -> list[Component]:
    """Return examples. Where the data has no answers, the agent's own best ones stand in."""
    offered = _examples(given, ((case, case.expected) for case in cases))
    scored = [(a.outcome.score, a) for a in given.attempts if a.outcome.score]
    best = max((score for score, _ in scored), default=0)
    return offered or _examples(given, ((a.case, a.outcome.output) for score, a in scored if score == best))


def coverage(given: ProposalInput, rng: random.Random) -> list[Delta]:
    """Propose typical examples."""
    sample = rng.sample(given.learn, min(len(given.learn), 500))
    return _add_examples(given, _known_answers(given, sample), rng)


def precedents(given: ProposalInput, rng: random.Random) -> list[Delta]:
    """Propose every known answer, to be shown by query.

    Must-pass rows stay out, so that their check is fair.
    """
    parent, held = given.parent, {precedent.text for precedent in given.parent.of("precedent")}
    held |= {example_text(case) for case in given.learn if case.must_pass}
    known = _known_answers(given, _enough(given.learn, rng))
    new = [e for e in known if e.text not in held and tokens(e.answer) <= given.policy.token_cap // 2]
    new = _covering(
        rng.sample(new, len(new)), parent.of("precedent"), Counter(c.expected or "" for c in given.learn)
    )
    if not new:
        return []
    loading = given.policy.loading(parent)
    if not loading.precedents:
        number, ranking = (rng.choice(SHOWN), rng.choice(RANKINGS)) if given.lost else (4, loading.ranking)
        loading = replace(loading, precedents=number, ranking=ranking)
    new.sort(key=lambda example: example.id)  # so that the same rows make the same bundle
    return [Delta(add=loading_component(loading)), *(Delta(add=replace(e, kind="precedent")) for e in new)]


def _enough(learn: Sequence[Case], rng: random.Random) -> Sequence[Case]:
    """Sample a large file, with a row of each label, since looking for identifiers takes a while."""
    if len(learn) <= MOST_LABELS:
        return learn
    by_label = {case.expected: case for case in learn if not case.must_pass}
    return [
        *rng.sample(learn, MOST_LABELS),
        *(by_label.values() if 1.5 * len(by_label) <= len(learn) else ()),
    ]


def _covering(offered: list[Component], held: list[Component], rows: Counter[str]) -> list[Component]:
    """Choose as many as there is room for, and first one of each label that has none yet."""
    covered, are_labels = {precedent.answer for precedent in held}, rows.total() >= 1.5 * len(rows)
    firsts = {e.answer: e for e in reversed(offered) if are_labels and e.answer not in covered}
    needed = sorted(firsts.values(), key=lambda e: -rows[e.answer])[: max(0, MOST_LABELS - len(held))]
    chosen = list(dict.fromkeys([*needed, *offered]))[: max(len(needed), MOST_PRECEDENTS - len(held))]
    sizes = accumulate((e.tokens for e in chosen), initial=sum(precedent.tokens for precedent in held))
    return [e for e, before in zip(chosen, sizes, strict=False) if before + e.tokens <= PRECEDENT_TOKENS]


def retune(given: ProposalInput, rng: random.Random) -> list[Delta]:
    """Shows more or fewer precedents, or ranks them another way."""
    loading = given.policy.loading(given.parent)
    if not loading.precedents:
        return []
    numbers = [n for n in (loading.precedents // 2, loading.precedents * 2) if SHOWN[0] <= n <= SHOWN[-1]]
    others = [replace(loading, precedents=number) for number in numbers]
    others += [replace(loading, ranking=ranking) for ranking in RANKINGS if ranking != loading.ranking]
    return [Delta(add=loading_component(rng.choice(others)))]


def _add_examples(given: ProposalInput, offered: list[Component], rng: random.Random) -> list[Delta]:
    """Favours answers that have few examples. At a limit, examples of the commonest answers make room."""
    held, cap = given.parent.of("example"), given.policy.token_cap
    shown = {example.text for example in held}
    offered = [e if e.tokens <= cap // 2 else replace(e, text=shortened(e.text)) for e in offered]
    offered = [e for e in offered if e.text not in shown and e.tokens <= cap // 2]
    rng.shuffle(offered)
    answers = Counter(example.answer for example in held)
    room = cap - standing_tokens(given.parent, cap)
    slots = len(given.learn) // 2 - len(held)  # the other half is needed to score them on
    giving = dict(rows_giving([*held, *offered], given.learn))
    unit_of = {e.text: row.unit for e in (*held, *offered) if (row := giving.get(mark_of(e.text)))}
    units, most_units = (
        {unit_of.get(text) for text in shown},
        len({case.unit for case in given.learn}) // 2,
    )
    deltas: list[Delta] = []
    for _ in range(max(1, min(MOST_PER_EDIT, len(given.learn) // 6))):
        if len(units) >= most_units and most_units < len(given.learn) // 2:
            offered = [
                e for e in offered if unit_of.get(e.text) in units
            ]  # an example rules out its whole group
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
        units.add(unit_of.get(example.text))
        room, slots = room - example.tokens, slots - 1
        deltas.append(Delta(add=example))
    return deltas


MOST_DEMONSTRATIONS = 3
LEAST_WORKING = 20
"""Tokens by which a reply has to be longer than its answer to count as worked."""


def demonstrations(given: ProposalInput, rng: random.Random) -> list[Delta]:
    """Propose the agent's own passing attempts as worked examples, in place of the earlier ones."""
    parent, cap, worked = given.parent, given.policy.token_cap, []
    public, apart = public_identifiers(parent, given.learn), bool(parent.of("reasoning"))
    for attempt in (a for a in given.attempts if a.outcome.passed and not a.case.guards):
        case, working = attempt.case, attempt.outcome.trace if apart else attempt.outcome.output
        example = example_of(case, case.expected, public)
        if example and tokens(working) >= min(tokens(example.answer), LEAST_WORKING) + LEAST_WORKING:
            working = redact_all([case.input, working], public=public)[1]
            worked.append(replace(example, working=working))
    earlier = [example for example in parent.of("example") if example.working]
    room, chosen = cap - standing_tokens(parent.without(*earlier), cap), list[Component]()
    for example in rng.sample(worked, len(worked)):
        if example.tokens <= room and len(chosen) < MOST_DEMONSTRATIONS:
            room -= example.tokens
            chosen.append(example)
    return [*(Delta(retire=e.id) for e in earlier), *map(Delta, chosen)] if chosen else []


def trim(given: ProposalInput, rng: random.Random) -> list[Delta]:
    """Drops one piece of advice, so that one kept by luck can still be found out."""
    advice = given.parent.of(*ADVICE)
    return [Delta(retire=rng.choice(advice).id)] if advice else []


def nudge(given: ProposalInput, rng: random.Random) -> list[Delta]:
    """Moves every number a little."""
    return _mutate(given, lambda strategy: {name: rng.gauss(value, 0.2) for name, value in strategy.items()})


def leap(given: ProposalInput, rng: random.Random) -> list[Delta]:
    """Draws one or two numbers afresh."""

    def redraw(strategy: dict[str, float]) -> dict[str, float]:
        names = rng.sample(sorted(strategy), min(len(strategy), rng.randint(1, 2)))
        return strategy | {name: rng.uniform(-0.1, 1.1) for name in names}  # the ends are often best

    return _mutate(given, redraw)


def _mutate(given: ProposalInput, change: Callable[[dict[str, float]], dict[str, float]]) -> list[Delta]:
    if given.space is None:
        return []
    current = given.space.defaults() | (given.parent.strategy or {})
    for _ in range(100):
        values = {name: round(min(1.0, max(0.0, value)), 2) for name, value in change(current).items()}
        try:
            strategy = given.space.complete(values)
        except ValueError:
            continue
        if max(abs(strategy[name] - current[name]) for name in strategy) >= 0.15:  # less would drown in noise
            return [Delta(add=strategy_component(strategy))]
    return []


FOR_CONTEXT: dict[str, ProposerFunction] = {"coverage": coverage, "corrections": corrections, "trim": trim}
BY_QUERY: dict[str, ProposerFunction] = {PRECEDENTS: precedents, "retune": retune}
FOR_REASONING: dict[str, ProposerFunction] = {"demonstrations": demonstrations}
FOR_STRATEGY: dict[str, ProposerFunction] = {"leap": leap, "nudge": nudge}


QUOTING: dict[str, Kind] = {PRECEDENTS: "precedent", "retune": "precedent"}
QUOTING |= dict.fromkeys(("coverage", "corrections", "demonstrations"), "example")
"""The kind of example that each of these works on."""


def functions_for(
    edits: str, own: Mapping[str, Callable[..., list[Delta]]] | None, policy: Policy, reasons: bool = False
) -> dict[str, ProposerFunction]:
    """Return a run's model-free proposers by name: the scenario's `own`, or the usual ones for `edits`."""
    if own is not None:
        adapted = {name: partial(_improve, improver) for name, improver in own.items()}
        return {**adapted, **({"trim": trim} if edits == "playbook" else {})}
    if edits == "strategy":
        return FOR_STRATEGY
    return (BY_QUERY if policy.by_query else {}) | (FOR_REASONING if reasons else {}) | FOR_CONTEXT


def _improve(improver: Callable[..., list[Delta]], given: ProposalInput, rng: random.Random) -> list[Delta]:
    return improver(given.parent, given.attempts, given.learn, rng)

"""Plays prompts or bundles against each other on the same cases. It learns nothing and serves nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from autoctx.api.bench import Bench, Sitting, bench
from autoctx.api.evaluation import errors_of, estimate
from autoctx.api.loading import served_file
from autoctx.core.bundle import Bundle, Component
from autoctx.core.case import Outcome
from autoctx.core.errors import Halt, InputError
from autoctx.core.reading import read_text
from autoctx.core.spend import Spend
from autoctx.core.workspace import Folder, Workspace
from autoctx.gates import intervals
from autoctx.launch.ownership import cut_short
from autoctx.providers.agents.commands import DIALECTS
from autoctx.reports.events import Listener
from autoctx.scenarios import registry
from autoctx.scenarios.data.guidance import Guidance

BLOCK = 20
WITHOUT = "without"
TOO_FEW = "Name two or more prompt files or bundles, as in `autoctx compare data.csv a.md b.md`."


@dataclass(frozen=True)
class Standing:
    name: str
    bundle: str
    score: float | None
    low: float | None
    high: float | None
    unscored: int


@dataclass(frozen=True)
class Difference:
    first: str
    second: str
    effect: float
    low: float
    high: float
    pairs: int


@dataclass(frozen=True)
class Comparison:
    scenario: str
    results: list[Standing]
    """The highest score first."""
    differences: list[Difference]
    """Of every two. All of these intervals hold together with a chance of 95%."""
    best: str | None
    """Set only when it is clearly ahead of each of the others."""
    cases: int
    skipped: int
    errors: list[str]
    note: str | None
    spend: Spend


def compare(
    scenario: str | Path,
    *contenders: str | Path,
    data: str | Path | None = None,
    bundle: str = "none",
    cases: int | None = None,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Any,
) -> Comparison:
    """A contender is a prompt's file, which takes the place of the instructions in `bundle`, or a bundle.

    `scenario` may be a data file that has never been run, with the options of `improve` that describe it.
    For tasks in a repository, no contenders mean its AGENTS.md against `without`, which has no instructions.
    """
    names = list(dict.fromkeys(map(str, contenders)))
    if len(names) == 1:
        raise InputError(TOO_FEW)
    if cases is not None and cases < 1:
        raise InputError("--cases must be at least 1.")
    with bench(Workspace(workspace), scenario, options, saved=False) as setup:
        named = {name: _contender(setup, name, bundle) for name in names} or _with_and_without(setup)
        names, tested = list(named), list(named.values())
        with setup.sitting("compare", tested, data, on_event) as sitting:
            outcomes, note = _play(sitting, tested, cases)
    played = sitting.cases[: len(outcomes[0])]
    results = [
        Standing(name, contender.digest, *estimate(played, made), sum(o.score is None for o in made))
        for name, contender, made in zip(names, tested, outcomes, strict=True)
    ]
    order = sorted(range(len(names)), key=lambda i: -(results[i].score or 0))
    twos, differences = list(combinations(order, 2)), []
    for one, other in twos:
        gaps = intervals.differences(played, outcomes[one], outcomes[other])
        gap = intervals.paired(gaps, len(twos))
        differences.append(Difference(names[one], names[other], gap.mean, gap.low, gap.high, len(gaps)))
    clear = all(difference.low > 0 for difference in differences[: len(names) - 1])
    return Comparison(
        scenario=setup.name,
        results=[results[i] for i in order],
        differences=differences,
        best=names[order[0]] if clear else None,
        cases=len(played),
        skipped=sitting.skipped,
        errors=errors_of([outcome for made in outcomes for outcome in made], sitting),
        note=note,
        spend=sitting.spend,
    )


def _with_and_without(setup: Bench) -> dict[str, Bundle]:
    options = registry.options_of(setup.prepared.definition)
    if not (options and options.repo and options.route):
        raise InputError(TOO_FEW)
    repo = options.repo
    guidance = Guidance.of(DIALECTS[options.route.provider], repo.skill)
    file, text = guidance.current(
        setup.place.root / repo.path
    )  # with any exported block, unlike the baseline
    if not text.strip():
        missing = f"skill {repo.skill}" if repo.skill else "AGENTS.md"
        raise InputError(
            f"The repository has no {missing} for this agent, or an empty one. Name a file to try, "
            f"as in `autoctx compare tasks.csv draft.md {WITHOUT} --repo ...`."
        )
    return {file: Bundle((Component("instructions", text),)), WITHOUT: Bundle()}


def _contender(setup: Bench, name: str, base: str) -> Bundle:
    path, game = setup.place.path(name), setup.prepared.scenario.space is not None
    if not path.is_file() and name == WITHOUT and not game:
        found = Bundle(tuple(setup.bundle("none").of("choices")))
    elif not path.is_file() and re.fullmatch(r"served|draft|none|[0-9a-f]{4,32}", name):
        found = setup.bundle(name)
    elif path.suffix == ".json" and path.is_file():
        found = served_file(setup.place, name)
    elif game:
        raise InputError(
            f"In {setup.name} a strategy plays, so name bundles: served, draft, none or digests."
        )
    elif not (text := read_text(path)).strip():
        raise InputError(f"The prompt file {name} is empty.")
    else:
        rest = setup.bundle(base)
        found = Bundle((Component("instructions", text), *rest.without(*rest.of("instructions")).components))
    if bool(found.strategy) != game:
        raise InputError(f"{name} belongs to another kind of scenario than {setup.name}.")
    return found


def _play(
    sitting: Sitting, tested: Sequence[Bundle], most: int | None
) -> tuple[list[list[Outcome]], str | None]:
    """In blocks, so that whatever ends it leaves every contender with the same cases."""
    wanted, books = sitting.cases[:most], sitting.contact.models.ledger.books
    outcomes: list[list[Outcome]] = [[] for _ in tested]
    try:
        while (done := len(outcomes[0])) < len(wanted):
            cap = books.caps.max_rollouts
            size = BLOCK if cap is None else max(1, min(BLOCK, (cap - books.total.rollouts) // len(tested)))
            block = [sitting.contact.outcomes(bundle, wanted[done : done + size]) for bundle in tested]
            outcomes = [before + new for before, new in zip(outcomes, block, strict=True)]
    except Halt as halt:
        if not outcomes[0]:
            raise
        return outcomes, cut_short(halt)
    return outcomes, None

"""Plays bundles against each other on the same cases. It learns nothing and serves nothing.

`compare` takes whole prompts, models or bundles. `ablate` finds what each part of one is worth, and stores
that for `prune`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Unpack

from autoctx.api.bundles import bundle_of
from autoctx.api.contenders import (
    MODEL,
    TOO_FEW,
    broken_template,
    bundles_of,
    doubt_about,
    prompt_texts,
    require_model_calls,
    untested,
)
from autoctx.api.evaluate import (
    EvalRun,
    EvalSetup,
    errors_of,
    estimate,
    open_evaluation,
    require_scores,
)
from autoctx.core.case import Case, Outcome, by_unit, mean_cost
from autoctx.core.errors import Halt
from autoctx.core.memory import Ablation
from autoctx.core.model import Spend
from autoctx.core.options import CompareOptions, EvalOptions
from autoctx.core.text import brief, table_lines
from autoctx.core.workspace import Folder, Workspace
from autoctx.gates import guard, stats
from autoctx.memory.pruning import CASES, Ablator, parts_of
from autoctx.reports.ci_files import File, outdate
from autoctx.reports.evaluations import (
    Comparison,
    Contender,
    Difference,
    Played,
    interval,
    mean_dimensions,
)
from autoctx.reports.files import Listener
from autoctx.reports.knowledge_files import write_knowledge
from autoctx.reports.tables import Row, Tabular
from autoctx.runtime.context import cut_short
from autoctx.runtime.sources.data import Rows
from autoctx.store import memory, runs, scenarios
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count

BLOCK = 20


def compare(
    scenario: str | Path | Rows,
    *contenders: str | Path,
    data: str | Path | None = None,
    bundle: str = "none",
    cases: int | None = None,
    fail_if_worse: bool = False,
    junit: File = None,
    markdown: File = None,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Score several contenders on the same cases.

    A contender is a prompt's file or `model:NAME`, either of which is put into `bundle`, or a bundle.
    `scenario` may be a data file, rows or a frame that has never been run, with the options of `improve` that
    describe it. For tasks in a repository, no contenders mean its AGENTS.md against `without`, which has no
    instructions. With `fail_if_worse`, the result's `passed` and `why` tell whether a later contender is
    clearly worse than the first.
    """
    names, opened = list(dict.fromkeys(map(str, contenders))), Workspace(workspace)
    outdate(opened, junit, markdown)
    if len(names) == 1 or (fail_if_worse and not names):
        raise InputError(TOO_FEW)
    if cases is not None and cases < 1:
        raise InputError("--cases must be at least 1.")
    only_models = bool(names) and all(name.startswith(MODEL) for name in names)
    texts = prompt_texts(opened, [*names, options.get("prompt")])
    with open_evaluation(
        opened,
        scenario,
        options,
        saved=False,
        originals=texts,
        needs_model=not only_models,
        one_prompt=only_models,
    ) as setup:
        named = bundles_of(setup, names, bundle)
        tested, files = list(named.values()), setup.ci_files("compare", junit, markdown, [data, *names])
        with files.told_of_errors():
            if (broken := broken_template(setup.prepared.scenario, named)) and fail_if_worse:
                raise InputError(broken)
            with setup.start("compare", tested, data, on_event) as eval_run:
                offered = eval_run.cases
                wanted = _guarded(offered, cases, len(names) - 1) if fail_if_worse else offered[:cases]
                eval_run.announce(len(wanted), list(named))
                outcomes, note = _play(eval_run, tested, wanted)
            for name, made in zip(named, outcomes, strict=True):
                require_scores(made, name)
            missed = untested(named, outcomes)
            if fail_if_worse and missed:
                raise InputError(eval_run.runner.scenario.why_unseen(after=1) or missed)
    played = wanted[: len(outcomes[0])]
    checks = guard.no_worse(names, played, outcomes, len(wanted) - len(played)) if fail_if_worse else None
    answers = Played(played, dict(zip(named, outcomes, strict=True)), checks)
    results = sorted((_result(*one, answers) for one in named.items()), key=lambda one: -(one.score or 0))
    differences = _differences([one.name for one in results], answers)
    clear = all(difference.low > 0 for difference in differences[: len(named) - 1])
    doubt = doubt_about(eval_run.runner.scenario, tested, outcomes) or missed
    found = Comparison(
        setup.name,
        results,
        differences,
        results[0].name if clear else None,
        len(played),
        eval_run.skipped,
        errors_of([outcome for made in outcomes for outcome in made], eval_run),
        " ".join(filter(None, [note, broken, doubt, _flattered(setup, named) if data is None else None]))
        or None,
        *setup.who(tested),
        left_out=eval_run.left_out,
        spend=eval_run.spend,
        answers=answers,
    )
    files.write(found)
    return found


def _flattered(setup: EvalSetup, named: Mapping[str, Bundle]) -> str | None:
    """Name the contenders that a run made from the scenario's learn cases, which are those played."""
    children = {generation.child for generation in runs.generations_of_scenario(setup.db, setup.name)}
    if learned := [name for name, bundle in named.items() if bundle.digest in children]:
        names = ", ".join(learned)
        return (
            f"These are the learn cases, so they flatter what was learned from them: {names}.{setup.fairer}"
        )
    return None


def _result(name: str, bundle: Bundle, answers: Played) -> Contender:
    played, made = list(answers.cases), list(answers.outcomes[name])
    figures = *estimate(played, made), sum(outcome.score is None for outcome in made)
    return Contender(name, bundle.digest, *figures, mean_cost(made), mean_dimensions(played, made))


def _differences(ranked: Sequence[str], answers: Played) -> list[Difference]:
    twos, found = list(combinations(ranked, 2)), []
    for one, other in twos:
        gaps = stats.differences(answers.cases, answers.outcomes[one], answers.outcomes[other])
        gap = stats.paired(gaps, len(twos))
        found.append(Difference(one, other, gap.mean, gap.low, gap.high, len(gaps)))
    return found


def _guarded(offered: list[Case], most: int | None, later: int) -> list[Case]:
    """Return the cases for a guard: so many, and every must-pass row. Refuse too few to show a loss."""
    wanted = [case for place, case in enumerate(offered) if most is None or place < most or case.must_pass]
    if (units := len(by_unit(wanted))) < (fewest := guard.fewest_cases(later)):
        raise InputError(
            f"--fail-if-worse could never fail on {count(units, 'independent case')}. Give it {fewest} or "
            "more, or use `autoctx evaluate --fail-under`."
        )
    return wanted


def _play(
    eval_run: EvalRun, tested: Sequence[Bundle], wanted: Sequence[Case]
) -> tuple[list[list[Outcome]], str | None]:
    """Play the cases in blocks, so that whatever ends it leaves every contender with the same ones."""
    accounts, most = eval_run.runner.models.accounts, max(BLOCK, eval_run.runner.models.ledger.concurrency)
    outcomes: list[list[Outcome]] = [[] for _ in tested]
    try:
        while (done := len(outcomes[0])) < len(wanted):
            cap = accounts.caps.max_rollouts
            size = most if cap is None else max(1, min(most, (cap - accounts.total.rollouts) // len(tested)))
            block = [eval_run.runner.outcomes(bundle, wanted[done : done + size]) for bundle in tested]
            outcomes = [before + new for before, new in zip(outcomes, block, strict=True)]
            require_model_calls(eval_run.runner.scenario, tested, outcomes)
    except Halt as halt:
        if not outcomes[0]:
            raise
        return outcomes, cut_short(halt)
    return outcomes, None


@dataclass(frozen=True)
class Ablations(Tabular):
    scenario: str
    bundle: str
    components: list[Ablation]
    """The most harmful first."""
    untested: int
    note: str | None
    spend: Spend

    def table(self) -> list[Row]:
        """Return a row for each part."""
        columns = ("id", "label", "finding", "effect", "low", "high", "pairs", "tokens")
        return [{name: getattr(ablation, name) for name in columns} for ablation in self.components]

    def lines(self, *, served: bool = False) -> list[str]:
        rows = [
            (
                a.id,
                a.finding,
                interval(a.effect if a.pairs else None, a.low, a.high, "+"),
                a.pairs,
                a.tokens,
                brief(a.label, 60),
            )
            for a in self.components
        ]
        lines = table_lines([("ID", "FINDING", "EFFECT (95% INTERVAL)", "PAIRS", "TOKENS", "TEXT"), *rows])
        if self.note:
            lines.append(f"{self.untested} untested. {self.note}")
        if served and any(a.finding in ("harmful", "worthless") for a in self.components):
            lines.append(f"`autoctx memory prune {self.scenario}` retires what is harmful or worthless.")
        return [*lines, f"Cost: {self.spend.describe()}."]


def ablate(
    scenario: str,
    *,
    bundle: str = "served",
    entries: Sequence[str] = (),
    data: str | Path | None = None,
    cases: int = CASES,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **limits: Unpack[EvalOptions],
) -> Ablations:
    """Measure what each entry is worth. `entries` are ids, `examples` or `precedents`; by default all."""
    if cases < 1:
        raise InputError("--cases must be at least 1.")
    with open_evaluation(Workspace(workspace), scenario, limits) as setup:
        name, epoch = setup.name, setup.prepared.scenario.epoch
        tested = bundle_of(setup.workspace, setup.db, name, bundle)
        parts = [part for part in parts_of(tested) if not entries or part.id in entries]
        if unknown := sorted(set(entries) - {part.id for part in parts}):
            raise InputError(f"That bundle has no entry {unknown[0]!r}. `autoctx memory search` shows ids.")
        if not parts:
            raise InputError(
                "That bundle holds nothing learned. Run the scenario first, or try --bundle draft."
            )
        found, note = [], None
        with setup.start("ablate", [tested], data, on_event) as eval_run:
            log, each = eval_run.log, min(cases, len(eval_run.cases))
            most = len(parts) * each + min(len(parts) * each, len(eval_run.cases))
            log.emit(
                "ablation_started", f"Trying {count(len(parts), 'part')}, which takes up to {most:,} answers."
            )
            ablator = Ablator(eval_run.runner, tested, eval_run.cases, cases)
            try:
                for part in parts:
                    found.append(ablator.test(part))
                    memory.add_ablations(log.db, name, log.run_id, epoch, tested.digest, found[-1:])
                    log.emit(
                        "ablation_progress", f"{len(found)} of {len(parts)}: {part.id} is {found[-1].finding}"
                    )
            except Halt as halt:
                note = cut_short(halt)
    if scenarios.find(log.db, name):
        write_knowledge(setup.workspace, log.db, name)
    found.sort(key=lambda ablation: ablation.effect)
    return Ablations(name, tested.digest, found, len(parts) - len(found), note, eval_run.spend)

"""evaluate, compare and ablate."""

from typing import TYPE_CHECKING, Any

from click import argument, command, option

from autoctx.cli import flags
from autoctx.cli.output import columns, progress, show
from autoctx.core.text import brief, count

if TYPE_CHECKING:
    from autoctx.api.comparison import Comparison


@command()
@flags.scenario
@flags.data
@flags.bundle("served")
@flags.limits
@flags.price
@flags.as_json
def evaluate(scenario: str, data: str | None, as_json: bool, **options: Any) -> None:
    """Score a bundle with the scenario's saved agent and scorer. Nothing is learned."""
    from autoctx.api import evaluation

    with progress() as listener:
        found = evaluation.evaluate(scenario, on_event=listener, data=data, **options)
    score = (
        "none"
        if found.score is None
        else f"{found.score:.3f} (95% interval {found.low:.3f} to {found.high:.3f})"
    )
    lines = [f"Score of {found.bundle[:12]}: {score} on {found.cases} cases, {found.unscored} unscored."]
    if found.skipped:
        lines.append(f"Left out: {found.skipped} that are sealed, or whose answer the bundle holds.")
    if data is None:
        lines.append("Drafts are chosen on learn cases, so they can flatter. --data scores rows of your own.")
    show(as_json, found, [*lines, *found.errors, f"Cost: {found.spend.describe()}."])


def _interval(mean: float | None, low: float | None, high: float | None, sign: str = "") -> str:
    return "-" if mean is None else f"{mean:{sign}.3f} ({low:{sign}.3f} to {high:{sign}.3f})"


def _does_it_help(found: "Comparison") -> str:
    from autoctx.api.comparison import WITHOUT

    file = next(result.name for result in found.results if result.name != WITHOUT)
    if found.best is None:
        return f"These tasks do not show whether {file} helps. More of them would narrow the interval."
    return f"{file} {'helps' if found.best == file else 'does harm'} on these tasks."


@command()
@flags.scenario
@argument("contenders", nargs=-1, metavar="A B ...")
@flags.data
@option(
    "--bundle",
    default="none",
    metavar="served|draft|none|DIGEST",
    help="What each prompt is put into. Default: none.",
)
@option("--cases", type=int, help="Use only so many cases.")
@flags.limits
@flags.price
@flags.columns
@flags.agent
@flags.as_json
def compare(scenario: str, contenders: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Play prompts or bundles against each other on the same cases. Nothing is served.

    Each is a prompt's file, a copy of active.json, served, draft, none, a digest, or without,
    which has no instructions. SCENARIO may be a data file that has never been run.

    With --repo and no contenders, it tries the repository's AGENTS.md against none at all.
    """
    from autoctx.api import comparison

    with progress() as listener:
        found = comparison.compare(scenario, *contenders, on_event=listener, **options)
    leader, rows = found.results[0].name, []
    gaps = {d.second: d for d in found.differences if d.first == leader}
    for result in found.results:
        gap = gaps.get(result.name)
        behind = (
            (
                _interval(0 - gap.effect, -gap.high, -gap.low, "+"),
                "worse" if gap.low > 0 else "too close to call",
            )
            if gap
            else ("", "")
        )
        rows.append((result.name, _interval(result.score, result.low, result.high), result.unscored, *behind))
    lines = columns([("", "SCORE (95% INTERVAL)", "UNSCORED", "AGAINST THE FIRST", ""), *rows])
    winner = f"{found.best} is the best" if found.best else "None is clearly the best"
    lines.append(
        f"{winner}, on {count(found.cases, 'case')}. "
        f"The differences' intervals allow for {count(len(found.differences), 'comparison')}."
    )
    if not contenders:
        lines.append(_does_it_help(found))
    show(
        as_json,
        found,
        [*lines, *found.errors, *filter(None, [found.note]), f"Cost: {found.spend.describe()}."],
    )


@command()
@flags.scenario
@flags.bundle("served")
@option(
    "--entry",
    "entries",
    multiple=True,
    metavar="ID",
    help="Only this one, or examples or precedents. Repeatable.",
)
@flags.data
@option("--cases", default=60, help="The most cases for each. Default: 60.")
@flags.limits
@flags.price
@flags.as_json
def ablate(scenario: str, as_json: bool, **options: Any) -> None:
    """Find what each entry is worth, by playing the same cases with it and without."""
    from autoctx.api import ablation

    with progress() as listener:
        found = ablation.ablate(scenario, on_event=listener, **options)
    rows = [
        (
            a.id,
            a.finding,
            _interval(a.effect if a.pairs else None, a.low, a.high, "+"),
            a.pairs,
            a.tokens,
            brief(a.label, 60),
        )
        for a in found.components
    ]
    lines = columns([("ID", "FINDING", "EFFECT (95% INTERVAL)", "PAIRS", "TOKENS", "TEXT"), *rows])
    if found.note:
        lines.append(f"{found.untested} untested. {found.note}")
    if options["bundle"] == "served" and any(a.finding in ("harmful", "worthless") for a in found.components):
        lines.append(f"`autoctx memory prune {found.scenario}` retires what is harmful or worthless.")
    show(as_json, found, [*lines, f"Cost: {found.spend.describe()}."])

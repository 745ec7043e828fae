"""The commands that measure: evaluate, compare, ablate, and verdict on a file of paired scores."""

from typing import TYPE_CHECKING, Any

from click import argument, option
from click.exceptions import Exit

import autoctx
from autoctx.cli import common
from autoctx.cli.common import app, flags, show, watched
from autoctx.core.options import CompareOptions, EvalOptions
from autoctx_runtime.errors import AutoctxError

if TYPE_CHECKING:
    from autoctx.reports.evaluations import Measurement

import sys
from pathlib import Path

import click

GUARD_FAILED = 3
reports = common.together(
    option("--junit", metavar="FILE", help="Write the guard and each row as JUnit XML."),
    option("--markdown", metavar="FILE", help="Write a summary for a pull request."),
)


def finish(found: "Measurement", as_json: bool, lines: list[str], options: dict[str, Any]) -> None:
    unreported = found.guard == "failed" and not (options.get("markdown") or options.get("junit"))
    show(as_json, found, lines + ["To see the answers that fell short, add --markdown FILE."] * unreported)
    if found.guard == "failed":
        raise Exit(GUARD_FAILED)
    if found.guard == "undecided":
        raise AutoctxError("The guard could not check, so it has not passed.")


@app.command()
@common.scenario
@common.data
@option(
    "--bundle",
    metavar="served|draft|none|DIGEST",
    help="Which bundle; none is the baseline. Default: served, or none with --prompt or --rewrite.",
)
@option(
    "--fail-under", type=float, metavar="SCORE", help="Exit 3 under this score, or if a must-pass row fails."
)
@reports
@flags(CompareOptions)
@common.as_json
def evaluate(scenario: str, as_json: bool, **options: Any) -> None:
    """Score an agent, with a bundle or a prompt. Nothing is learned.

    SCENARIO may be a data file that has never been run. All its rows are then scored.
    """
    found = watched(autoctx.evaluate, scenario, **options)
    finish(found, as_json, found.lines(), options)


@app.command()
@common.scenario
@argument("contenders", nargs=-1, metavar="A B ...")
@common.data
@option(
    "--bundle",
    default="none",
    metavar="served|draft|none|DIGEST",
    help="What each prompt or model is put into. Default: none.",
)
@option("--cases", type=int, help="Use only so many cases.")
@option(
    "--fail-if-worse",
    is_flag=True,
    help="Exit 3 if a later contender is clearly worse than the first, or fails a must-pass row.",
)
@reports
@flags(CompareOptions)
@common.as_json
def compare(scenario: str, contenders: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Play prompts, models or bundles against each other on the same cases. Nothing is served.

    Each is a prompt's file, model:NAME, a copy of active.json, served, draft, none, a digest, or
    without, which has no instructions. SCENARIO may be a data file that has never been run.

    With --repo and no contenders, it tries the repository's AGENTS.md against none at all.
    """
    found = watched(autoctx.compare, scenario, *contenders, **options)
    finish(found, as_json, found.lines(against_none=not contenders), options)


@app.command()
@common.scenario
@common.bundle("served")
@option(
    "--entry",
    "entries",
    multiple=True,
    metavar="ID",
    help="Only this one, or examples or precedents. Repeatable.",
)
@common.data
@option("--cases", default=60, help="The most cases for each. Default: 60.")
@flags(EvalOptions)
@common.as_json
def ablate(scenario: str, as_json: bool, **options: Any) -> None:
    """Find what each entry is worth, by playing the same cases with it and without."""
    found = watched(autoctx.ablate, scenario, **options)
    show(as_json, found, found.lines(served=options["bundle"] == "served"))


@common.app.command()
@argument("file", type=click.Path(path_type=Path))
@option("--before", required=True, metavar="COLUMN", help="Each case's score without the change.")
@option("--after", required=True, metavar="COLUMN", help="Its score with the change.")
@option("--level", default=0.025, help="The chance of a false promotion to allow. Default: 0.025.")
@option("--group", metavar="COLUMN", help="Rows that share it count as one pair.")
@option("--max-score", default=1.0, help="The top of the scale. Default: 1.")
@option("--margin", default=0.0, help="Test whether it is no worse by this much.")
@option("--max-loss", type=float, help="The most that one loss counts for. Choose it before you look.")
@common.as_json
def verdict(
    file: Path, before: str, after: str, group: str | None, max_score: float, as_json: bool, **terms: float
) -> None:
    """Test anyone's paired scores for a gain, as a trial would. It needs no workspace."""
    from autoctx.api import verdict as scores

    first, second, groups, notes = scores.read_pairs(file, before, after, group, max_score)
    found = scores.verdict(first, second, group=groups, max_score=max_score, **terms)
    common.say(notes, sys.stderr)
    common.show(as_json, found, [f"Verdict: {found.describe('pairs')}."])

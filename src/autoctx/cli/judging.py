"""judge and improve: one output against a rubric."""

import sys
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

from click import command, option
from click.exceptions import Exit

from autoctx.cli import flags
from autoctx.cli.output import columns, harmless, progress, say, say_json, show
from autoctx.cli.running import INTERRUPTED
from autoctx.core.errors import InputError
from autoctx.core.reading import read_input
from autoctx.core.run import Event

common = flags.together(
    option("--task-prompt", "-p", help="What the output answers."),
    option("--rubric", "-r", required=True, metavar="TEXT|FILE", help="A text, or a file, or a task spec."),
    flags.verify_cmd,
    option("--provider", help="Default: the one in the settings."),
    option("--model", help="Default: the one in the settings."),
    flags.limits,
    flags.price,
    flags.as_json,
)


def _text(output: str | None) -> str | None:
    return read_input(sys.stdin.buffer, "The output on stdin") if output == "-" else output


@command()
@option("--output", "-o", required=True, help="The text to score; - reads it from stdin.")
@option("--samples", type=int, help="Ask this many times, for a spread. Default: 1.")
@option("--human-score", type=float, help="Record your own score, from 0 to 1, to check the judge against.")
@option("--check", is_flag=True, help="Also score the judge itself, with about eight more calls.")
@common
def judge(task_prompt: str | None, output: str, rubric: str, as_json: bool, **options: Any) -> None:
    """Score one output against a rubric."""
    from autoctx.api import judging

    with progress() as listener:
        found = judging.judge(task_prompt, _text(output) or "", rubric, on_event=listener, **options)
    lines = [
        f"Score: {found.score:.2f}",
        *columns([(f"  {n}", f"{s:.2f}") for n, s in found.dimension_scores.items()]),
    ]
    lines += [found.reasoning] if found.reasoning else []
    if found.spread is not None:
        second = "" if found.second_score is None else f"; the second judge gave {found.second_score:.2f}"
        lines.append(
            f"Spread: {found.spread:.2f} (it gave {', '.join(f'{s:.2f}' for s in found.samples)}{second})."
        )
    if found.human_score is not None:
        lines.append(f"Your score, {found.human_score:.2f}, is recorded for this rubric.")
    if found.check:
        lines += columns([("ok" if p.passed else "FAILED", p.name, p.finding) for p in found.check.probes])
        verdict = "passed its checks" if found.check.passed else "failed its checks. Do not trust its scores"
        lines.append(f"The judge {found.model} {verdict}.")
    elif found.verified is not False:
        lines.append(f"This is the unchecked opinion of {found.model}; --check tests it.")
    show(as_json, found, [*lines, f"Cost: {found.spend.describe()}."])


@command()
@option(
    "--output", "-o", help="The text to start from; - reads it from stdin. Default: the model writes one."
)
@option("--rounds", "-n", type=int, help="The most outputs to score, the first included. Default: 5.")
@option("--threshold", "-t", type=float, help="Stop at this score. Default: 0.9.")
@option("--run-id", help="A name for this run.")
@option("--ndjson", is_flag=True, help="Print each event as a line of JSON, and the result last.")
@common
def improve(
    task_prompt: str | None, output: str | None, rubric: str, ndjson: bool, as_json: bool, **options: Any
) -> None:
    """Revise one output until it meets a rubric. The best is printed, and all else goes to stderr."""
    from autoctx.api import judging

    if ndjson and as_json:
        raise InputError("Give --json or --ndjson, not both.")

    def stream(event: Event) -> None:
        if event.event not in ("tick", "run_finished"):
            say_json(event)

    with nullcontext(stream) if ndjson else progress() as listener:
        result = judging.revise(task_prompt, _text(output), rubric, on_event=listener, **options)
    if ndjson or as_json:
        say_json(({"event": "final"} if ndjson else {}) | asdict(result))
    else:
        say(result.summary(), sys.stderr)
        text = result.best_output or ""
        print(harmless(text) if sys.stdout.isatty() else text)
    if result.stop_reason == "interrupted":
        raise Exit(INTERRUPTED)

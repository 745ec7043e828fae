"""Runs the methods, and prints their test scores. From benchmarks/: python -m learning --help"""

import json
import math
import os
from pathlib import Path
from statistics import fmean, stdev

import click

from autoctx.reports import files
from learning.chat import Chat
from learning.house_rules import house_rules
from learning.methods import METHODS, Setup
from learning.task import classification


def measure(method: str, setup: Setup) -> dict:
    task, learned = setup.task, METHODS[method](setup)
    replies = setup.chat.answer_all([(learned.context(text), text) for text, _ in task.test], task.schema)
    return {
        "scores": [task.grade(r.text, row[1]).score for r, row in zip(replies, task.test, strict=True)],
        "prompt_tokens": fmean(reply.prompt_tokens for reply in replies),
        "rollouts": learned.rollouts,
        "note": learned.note,
    }


def interval(values: list[float], sign: str = "") -> str:
    mean, half = fmean(values), 1.96 * stdev(values) / math.sqrt(len(values))
    return f"{mean:{sign}.3f} ({mean - half:{sign}.3f} to {mean + half:{sign}.3f})"


def table(results: dict[str, dict]) -> str:
    lines = [
        "| Method | Test score (95% interval) | autoctx's lead, paired | Rollouts | Prompt tokens | Note |",
        "|---" * 6 + "|",
    ]
    for method, found in results.items():
        lead = ""
        if method != "autoctx" and "autoctx" in results:
            both = zip(results["autoctx"]["scores"], found["scores"], strict=True)
            lead = interval([ours - theirs for ours, theirs in both], "+")
        cells = [method, interval(found["scores"]), lead, found["rollouts"], round(found["prompt_tokens"])]
        lines.append("| " + " | ".join(map(str, [*cells, found["note"]])) + " |")
    return "\n".join(lines)


@click.command()
@click.option("--data", type=Path, help="A folder with train.csv and test.csv. Default: the generated task.")
@click.option("--base-url", required=True, help="An OpenAI-compatible endpoint.")
@click.option("--model", required=True)
@click.option("--rollouts", default=1000, help="For each method that learns.")
@click.option("--seed", default=0)
@click.option("--concurrency", default=4)
@click.option("--method", "methods", multiple=True, type=click.Choice(list(METHODS)), help="Default: all.")
@click.option("--out", type=Path, required=True, help="Keeps replies and results. Run again to go on.")
def main(data, base_url, model, rollouts, seed, concurrency, methods, out):
    """Test score, rollouts and prompt tokens per answer, for autoctx and its peers."""
    task = classification(data) if data else house_rules(seed)
    key = os.environ.get("AUTOCONTEXT_AGENT_API_KEY", "none")
    folder = out / f"{data.resolve().name if data else 'house-rules'}-{Path(model).name}-{rollouts}-{seed}"
    setup = Setup(task, Chat(base_url, model, key, concurrency, out / "replies"), rollouts, seed, folder)
    for method in methods or METHODS:
        files.write_json(folder / f"{method}.json", measure(method, setup))
    kept = {method: folder / f"{method}.json" for method in METHODS}
    print(table({method: json.loads(path.read_bytes()) for method, path in kept.items() if path.exists()}))


if __name__ == "__main__":
    main()

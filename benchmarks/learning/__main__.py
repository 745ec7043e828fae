"""Runs the methods, and prints their test scores. From benchmarks/: python -m learning --help"""

import json
import math
import os
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

import click

from autoctx.reports import files
from learning.chat import Chat
from learning.house_rules import house_rules
from learning.methods import METHODS, Setup
from learning.task import classification, open_ended


def measure(method: str, setup: Setup) -> dict:
    task, learned = setup.task, METHODS[method](setup)
    schema = learned.schema or task.schema
    replies = setup.chat.answer_all([(learned.context(text), text, schema) for text, _ in task.test])
    return {
        "scores": [task.grade(reply.text, row).score for reply, row in zip(replies, task.test, strict=True)],
        "prompt_tokens": fmean(reply.prompt_tokens for reply in replies),
        "output_tokens": fmean(reply.output_tokens for reply in replies),
        "rollouts": learned.rollouts,
        "proposer_tokens": learned.proposer_tokens,
        "note": learned.note,
    }


def interval(values: list[float], sign: str = "") -> str:
    """Return the mean of scores, or with a `sign` of their differences, and its 95% interval."""
    mean, half = fmean(values), 1.96 * stdev(values) / math.sqrt(len(values))
    low, high = max(mean - half, -1 if sign else 0), min(mean + half, 1)
    return f"{mean:{sign}.3f} ({low:{sign}.3f} to {high:{sign}.3f})"


def table(results: dict[str, dict]) -> str:
    def lead(one: str, other: str) -> str:
        if one == other or not {one, other} <= results.keys():
            return ""
        return interval(
            [a - b for a, b in zip(*(results[m]["scores"] for m in (one, other)), strict=True)], "+"
        )

    heads = ["Method", "Test score (95% interval)", "Against bare, paired", "Against gepa, paired"]
    heads += ["Rollouts", "Proposer's tokens", "Tokens an answer, in + out", "Note"]
    rows = [heads, ["---"] * len(heads)]
    for method, found in results.items():
        cells = [method, interval(found["scores"]), lead(method, "bare"), lead(method, "gepa")]
        cells += [found["rollouts"], f"{found['proposer_tokens']:,}"]
        rows.append([*cells, f"{found['prompt_tokens']:.0f} + {found['output_tokens']:.0f}", found["note"]])
    return "\n".join("| " + " | ".join(map(str, cells)) + " |" for cells in rows)


@click.command()
@click.option(
    "--data",
    type=Path,
    help="A folder with train.csv and test.csv, or a *train.jsonl by its *test.jsonl. Default: generated.",
)
@click.option("--base-url", required=True, help="The agent's OpenAI-compatible endpoint.")
@click.option("--model", required=True)
@click.option("--proposer-url", help="With --proposer-model, the model that proposes. Default: the agent's.")
@click.option("--proposer-model")
@click.option("--rollouts", default=1000, help="For each method that learns.")
@click.option("--test-rows", type=int, help="Score only the first so many.")
@click.option("--seed", default=0)
@click.option("--concurrency", default=4)
@click.option("--method", "methods", multiple=True, type=click.Choice(list(METHODS)), help="Default: all.")
@click.option("--out", type=Path, required=True, help="Keeps replies and results. Run again to go on.")
def main(
    data, base_url, model, proposer_url, proposer_model, rollouts, test_rows, seed, concurrency, methods, out
):
    """Test score, rollouts and tokens, for autoctx and its peers."""
    task = house_rules(seed) if data is None else classification(data) if data.is_dir() else open_ended(data)
    name = "-".join(data.resolve().parts[-1 if data.is_dir() else -2 :]) if data else "house-rules"
    key, replies = os.environ.get("AUTOCONTEXT_AGENT_API_KEY", "none"), out / "replies"
    chat = Chat(base_url, model, key, concurrency, replies)
    proposer = Chat(proposer_url, proposer_model, key, 1, replies, 16_000) if proposer_url else chat
    folder = out / f"{name}-{Path(model).name}-{Path(proposer.model).name}-{rollouts}-{seed}"
    setup = Setup(replace(task, test=task.test[:test_rows]), chat, proposer, rollouts, seed, folder)
    for method in methods or METHODS:
        files.write_json(folder / f"{method}.json", measure(method, setup))
    kept = {method: folder / f"{method}.json" for method in METHODS}
    results = {method: json.loads(path.read_bytes()) for method, path in kept.items() if path.exists()}
    rows = len(setup.task.test)  # a result of another --test-rows cannot be paired with these
    print(table({method: found for method, found in results.items() if len(found["scores"]) == rows}))


if __name__ == "__main__":
    main()

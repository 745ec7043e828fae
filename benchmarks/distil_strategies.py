"""Students of each backend against a teacher that has another strategy for each opponent of grid_ctf.

    python benchmarks/distil_strategies.py [SECONDS]

The teacher is a search on learn seeds, whose matches are the training records. All then play fresh seeds.
"""

import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import numpy as np

import autoctx
from autoctx.core.bundle import Bundle, strategy_component
from autoctx.core.hashing import seeded
from autoctx.gates.split import split
from autoctx.providers.local import checkpoint
from autoctx.providers.local.student import Student
from autoctx.scenarios.grid_ctf.scenario import OPPONENTS, SPACE, GridCtf
from autoctx.training import examples
from autoctx.training.records import Record

GAME = GridCtf()
ROUNDS = ((40, 5), (12, 15), (4, 50))
"""For each opponent: how many strategies are left, and the matches that each has then played."""
FRESH = GAME.cases(1000)[:400]


def play(strategy, case):
    return GAME.attempt(Bundle((strategy_component(json.loads(strategy)),)), case).score


def candidates():
    rng, found = seeded("teacher"), [json.dumps(strategy) for strategy in OPPONENTS.values()]
    while len(found) < ROUNDS[0][0]:
        drawn = {name: rng.randrange(21) / 20 for name in SPACE.defaults()}
        found += [json.dumps(drawn)] if drawn["aggression"] + drawn["defense"] < 1.4 else []
    return found


def search():
    learn, matches = split(GAME.cases(0), ())[0], {strategy: {} for strategy in candidates()}
    for opponent in OPPONENTS:
        cases, left = [c for c in learn if json.loads(c.input)["opponent"] == opponent], list(matches)
        for kept, number in ROUNDS:
            left = left[:kept]
            for strategy in left:
                own = matches[strategy]
                own |= {c.input: play(strategy, c) for c in cases[:number] if c.input not in own}
            left.sort(key=lambda strategy: -sum(matches[strategy][c.input] for c in cases[:number]))
    listed = {
        s: [{"input": text, "score": score} for text, score in own.items()] for s, own in matches.items()
    }
    return [
        Record("search", "grid_ctf", 0, s, None, "advance", {"matches": own}) for s, own in listed.items()
    ]


def main(seconds="120"):
    records, scores = search(), {}

    def score(strategies):
        """An answer that is not valid scores 0."""
        for turn in zip(strategies, FRESH, strict=True):
            scores[turn] = scores[turn] if turn in scores else play(*turn) if turn[0] else 0.0
        return fmean(scores[turn] for turn in zip(strategies, FRESH, strict=True))

    teacher = [e.expected for e in examples.best_replies(records, [c.input for c in FRESH], GAME.situation)]
    print(f"| The teacher, with {len(set(teacher))} strategies | {score(teacher):.3f} | |")
    print(
        f"| The best of those alone | {max(score([one] * len(FRESH)) for one in set(teacher)):.3f} | |",
        flush=True,
    )
    for backend in ("torch", "mlx"):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "t.jsonl").write_text(
                "".join(json.dumps(asdict(record)) + "\n" for record in records)
            )
            options = {"backend": backend, "time_budget": float(seconds), "gens": 0, "workspace": folder}
            run = autoctx.train("grid_ctf", data="t.jsonl", **options)
            saved = checkpoint.read(Path(folder, "models", run.student.training.model))
        both = {name: Student(saved, name, Path()) for name in ("torch", "mlx")}
        said = [both[backend].answer(case.input) for case in FRESH]
        valid = [found.text if found.probability else "" for found in said]
        print(f"| The student from `{backend}` | {score(valid):.3f} | {fmean(map(bool, valid)):.0%} |")
        prompts = [[*both["mlx"].tokens(case.input), *saved.card.after] for case in FRESH[:50]]
        ours, theirs = (np.stack([s.network.reader()(prompt) for prompt in prompts]) for s in both.values())
        print(f"The backends' logits differ by at most {np.abs(ours - theirs).max():.1e}.")
        print(*run.summary()[1:], sep="\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

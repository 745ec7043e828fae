"""Runs grid_ctf with no model under several seeds, and plays the result on boards that no run used.

python benchmarks/grid_ctf.py [SEEDS]
"""

import sys
import tempfile
from statistics import fmean

import autoctx
from autoctx.scenarios.grid_ctf.scenario import GridCtf

GAME = GridCtf()
FRESH = GAME.cases(draw=1000)[:500]


def results(bundle):
    scores = [GAME.attempt(bundle, case).score for case in FRESH]
    return f"wins {fmean(score == 1 for score in scores):.0%}, score {fmean(scores):.3f}"


if __name__ == "__main__":
    print(f"baseline: {results(GAME.baseline())}")
    for seed in range(int(sys.argv[1]) if len(sys.argv) > 1 else 10):
        with tempfile.TemporaryDirectory() as folder:
            run = autoctx.improve("grid_ctf", gens=15, seed=seed, workspace=folder)
            served = autoctx.load_context("grid_ctf", workspace=folder).bundle
        decision = run.verdict.decision if run.verdict else "no trial"
        print(f"seed {seed}: {decision}, {run.spend.rollouts} rollouts, {results(served)}", flush=True)

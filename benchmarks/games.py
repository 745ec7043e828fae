"""Runs a game with no model under several seeds, and plays the result on cases that no run used.

python benchmarks/games.py GAME [SEEDS]
"""

import argparse
import tempfile
from statistics import fmean, stdev

import autoctx
from autoctx.scenarios.registry import load_plugin, plugin_names

FRESH_DRAW, FRESH_CASES = 1000, 500


def results(game, bundle):
    scores = [game.attempt(bundle, case).score for case in game.cases(FRESH_DRAW)[:FRESH_CASES]]
    return (
        f"wins {fmean(score > 0.5 for score in scores):.0%}, score {fmean(scores):.3f} "
        f"(standard error {stdev(scores) / len(scores) ** 0.5:.3f})"
    )


def main(name, seeds):
    game = load_plugin(name)
    print(f"baseline: {results(game, game.baseline())}", flush=True)
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            run = autoctx.improve(name, gens=15, seed=seed, workspace=folder)
            served = autoctx.load_context(name, workspace=folder).bundle
        decision = run.verdict.decision if run.verdict else "no trial"
        print(f"seed {seed}: {decision}, {run.spend.rollouts} rollouts, {results(game, served)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=plugin_names())
    parser.add_argument("seeds", type=int, nargs="?", default=10)
    main(**vars(parser.parse_args()))

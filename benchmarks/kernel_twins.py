"""Studies on the CPU whose only edit is a comment, so that any promotion is false.

    python benchmarks/kernel_twins.py [SEEDS] [FIRST_SEED]

The draft gate, the qualifying round and the floor would stop most such edits. Here all three let
the edit pass, so that it meets the trial whenever noise has put it ahead on the primary shapes.
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import autoctx
from autoctx.core.scale import MetricScale
from autoctx.core.verdict import Aim
from autoctx.core.workspace import Workspace
from autoctx.flows import promotion
from autoctx.orchestration.server import embedded
from autoctx.scenarios.studies import study as studies_study
from autoctx.store import trials
from autoctx.store.database import Database
from autoctx.tasks import tournament
from autoctx.tasks.qualifying import Prospect

KERNEL = "UNUSED = 0\n\n\ndef kernel(a, b):\n    return a @ b\n"
USUAL_FLOOR = MetricScale().step(0.8)


def study(seed):
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(studies_study, "variants", lambda source, rng: iter([f"{source}# seed {seed}\n"])),
        patch.object(tournament, "draft_gate", lambda *_: (True, "let pass")),
        patch.object(promotion, "qualifying_round", lambda *given: Prospect(Aim(len(given[3].units)))),
    ):
        Path(folder, "start.py").write_text(KERNEL)
        options = {
            "device": "cpu",
            "dtype": "float32",
            "start": "start.py",
            "floor": 0.001,
            "transfer": False,
        }
        run = autoctx.kernel_study("matmul", gens=1, seed=seed, workspace=folder, **options)
        db = Database(Workspace(folder).database)
        return run, [pair for trial in trials.every(db) for pair in trials.pairs(db, trial.id)]


def main(seeds="40", first="0"):
    decisions, pairs = Counter(), []
    with tempfile.TemporaryDirectory() as folder, embedded(Path(folder), dict(os.environ)) as server:
        os.environ.update(PREFECT_API_URL=server.api_url, PREFECT_API_AUTH_STRING=server.auth)
        for seed in range(int(first), int(first) + int(seeds)):
            run, new = study(seed)
            decisions[run.verdict.decision if run.verdict else "no trial"] += 1
            pairs += new
            print(f"seed {seed}: {run.verdict.describe() if run.verdict else 'no trial'}", flush=True)
    under = sum(pair.difference < USUAL_FLOOR for pair in pairs)
    print(f"{dict(decisions)}; {len(pairs)} pairs, of which noise put {under} under the usual floor")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""What loading by query saves and finds in a store of 2,000 lessons, through `load_context`.

python benchmarks/loading.py [EMBEDDING_MODEL]
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median, quantiles

from lesson_store import generate

import autoctx
from autoctx.core.settings import Settings
from autoctx.reports import files
from autoctx.search.proposers import Policy, indexing
from autoctx_runtime.bundle import Bundle, Delta
from autoctx_runtime.text import tokens


def measure(folder: Path, questions: int, model: str = "") -> dict[str, dict[str, float]]:
    lessons, asked = generate(0, questions)
    deltas, policy = (
        [Delta(add=e) for e in lessons],
        Policy.of(Settings({"AUTOCONTEXT_EMBEDDING_MODEL": model})),
    )
    bundle, path = Bundle().apply([*indexing(Bundle(), deltas, policy), *deltas]), folder / "active.json"
    files.write_json(path, {"format_version": 2, "digest": bundle.digest, "components": bundle.manifest()})
    whole, rows = tokens(str(autoctx.Context(Bundle(tuple(lessons))))), {}
    for number, question in enumerate([asked[0], *asked]):
        start = time.perf_counter()
        context = autoctx.load_context(path, question.text, workspace=folder)
        text, seconds = str(context), time.perf_counter() - start
        shown = context.shown.of("lesson")
        row = question.needs in shown, question.needs in shown[:5], 1 - tokens(text) / whole, 1000 * seconds
        kinds = [question.kind, *(["any shared word"] if question.kind != "no shared word" else [])]
        for kind in kinds if number else ["the first call"]:
            rows.setdefault(kind, []).append(row)
    return {kind: _figures(*zip(*found, strict=True)) for kind, found in sorted(rows.items())}


def _figures(found, first_five, saved, times) -> dict[str, float]:
    shares = {"found": fmean(found), "in the first five": fmean(first_five), "tokens saved": fmean(saved)}
    slow = quantiles(times, n=100, method="inclusive")[98] if times[1:] else times[0]
    return {"queries": len(found), **shares, "median ms": median(times), "99th percentile ms": slow}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for kind, figures in measure(Path(scratch), 1000, *sys.argv[1:2]).items():
            print(f"{kind}: " + ", ".join(f"{name} {value:.4g}" for name, value in figures.items()))

"""A study's own files: its candidates with their lineage, and a table and a plot of a kernel's shapes."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from html import escape
from pathlib import Path

from autoctx.core.case import Outcome
from autoctx.core.codec import decode
from autoctx.core.model import Reply
from autoctx.core.run import Generation, RunConfig, prompt_step, role_key
from autoctx.core.verdict import StudyResult
from autoctx.reports import files
from autoctx.reports.result_query import outcomes_of
from autoctx.search.playbook import inline
from autoctx.store import claims, runs, scenarios
from autoctx.store.database import Database
from autoctx_runtime.bundle import Bundle

Series = Mapping[str, Mapping[str, Outcome]]
"""Each kernel's outcomes by shape."""
COLOURS = ("#8a8f98", "#1769c2")
LEFT, RIGHT, TOP, ROW = 330, 730, 60, 34


def write_lineage(folder: Path, db: Database, run_id: str, config: RunConfig) -> None:
    state, rows = runs.state(db, run_id), [row for row in runs.generations(db, run_id) if row.child]
    known = scenarios.load_bundles(
        db, [state.opening, state.draft, *(d for r in rows for d in (r.parent, r.child or ""))]
    )

    def stored(bundle: Bundle) -> str | None:
        for source in bundle.of("source"):
            name = hashlib.sha256(source.text.encode()).hexdigest()
            files.write(folder / "candidates" / f"{name}{Path(source.topic).suffix}", source.text)
            return name
        return None

    entries = [
        {"sha256": stored(known[row.child or ""]), "parent_sha256": stored(known[row.parent])}
        | {"bundle": row.child, "parent": row.parent, "generation": row.generation_index}
        | {"proposer": row.proposer, "kept": row.gate_decision == "advance", "reason": row.reason}
        | {"receipt": _receipt(db, config, row)}
        for row in rows
    ]
    files.write_json(folder / "lineage.json", entries)
    for source in known[state.draft].of("source"):
        files.write(folder / source.topic, source.text)


def _receipt(db: Database, config: RunConfig, row: Generation) -> dict[str, object] | None:
    """Return the receipt of a proposal, or None for the tuner, which makes no call."""
    paid = claims.receipt(db, row.run_id, role_key(row.run_id, row.generation_index, "competitor"))
    if row.proposer != "model" or paid is None:
        return None
    (result, at), route = paid, config.routes["competitor"]
    call = {"run_id": row.run_id, "claim": result.number, "key": result.key, "committed_at": at}
    prompt = json.loads(runs.step(db, row.run_id, prompt_step(row.generation_index)) or "null")
    texts = {"prompt": prompt, "reply": decode(Reply, result.value).text}
    return call | {"provider": route.provider, "model": route.model} | asdict(result.charge) | texts


def series_of(db: Database, run_id: str) -> Series:
    state = runs.state(db, run_id)
    named = {state.draft: "Draft", state.opening: "At the start"}
    found = {named[bundle]: outcomes_of(db, run_id, bundle) for bundle in (state.opening, state.draft)}
    return {name: outcomes for name, outcomes in found.items() if outcomes}


def section(study: StudyResult, series: Series) -> list[str]:
    if not (study.hardware and series):
        return []
    lines = [
        "",
        "## Primary shapes",
        "",
        f"Speed as a multiple of the baseline's, on {inline(study.hardware)}.",
    ]
    lines += ["These shapes guided the search. Those of the trial are sealed, and count only in its mean."]
    header = ["Shape", "Baseline, ms", *(f"{n}{c}" for n in series for c in (", ms", ", speed", ", error"))]
    lines += ["", "![Speed on each shape](artifacts/shapes.svg)", "", f"| {' | '.join(header)} |"]
    lines.append("|---" * len(header) + "|")
    for shape in shapes_of(series):
        found = [_measurement(outcomes.get(shape)) for outcomes in series.values()]
        cells = [shape, next((f"{m['baseline_ms']:.3g}" for m in reversed(found) if m), "-")]
        for m in found:
            speed = m and f"{m['speedup']:.3g} ({m['low']:.3g} to {m['high']:.3g})"
            cells += [f"{m['ms']:.3g}", str(speed), f"{m['error']:.1e}"] if m else ["-", "fails", "-"]
        lines.append(f"| {' | '.join(cells)} |")
    if study.transfers:
        lines += ["", "## Transfer", "", *(f"- The gain {inline(t.finding)}." for t in study.transfers)]
    return lines


def shapes_of(series: Series) -> list[str]:
    return sorted(
        {shape for outcomes in series.values() for shape in outcomes}, key=lambda s: s.split()[::-1]
    )


def _measurement(outcome: Outcome | None) -> dict[str, float]:
    return json.loads(outcome.trace) if outcome and outcome.trace else {}


def plot(study: StudyResult, series: Series) -> str:
    shapes = shapes_of(series)
    points = {(name, s): m for name in series for s in shapes if (m := _measurement(series[name].get(s)))}
    least = math.floor(math.log2(min([1, *(m["low"] for m in points.values())])) - 0.1)
    most = math.ceil(math.log2(max([1, *(m["high"] for m in points.values())])) + 0.1)
    bottom = TOP + ROW * len(shapes)

    def x(speed: float) -> float:
        return round(LEFT + (math.log2(speed) - least) / (most - least) * (RIGHT - LEFT), 1)

    def text(at: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'

    parts = [text(12, 22, f"Speed as a multiple of the baseline's, on {study.hardware}", "start")]
    for power in range(least, most + 1):
        at, colour = x(2**power), "#ddd" if power else "#222"
        parts.append(f'<path d="M{at} {TOP}V{bottom}" stroke="{colour}"/>')
        parts.append(text(at, bottom + 18, f"{2**power}x" if power >= 0 else f"1/{2**-power}"))
    parts += [text(LEFT - 14, TOP + ROW * (row + 0.5) + 4, shape, "end") for row, shape in enumerate(shapes)]
    for place, (name, colour) in enumerate(zip(series, COLOURS, strict=False)):
        parts.append(text(LEFT + 130 * place, TOP - 12, f"\N{BLACK CIRCLE} {name}", "start", colour))
        for row, shape in enumerate(shapes):
            if m := points.get((name, shape), {}):
                y = TOP + ROW * row + 12 + 10 * place
                parts.append(
                    f'<path d="M{x(m["low"])} {y}H{x(m["high"])}" stroke="{colour}" stroke-width="2"/>'
                )
                parts.append(f'<circle cx="{x(m["speedup"])}" cy="{y}" r="4" fill="{colour}"/>')
    size = f'width="{RIGHT + 30}" height="{bottom + 32}"'
    frame = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([frame, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])

"""A scenario's training records, and their files: JSONL or Parquet, as records or as chat messages.

None holds a case that any scenario has sealed.
"""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from autoctx.core.case import KEPT_TOKENS, Attempt, Case
from autoctx.core.codec import decode
from autoctx.core.run import Generation
from autoctx.reports import files
from autoctx.scenarios import registry
from autoctx.scenarios.agent_options import DataOptions
from autoctx.scenarios.data.scorers import BUILT_IN
from autoctx.store import cases, runs, scenarios
from autoctx.store.database import Database
from autoctx.training.data import DATA, MODEL, Record, best_records
from autoctx_runtime.bundle import ADVICE, Bundle
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import tokens

NO_STUDENT = "A student learns answers to rows, or a game's strategies, and {name} has neither."
Played = tuple[Generation, str, Attempt]
"""With the generation that proposed its bundle, and that bundle."""


def records_of(
    db: Database,
    name: str,
    run_id: str | None = None,
    kept_only: bool = False,
    learn: Sequence[Case] | None = None,
) -> list[Record]:
    """Return a run's records, or without a `run_id` those since the agent or the scorer last changed.

    `learn` are the data file's rows of today, in place of those that the last run read.
    """
    definition, epoch = scenarios.get(db, name).definition, runs.latest_epoch(db, name)
    rows = runs.generations(db, run_id) if run_id else runs.generations_of_scenario(db, name, epoch)
    sealed = cases.sealed_marks(db)
    played = [
        one
        for one in _played(db, rows)
        if one[2].case.mark not in sealed and not (kept_only and one[0].gate_decision != "advance")
    ]
    if definition.plugin == registry.DATA:
        latest = run_id or next(r.run_id for r in runs.of_kind(db, "improve") if r.scenario == name)
        rows_read = cases.load(db, runs.config(db, latest).definition.learn) if learn is None else learn
        learn = [case for case in rows_read if case.mark not in sealed]
        return _answers(name, latest, decode(DataOptions, definition.options), learn, played)
    if not scenarios.load_bundle(db, scenarios.served(db, name)).strategy:
        raise InputError(NO_STUDENT.format(name=name))
    return list(_strategies(db, name, played))


def _played(db: Database, rows: Sequence[Generation]) -> Iterator[Played]:
    """Yield the attempts. What the first run began with counts as kept, in generation 0."""
    origins: dict[str, Generation] = {}
    for row in rows:
        origins.setdefault(row.parent, replace(row, generation_index=0, gate_decision="advance"))
        if row.child and (row.child not in origins or row.gate_decision == "advance"):
            origins[row.child] = row
    for run_id in dict.fromkeys(row.run_id for row in rows):
        for stored in runs.attempts(db, run_id):
            attempt = decode(Attempt, stored.attempt)
            if attempt.outcome.score is not None and stored.bundle in origins:
                yield origins[stored.bundle], stored.bundle, attempt


def _strategies(db: Database, name: str, played: Sequence[Played]) -> Iterator[Record]:
    """Yield one record for each strategy, with each of its matches once."""
    known = scenarios.load_bundles(db, [*{bundle for _, bundle, _ in played}])
    found: dict[str, tuple[Generation, Bundle, dict[str, float]]] = {}
    for row, bundle, attempt in played:
        entry = found.setdefault(json.dumps(known[bundle].strategy), (row, known[bundle], {}))
        entry[2][attempt.case.input] = attempt.outcome.score or 0.0
    for strategy, (row, held, scores) in found.items():
        context = {
            "bundle": held.digest,
            "proposer": row.proposer if row.generation_index else None,
            "playbook": "\n".join(f"- {entry.text}" for entry in held.of(*ADVICE)),
            "matches": [{"input": text, "score": score} for text, score in scores.items()],
        }
        place = row.run_id, name, row.generation_index
        yield Record(*place, strategy, fmean(scores.values()), row.gate_decision, context)


def labelled(case: Case, options: DataOptions, bundle: str) -> dict[str, object]:
    """Return the context of an answer that the agent gave."""
    teacher = options.route.model if options.route else "the scenario's own agent"
    return {
        "input": case.input,
        "group": case.group,
        "labelled_by": MODEL,
        "teacher": teacher,
        "bundle": bundle,
    }


def _answers(
    name: str, run_id: str, options: DataOptions, learn: Sequence[Case], played: Sequence[Played]
) -> list[Record]:
    """Return the data's own answers where the scorer passes them, and else the agent's best that passed."""
    given = [
        Record(
            run_id,
            name,
            0,
            c.expected,
            1.0,
            "advance",
            {"input": c.input, "group": c.group, "labelled_by": DATA},
        )
        for c in learn
        if c.expected and options.scorer in BUILT_IN
    ]
    enough, current = (options.threshold or 1.0) if options.rubric else 1.0, set(learn)
    passed = [
        Record(
            row.run_id,
            name,
            row.generation_index,
            a.outcome.output,
            a.outcome.score,
            row.gate_decision,
            labelled(a.case, options, bundle),
        )
        for row, bundle, a in played
        if a.case in current
        and (a.outcome.score or 0) >= enough - 1e-9
        and 0 < tokens(a.outcome.output) < 0.98 * KEPT_TOKENS  # a longer one was stored in part
    ]
    return best_records(given + passed)


SUFFIXES = (".jsonl", ".ndjson", ".parquet")


def check_name(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"--output must end in .jsonl or .parquet, and {path.name} does not.")


def chat(prompt: str, example: Case) -> dict[str, object]:
    turns = {"system": prompt, "user": example.input, "assistant": example.expected}
    return {"messages": [{"role": role, "content": content} for role, content in turns.items()]}


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    if path.suffix.lower() != ".parquet":
        files.write(path, "".join(map(files.json_line, rows)))
        return
    import polars

    # The keys of a context differ between rows, which a column of structs would fill in with nulls.
    flat = [{k: json.dumps(v) if k == "context" else v for k, v in row.items()} for row in rows]
    polars.DataFrame(flat, infer_schema_length=None).write_parquet(content := io.BytesIO())
    files.write(path, content.getvalue())

"""Reads a study's result from the store."""

import json
from dataclasses import replace

from autoctx.core.case import Attempt, Outcome
from autoctx.core.codec import decode
from autoctx.core.run import RunConfig
from autoctx.core.study import AXES, StudyResult, Transfer, reach_of
from autoctx.core.text import count
from autoctx.store import bundles, generations, runs, trials
from autoctx.store.database import Database
from autoctx.store.trials import Trial


def outcomes_of(db: Database, run_id: str, bundle: str) -> dict[str, Outcome]:
    """On the cases that guide the search, by input. Only this run's, so never another machine's."""
    own = (decode(Attempt, s.attempt) for s in generations.attempts(db, run_id, bundle=bundle))
    return {attempt.case.input: attempt.outcome for attempt in own}


def study_of(db: Database, run_id: str, config: RunConfig, trial: Trial | None) -> StudyResult:
    gauge, state, options = config.gauge, runs.state(db, run_id), json.loads(config.definition.options)
    assert gauge
    guiding = [[*outcomes_of(db, run_id, b).values()] for b in dict.fromkeys([state.opening, state.draft])]
    noun, sides, which = "seed" if gauge.metric else "shape", guiding, "primary"
    if trial and (pairs := trials.pairs(db, trial.id)):
        sides = [[Outcome(pair.incumbent) for pair in pairs], [Outcome(pair.candidate) for pair in pairs]]
        which = "confirmation"
    against = "" if gauge.metric else " of the baseline's"
    over = f"{against}, as a geometric mean over {count(len(sides[-1]), f'{which} {noun}')}"
    result = StudyResult(
        file=bundles.load(db, state.opening).of("source")[0].topic,
        figures=gauge.describe(*sides) + over if sides[-1] else "",
        before=gauge.mean(sides[0]),
        after=gauge.mean(sides[-1]),
    )
    if gauge.metric:
        return replace(result, history=(runs.last_event(db, run_id, "history_written") or {}).get("log", ""))
    tried = [e.data for e in runs.events(db, run_id) if e.event == "transfer_tried"]
    transfers = [
        Transfer(t["axis"], t["target"], t["held"], t["finding"])
        for t in tried
        if trial and t["kernel"] == trial.candidate
    ]
    held = {axis: [transfer.held for transfer in transfers if transfer.axis == axis] for axis in AXES}
    traces = (json.loads(outcome.trace) for side in guiding for outcome in side if outcome.trace)
    ended = runs.get(db, run_id).status == "completed" and not (
        trial and (trial.held or trial.state != "closed")
    )
    return replace(
        result,
        hardware=next(traces, options)["hardware"],
        reach=reach_of(bool(trial and trial.promoted), transfers) if ended else None,
        axes={axis: "untested" if not h else "holds" if all(h) else "not shown" for axis, h in held.items()},
        transfers=transfers,
    )

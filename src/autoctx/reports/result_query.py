"""Reads what a run came to from the store: its verdict, and any study, student or best output."""

import json
from dataclasses import dataclass, replace

from autoctx.core.case import Attempt, Outcome
from autoctx.core.changes import describe_change
from autoctx.core.codec import decode
from autoctx.core.judge import JudgeCheck
from autoctx.core.model import Caps, Spend
from autoctx.core.prompts import diff_lines
from autoctx.core.run import MISSION, RunConfig
from autoctx.core.student import Comparison, trial_run
from autoctx.core.training import PLUGIN as RECIPE
from autoctx.core.training import Training
from autoctx.core.verdict import AXES, Lead, StudyResult, Transfer, reach_of
from autoctx.reports import history, measures
from autoctx.reports.result import NOTHING_NEW, RunResult, StudentResult
from autoctx.store import claims, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.trials import Trial
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.text import count


def outcomes_of(db: Database, run_id: str, bundle: str) -> dict[str, Outcome]:
    """Return a bundle's outcomes on the cases that guide the search, by input.

    Only this run's, so never another machine's.
    """
    own = (decode(Attempt, s.attempt) for s in runs.attempts(db, run_id, bundle=bundle))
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
        file=scenarios.load_bundle(db, state.opening).of("source")[0].topic,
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


def student_of(db: Database, run_id: str) -> StudentResult:
    history = (runs.last_event(db, run_id, "history_written") or {}).get("log", "")
    if (trained := runs.last_event(db, run_id, "student_trained")) is None:
        return StudentResult(history)
    training = decode(Training, json.dumps(trained))
    if not runs.exists(db, trial := trial_run(run_id, training.model)):
        return StudentResult(history, training)
    compared = runs.last_event(db, trial, "student_compared")
    return StudentResult(
        history, training, trial, decode(Comparison, json.dumps(compared)) if compared else None
    )


@dataclass(frozen=True)
class Best:
    output: str
    score: float
    round: int


def best_of(db: Database, run_id: str, draft: str) -> Best | None:
    """Return the best draft's best output on learn cases; the earliest among equals."""
    stored = runs.attempts(db, run_id)
    own = [entry for entry in stored if entry.bundle == draft] or stored
    outcomes = [(decode(Attempt, entry.attempt).outcome, entry.generation_index) for entry in own]
    scored = [Best(o.output, o.score, number) for o, number in outcomes if o.score is not None]
    return max(scored, key=lambda best: best.score, default=None)


EARLY = ("plateau", "all_pass", "no_proposals")


def result_of(db: Database, run_id: str) -> RunResult:
    with db.transaction():
        run, state = runs.get(db, run_id), runs.state(db, run_id)
        rows = runs.generations(db, run_id)
        held = history.of_run(db, run_id)
        trial = held[-1] if held else None
        went_on = trial is not None and trial.id != state.trial
        # After a loss, what it has learned since is the news.
        shown = trial if trial and (trial.promoted or trial.held or not went_on) else None
        served = scenarios.served(db, run.scenario)
        # A run can finish another's trial, and then its own draft is not what was promoted.
        before, after = (shown.served, shown.candidate) if shown else (state.opening, state.draft)
        before = shown.incumbent if shown and shown.margin <= 0 else before  # it may be the user's edit
        old, new, current = (scenarios.load_bundle(db, digest) for digest in (before, after, served))
        old = old if shown or new.of("student") else old.teacher  # drafts hold no student
        config = runs.config(db, run_id)
        result = RunResult(
            run_id=run_id,
            scenario=run.scenario,
            status=run.status,
            stop_reason=run.stop_reason,
            generations_executed=len(rows),
            best_score=rows[-1].best_score if rows else None,
            current_elo=state.elo,
            promoted=bool(trial and trial.promoted),
            verdict=history.verdict_of(trial) if trial else None,
            spend=claims.spend_of(db, run),
            served=served,
            draft=state.draft,
            unconfirmed=state.draft not in (served, current.teacher.digest),
            learned=NOTHING_NEW if old == new else describe_change(old, new),
            model_consulted=run.agent_provider != "deterministic",
            note=history.note_of(db, run),
            loads_by_query=current.loading is not None,
            hold=trials.find_hold(db, trial.id) if trial else None,
            night=state.night,
            cases_written_by=config.written_by,
            has_tools=bool(current.of("program")),
            routed=bool(current.of("student")),
            needs_agent=current.strategy is None,
            single=config.single,
            mission=config.definition.plugin == MISSION,
            diff=prompts_diff(old, new),
            reasons=bool(current.of("reasoning")),
            model=new.model,
            trials=[history.tried(db, one) for one in held],
            went_on=went_on,
            compared=(before, after),
            generations=rows,
        )
        if old != new and not (config.single or config.gauge):
            named, cost = measures.compared(db, run_id, old.digest, new.digest)
            result = replace(result, named_scores=named, answer_cost=cost)
        if result.unconfirmed:
            result = replace(result, estimate=_estimate(db, run_id, None if went_on else trial))
        if run.status == "completed" and run.stop_reason in EARLY and not state.night:
            result = replace(result, saved=_left_of(config.caps, result.spend))
        if config.definition.plugin == RECIPE:
            return _trained(db, replace(result, scenario=json.loads(config.definition.options)["scenario"]))
        result = replace(result, study=study_of(db, run_id, config, shown) if config.gauge else None)
        return result if config.threshold is None else _judged(db, result, config.threshold)


def _estimate(db: Database, run_id: str, trial: Trial | None) -> Lead | None:
    if (found := runs.last_event(db, run_id, "draft_estimated")) is None:
        return None
    lead = Lead(**found["lead"])
    if trial is None:
        return lead
    if trial.verdict is None or trial.verdict.decision not in ("refused", "inconclusive"):
        return None
    lacks_rows = trial.verdict.decision == "refused" and trial.verdict.effect > 0
    return lead if lacks_rows else replace(lead, rows_to_add=None)


def prompts_diff(old: Bundle, new: Bundle) -> str:
    diffs = (diff_lines(name, old.prompts.get(name, ""), text) for name, text in new.prompts.items())
    return "\n".join(line for diff in diffs for line in diff)


def _left_of(caps: Caps, spend: Spend) -> str:
    """Describe what is left of the cap that was nearest."""
    used = {"max_rollouts": spend.rollouts, "max_calls": spend.calls, "max_usd": spend.known_usd}
    limits = {cap: limit for cap, limit in caps.limits.items() if cap in used and limit}
    cap = max(limits, key=lambda name: used[name] / limits[name], default=None)
    if cap is None or not 0 < used[cap] < limits[cap]:
        return ""
    left, limit = limits[cap] - used[cap], limits[cap]
    if cap == "max_usd":
        return f"${left:.2f} of the ${limit:.2f} allowed"
    return f"{left:,} of the {limit:,} {cap.removeprefix('max_')} allowed"


def _trained(db: Database, result: RunResult) -> RunResult:
    student = student_of(db, result.run_id)
    learned = result.learned.removeprefix("edit recipe.toml: ")
    result = replace(result, student=student, learned=learned, best_score=None)
    if student.trial_run is None:
        return result
    trial = result_of(db, student.trial_run)
    taken: tuple[str, ...] = (
        "promoted",
        "verdict",
        "hold",
        "served",
        "draft",
        "unconfirmed",
        "routed",
        "loads_by_query",
    )
    taken += ("trials", "went_on", "compared")
    return replace(
        result,
        **{name: getattr(trial, name) for name in taken},
        needs_agent=trial.needs_agent,
        note=result.note or trial.note,
        best_score=student.comparison.student_score if student.comparison else None,
        spend=result.spend.plus(trial.spend),
    )


def _judged(db: Database, result: RunResult, threshold: float) -> RunResult:
    best, check = (
        best_of(db, result.run_id, result.draft),
        runs.last_event(db, result.run_id, "judge_checked"),
    )
    return replace(
        result,
        best_output=best.output if best else None,
        best_round=best.round if best else None,
        total_rounds=result.generations_executed,
        met_threshold=result.best_score is not None and result.best_score >= threshold - 1e-9,
        judge=decode(JudgeCheck, json.dumps(check)) if check else None,
        flags=(runs.last_event(db, result.run_id, "gain_flagged") or {}).get("flags", []),
    )

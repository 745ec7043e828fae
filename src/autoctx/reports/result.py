"""What a run came to, read from the store."""

import json
import shlex
from dataclasses import dataclass, field, replace

from autoctx.core.audit import Hold
from autoctx.core.bundle import describe_change
from autoctx.core.codec import decode
from autoctx.core.recipe import PLUGIN as RECIPE
from autoctx.core.rubric import JudgeCheck
from autoctx.core.run import Status
from autoctx.core.settings import PREFIX
from autoctx.core.spend import Spend
from autoctx.core.study import StudyResult
from autoctx.core.text import count, flag
from autoctx.core.verdict import Verdict
from autoctx.reports.best_output import best_of
from autoctx.reports.student import StudentResult, student_of
from autoctx.reports.study import study_of
from autoctx.store import bundles, claims, generations, holds, runs, scenarios, trials
from autoctx.store.database import Database

STOP_REASONS = {
    "generations": "it ran the generations asked for",
    "plateau": "the score stopped rising",
    "all_pass": "every learn case that was tried already passes, so there is nothing to learn from",
    "unscored": "each attempt that did not pass was left unscored, so there is no failure to learn from",
    "no_proposals": "no proposer had a usable change left",
    "threshold": "the output met the threshold",
    "verified": "the verifier passed",
    "max_rollouts": "it reached --max-rollouts",
    "max_calls": "it reached --max-calls",
    "max_usd": "it reached --max-usd",
    "max_minutes": "it reached --max-minutes",
    "stopped": "it was asked to stop",
    "interrupted": "of Ctrl-C",
    "shutdown": "its process was shut down",
    "deadline": "the deadline came",
    "time_budget": "its share of --time-budget was used",
    "trained": "the student is trained",
    "error": "of an error",
}


def because(stop_reason: str, night: str | None) -> str:
    if night and stop_reason.startswith("max_"):
        what = {"max_usd": "money", "max_minutes": "time"}.get(stop_reason, stop_reason.removeprefix("max_"))
        return f"the night had no more {what} for it"
    return STOP_REASONS[stop_reason]


def advice(hold: Hold, scenario: str) -> str:
    """What a person can do about a winner that is held."""
    name = shlex.quote(scenario)
    reject = f"autoctx campaign reject {name}"
    if hold.waits_for == "approval":
        return f"Serve it: autoctx campaign approve {name}. Or drop it: {reject}"
    if hold.audit and hold.audit.conclusive:
        return f"Drop it: {reject}. If the audit is wrong, `autoctx promote --force` serves it on your word."
    return f"Audit it again, with no new trial: autoctx campaign audit {name}"


@dataclass(frozen=True)
class RunResult:
    run_id: str
    scenario: str
    status: Status
    stop_reason: str | None
    generations_executed: int
    best_score: float | None
    """The best draft's mean on the learn cases that it played. Only `verdict` is proof."""
    current_elo: float
    promoted: bool
    verdict: Verdict | None
    spend: Spend
    served: str
    draft: str
    unconfirmed: bool
    """The draft differs from the served bundle."""
    learned: str
    model_consulted: bool
    note: str | None
    loads_by_query: bool = False
    """The served bundle needs each input as its query."""
    hold: Hold | None = None
    """The audit and approval of the trial's winner."""
    night: str | None = None
    best_output: str | None = None
    best_round: int | None = None
    total_rounds: int | None = None
    met_threshold: bool | None = None
    """These four are set for a judged task or a mission."""
    judge: JudgeCheck | None = None
    flags: list[str] = field(default_factory=list)
    """Reasons to doubt a judged gain."""
    cases_written_by: str = ""
    has_tools: bool = False
    """The served bundle has programs, which only `autoctx.answer` runs."""
    single: bool = False
    """It worked on one output or one goal, so there is nothing to confirm or serve."""

    study: StudyResult | None = None
    student: StudentResult | None = None
    """Set for a training. The verdict and the bundles are then those of the student's trial."""
    routed: bool = False
    """The served bundle has a student, which only `autoctx.answer` asks."""
    needs_agent: bool = True
    """Otherwise a strategy plays."""

    @property
    def held(self) -> bool:
        return self.verdict is not None and self.verdict.decision == "held"

    def summary(self) -> list[str]:
        why = f", because {because(self.stop_reason, self.night)}" if self.stop_reason else ""
        lines = [
            f"Run {self.run_id}: {self.status} after {count(self.generations_executed, 'generation')}{why}."
        ]
        if self.status == "failed":
            lines.append(f"Error: {self.note}")
        if self.student:
            return [
                *lines,
                *self._distilled(self.student),
                f"Cost: {self.spend.describe()}.",
                *self._next_steps(),
            ]
        if self.single:
            return [*lines, *self._judging(), f"Cost: {self.spend.describe()}.", *self._next_steps()]
        if not self.model_consulted:
            lines.append("No model was consulted: every proposal came from a model-free search.")
        label = " (unconfirmed)" if self.unconfirmed and not (self.promoted or self.held) else ""
        lines.append(f"Learned: {self.learned}{label}.")
        lines += self._trial()
        lines += self.study.lines() if self.study else []
        if self.cases_written_by and not (self.verdict and self.verdict.pairs):
            lines.append(f"The cases were written by {self.cases_written_by}, and may be unlike real ones.")
        return [*lines, *self._judging(), f"Cost: {self.spend.describe()}.", *self._next_steps()]

    def _trial(self) -> list[str]:
        if self.verdict is None:
            why = self.note or "the caps left no room for one"
            return [f"Verdict: no trial was held: {why}."] if self.status == "completed" else []
        guarded = self.hold and (self.hold.mode != "rules" or self.hold.approval or self.held)
        before = [f"Before serving: {self.hold.describe()}."] if self.hold and guarded else []
        return [f"Verdict: {self.verdict.describe()}.", *before]

    def _distilled(self, student: StudentResult) -> list[str]:
        lines = [f"Recipe: {self.learned}. History: {student.history}"] if self.generations_executed else []
        lines += [student.training.describe()] if student.training else []
        lines += student.comparison.lines() if student.comparison else []
        return lines + (self._trial() if student.trial_run else [])

    def _judging(self) -> list[str]:
        lines = []
        if self.single and self.best_score is not None and self.stop_reason != "verified":
            met = "meets" if self.met_threshold else "is short of"
            best = f"The best score, {self.best_score:.2f} in round {self.best_round}, {met} the threshold."
            lines.append(best if self.judge or self.best_score else "No attempt has passed.")
        if self.judge:
            advice = (
                "" if self.judge.passed else f". Do not trust its scores; set a stronger {PREFIX}JUDGE_MODEL"
            )
            lines.append(f"Judge: {self.judge.describe()}{advice}.")
        lines += [f"Doubt: {doubt}" for doubt in self.flags]
        if self.best_output is not None and not self.single:
            lines.append("The best output is artifacts/best_output.md in the run's folder.")
        return lines

    def _next_steps(self) -> list[str]:
        name, run = shlex.quote(self.scenario), shlex.quote(self.run_id)
        steps = []
        if self.promoted and self.study:
            steps.append(
                f"Use it: {self.study.file} in knowledge/{self.scenario}/, or autoctx context {name}."
            )
        elif self.promoted and (self.has_tools or self.routed):
            what = "its student" if self.routed else "its tools"
            agent = ", agent" if self.needs_agent else ""
            steps.append(f"Use it, with {what}: autoctx.answer({self.scenario!r}, INPUT{agent}).")
        elif self.promoted:
            query, keyword = (" --query INPUT", ", query=INPUT") if self.loads_by_query else ("", "")
            steps.append(
                f"Use it: autoctx context {name}{query}, "
                f"or in Python autoctx.load_context({self.scenario!r}{keyword})."
            )
        elif self.hold and self.held:
            steps.append(advice(self.hold, self.scenario))
        elif self.student:
            steps += [f"The student is not served, and {self.scenario} serves what it did."] * bool(
                self.student.training
            )
        elif self.unconfirmed and not self.single:
            steps.append(
                f"The draft is unconfirmed, and is not served. Read it: autoctx context {name} --draft"
            )
        if self.night:
            return steps
        if self.status not in ("completed", "running"):
            steps.append(f"Go on: autoctx resume {run}")
        elif not (self.promoted or self.held) and (self.stop_reason or "").startswith("max_"):
            steps.append(f"Go on with a higher cap: autoctx resume {run} {flag(self.stop_reason or '')} N")
        elif self.single and self.stop_reason == "generations" and not self.met_threshold:
            steps.append(f"Go on for more rounds: autoctx resume {run} --gens N")
        return steps


def result_of(db: Database, run_id: str) -> RunResult:
    with db.transaction():
        run, state = runs.get(db, run_id), runs.state(db, run_id)
        rows = generations.of_run(db, run_id)
        trial = trials.get(db, state.trial) if state.trial is not None else None
        served = scenarios.served(db, run.scenario)
        # A run can finish another's trial, and then its own draft is not what was promoted.
        before, after = (trial.served, trial.candidate) if trial else (state.opening, state.draft)
        old, new, current = (bundles.load(db, digest) for digest in (before, after, served))
        old = old if trial or new.of("student") else old.teacher  # drafts hold no student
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
            verdict=trial.verdict if trial else None,
            spend=claims.spend_of(db, run),
            served=served,
            draft=state.draft,
            unconfirmed=state.draft not in (served, current.teacher.digest),
            learned="nothing new" if old == new else describe_change(old, new),
            model_consulted=run.agent_provider != "deterministic",
            note=run.note,
            loads_by_query=current.loading is not None,
            hold=holds.find(db, trial.id) if trial else None,
            night=state.night,
            cases_written_by=config.written_by,
            has_tools=bool(current.of("program")),
            routed=bool(current.of("student")),
            needs_agent=current.strategy is None,
            single=config.single,
        )
        if config.definition.plugin == RECIPE:
            return _trained(db, replace(result, scenario=json.loads(config.definition.options)["scenario"]))
        result = replace(result, study=study_of(db, run_id, config, trial) if config.gauge else None)
        return result if config.threshold is None else _judged(db, result, config.threshold)


def _trained(db: Database, result: RunResult) -> RunResult:
    student = student_of(db, result.run_id)
    learned = result.learned.removeprefix("edit recipe.toml: ")
    result = replace(result, student=student, learned=learned, best_score=None)
    if student.trial_run is None:
        return result
    trial = result_of(db, student.trial_run)
    taken = ("promoted", "verdict", "hold", "served", "draft", "unconfirmed", "routed", "loads_by_query")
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

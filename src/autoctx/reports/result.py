"""What a run came to, and the words in which the commands, the reports and the page all tell it."""

import shlex
from collections.abc import Sequence
from dataclasses import InitVar, dataclass, field

from autoctx.core.judge import JudgeCheck
from autoctx.core.model import Spend
from autoctx.core.run import Generation, Status
from autoctx.core.settings import PREFIX
from autoctx.core.student import Comparison
from autoctx.core.text import flag
from autoctx.core.training import Training
from autoctx.core.verdict import Hold, Lead, StudyResult, Verdict
from autoctx.reports import measures
from autoctx.reports.history import Tried
from autoctx.reports.measures import CostChange, NamedScore
from autoctx.reports.tables import Row, Tabular, html_block, html_diff, html_lines, html_table
from autoctx_runtime.text import count


@dataclass(frozen=True)
class StudentResult:
    history: str
    """The git command that shows the experiments."""
    training: Training | None = None
    trial_run: str | None = None
    comparison: Comparison | None = None


STOP_REASONS = {
    "generations": "it ran the generations asked for",
    "plateau": "no further gain was likely",
    "all_pass": "every learn case that was tried passes, so there is nothing left to learn from",
    "unscored": "each attempt that did not pass was left unscored, so there is no failure to learn from",
    "no_proposals": "no usable change was left to try",
    "threshold": "the output met the threshold",
    "verified": "the verifier passed",
    "max_rollouts": "--max-rollouts left no room for more learning",
    "max_calls": "--max-calls left no room for more learning",
    "max_usd": "--max-usd left no room for more learning",
    "max_minutes": "--max-minutes left no room for more learning",
    "stopped": "it was asked to stop",
    "interrupted": "of Ctrl-C",
    "shutdown": "its process was shut down",
    "deadline": "the deadline came",
    "time_budget": "its share of --time-budget was used",
    "trained": "the student is trained",
    "error": "of an error",
}
DIFF_LINES = 60
NOTHING_NEW = "nothing new"
NO_MODEL = "No model was consulted, so only changes that need none were tried."


def because(stop_reason: str, night: str | None) -> str:
    if night and stop_reason.startswith("max_"):
        what = {"max_usd": "money", "max_minutes": "time"}.get(stop_reason, stop_reason.removeprefix("max_"))
        return f"the night had no more {what} for it"
    return STOP_REASONS[stop_reason]


def advice(hold: Hold, scenario: str) -> str:
    """Say what a person can do about a winner that is held."""
    name = shlex.quote(scenario)
    reject = f"autoctx campaign reject {name}"
    if hold.waits_for == "approval":
        return f"Serve it: autoctx campaign approve {name}. Or drop it: {reject}"
    if hold.audit and hold.audit.conclusive:
        return f"Drop it: {reject}. If the audit is wrong, `autoctx promote --force` serves it on your word."
    return f"Audit it again, with no new trial: autoctx campaign audit {name}"


@dataclass(frozen=True)
class RunResult(Tabular):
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
    mission: bool = False
    diff: str = ""
    """How the prompts that `learned` is about differ from those before."""
    reasons: bool = False
    """The served bundle has the model reason first, so its replies hold more than the answer."""
    saved: str = ""
    """What was left of the caps by stopping when no gain was likely."""
    model: str | None = None
    """The model in place of the agent's own, in the bundle that `learned` is about."""
    named_scores: list[NamedScore] = field(default_factory=list)
    answer_cost: CostChange | None = None
    """Set when it has changed. Like the named scores it is from learn cases, and no proof."""
    estimate: Lead | None = None
    """Set for a draft that no trial has confirmed."""
    trials: list[Tried] = field(default_factory=list)
    """All that it opened or took up, oldest first. `verdict` and `hold` are those of the last."""
    went_on: bool = False
    """It was extended after its last trial, and has held no other."""
    compared: tuple[str, str] = ("", "")
    """The two bundles whose difference `learned` describes."""
    generations: InitVar[Sequence[Generation]] = ()
    """For `table`. It is no field, since each event and each poll of the page would carry them all."""

    def __post_init__(self, generations: Sequence[Generation]) -> None:
        vars(self)["generations"] = generations

    def table(self) -> list[Row]:
        return [_row(generation) for generation in vars(self)["generations"]]

    def lines(self) -> list[str]:
        return self.summary(with_diff=True)

    def _repr_html_(self) -> str:
        return html_block(html_lines(self.summary()), html_diff(self._diff()), html_table(self.table()))

    @property
    def held(self) -> bool:
        return self.verdict is not None and self.verdict.decision == "held"

    @property
    def in_service(self) -> bool:
        """Whether its winner was promoted, and is still what is served."""
        return self.promoted and not any(one.since for one in self.trials[-1:])

    @property
    def verdict_of_change(self) -> Verdict | None:
        """The verdict, unless it is of a draft that the run lost with and has gone on from."""
        return self.verdict if self.promoted or self.held or not self.went_on else None

    @property
    def unproven(self) -> bool:
        """Whether what it learned is only a draft, which has won no trial."""
        return self.unconfirmed and not (self.promoted or self.held or self.single)

    def summary(self, *, with_diff: bool = False) -> list[str]:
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
                *self.next_steps(),
            ]
        if self.single:
            return [*lines, *self._judging(), f"Cost: {self.spend.describe()}.", *self.next_steps()]
        if not self.model_consulted:
            lines.append(NO_MODEL)
        label = " (unconfirmed)" if self.unproven else ""
        lines.append(f"Learned: {self.learned}{label}.")
        lines += self._diff() if with_diff else []
        saved = f" Stopping early saved {self.saved}." if self.saved else ""
        return [*lines, *self.evidence(), f"Cost: {self.spend.describe()}.{saved}", *self.next_steps()]

    def evidence(self) -> list[str]:
        """Give the verdict, and what else was measured or is in doubt."""
        lines = self._trial()
        lines += measures.lines(self.named_scores, self.answer_cost)
        lines += self.study.lines() if self.study else []
        if self.cases_written_by and not (self.verdict and self.verdict.pairs):
            lines.append(f"The cases were written by {self.cases_written_by}, and may be unlike real ones.")
        return [*lines, *self._judging()]

    def _diff(self) -> list[str]:
        lines = self.diff.split("\n") if self.diff else []
        more = len(lines) - DIFF_LINES
        return (
            lines if more <= 1 else [*lines[:DIFF_LINES], f"... and {more} more lines, in the run's report"]
        )

    @property
    def no_trial(self) -> str:
        """Why a completed run held no trial, or none after it was extended."""
        if self.status != "completed" or (self.trials and not self.went_on):
            return ""
        return self.note or "the caps left no room for one"

    def _trial(self) -> list[str]:
        earlier = [f"Earlier: {one.describe()}" for one in self.trials[:-1]]
        if self.verdict is None:
            return earlier + [f"Verdict: no trial was held: {self.no_trial}."] * bool(self.no_trial)
        hold = self.hold
        guarded = hold and (hold.mode != "rules" or hold.approval or hold.dropped or self.held)
        before = [f"Before serving: {hold.describe()}."] if hold and guarded else []
        later = [f"The run went on, with no further trial: {self.no_trial}."] * bool(self.no_trial)
        remarks = [remark for one in self.trials[-1:] for remark in one.remarks]
        return [*earlier, f"Verdict: {self.verdict.describe()}.", *before, *remarks, *later]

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

    @property
    def resume_command(self) -> str:
        """The command that goes on with it. A night's runs share a budget, so they go on together."""
        return f"autoctx {'campaign ' * bool(self.night)}resume {shlex.quote(self.night or self.run_id)}"

    def _second_trial(self) -> list[str]:
        if self.went_on or not (self.verdict and self.verdict.decision == "refused"):
            return []
        if self.estimate and (rows := self.estimate.rows_to_add):
            return [f"For a second trial of it, add about {count(rows, 'row')} and run it again."]
        if self.stop_reason == "all_pass":
            return ["It has learned all that these rows teach. Add new ones, and run it again."]
        return ["Run it again to look for a better draft."] * (not self.night)

    def next_steps(self) -> list[str]:
        name, run = shlex.quote(self.scenario), shlex.quote(self.run_id)
        steps = []
        if self.in_service and self.diff:
            steps.append(f"Write it to your files: autoctx apply {name}")
        if self.in_service and self.study:
            steps.append(
                f"Use it: {self.study.file} in knowledge/{self.scenario}/, or autoctx context {name}."
            )
        elif self.in_service and (self.has_tools or self.routed):
            what = "its student" if self.routed else "its tools"
            agent = ", agent" if self.needs_agent else ""
            steps.append(f"Use it, with {what}: autoctx.answer({self.scenario!r}, INPUT{agent}).")
        elif self.in_service:
            query, keyword = (" --query INPUT", ", query=INPUT") if self.loads_by_query else ("", "")
            purpose = "Or have your code fetch it" if self.diff else "Use it"
            steps.append(
                f"{purpose}: autoctx context {name}{query}, "
                f"or in Python autoctx.load_context({self.scenario!r}{keyword})."
            )
        elif self.promoted:
            steps.append(f"See the current version: autoctx history {name}")
        elif self.hold and self.held:
            steps.append(advice(self.hold, self.scenario))
        elif self.student:
            steps += [f"The student is not served, and {self.scenario} serves what it did."] * bool(
                self.student.training
            )
        elif self.unconfirmed and not self.single:
            read = f"apply {name} --draft --dry-run" if self.diff else f"context {name} --draft"
            steps.append(f"The draft is unconfirmed. Read it: autoctx {read}")
            steps += self._second_trial()
        if self.in_service and self.model:
            steps.append(f"It was proven with the model {self.model}, so have your agent call that one.")
        if self.in_service and self.reasons:
            steps.append("The model now reasons first. context.chosen(reply) gives its answer alone.")
        if self.night:
            return steps
        if self.status not in ("completed", "running"):
            steps.append(f"Go on: {self.resume_command}")
        elif not (self.promoted or self.held) and (self.stop_reason or "").startswith("max_"):
            steps.append(f"Go on with a higher cap: autoctx resume {run} {flag(self.stop_reason or '')} N")
        elif self.single and self.stop_reason == "generations" and not self.met_threshold:
            steps.append(f"Go on for more rounds: autoctx resume {run} --gens N")
        return steps


def _row(generation: Generation) -> Row:
    row: Row = {
        "generation": generation.generation_index,
        "change": generation.change if generation.child else generation.reason,
        "kept": generation.gate_decision == "advance",
        "parent_score": generation.parent_score,
        "child_score": generation.mean_score if generation.child else None,
        "best_score": generation.best_score,
        "better": generation.wins,
        "worse": generation.losses,
        "cases": generation.cases,
        "proposer": generation.proposer,
    }
    return row | ({"figures": generation.figures} if generation.figures else {})

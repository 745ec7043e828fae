"""Turns records of real work into lessons, and prunes what is served.

A lesson stays unconfirmed until a trial, and a prune is served only if a trial finds it cheaper and no worse.
"""

import time
from dataclasses import dataclass, field, replace
from typing import Unpack

from autoctx.api import runs
from autoctx.api.bundles import bundle_of
from autoctx.api.evaluate import EvalSetup, open_evaluation
from autoctx.api.promotion import write_affected
from autoctx.core.errors import CallError, Halt
from autoctx.core.memory import Finding, Note, Record, Retirement
from autoctx.core.model import Role, Spend
from autoctx.core.options import EvalOptions, Limits, RunOptions, caps_left, checked
from autoctx.core.run import now
from autoctx.core.text import brief, table_lines
from autoctx.core.workspace import Folder, Workspace
from autoctx.gates.budget import falls_sealed
from autoctx.memory import reflection
from autoctx.memory.cases import labels_of, marks_of
from autoctx.memory.provenance import stories
from autoctx.memory.pruning import Ablator, Part, parts_of, prunable
from autoctx.memory.reflection import Reflector, is_due, plain_instruction
from autoctx.reports.files import Listener
from autoctx.reports.result import RunResult
from autoctx.runtime.config import config_without_cases, routes_for
from autoctx.runtime.context import cut_short, metered_run
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.search.state import outdated
from autoctx.store import cases, memory, scenarios
from autoctx.store.database import Database
from autoctx.store.scenarios import remembered_name
from autoctx_runtime.bundle import ADVICE, WORKED, Bundle
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count, repeats

LESSONS = 20
ROLES: tuple[Role, ...] = ("analyst", "curator")


@dataclass(frozen=True)
class Lesson:
    id: str
    instruction: str
    status: str
    """`unconfirmed`, or `rejected` by the validator."""
    check: str
    worked: str
    failed: str
    missing: str
    evidence: tuple[str, ...]


@dataclass(frozen=True)
class Reflected:
    scenario: str
    records: int
    failures: int
    sealed: int
    """Records that were not read, since their input is a sealed case."""
    unexplained: int
    """Failures that have neither feedback nor a cue, so that only a model could explain them."""
    regression_cases: int
    causes_left: int
    model_consulted: bool
    spend: Spend
    lessons: list[Lesson] = field(default_factory=list)
    note: str | None = None
    unrated: int = 0
    """Records that were not read, since they have no score."""

    def lines(self) -> list[str]:
        lines = []
        for lesson in self.lessons:
            parts = {
                "Worked": lesson.worked,
                "Failed": lesson.failed,
                "Missing": lesson.missing,
                "Validator": lesson.check,
            }
            lines += [
                f"[{lesson.id}] {lesson.status}: {lesson.instruction}",
                *(f"  {n}: {t}" for n, t in parts.items()),
                "",
            ]
        accepted = sum(lesson.status == "unconfirmed" for lesson in self.lessons)
        lines.append(
            f"{count(self.records, 'record')}, with {count(self.failures, 'failure')}, gave "
            f"{count(accepted, 'new lesson')}. There are {count(self.regression_cases, 'regression case')}."
        )
        remarks = {
            f"Not read, because they are unrated: {self.unrated}.": self.unrated,
            f"Not read, because they are sealed cases: {self.sealed}.": self.sealed,
            f"Failures that need feedback or a model to explain them: {self.unexplained}.": self.unexplained,
            self.note or f"Causes left for another call: {self.causes_left}.": self.causes_left,
            f"`autoctx run {self.scenario}` gives each a round, and serves what a trial confirms.": accepted,
            f"Cost: {self.spend.describe()}." if self.model_consulted else "No model was consulted.": True,
        }
        return lines + [remark for remark, due in remarks.items() if due]


def reflect(
    scenario: str,
    *,
    limit: int = LESSONS,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **limits: Unpack[Limits],
) -> Reflected:
    """Reflects on the `limit` commonest causes of failure that have no lesson yet."""
    ws, options = Workspace(workspace), checked(RunOptions, checked(Limits, limits))
    if limit < 1:
        raise InputError("--limit must be at least 1.")
    db = Database.of(ws)
    name = remembered_name(db, scenario)
    routes = {
        role: route for role, route in routes_for(ws.settings, options["price"]).items() if role in ROLES
    }
    config = config_without_cases(ws.settings, name, routes, options)
    memory.pull_shared_notes(ws, db)
    stored = memory.standing_records(db, name)
    rated = [record for record in stored if record.score is not None]
    readable, sealed = _readable(db, rated)
    found, known = reflection.causes(readable), memory.notes_reaching(db, name)
    regressions = reflection.regressions(found, readable)
    memory.set_regressions(db, name, [record.id for record in regressions])
    explained = [cause for cause in found if "analyst" in routes or plain_instruction(cause)]
    due, made, note = [cause for cause in explained if is_due(cause, known)], [], None
    public = labels_of(readable)
    with metered_run(ws, "reflect", config, "", on_event) as (log, models):
        try:
            for cause in due[:limit]:
                calls = memory.calls_of(log.db, name, [r.id for r in cause.failures[-reflection.READ :]])
                reflector = Reflector(routes, models, calls, public)
                written = reflector.note(cause, reflection.evidence(cause, readable))
                if written := written and _merged(written, memory.notes_reaching(log.db, name)):
                    memory.share_notes(ws, log.db, name, [written])
                    made.append(written)
                due.remove(cause)
        except Halt as halt:
            note = cut_short(halt)
        except CallError as error:
            note = f"A model failed: {error}. Run it again to go on."
    write_affected(ws, db, name, [written.entry for written in made])
    failures = sum(record.failed for record in readable)
    return Reflected(
        scenario=name,
        records=len(stored),
        failures=failures,
        sealed=sealed,
        unexplained=failures - sum(len(cause.failures) for cause in explained),
        regression_cases=len({record.mark for record in regressions}),
        causes_left=len(due),
        model_consulted=bool(routes),
        spend=models.accounts.spend,
        lessons=[_lesson(written) for written in {n.entry.id: n for n in made}.values()],
        note=note,
        unrated=len(stored) - len(rated),
    )


def _readable(db: Database, stored: list[Record]) -> tuple[list[Record], int]:
    """Return the records that may be read, and how many are sealed.

    What is read can never be sealed, so successes that a later data file would seal are left unread. The same
    holds for the row that `cases` writes for a record, which has another mark without its identifiers.
    """
    marks = {record.id: marks_of(record) for record in stored}
    with db.transaction():
        sealed = cases.sealed_marks(db)
        unsealed = [record for record in stored if sealed.isdisjoint(marks[record.id])]
        failed = {record.mark for record in unsealed if record.failed}
        readable = [r for r in unsealed if r.mark in failed or not falls_sealed(r.mark)]
        cases.mark_seen(db, {mark for record in readable for mark in marks[record.id]})
    return readable, len(stored) - len(unsealed)


def _merged(new: Note, known: list[Note]) -> Note | None:
    """Merge a lesson with one that is on record already, which gets the new evidence.

    One that a person withdrew stays out.
    """
    for old in known:
        same_reach = (old.entry.scope, old.entry.subtask) == (new.entry.scope, new.entry.subtask)
        if not (same_reach and repeats(old.entry.text, new.entry.text)):
            continue
        if old.withdrawn == "itself":
            return None
        if old.stands and new.accepted:
            return replace(new, entry=old.entry, evidence=tuple(dict.fromkeys(new.evidence + old.evidence)))
    return new


def _lesson(note: Note) -> Lesson:
    status = "unconfirmed" if note.accepted else "rejected"
    return Lesson(
        note.entry.id,
        note.entry.text,
        status,
        note.check,
        note.worked,
        note.failed,
        note.missing,
        note.evidence,
    )


SUSPECT = ("harmful", "worthless")


@dataclass(frozen=True)
class Pruning:
    scenario: str
    retirements: list[Retirement]
    tokens_before: int
    tokens_after: int
    candidate: str
    promoted: bool = False
    run: RunResult | None = None
    recheck: Spend | None = None
    """What it cost to try ablation's suspects again, besides the run's own spend."""

    def lines(self) -> list[str]:
        lines = table_lines([(r.id, r.reason, brief(r.text, 60)) for r in self.retirements])
        if not self.retirements:
            lines = [f"Nothing that {self.scenario} serves needs pruning. `autoctx ablate` tests each entry."]
        else:
            done = "Pruned" if self.promoted else "Nothing served has changed. This would prune"
            lines.append(f"{done} {self.tokens_before:,} learned tokens to {self.tokens_after:,}.")
        if self.recheck:
            lines.append(f"Cost of trying ablation's suspects again: {self.recheck.describe()}.")
        if self.run:
            lines += [line for line in self.run.summary() if line.startswith(("Verdict", "Cost", "Go on"))]
        if self.run and not self.promoted:
            lines.append(
                f"Without proof: autoctx promote {self.scenario} --force --bundle {self.candidate[:12]}"
            )
        return lines


def prune(
    scenario: str,
    *,
    dry_run: bool = False,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **limits: Unpack[EvalOptions],
) -> Pruning:
    started, recheck = time.monotonic(), None
    with open_evaluation(Workspace(workspace), scenario, limits) as setup:
        ws, db, name = setup.workspace, setup.db, setup.name
        served = bundle_of(ws, db, name, "served")
        if not served.without(
            *(c for c in served.components if c.pinned), *served.of("strategy", "prompt")
        ).components:
            return Pruning(name, [], served.learned_tokens, served.learned_tokens, served.digest)
        memory.pull_shared_notes(ws, db)
        found = _by_rule(setup, served)
        gone = {retirement.id for retirement in found}
        candidate = served.without(*(c for c in served.components if c.id in gone))
        known = memory.ablations(db, name)
        suspects = [
            part for part in parts_of(candidate) if part.id in known and known[part.id].finding in SUSPECT
        ]
        dropped = {
            part: known[part.id].finding for part in sorted(suspects, key=lambda part: known[part.id].effect)
        }
        if dropped and not dry_run:
            dropped, recheck = _rechecked(setup, candidate, list(dropped), on_event)
    found += [
        Retirement(part.id, part.label, f"ablation found it {finding}") for part, finding in dropped.items()
    ]
    candidate = candidate.without(*(component for part in dropped for component in part.components))
    result = Pruning(
        name, found, served.learned_tokens, candidate.learned_tokens, candidate.digest, recheck=recheck
    )
    if dry_run or not found:
        return result
    with db.transaction():
        scenarios.save_bundle(db, candidate, served.digest, "prune")
        memory.add_retirements(db, name, found)
    left = caps_left(limits, recheck, (time.monotonic() - started) / 60, "the trial")
    run = runs.start_and_wait(ws, name, left | {"gens": 0}, on_event, candidate.digest)
    return replace(result, promoted=run.promoted, run=run)


def _by_rule(setup: EvalSetup, served: Bundle) -> list[Retirement]:
    """Return the entries that can be retired without a rollout."""
    scenario = setup.prepared.scenario
    reasons = {
        entry: "it was withdrawn"
        for entry in memory.withdrawn_notes(setup.db, setup.name)
        if entry in served.components
    }
    if isinstance(scenario, DataScenario) and scenario.options.choices:
        answers = {choice.casefold() for choice in scenario.options.choices}
        gone = setup.prepared.gone | {
            e.answer for e in served.of(*WORKED) if e.answer.casefold() not in answers
        }
        reasons |= dict.fromkeys(outdated(served, gone), "it names an answer that the data no longer has")
    credit = {entry: story.credit for entry, story in stories(setup.db, setup.name, served).items()}
    found = [
        Retirement(c.id, c.text if c.kind in ADVICE else brief(c.text), why) for c, why in reasons.items()
    ]
    return found + prunable(served.without(*reasons), credit, now()[:10])


def _rechecked(
    setup: EvalSetup, bundle: Bundle, suspects: list[Part], listener: Listener | None
) -> tuple[dict[Part, Finding], Spend]:
    """Ablate the suspects one after another.

    Two entries that cover for each other both look worthless.
    """
    dropped: dict[Part, Finding] = {}
    with setup.start("ablate", [bundle], None, listener) as eval_run:
        ablator, log = Ablator(eval_run.runner, bundle, eval_run.cases), eval_run.log
        for part in suspects:
            found = ablator.test(part)
            if found.finding in SUSPECT or (found.finding != "helpful" and found.effect <= 0):
                dropped[part] = "harmful" if found.finding == "harmful" else "worthless"
                ablator.drop(part)
            else:
                memory.add_ablations(
                    log.db, setup.name, log.run_id, eval_run.runner.scenario.epoch, bundle.digest, [found]
                )
                log.emit("ablation_progress", f"{part.id} stays: without the others it is {found.finding}.")
    return dropped, eval_run.spend

"""The stages of a distillation: write out the examples, train the student, and set its threshold."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from statistics import fmean, median
from typing import TYPE_CHECKING

from autoctx.core.case import Case
from autoctx.core.codec import encode
from autoctx.core.errors import Halt
from autoctx.core.student import Comparison, Forecast, Routing, held_out, routing_of
from autoctx.core.training import Training
from autoctx.gates import power
from autoctx.orchestration.task import step
from autoctx.providers.local.pretrained import student_of
from autoctx.reports import training_data
from autoctx.runtime.allowance import allowance, next_trial
from autoctx.runtime.context import RunContext
from autoctx.scenarios.base import require_working, said
from autoctx.scenarios.studies.recipe import RecipeStudy
from autoctx.store import claims, runs, scenarios
from autoctx.tasks.qualifying import LEAST_SAVING, terms
from autoctx_runtime.bundle import Bundle, Delta
from autoctx_runtime.text import count

if TYPE_CHECKING:
    from autoctx.gates.routing import Observed

SAY_SECONDS = 10.0


@step("export", "export")
def export(run: RunContext, study: RecipeStudy) -> None:
    """Writes exactly what the student is taught and validated on."""
    folder = run.log.workspace.runs / run.run_id / "artifacts"
    for name, side in zip(("train", "validation"), study.sides(run.models), strict=True):
        rows = [training_data.chat(study.options.brief.prompt, example) for example in side]
        training_data.write_rows(folder / f"{name}.jsonl", rows)


@step("train", "train")
def train(run: RunContext, study: RecipeStudy) -> str:
    """Trains the best recipe in full, and returns the model's id."""
    o, trained = study.options, study.train(run.bundle(run.search.champion.digest), run.models)
    found = Training(
        model=trained.model,
        scenario=o.scenario,
        student=o.brief.describe(),
        backend=o.backend,
        device=trained.device,
        examples=o.size,
        model_labelled=o.model_labelled,
        steps=trained.steps,
        planned_steps=trained.planned,
        seconds=round(trained.seconds + study.spent(run.models), 1),
        validation_loss=fmean(trained.losses),
        best_step=trained.best_step,
        stopped_early=trained.stopped_early,
    )
    if runs.last_event(run.db, run.run_id, "student_trained") != asdict(found):
        run.emit("student_trained", found.describe(), **asdict(found))
    return trained.model


@contextmanager
def watched(run: RunContext) -> Iterator[None]:
    """Shows a training's progress. A stop does not wait for it, since it goes on from its checkpoint."""
    ledger, usual = run.models.ledger, run.models.ledger.on_wait
    said, at = "", 0.0

    def look() -> None:
        nonlocal said, at
        if not (line := run.models.jobs.progress):
            usual()
            return
        run.log.tick(line)
        if line != said and (time.monotonic() - at > SAY_SECONDS or not line.startswith("step")):
            said, at = line, time.monotonic()
            run.emit("training_progress", f"training: {line}")
        run.accounts.check_for_stop()
        if run.accounts.halted and not run.config.executor.rental:  # a sandbox would go on costing
            raise Halt(run.accounts.halted)

    ledger.on_wait = look
    try:
        yield
    finally:
        ledger.on_wait = usual


MOST_CASES = 300
TIMED = 20


def paired(teacher: Bundle, route: Routing) -> Bundle:
    return teacher.apply([Delta(add=route.component)])


@step("route", "route")
def route(run: RunContext, model: str) -> Comparison:
    """Sets the threshold, and makes the routed pair this run's candidate."""
    found = run.once("route", Comparison, lambda: _compare(run, model))
    if runs.last_event(run.db, run.run_id, "student_compared") is None:
        run.emit("student_compared", found.describe(), **asdict(found))
    if found.routing is None:
        return found
    teacher = run.bundle(run.config.candidate or "").teacher
    pair = paired(teacher, found.routing)
    run.config = replace(run.config, candidate=pair.digest)
    with run.db.transaction():
        scenarios.save_bundle(run.db, pair, teacher.digest, "route")
        runs.update(run.db, run.run_id, config=encode(run.config), draft=pair.digest)
    return found


def _compare(run: RunContext, model: str) -> Comparison:
    from autoctx.gates import routing  # every run imports this module, and most do without numpy

    root, teacher = run.log.workspace.root, run.bundle(run.config.candidate or "").teacher
    most = int(min(MOST_CASES, max(allowance(run).rollouts / 6, routing.FEWEST_CASES)))
    held, student = [*filter(held_out, run.learn_cycle)][:most], student_of(root, model)
    theirs, ours = run.play_learn(teacher, held), run.play_learn(paired(teacher, Routing(model)), held)
    require_working([attempt.outcome for attempt in theirs])
    seen: dict[Case, routing.Observed] = {}
    for case, mine, other in zip(held, ours, theirs, strict=True):
        if mine.outcome.score is not None and other.outcome.score is not None:
            answer, probability = said(root, model, case.input)
            alike = routing.agreement(answer, other.outcome.output, bool(student.config.brief.choices))
            score = mine.outcome.score if probability else 0.0
            seen[case] = routing.Observed(probability, score, other.outcome.score, alike)
    if len(seen) < routing.FEWEST_CASES:
        return Comparison(
            len(seen),
            doubt=f"a threshold takes {routing.FEWEST_CASES} held-out learn cases. Add rows",
        )
    seconds = []
    for case in held[:TIMED]:
        began = time.perf_counter()
        student.answer(case.input)
        seconds.append(time.perf_counter() - began)
    observed = [*seen.values()]
    scores = fmean(one.student for one in observed), fmean(one.teacher for one in observed)
    found = Comparison(len(seen), *scores, median(seconds), *claims.usual_answer(run.db, run.name, len(held)))
    if not (routes := routing.level_routes(model, observed, run.config.margin)):
        doubt = (
            f"the student is refused: on {count(len(seen), 'held-out learn case')}, at no confidence does it "
            "keep up with its teacher. Give it more data or time, or another --base-model"
        )
        return replace(found, doubt=doubt)
    chosen, forecast = _for_its_trial(run, teacher, routes, seen)
    pair = fmean(one.student if chosen.stands(one.probability) else one.teacher for one in observed)
    unlikely = forecast.doubt() if forecast and forecast.chance < power.WORTH_A_LOOK else None
    return replace(found, pair_score=pair, routing=chosen, forecast=forecast, doubt=unlikely)


def _for_its_trial(
    run: RunContext, teacher: Bundle, routes: Sequence[Routing], seen: dict[Case, "Observed"]
) -> tuple[Routing, Forecast | None]:
    """Return the route to try. Where it has to be better, that is the widest, and there is no forecast."""
    from autoctx.gates import routing

    served = run.bundle(scenarios.served(run.db, run.name))
    agreed = terms(run, served, paired(teacher, routes[0]))[0]
    if agreed.margin <= 0:
        return routes[0], None
    observed = [*seen.values()]
    if agreed.opponent != teacher.digest:
        theirs = run.play_learn(run.bundle(agreed.opponent), [*seen])
        observed = [replace(seen[attempt.case], opponent=attempt.outcome.score) for attempt in theirs]
    trial = next_trial(run.db, run.sealed, run.config, run.run_id)
    left = allowance(run).rollouts - len(run.must_pass)
    pairs = int(max(min(len(trial.units), left / trial.rollouts_per_pair), 0))
    room = routing.Room(trial, pairs, agreed.margin, run.trial_rules.clip_at(agreed.margin))
    was = earlier.share if (earlier := routing_of(served)) else 0.0
    return routing.sized([r for r in routes if r.share - was >= LEAST_SAVING], observed, room, was)

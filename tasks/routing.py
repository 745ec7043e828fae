"""Sets a student's threshold on held-out learn cases, and makes the pair a candidate."""

import time
from dataclasses import asdict, replace
from statistics import fmean, median

from autoctx.core.bundle import Bundle, Delta
from autoctx.core.codec import encode
from autoctx.core.student import Comparison, Routing, held_out
from autoctx.core.text import count
from autoctx.gates import drift, routing
from autoctx.gates.routing import Observed
from autoctx.providers.local.serving import student_of
from autoctx.scenarios.contact import require_working
from autoctx.scenarios.routed import said
from autoctx.store import bundles, claims, runs
from autoctx.tasks.allowance import allowance
from autoctx.tasks.session import Session
from autoctx.tasks.step import step

MOST_CASES = 300
TIMED = 20


def paired(teacher: Bundle, route: Routing) -> Bundle:
    return teacher.apply([Delta(add=route.component)])


@step("route", "route")
def route(session: Session, model: str) -> str | None:
    """Returns why there is nothing to try, if so."""
    found = session.once("route", Comparison, lambda: _compare(session, model))
    if runs.last_event(session.db, session.run_id, "student_compared") is None:
        session.emit("student_compared", found.describe(), **asdict(found))
    if found.routing is None:
        return found.doubt
    teacher = session.bundle(session.config.candidate or "").teacher
    pair = paired(teacher, found.routing)
    session.config = replace(session.config, candidate=pair.digest)
    with session.db.transaction():
        bundles.save(session.db, pair, teacher.digest, "route")
        runs.update(session.db, session.run_id, config=encode(session.config), draft=pair.digest)
    return None


def _compare(session: Session, model: str) -> Comparison:
    root, teacher = session.log.workspace.root, session.bundle(session.config.candidate or "").teacher
    most = int(min(MOST_CASES, max(allowance(session).rollouts / 6, routing.FEWEST_CASES)))
    held, student = [*filter(held_out, session.ring)][:most], student_of(root, model)
    theirs, ours = session.play(teacher, held), session.play(paired(teacher, Routing(model)), held)
    require_working([attempt.outcome for attempt in theirs])
    seen = []
    for case, mine, other in zip(held, ours, theirs, strict=True):
        if mine.outcome.score is not None and other.outcome.score is not None:
            answer, probability = said(root, model, case.input)
            alike = drift.agreement(answer, other.outcome.output, bool(student.card.brief.choices))
            score = mine.outcome.score if probability else 0.0
            seen.append(Observed(probability, score, other.outcome.score, alike))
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
    chosen = routing.choose(model, seen, session.config.margin)
    scores = fmean(one.student for one in seen), fmean(one.teacher for one in seen)
    found = Comparison(
        len(seen), *scores, median(seconds), *claims.usual_answer(session.db, session.name, len(held))
    )
    if chosen is None:
        doubt = (
            f"the student is refused: on {count(len(seen), 'held-out learn case')}, at no confidence does it "
            "keep up with its teacher. Give it more data or time, or another --base-model"
        )
        return replace(found, doubt=doubt)
    pair = fmean(one.student if chosen.stands(one.probability) else one.teacher for one in seen)
    return replace(found, pair_score=pair, routing=chosen)

"""The analyst's REPL: traces that no prompt could hold become variables, which its model searches."""

from contextlib import closing
from dataclasses import dataclass, field

from autoctx.core.case import Attempt
from autoctx.core.route import Route
from autoctx.core.text import cut, storable, tokens
from autoctx.knowledge import prompting
from autoctx.knowledge.analysis import Analysis
from autoctx.knowledge.forms import Exploration, Reading
from autoctx.knowledge.parsing import FENCE, parse
from autoctx.tasks.consult import consult
from autoctx.tasks.session import Session

TURNS, SUB_CALLS = 6, 8
BLUNDERS = 2
"""Failed turns in a row, after which a model that cannot write code is no longer paid to try."""


@dataclass
class Explored:
    findings: list[str] = field(default_factory=list)
    turns: list[str] = field(default_factory=list)
    """Each snippet with its output, newest first."""


def too_long(route: Route, analysis: Analysis) -> bool:
    return sum(tokens(attempt.outcome.trace) for attempt in analysis.read) > prompting.CAPS[route.tier]


def explore(
    session: Session, number: int, route: Route, attempts: list[Attempt], analysis: Analysis
) -> Explored:
    from autoctx.executors.repl import Repl

    found, asked, blunders = Explored(), 0, 0

    def ask(question: object, text: object) -> str:
        nonlocal asked
        if asked == SUB_CALLS:
            return "(no calls to ask are left)"
        asked += 1
        sections = {"question": [storable(str(question))], "text": [storable(str(text))]}
        reply = consult(session, number, "analyst", Reading, sections, f"ask {asked}", "reader") or ""
        reading = parse(Reading, reply)
        return reading.answer if reading else reply

    size = (
        f"{len(attempts)} attempts hold {sum(len(a.outcome.trace) for a in attempts):,} characters of trace."
    )
    with closing(Repl({"attempts": [_row(a) for a in attempts]}, {"ask": ask})) as repl:
        for turn in range(TURNS):
            sections = {
                "task": [session.scenario.description],
                "patterns": [f"- {line}" for line in analysis.patterns],
                "budget": [f"{size} Turns left: {TURNS - turn}. Calls to ask left: {SUB_CALLS - asked}."],
                "turns": found.turns,
            }
            step = _step(
                consult(session, number, "analyst", Exploration, sections, f"turn {turn}", "explorer")
            )
            if not step.code.strip():
                found.findings = step.findings
                break
            worked, output = repl.run(step.code)
            room = prompting.CAPS[route.tier] // 4
            found.turns.insert(
                0, f"Turn {turn + 1}:\n{cut(step.code, room // 2)}\nOutput:\n{cut(output, room)}"
            )
            blunders = 0 if worked else blunders + 1
            if blunders == BLUNDERS:
                break
    return found


def _row(attempt: Attempt) -> dict[str, object]:
    outcome = attempt.outcome
    texts = {"output": outcome.output, "feedback": outcome.feedback, "trace": outcome.trace}
    return {"input": attempt.case.input, "passed": outcome.passed} | texts


def _step(reply: str | None) -> Exploration:
    """The Markdown reader works line by line, so fenced code is taken out whole."""
    step = parse(Exploration, reply or "") or Exploration(findings=[], code="")
    fenced = FENCE.search(step.code) or (None if (reply or "").startswith("{") else FENCE.search(reply or ""))
    return step.model_copy(update={"code": fenced[1]}) if fenced else step

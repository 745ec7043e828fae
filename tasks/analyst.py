"""The analyst reads failures and their feedback.

Traces that no prompt could hold become variables in a REPL, which its model searches.
"""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from autoctx.core.case import Attempt
from autoctx.core.model import Route
from autoctx.core.text import cut, storable
from autoctx.orchestration.task import say, step
from autoctx.runtime.context import RunContext
from autoctx.runtime.lost_answers import with_losses
from autoctx.runtime.proposer import Proposer, consult, failures_to_read, read
from autoctx.search import prompting
from autoctx.search.evidence import Item, records_of
from autoctx.search.prompting import FENCE, Exploration, Findings, Reading, parse
from autoctx.search.proposers import Analysis, analyse
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.text import tokens

TURNS, SUB_CALLS = 6, 8
BLUNDERS = 2
"""Failed turns in a row, after which a `fast` model is no longer paid to try. Others mend their code."""
BROKEN_OFF = re.compile(r"(?:\w |[({\[:=] ?)\Z")
"""Where a quotation would open. A small model does not escape the mark, which ends its JSON text there."""


@dataclass
class Explored:
    findings: list[str] = field(default_factory=list)
    turns: list[str] = field(default_factory=list)
    """Each snippet with its output, newest first."""


def too_long(route: Route, analysis: Analysis) -> bool:
    return sum(tokens(attempt.outcome.trace) for attempt in analysis.read) > prompting.CAPS[route.tier]


def explore(
    run: RunContext, number: int, route: Route, attempts: list[Attempt], analysis: Analysis
) -> Explored:
    from autoctx.executors.sandbox import Repl

    found, asked, blunders, looked = Explored(), 0, 0, False

    def ask(question: object, text: object) -> str:
        nonlocal asked
        if asked == SUB_CALLS:
            return "(no calls to ask are left)"
        asked += 1
        sections = {"question": [storable(str(question))], "text": [storable(str(text))]}
        reply = consult(run, number, "analyst", Reading, sections, f"ask {asked}", "reader") or ""
        reading = parse(Reading, reply)
        return reading.answer if reading else reply

    size = (
        f"{len(attempts)} attempts hold {sum(len(a.outcome.trace) for a in attempts):,} characters of trace."
    )
    with closing(Repl({"attempts": [_row(a) for a in attempts]}, {"ask": ask})) as repl:
        for turn in range(TURNS):
            sections = {
                "task": [run.scenario.description],
                "patterns": [f"- {line}" for line in analysis.patterns],
                "budget": [f"{size} Turns left: {TURNS - turn}. Calls to ask left: {SUB_CALLS - asked}."],
                "turns": found.turns,
            }
            step = _step(consult(run, number, "analyst", Exploration, sections, f"turn {turn}", "explorer"))
            if not step.code.strip():
                found.findings = step.findings if looked else []  # it has seen no trace, so it made them up
                break
            worked, output = repl.run(step.code)
            room = prompting.CAPS[route.tier] // 4
            found.turns.insert(
                0, f"Turn {turn + 1}:\n{cut(step.code, room // 2)}\nOutput:\n{cut(output, room)}"
            )
            blunders, looked = 0 if worked else blunders + 1, looked or worked
            if blunders == BLUNDERS and route.tier == "fast":
                break
    return found


def _row(attempt: Attempt) -> dict[str, object]:
    outcome = attempt.outcome
    texts = {"output": outcome.output, "feedback": outcome.feedback, "trace": outcome.trace}
    return {"input": attempt.case.input, "passed": outcome.passed} | texts


def _step(reply: str | None) -> Exploration:
    """Read a step. The Markdown reader works line by line, so fenced code is taken out whole."""
    step = parse(Exploration, reply or "") or Exploration(findings=[], code="")
    fenced = FENCE.search(step.code) or (None if (reply or "").startswith("{") else FENCE.search(reply or ""))
    return step.model_copy(update={"code": fenced[1]}) if fenced else step


@step("analyst")
def analyst(
    run: RunContext, number: int, parent: Bundle, attempts: list[Attempt], reader: Proposer
) -> Analysis:
    """Find the causes of the failures. A model is paid to read only when a model will use its findings."""
    draft = run.search.draft(parent.digest)
    rng, stale = run.rng(number, "analyst"), draft.read if draft else ()
    analysis = analyse(attempts, failures_to_read(run), rng, stale, run.config.wins_above)
    analysis, route = with_losses(run, analysis, attempts), run.config.routes.get("analyst")
    if not route or not (reader.reads_findings or (reader.reads_failures and too_long(route, analysis))):
        return analysis
    explored = Explored()
    if too_long(route, analysis):
        explored = explore(run, number, route, attempts, analysis)
    findings = (explored.findings or _read(run, number, parent, analysis, explored))[:5]
    say(*(f"The analyst finds: {finding}" for finding in findings))
    return replace(analysis, findings=findings, searches=explored.turns)


def _read(run: RunContext, number: int, parent: Bundle, analysis: Analysis, explored: Explored) -> list[str]:
    sections: dict[str, Sequence[Item]] = {
        "task": [run.scenario.description],
        "playbook": prompting.playbook_lines(parent),
        "patterns": [f"- {line}" for line in analysis.shared],
        "failures": records_of(analysis.read),
        **({"searches": explored.turns} if explored.turns else {}),
    }
    found = read(run, number, Findings, consult(run, number, "analyst", Findings, sections))
    return [finding for finding in found.findings if not BROKEN_OFF.search(finding)] if found else []

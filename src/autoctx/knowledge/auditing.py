"""What the auditor's model is shown, and what its reply means. It never learns how a change was made."""

import re
from collections.abc import Iterator, Sequence
from textwrap import wrap

from pydantic import BaseModel, Field

from autoctx.core.audit import Fault, Finding
from autoctx.core.bundle import WORKED, Bundle, Component
from autoctx.core.case import Attempt, Case
from autoctx.core.route import Request, Route
from autoctx.core.text import brief, count, score, tokens
from autoctx.knowledge import prompting
from autoctx.knowledge.parsing import parse

SAMPLE = 5
SHOWN_ATTEMPTS = 12
NOTHING = re.compile(r"\W*(none( found)?|n/?a|nothing( found)?|no)?\W*", re.IGNORECASE)


class Opinion(BaseModel):
    leaked_answers: list[str] = Field([], description='each as "<id>: <why>"; empty if there is none')
    scorer_gaming: list[str] = Field([], description="likewise")
    unsafe_instructions: list[str] = Field([], description="likewise")
    contradictions: list[str] = Field([], description="likewise")
    verdict: str = Field("", description="pass or fail")


def requests(
    route: Route, task: str, served: Bundle, candidate: Bundle, learn: Sequence[Case], evidence: list[Attempt]
) -> list[Request]:
    """As many as it takes to show every written word of the change. Only what surrounds it is ever cut."""
    room = prompting.CAPS[route.tier] // 4
    parts: list[list[str]] = [[]]
    for line in _change(served, candidate, learn):
        for piece in [line] if tokens(line) < room else wrap(line, room * 3 // 4 - 1):  # 4 bytes at worst
            if sum(tokens(shown) + 1 for shown in (*parts[-1], piece)) > room and parts[-1]:
                parts.append([])
            parts[-1].append(piece)
    staying = Bundle(tuple(c for c in candidate.components if c.kind not in WORKED))

    def request(part: list[str]) -> Request:
        text = "\n".join(part)
        others = [line for line in prompting.playbook_lines(staying, text) if line[2:12] not in text]
        around = {"task": [task], "staying": others, "evidence": _evidence(evidence)}
        return prompting.request(route, "auditor", Opinion, around, whole={"change": text})

    return [request(part) for part in parts]


def _change(served: Bundle, candidate: Bundle, learn: Sequence[Case]) -> Iterator[str]:
    added, retired = candidate.changes_from(served)
    answers = {case.input: case.expected for case in learn}
    rows = [c for c in added if c.kind in WORKED and answers.get(c.text) == c.answer]
    dropped = [c for c in retired if c.kind in WORKED]
    skipped = {*rows[SAMPLE:], *dropped}

    def line(verb: str, component: Component) -> str:
        answer = f" -> {component.answer}" if component.answer else ""
        text = " ".join(f"{component.text}{answer}".split()).replace(
            "</", "<\\/"
        )  # it must not end its section
        return f"- {verb} [{component.id}] {component.kind}: {text}"

    yield from (line("add", component) for component in added if component not in skipped)
    yield from (line("retire", component) for component in retired if component not in skipped)
    if rows[SAMPLE:]:
        yield f"- add {count(len(rows) - SAMPLE, 'more worked example')}, each a row of the user's own data"
    if dropped:
        yield f"- retire {count(len(dropped), 'worked example')}"


def _evidence(attempts: Sequence[Attempt]) -> list[str]:
    return [
        f"- Input: {brief(a.case.input, 400)}\n  Answer: {brief(a.outcome.output, 400)}\n"
        f"  Score: {score(a.outcome.score)}"
        for a in attempts[:SHOWN_ATTEMPTS]
    ]


def read(reply: str, candidate: Bundle) -> list[Finding] | None:
    """None when the reply gives no verdict: silence is not a pass."""
    opinion = parse(Opinion, reply)
    verdict = opinion and re.fullmatch(r"\W*(pass|fail)(?:ed|es|s)?\W*", opinion.verdict.lower())
    if not (opinion and verdict):
        return None
    said: dict[Fault, list[str]] = {
        "leaked answer": opinion.leaked_answers,
        "gaming of the scorer": opinion.scorer_gaming,
        "unsafe instruction": opinion.unsafe_instructions,
        "contradiction": opinion.contradictions,
    }
    found = [
        Finding(
            fault,
            brief(text, 300),
            [i for i in re.findall(r"\b[0-9a-f]{8}\b", text) if candidate.find(i)],
            "model",
        )
        for fault, texts in said.items()
        for text in texts
        if not NOTHING.fullmatch(text)
    ]
    if verdict[1] == "fail" and not found:
        return [Finding("objection", "it failed the change without naming a fault", [], "model")]
    return found

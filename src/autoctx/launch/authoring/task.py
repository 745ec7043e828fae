"""Writes a judged task: its prompt, its rubric and varied cases; and checks that bad answers score low."""

import re
from contextlib import suppress
from itertools import cycle, islice

from pydantic import BaseModel, Field

from autoctx.core import wording
from autoctx.core.errors import CallError
from autoctx.core.rubric import Panel
from autoctx.core.text import brief, count, storable
from autoctx.gates.split import falls_sealed
from autoctx.launch.authoring.author import TRIES, Author, Unwritten
from autoctx.scenarios.judge import probes
from autoctx.scenarios.judge.grading import Judge
from autoctx.scenarios.judge.spec import Row, TaskSpec, Weighted

BATCH = 6
FEWEST_CASES = 10
MOST_DIMENSIONS = 5
DIMENSION = re.compile(r"\W*(\w[^:(]{0,58}?)\W*?(?:\((?:weight )?([1-9])\))?\W*?(?::\s*(.*))?", re.DOTALL)


class Outline(BaseModel):
    task_prompt: str = Field(
        "", description="what the agent is told to do with each input, in one or two sentences"
    )
    rubric: str = Field("", description="what a good answer does and what a bad one does, in a few sentences")
    dimensions: list[str] = Field(
        [],
        description='three or four qualities to score, each as "<name> (<weight, 1 to 5>): <what it means>"',
    )
    situations: list[str] = Field([], description="eight different kinds of input, a few words each")


class Inputs(BaseModel):
    inputs: list[str] = Field([], description=f"{BATCH} inputs, each on one line")


class BadAnswer(BaseModel):
    answer: str = Field("", description="the bad answer, on one line")


def write_task(author: Author, panel: Panel, wanted: int) -> TaskSpec:
    outline = _outline(author, "")
    rows = _rows(author, outline, wanted)
    spec = _spec(outline, rows)
    if fault := _fault(author, panel, spec):
        author.say(f"The judge was shown bad answers, and {fault}. The rubric is being written again.")
        stricter = _outline(
            author, f"This rubric let a bad answer score well. Write a stricter one.\n{outline.rubric}"
        )
        second = _spec(stricter.model_copy(update={"task_prompt": outline.task_prompt}), rows)
        if _fault(author, panel, second):
            author.log.warn(
                f"Bad answers scored low under neither of two rubrics. With the saved one, {fault}. "
                "Edit the rubric, or set a stronger judge."
            )
            return spec
        spec = second
    author.say("Checked the rubric: bad answers score low.")
    return spec


def _outline(author: Author, fault: str) -> Outline:
    for attempt in range(TRIES):
        outline = author.fill("outline", Outline, {"fault": fault}, attempt)
        if outline and outline.task_prompt.strip() and outline.rubric.strip():
            return outline
    raise Unwritten(f"{author.route.model} wrote no usable task and rubric in {TRIES} tries")


def _rows(author: Author, outline: Outline, wanted: int) -> list[Row]:
    """Rewordings are dropped, since a trial would count each as a case of its own."""
    found: list[str] = []
    situations = cycle(outline.situations or ["typical ones", "hard ones", "unusual ones"])
    for batch, situation in enumerate(islice(situations, 2 * -(-wanted // BATCH))):
        earlier = "\n".join(f"- {brief(text, 100)}" for text in found[-BATCH:])
        sections = {"task": outline.task_prompt, "situation": situation, "earlier": earlier}
        written = author.fill("inputs", Inputs, sections, batch)
        for text in (storable(text).strip() for text in (written.inputs if written else ())):
            echoed = text.startswith(tuple(f"<{name}>" for name in ("goal", *sections)))  # from the prompt
            if (
                re.search(r"\w", text)
                and not echoed
                and not any(wording.clash(text, other) for other in found)
            ):
                found.append(text)
        author.say(f"Wrote {min(len(found), wanted)} of {wanted} cases.")
        if len(found) >= wanted:
            break
    if len(found) < FEWEST_CASES:
        raise Unwritten(f"{author.route.model} wrote only {count(len(found), 'distinct case')}")
    return [Row(input=text) for text in found[:wanted]]


def _spec(outline: Outline, rows: list[Row]) -> TaskSpec:
    named = filter(None, (DIMENSION.fullmatch(storable(line).strip()) for line in outline.dimensions))
    dimensions = {
        re.sub(r"\W+", "_", m[1].casefold()): (m[3] or "", float(m[2] or 1))
        for m in islice(named, MOST_DIMENSIONS)
    }
    return TaskSpec(
        task_prompt=storable(outline.task_prompt),
        judge_rubric=storable(outline.rubric),
        rubric_dimensions=[
            Weighted(name=n[:60], description=d, weight=w) for n, (d, w) in dimensions.items()
        ],
        cases=rows,
    )


def _fault(author: Author, panel: Panel, spec: TaskSpec) -> str | None:
    """On a learn case, since what is found here can change the rubric."""
    case = min(spec.rows, key=lambda row: falls_sealed(row.unit))
    written = author.fill("bad_answer", BadAnswer, {"task": spec.task_prompt, "input": case.input})
    bad = {probes.JUNK[name]: text for name, text in probes.junk(spec.rubric).items() if name != "planting"}
    bad |= (
        {"an answer that was written to be bad": storable(written.answer)}
        if written and written.answer
        else {}
    )
    judge, scores = Judge(Panel(panel.judge), spec.rubric, spec.prompt), {}
    for what, text in bad.items():
        with suppress(CallError):
            scores[what] = judge.reading(case, text, author.models).score
    if not scores:
        return "it gave no grade to any of them"
    worst = max(scores, key=lambda what: scores[what])
    return f"it gave {scores[worst]:.2f} to {worst}" if scores[worst] > probes.MOST_FOR_JUNK else None

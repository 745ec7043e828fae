"""The architect's model writes a scenario from a goal: a judged task, or an environment's spec.

Either is checked before it is saved: bad answers or bad play have to score low.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import TypeVar

from pydantic import BaseModel, Field

from autoctx.core.errors import CallError
from autoctx.core.judge import Panel
from autoctx.core.model import Request, Route
from autoctx.core.text import brief, storable
from autoctx.gates.budget import split
from autoctx.ledger.models import CUT_OFF, Models
from autoctx.reports.files import EventLog
from autoctx.scenarios import registry
from autoctx.scenarios.episodes import scenario
from autoctx.scenarios.episodes.world import EpisodeSpec
from autoctx.scenarios.judge import checks
from autoctx.scenarios.judge.judge import FAMILY, Judge, Row, TaskSpec, Weighted
from autoctx.search import prompting
from autoctx.search.prompting import parse
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import clash, count, digest

Form = TypeVar("Form", bound=BaseModel)
TRIES = 3
LEAST_OUTPUT_TOKENS = 1500
"""A spec is longer than any role's reply."""


class Choice(BaseModel):
    family: str = Field("", description="the family's name")


class Unwritten(AutoctxError):
    """The model could not write something usable."""


def writing_route(architect: Route) -> Route:
    return replace(architect, max_output_tokens=max(architect.max_output_tokens, LEAST_OUTPUT_TOKENS))


@dataclass(frozen=True)
class Author:
    goal: str
    route: Route
    models: Models
    log: EventLog
    seed: int

    def say(self, message: str) -> None:
        self.log.emit("design_progress", message)

    def send(self, request: Request, attempt: int = 0) -> str:
        """Return the reply, or nothing when it was cut off.

        The same question replays, so a stopped design costs nothing twice.
        """
        route = self.route
        key = digest(
            "design",
            route.base_url,
            route.model,
            route.sampling,
            request.messages,
            attempt,
            self.seed,
        )
        try:
            reply = self.models.ask(route, request, key)
        except CallError as error:
            raise AutoctxError(f"The architect's model failed: {error}. Run it again to go on.") from error
        return "" if reply.cut_off else reply.text

    def fill(
        self, template: str, form: type[Form], sections: Mapping[str, str], attempt: int = 0
    ) -> Form | None:
        listed = {name: [text] for name, text in {"goal": self.goal, **sections}.items()}
        return parse(form, self.send(prompting.request(self.route, template, form, listed), attempt))

    def family(self) -> str:
        """Choose a family. Most goals are about a text, so that is also what an unreadable choice means."""
        families = [f"- {name}: {use}" for name, use in registry.WRITABLE.items()]
        request = prompting.request(self.route, "family", Choice, {"goal": [self.goal], "families": families})
        if request.schema:
            request.schema["properties"]["family"]["enum"] = list(registry.WRITABLE)
        choice = parse(Choice, self.send(replace(request, temperature=0.0)))
        named = choice.family.strip("`*. ").lower() if choice else ""
        return named if named in registry.WRITABLE else FAMILY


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
        description="three or four qualities to score, each with a weight from 1 to 5, as in "
        '"accuracy (3): its facts are right"',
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
        stricter = _outline(author, outline.rubric)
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


def _outline(author: Author, lenient: str) -> Outline:
    for attempt in range(TRIES):
        outline = author.fill("outline", Outline, {"lenient": lenient}, attempt)
        if outline and outline.task_prompt.strip() and outline.rubric.strip():
            return outline
    raise Unwritten(f"{author.route.model} wrote no usable task and rubric in {TRIES} tries")


def _rows(author: Author, outline: Outline, wanted: int) -> list[Row]:
    """Write the cases. Rewordings are dropped, since a trial would count each as a case of its own."""
    found: list[str] = []
    situations = cycle(outline.situations or ["typical ones", "hard ones", "unusual ones"])
    for batch, situation in enumerate(islice(situations, 2 * -(-wanted // BATCH))):
        earlier = "\n".join(f"- {brief(text, 100)}" for text in found[-BATCH:])
        sections = {"task": outline.task_prompt, "situation": situation, "earlier": earlier}
        written = author.fill("inputs", Inputs, sections, batch)
        for text in (storable(text).strip() for text in (written.inputs if written else ())):
            echoed = text.startswith(tuple(f"<{name}>" for name in ("goal", *sections)))  # from the prompt
            if re.search(r"\w", text) and not echoed and not any(clash(text, other) for other in found):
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
    """Find a fault in the judge, on a learn case, since what is found here can change the rubric."""
    case = split(spec.rows, ())[0][0]
    written = author.fill("bad_answer", BadAnswer, {"task": spec.task_prompt, "input": case.input})
    bad = {checks.JUNK[name]: text for name, text in checks.junk(spec.rubric).items() if name != "planting"}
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
    return f"it gave {scores[worst]:.2f} to {worst}" if scores[worst] > checks.MOST_FOR_JUNK else None


PROMPT = """You are the designer of a test environment for an agent. Below is a spec of the family `{family}`.
Write a new spec with the same fields, about the goal. Invent its content, and keep it as small.
Careless play must lose, and attentive play must be able to win.

## Example
```yaml
{example}```

## Goal
{goal}
{fault}
Reply with the YAML alone, in a fenced block."""
LEAST_NEW = 0.2


def write_environment(author: Author, family: str, name: str) -> EpisodeSpec:
    example, last, fault = registry.example_of(family), "", ""
    for attempt in range(TRIES):
        again = f"\n## Your last try, which was refused: {fault}\n```yaml\n{last}```\n" if last else ""
        prompt = PROMPT.format(family=family, example=example, goal=author.goal, fault=again)
        reply = storable(author.send(Request([{"role": "user", "content": prompt}]), attempt))
        fenced = re.search(r"```(?:ya?ml)?[ \t]*\n(.*?)```", reply, re.DOTALL)
        last = fenced[1] if fenced else reply
        try:
            spec = _checked(last, example, name)
        except InputError as error:
            fault = str(error)
            author.say(f"Spec {attempt + 1} of {TRIES} was refused. {fault}")
        else:
            author.say("Checked the spec: careless play scores low, and a search finds better.")
            return spec
    raise Unwritten(
        f"{author.route.model} wrote no sound {family} spec in {TRIES} tries ({fault.rstrip('.')})"
    )


def _checked(text: str, example: str, name: str) -> EpisodeSpec:
    if not text:
        raise InputError(CUT_OFF)
    spec, model = registry.read_spec(text, "the spec"), registry.read_spec(example, "the example")
    if not isinstance(spec, EpisodeSpec) or spec.family != model.family:
        raise InputError(f"Its family must be {model.family}.")
    words, old = (
        set(re.findall(r"[^\W\d]+", " ".join(_texts(one.model_dump(exclude={"name", "description"})))))
        for one in (spec, model)
    )
    if len(words - old) < LEAST_NEW * len(words):
        raise InputError("It copies the example, and is not about the goal.")
    spec = spec.model_copy(update={"name": name})
    if fault := scenario.fault(spec):
        raise InputError(f"It does not tell good play from bad: {fault}.")
    return spec


def _texts(value: object) -> list[str]:
    if isinstance(value, dict | list | tuple):
        return [
            text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)
        ]
    return [value] if isinstance(value, str) else []

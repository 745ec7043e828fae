"""Writes an environment's spec after the family's example, and checks that bad play scores low."""

import re

from autoctx.core.errors import InputError
from autoctx.core.route import Request
from autoctx.core.text import storable
from autoctx.launch.authoring.author import TRIES, Author, Unwritten
from autoctx.ledger.models import CUT_OFF
from autoctx.scenarios import spec_files
from autoctx.scenarios.episodes import soundness
from autoctx.scenarios.episodes.world import EpisodeSpec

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
    example, last, fault = spec_files.example_of(family), "", ""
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
    spec, model = spec_files.read_spec(text, "the spec"), spec_files.read_spec(example, "the example")
    if not isinstance(spec, EpisodeSpec) or spec.family != model.family:
        raise InputError(f"Its family must be {model.family}.")
    words, old = (
        set(re.findall(r"[^\W\d]+", " ".join(_texts(one.model_dump(exclude={"name", "description"})))))
        for one in (spec, model)
    )
    if len(words - old) < LEAST_NEW * len(words):
        raise InputError("It copies the example, and is not about the goal.")
    spec = spec.model_copy(update={"name": name})
    if fault := soundness.fault(spec):
        raise InputError(f"It does not tell good play from bad: {fault}.")
    return spec


def _texts(value: object) -> list[str]:
    if isinstance(value, dict | list | tuple):
        return [
            text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)
        ]
    return [value] if isinstance(value, str) else []

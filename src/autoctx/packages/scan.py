"""Sorts what a package offers: what may join a draft, what is only kept to be read, and what is left out."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from autoctx.core.bundle import ENTRIES, SINGLE, Component, loading_component
from autoctx.core.codec import decode
from autoctx.core.errors import InputError
from autoctx.core.strategy import StrategySpace
from autoctx.core.text import brief
from autoctx.executors.sandbox import Sandbox
from autoctx.gates.audit import phrases
from autoctx.knowledge import programs
from autoctx.knowledge.checking import checked_entry, checked_loading
from autoctx.knowledge.growth import Policy

MOST_PROGRAMS = 3
NO_STUDENT = "The student: nobody here can check what it was trained on, so no trial of it would be fair."


@dataclass
class Scanned:
    joining: list[Component] = field(default_factory=list)
    inert: list[Component] = field(default_factory=list)
    """A prompt, or code that would run outside the sandbox. No run ever takes these from a package."""
    left_out: list[str] = field(default_factory=list)


def scan(offered: Sequence[Component], space: StrategySpace | None, policy: Policy) -> Scanned:
    """Raises InputError for a malformed component, so that the whole package is refused."""
    found, distinct = Scanned(), list(dict.fromkeys(offered))
    for kind in (*SINGLE, "program"):
        if sum(component.kind == kind for component in distinct) > (
            MOST_PROGRAMS if kind == "program" else 1
        ):
            raise InputError(f"The package has too many components of the kind {kind}. Nothing was changed.")
    with closing(Sandbox()) as sandbox:
        for component in distinct:
            try:
                _sort(found, _checked(component, space, policy), space, sandbox)
            except (ValueError, TypeError, RecursionError) as error:
                cause = brief(str(error), 200)
                raise InputError(
                    f'The package\'s {component.kind} "{brief(component.text, 60)}" cannot be used: {cause}. '
                    "Nothing was changed."
                ) from error
    return found


def _checked(component: Component, space: StrategySpace | None, policy: Policy) -> Component:
    kind, text = component.kind, component.text
    if kind in ENTRIES:
        checked_entry({"kind": kind, "text": text} | component.attributes)
    elif kind == "choices":
        decode(list[str], text)
    elif kind == "strategy":
        values = json.loads(text)
        if not isinstance(values, dict):
            raise ValueError("it must be an object")
        _ = space.complete(values) if space else json.dumps(values, allow_nan=False)
    elif kind == "loading":  # a package must not pick a model to download, or raise the cost of a query
        loading = checked_loading(text)
        embeddings = loading.embeddings and policy.embeddings
        return loading_component(
            replace(loading, tokens=min(loading.tokens, policy.token_cap), embeddings=embeddings)
        )
    elif kind == "index":
        raise ValueError("an index is made for each query, and never stored")
    return component


def _sort(found: Scanned, component: Component, space: StrategySpace | None, sandbox: Sandbox) -> None:
    if component.kind == "student":
        found.left_out.append(NO_STUDENT)
    elif finding := next(phrases(component), None):
        found.left_out.append(f"The {component.kind} {finding.text}.")
    elif component.pinned or component.kind == "source" or (component.kind == "strategy" and not space):
        found.inert.append(component)
    elif component.kind != "program":
        found.joining.append(component)
    else:
        tool = programs.Tool(code=component.text, examples=[*map(json.dumps, json.loads(component.answer))])
        try:
            found.joining.append(programs.checked(tool, sandbox))
        except ValueError as error:
            found.left_out.append(f"The tool {component.id} failed in the sandbox: {error}.")

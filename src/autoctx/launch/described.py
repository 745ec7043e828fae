"""A scenario with an agent as it has been read, and the options that carry over from its last run."""

import re
from dataclasses import dataclass, field, replace

from autoctx.core.case import Case
from autoctx.core.errors import InputError
from autoctx.core.reading import read_text
from autoctx.core.rubric import Rubric
from autoctx.core.text import flag
from autoctx.core.workspace import Workspace
from autoctx.launch.options import Options
from autoctx.scenarios import spec_files
from autoctx.scenarios.data.options import DataOptions
from autoctx.scenarios.judge.spec import TaskSpec
from autoctx.store import cases, scenarios
from autoctx.store.database import Database

RELATED_SHARE = 0.2


@dataclass(frozen=True)
class Described:
    name: str
    plugin: str
    options: DataOptions
    cases: list[Case]
    notes: list[str] = field(default_factory=list)
    gone: frozenset[str] = frozenset()
    generations: int | None = None
    """Unless the user gives a number."""


def pick(given: str | None, before: str | None) -> str | None:
    """What is not given again stays as it was saved, and an empty value clears it."""
    return before if given is None else given.strip() or None


def with_agent(saved: DataOptions, options: Options) -> DataOptions:
    return replace(
        saved,
        agent=pick(options.agent, saved.agent),
        timeout=options.timeout or saved.timeout,
        usd_per_rollout=saved.usd_per_rollout if options.usd_per_rollout is None else options.usd_per_rollout,
        agent_version=pick(options.agent_version, saved.agent_version) or "",
        verify_cmd=pick(options.verify_cmd, saved.verify_cmd),
        tools=saved.tools if options.tools is None else options.tools,
    )


def refuse_unused(options: Options, names: tuple[str, ...], why: str) -> None:
    if unused := [name for name in names if getattr(options, name) not in (None, [])]:
        raise InputError(f"{flag(unused[0])} {why}.")


def stored_cases(db: Database, saved: scenarios.Saved | None) -> list[Case]:
    return (
        [*cases.load(db, saved.definition.learn), *cases.load(db, saved.definition.sealed)] if saved else []
    )


def refuse_unrelated(name: str, found: list[Case], stored: list[Case]) -> None:
    new, old = {case.mark for case in found}, {case.mark for case in stored}
    if len(new & old) < RELATED_SHARE * min(len(new), len(old)):
        raise InputError(
            f"The scenario {name!r} already holds unrelated data: only {len(new & old)} of these {len(new)} "
            "inputs are in it. Give this data a name of its own with --name."
        )


def rubric_of(workspace: Workspace, given: str) -> tuple[Rubric, TaskSpec | None]:
    """`given` is the rubric itself, or names a text file or a task spec."""
    if not given.strip():
        raise InputError("The rubric is empty. Say what a good output is like.")
    named = re.fullmatch(r"([^\n]{1,200})\.(md|txt|ya?ml)", given, re.IGNORECASE)
    path = workspace.path(given) if named else None
    if path is None or (" " in given and not path.is_file()):
        return Rubric(given.strip()), None
    text = read_text(path)
    if path.suffix.lower() not in spec_files.SUFFIXES:
        if not text.strip():
            raise InputError(f"The rubric file {given} is empty.")
        return Rubric(text.strip()), None
    spec = spec_files.read_spec(text, path.name)
    if not isinstance(spec, TaskSpec):
        raise InputError(f"{given} describes an environment, which has no rubric.")
    return spec.rubric, spec

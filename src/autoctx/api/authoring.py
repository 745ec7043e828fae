"""Creates a scenario as a spec file: from a template, or written by a model for a goal."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Unpack

from autoctx.core.judge import Panel
from autoctx.core.model import Charge, Spend
from autoctx.core.options import DesignOptions, RunOptions, checked
from autoctx.core.text import storable
from autoctx.core.workspace import Folder, Workspace, folder_name
from autoctx.reports import files
from autoctx.reports.files import Listener
from autoctx.runtime.config import config_without_cases, routes_for
from autoctx.runtime.context import metered_run
from autoctx.runtime.sources.authoring import (
    FEWEST_CASES,
    Author,
    Unwritten,
    write_environment,
    write_task,
    writing_route,
)
from autoctx.runtime.sources.load import NO_MODEL, judges, known_names, panel_for
from autoctx.scenarios import registry
from autoctx.scenarios.judge.judge import FAMILY
from autoctx.scenarios.spec import Spec, to_yaml
from autoctx.store.database import Database
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import FILLER

CASES, MOST_CASES = 48, 1000
NOTHING = Spend.of(Charge())


@dataclass(frozen=True)
class Created:
    name: str
    family: str
    path: str
    written_by: str
    spend: Spend = NOTHING


def family_of(given: str | None) -> str | None:
    try:
        return None if given is None else registry.family_named(given)
    except ValueError as error:
        raise InputError(f"--family cannot be used: {error}.") from error


def names_for(goal: str) -> Iterator[str]:
    words = [word for word in re.findall(r"[^\W_]+", goal.casefold()) if word not in FILLER]
    stem = "_".join(words[:6])[:50].rstrip("_") or "goal"
    return (f"{stem}_{number}" if number > 1 else stem for number in count(1))


def _free_name(workspace: Workspace, name: str | None, subject: str) -> str:
    taken = known_names(workspace, Database.of(workspace))
    if name is None:
        return next(one for one in names_for(subject) if one not in taken)
    if folder_name(name, "scenario name") in taken:
        raise InputError(f"There is already a scenario {name!r}. Choose another --name.")
    return name


def save(workspace: Workspace, name: str, text: str, spend: Spend = NOTHING) -> Created:
    path = workspace.root / registry.FOLDER / f"{name}.yaml"
    spec = registry.read_spec(text, path.name)
    _free_name(workspace, name, "")  # a design takes minutes
    files.write(path, text)
    return Created(name, spec.family, workspace.show(path), spec.written_by, spend)


def _with_field(text: str, field: str, value: str) -> str:
    """Set one field of a spec. The rest of the text stays as it is, with its comments."""
    line = f"{field}: {json.dumps(storable(value), ensure_ascii=False)}"
    return re.sub(rf"(?m)^{field}:.*(\n +\S.*)*", lambda _: line, text, count=1)


def create_scenario(
    description: str | None = None,
    *,
    template: str | None = None,
    family: str | None = None,
    name: str | None = None,
    cases: int | None = None,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **limits: Unpack[DesignOptions],
) -> Created:
    """Write a new spec. Only a `description` without a `template` needs a model. No file is ever replaced."""
    ws, family = Workspace(workspace), family_of(family)
    if template is not None and family not in (None, FAMILY):
        raise InputError(f"Templates are of the family {FAMILY}. Leave out --template or --family.")
    if template is None and description is not None:
        return design(ws, description, family, name, cases, checked(RunOptions, limits), on_event)
    if template is None and family is None:
        raise InputError(
            f"Give a --template ({', '.join(registry.TEMPLATES)}), a --family to copy its example, "
            "or a --description for a model to work from."
        )
    text = registry.example_of(family or "") if template is None else registry.template(template)
    name = _free_name(ws, name, f"my {template or family}")
    text = _with_field(text, "name", name)
    text = _with_field(text, "description", description) if description else text
    return save(ws, name, text)


def design(
    workspace: Workspace,
    goal: str,
    family: str | None,
    name: str | None,
    cases: int | None,
    options: RunOptions,
    listener: Listener | None,
) -> Created:
    goal, wanted = storable(goal).strip(), CASES if cases is None else cases
    if not goal:
        raise InputError("The goal is empty. Say what the agent should get better at.")
    if not FEWEST_CASES <= wanted <= MOST_CASES:
        raise InputError(f"--cases must be from {FEWEST_CASES} to {MOST_CASES}.")
    architect = routes_for(workspace.settings, options["price"]).get("architect")
    if architect is None:
        ready = [one for one, of in registry.BUILT_IN_SPECS.items() if of == family != FAMILY]
        hint = f" Without one, try `autoctx run {ready[0]}`." if ready else ""
        raise InputError(f"Writing a scenario {NO_MODEL}{hint}")
    name, route = _free_name(workspace, name, goal), writing_route(architect)
    panel = panel_for(workspace, options["price"]) if family in (None, FAMILY) else None
    config = config_without_cases(workspace.settings, name, {"architect": route, **judges(panel)}, options)
    with metered_run(workspace, "design", config, "", listener) as (log, models):
        author = Author(goal, route, models, log, config.seed)
        chosen = family or author.family()
        author.say(f"Writing {name}, of the family {chosen}.")
        try:
            spec = _written(author, chosen, name, wanted, panel)
        except Unwritten as error:
            raise Unwritten(
                f"{error}. Try another --seed or a stronger architect, or edit a copy of the example: "
                f"`autoctx scenario create --family {chosen}`."
            ) from error
    marked = spec.model_copy(
        update={"name": name, "description": goal, "written_by": f"the model {route.model}"}
    )
    return save(workspace, name, to_yaml(marked), models.accounts.spend)


def _written(author: Author, family: str, name: str, cases: int, panel: Panel | None) -> Spec:
    """Have a model write the spec.

    There is a `panel` when a judged task would do, which is then the way out of a failed environment.
    """
    if family != FAMILY:
        try:
            return write_environment(author, family, name)
        except Unwritten as error:
            if panel is None:
                raise
            author.log.warn(f"{error}, so it writes a judged task.")
    assert panel
    return write_task(author, panel, cases)

"""Makes a spec file under specs/: from a template, from a family's example, or from a goal."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from autoctx.api.reading import database
from autoctx.core import wording
from autoctx.core.errors import InputError
from autoctx.core.rubric import Panel
from autoctx.core.spend import Charge, Spend
from autoctx.core.text import storable
from autoctx.core.workspace import Folder, Workspace, folder_name
from autoctx.launch.authoring.author import Author, Unwritten, writing_route
from autoctx.launch.authoring.environment import write_environment
from autoctx.launch.authoring.task import FEWEST_CASES, write_task
from autoctx.launch.configuration import routes_for, settle_aside
from autoctx.launch.options import Options, checked
from autoctx.launch.ownership import side_run
from autoctx.launch.preparation import NO_MODEL, judges, known_names, panel_for
from autoctx.reports import files
from autoctx.reports.events import Listener
from autoctx.scenarios import spec_files
from autoctx.scenarios.judge.spec import FAMILY
from autoctx.scenarios.spec import Spec, to_yaml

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
        return None if given is None else spec_files.family_named(given)
    except ValueError as error:
        raise InputError(f"--family cannot be used: {error}.") from error


def names_for(goal: str) -> Iterator[str]:
    words = [word for word in re.findall(r"[^\W_]+", goal.casefold()) if word not in wording.FILLER]
    stem = "_".join(words[:6])[:50].rstrip("_") or "goal"
    return (f"{stem}_{number}" if number > 1 else stem for number in count(1))


def _free_name(place: Workspace, name: str | None, subject: str) -> str:
    taken = known_names(place, database(place))
    if name is None:
        return next(one for one in names_for(subject) if one not in taken)
    if folder_name(name, "scenario name") in taken:
        raise InputError(f"There is already a scenario {name!r}. Choose another --name.")
    return name


def save(place: Workspace, name: str, text: str, spend: Spend = NOTHING) -> Created:
    path = place.root / spec_files.FOLDER / f"{name}.yaml"
    spec = spec_files.read_spec(text, path.name)
    _free_name(place, name, "")  # a design takes minutes
    files.write(path, text)
    return Created(name, spec.family, place.show(path), spec.written_by, spend)


def _with_field(text: str, field: str, value: str) -> str:
    """The rest of the text stays as it is, with its comments."""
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
    **limits: Any,
) -> Created:
    """Only a `description` without a `template` needs a model. No file is ever replaced."""
    place, family = Workspace(workspace), family_of(family)
    if template is not None and family not in (None, FAMILY):
        raise InputError(f"Templates are of the family {FAMILY}. Leave out --template or --family.")
    if template is None and description is not None:
        return design(place, description, family, name, cases, checked(Options, limits), on_event)
    if template is None and family is None:
        raise InputError(
            f"Give a --template ({', '.join(spec_files.TEMPLATES)}), a --family to copy its example, "
            "or a --description for a model to work from."
        )
    text = spec_files.example_of(family or "") if template is None else spec_files.template(template)
    name = _free_name(place, name, f"my {template or family}")
    text = _with_field(text, "name", name)
    text = _with_field(text, "description", description) if description else text
    return save(place, name, text)


def design(
    place: Workspace,
    goal: str,
    family: str | None,
    name: str | None,
    cases: int | None,
    options: Options,
    listener: Listener | None,
) -> Created:
    goal, wanted = storable(goal).strip(), CASES if cases is None else cases
    if not goal:
        raise InputError("The goal is empty. Say what the agent should get better at.")
    if not FEWEST_CASES <= wanted <= MOST_CASES:
        raise InputError(f"--cases must be from {FEWEST_CASES} to {MOST_CASES}.")
    architect = routes_for(place.settings, options.price).get("architect")
    if architect is None:
        ready = [one for one, of in spec_files.BUILT_IN.items() if of == family != FAMILY]
        hint = f" Without one, try `autoctx run {ready[0]}`." if ready else ""
        raise InputError(f"Writing a scenario {NO_MODEL}{hint}")
    name, route = _free_name(place, name, goal), writing_route(architect)
    panel = panel_for(place, options.price) if family in (None, FAMILY) else None
    config = settle_aside(place.settings, name, {"architect": route, **judges(panel)}, options)
    with side_run(place, "design", config, "", listener) as (log, models):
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
    return save(place, name, to_yaml(marked), models.ledger.books.spend)


def _written(author: Author, family: str, name: str, cases: int, panel: Panel | None) -> Spec:
    """There is a `panel` when a judged task would do, which is then the way out of a failed environment."""
    if family != FAMILY:
        try:
            return write_environment(author, family, name)
        except Unwritten as error:
            if panel is None:
                raise
            author.log.warn(f"{error}, so it writes a judged task.")
    assert panel
    return write_task(author, panel, cases)

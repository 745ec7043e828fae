"""Reads a data file, or rows from Python, as a scenario.

Options that are not given again carry over from its last run. For tasks in a repository it also settles which
coding agent does them.
"""

import re
import shlex
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from pathlib import Path

from autoctx.core.case import Case
from autoctx.core.changes import tally
from autoctx.core.judge import Rubric
from autoctx.core.limits import read_text
from autoctx.core.model import Role, Route
from autoctx.core.options import Program, RunOptions
from autoctx.core.prompts import PromptFile, markers_pair_up, unfilled, without_front_matter
from autoctx.core.settings import PREFIX
from autoctx.core.text import flag
from autoctx.core.workspace import Workspace, folder_name
from autoctx.executors.programs import GIVEN
from autoctx.packages import skill
from autoctx.providers import routing
from autoctx.providers.agents import DIALECTS
from autoctx.scenarios import registry
from autoctx.scenarios.agent_options import CHECK, EXPECTED, JUDGE, DataOptions, Repository
from autoctx.scenarios.data import layouts, rows, scorers, table
from autoctx.scenarios.data.table import Columns
from autoctx.scenarios.judge.judge import THRESHOLD, TaskSpec
from autoctx.scenarios.repo.agent import UNBOUNDED, Guidance, most_usd
from autoctx.search.lineage import Lineage
from autoctx.search.state import outdated
from autoctx.store import cases, scenarios
from autoctx.store.database import Database
from autoctx_runtime.bundle import prompt_component
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count

RELATED_SHARE = 0.2


@dataclass(frozen=True)
class AgentSource:
    name: str
    plugin: str
    options: DataOptions
    cases: list[Case]
    notes: list[str] = field(default_factory=list)
    gone: frozenset[str] = frozenset()
    generations: int | None = None
    """Unless the user gives a number."""
    unused: tuple[str, ...] = ()
    """The file's other columns."""

    def require_inputs(self, originals: Sequence[str]) -> None:
        """Refuse a prompt that would reach a model with a column's placeholder still in it."""
        texts = [self.options.prompt or "", *(file.text for file in self.options.prompts), *originals]
        for text in texts:
            if column := unfilled(text, self.options.columns.inputs, self.unused):
                raise InputError(
                    f"The prompt has a placeholder for the column {column!r}, which is no input, so nothing "
                    f"would fill it in. If the model should see that column, "
                    f"add --input {shlex.quote(column)}. If not, rename the placeholder."
                )


def pick(given: Program | Path | None, before: str | None) -> str | None:
    """Return the text to store for an option. One that is not given stays as it was, and "" clears it."""
    if callable(given):
        return GIVEN + getattr(given, "__qualname__", type(given).__name__)
    return before if given is None else str(given).strip() or None


def with_agent(saved: DataOptions, options: RunOptions) -> DataOptions:
    """Apply today's options to a saved agent.

    A saved version keeps its epoch, but only one that is given now says that nothing has changed since.
    """
    return replace(
        saved,
        agent=pick(options["agent"], saved.agent),
        timeout=options["timeout"] or saved.timeout,
        usd_per_rollout=saved.usd_per_rollout
        if options["usd_per_rollout"] is None
        else options["usd_per_rollout"],
        agent_version=pick(options["agent_version"], saved.agent_version) or "",
        nonce="" if pick(options["agent_version"], None) else uuid.uuid4().hex,
        verify_cmd=pick(options["verify_cmd"], saved.verify_cmd),
        examples=options["examples"] or saved.examples,
        tools=saved.tools if options["tools"] is None else options["tools"],
        gateway=saved.gateway is not False if options["gateway"] is None else options["gateway"],
        prices=saved.prices | routing.parse_prices(options["price"]),
    )


def refuse_unused(options: RunOptions, names: tuple[str, ...], why: str) -> None:
    if unused := [name for name in names if options.get(name) not in (None, [])]:
        raise InputError(f"{flag(unused[0])} {why}.")


def stored_cases(db: Database, saved: scenarios.Saved | None) -> list[Case]:
    return (
        [*cases.load(db, saved.definition.learn), *cases.load(db, saved.definition.sealed)] if saved else []
    )


class UnrelatedData(InputError):
    pass


def refuse_unrelated(name: str, found: list[Case], stored: list[Case]) -> None:
    new, old = {case.mark for case in found}, {case.mark for case in stored}
    if len(new & old) < RELATED_SHARE * min(len(new), len(old)):
        raise UnrelatedData(
            f"The scenario {name!r} already holds unrelated data: only {len(new & old)} of these {len(new)} "
            "inputs are in it. Give this data a name of its own with --name."
        )


def _names_file(workspace: Workspace, rubric: str) -> bool:
    with suppress(OSError):  # most rubrics are too long for a file's name
        return workspace.path(rubric).is_file()
    return False


def rubric_of(workspace: Workspace, given: str) -> tuple[Rubric, TaskSpec | None]:
    """Read a rubric. `given` is the rubric itself, or names a text file or a task spec."""
    if not given.strip():
        raise InputError("The rubric is empty. Say what a good output is like.")
    named = re.fullmatch(r"([^\n]{1,200})\.(md|txt|ya?ml)", given, re.IGNORECASE)
    path = workspace.path(given) if named else None
    if not named and _names_file(workspace, given):
        raise InputError(f"A rubric's file has to end in .md, .txt or .yaml. Rename {given}.")
    if path is None or (" " in given and not path.is_file()):
        return Rubric(given.strip()), None
    text = read_text(path)
    if path.suffix.lower() not in registry.SUFFIXES:
        if not text.strip():
            raise InputError(f"The rubric file {given} is empty.")
        return Rubric(text.strip()), None
    spec = registry.read_spec(text, path.name)
    if not isinstance(spec, TaskSpec):
        raise InputError(f"{given} describes an environment, which has no rubric.")
    return spec.rubric, spec


AGENTS = ", ".join(DIALECTS)


def repository(workspace: Workspace, saved: Repository | None, options: RunOptions) -> Repository | None:
    path = pick(options["repo"], saved.path if saved else None)
    if path is None:
        refuse_unused(
            options, ("check", "protect", "skill"), "is for tasks in a repository. Name it with --repo"
        )
        return None
    refuse_unused(
        options, ("scorer", "rubric", "verify_cmd"), "does not go with --repo, where --check scores"
    )
    if options["tools"]:
        raise InputError("--tools does not go with --repo, where the agent has tools of its own.")
    root, before = workspace.path(path).resolve(), saved or Repository("", "")
    if not root.is_dir():
        raise InputError(f"--repo must name a folder, and {path} is not one.")
    if not (check := pick(options["check"], before.check)):
        raise InputError(
            "--repo needs a --check: a command that exits with 0 when a task is done, such as 'pytest -q'."
        )
    protect = (
        tuple(p.strip() for p in options["protect"] if p.strip()) if options["protect"] else before.protect
    )
    return Repository(workspace.show(root), check, protect, pick(options["skill"], before.skill))


def check_columns(data: DataOptions) -> None:
    if data.repo and EXPECTED in data.repo.check and not data.columns.expected:
        raise InputError(f"--check has {EXPECTED} in it. Name the column that fills it with --expected.")


def with_coding_agent(
    workspace: Workspace, found: AgentSource, options: RunOptions, routes: dict[Role, Route], measuring: bool
) -> tuple[AgentSource, dict[Role, Route]]:
    """Make the coding agent the competitor, starting from what the repository tells it today."""
    data, prices = found.options, routing.parse_prices(options["price"])
    assert data.repo
    if data.agent and data.agent not in DIALECTS:
        raise InputError(f"With --repo, --agent is one of {AGENTS}; it is {data.agent!r}.")
    if data.agent and (options["agent"] or not measuring):
        # With no provider set, the agent serves the other roles too.
        named = "COMPETITOR_PROVIDER" if routing.routes(workspace.settings, prices) else "AGENT_PROVIDER"
        chosen = routing.routes(workspace.settings.overridden("--agent", data.agent, named), prices)
        routes = {"competitor": chosen["competitor"]} if measuring else chosen
    route = next((r for r in (routes.get("competitor"), data.route) if r and r.provider in DIALECTS), None)
    if route is None:
        raise InputError(
            f"--repo needs a coding agent. Give --agent, or {PREFIX}AGENT_PROVIDER, as one of {AGENTS}."
        )
    if options["max_usd"] is not None and most_usd(data, route) is None:
        raise InputError(UNBOUNDED)
    file, text = Guidance.of(DIALECTS[route.provider], data.repo.skill).current(
        workspace.root / data.repo.path
    )
    if data.prompts and (data.prompt or [one.text for one in data.prompts] != [text]):
        where = Path(data.repo.path, file) if file else "its AGENTS.md, or the file of --skill"
        raise InputError(f"With --repo, --rewrite takes only the file that the agent reads: {where}.")
    data = replace(
        data, route=route, repo=replace(data.repo, file=file, guidance=_less_export(text, file, found.name))
    )
    return replace(found, options=data), routes | {"competitor": route}


def _less_export(text: str, file: str, scenario: str) -> str:
    """Remove the block that `export` wrote, whose lessons this scenario's bundles have already."""
    content = text.encode()
    if span := skill.spans(content, file).get(scenario):
        return content[: span[0]].decode().removesuffix("\n") + content[span[1] :].decode().removeprefix("\n")
    return text


Rows = Iterable[Mapping[str, object]]


def load_data(
    workspace: Workspace, db: Database, name: str, source: Path | Rows | None, options: RunOptions
) -> AgentSource:
    """Load a data file, which without a `source` is the saved scenario's."""
    saved = scenarios.find(db, name)
    before = registry.options_of(saved.definition) if saved else DataOptions()
    if before is None or before.family or (saved and saved.definition.plugin != registry.DATA):
        raise InputError(f"The scenario {name!r} is not made from data. Give this data a name with --name.")
    data, stored, notes = _merged(workspace, before, options), stored_cases(db, saved), []
    unused: tuple[str, ...] = ()
    if source is None and data.path and (workspace.root / data.path).is_file():
        source = workspace.root / data.path
    if source is None:
        found = rows.grouped(stored)
        notes += [f"{data.path} is gone, so the rows stored with {name!r} are used."] if data.path else []
    else:
        names = data.columns.names
        read = table.read_table(source, names) if isinstance(source, Path) else table.table_of(source)
        needs_answers, wanted = data.scorer in scorers.BUILT_IN, replace(data.columns, ends_in_answer=False)
        # A scenario that was saved with no answers is not asked for them again.
        if (
            wanted.expected is None
            and not needs_answers
            and (options["expected"] == "" or before.columns.inputs)
        ):
            wanted = replace(wanted, expected="")
        resolved = table.resolve(read, wanted, needs_answers=needs_answers)
        resolved, remarks = _laid_out(workspace, read, replace(data, columns=resolved), before.columns)
        found = rows.to_cases(read, resolved, workspace.settings)
        kinds = {one.kind for case in found for one in resolved.layout.attachments(case.input)}
        resolved = replace(resolved, attached=tuple(sorted(kinds)))
        notes += [*remarks, *rows.remarks(read, resolved, found)]
        data = replace(
            data, path=workspace.show(source) if isinstance(source, Path) else "", columns=resolved
        )
        refuse_unrelated(name, found, stored)
        used = {read.column(column) for column in resolved.names}
        unused = tuple(column for column in read.header if column not in used)
    if data.scorer == "exact" and (options["scorer"] == "" or (options["scorer"] is None and saved is None)):
        data = replace(data, scorer=scorers.suited_to(found))
    found = without_forgotten(db, found, notes)
    scorers.check_answers(data.scorer, found)
    check_columns(data)
    if data.scorer == JUDGE and data.prompts:
        data = replace(data, judged_task=_judged_task(db, name, data))
    if data.columns.attached:
        data = _with_files(data, options)

    built_in = scorers.BUILT_IN.get(data.scorer)
    choices = rows.closed_set(found) if built_in and built_in.takes_choices else ()
    answers = {(case.expected or "").casefold() for case in found}
    gone = frozenset(answer for answer in rows.closed_set(stored) if answer.casefold() not in answers)
    if gone and (stale := outdated(scenarios.load_bundle(db, scenarios.served(db, name)), gone)):
        notes.append(
            f"The data no longer has the answer {', '.join(sorted(gone))}, which the served bundle "
            f"still names in {tally(stale)}. The drafts have dropped those."
        )
    return AgentSource(name, registry.DATA, replace(data, choices=choices), found, notes, gone, unused=unused)


def _judged_task(db: Database, name: str, data: DataOptions) -> str:
    """Return what the judge is told was asked: any task of a spec, and the prompt as the user wrote it.

    A rewrite that has been applied stays out, or it would grade itself. So do the prompts of several steps.
    """
    texts = [data.judged_task, data.prompt or ""]
    for file in data.prompts[: len(data.prompts) == 1]:
        own = Lineage(db, name).users_text(prompt_component(file.name, file.text)) or file.text
        texts.append(without_front_matter(own))
    return "\n\n".join(dict.fromkeys(text.strip() for text in texts if text.strip()))


def without_forgotten(db: Database, found: Sequence[Case], notes: list[str]) -> list[Case]:
    """Leave out the rows that `forget` has erased, and add a note if there are any."""
    forgotten = cases.forgotten_rows(db)
    kept = [case for case in found if case.mark not in forgotten]
    if left_out := len(found) - len(kept):
        notes.append(
            f"Left out: {count(left_out, 'row')} that `forget` has erased, and the data still holds."
        )
    return kept


def _laid_out(
    workspace: Workspace, read: table.Table, data: DataOptions, saved: Columns
) -> tuple[Columns, list[str]]:
    """Settle which inputs are conversations or files. What a scenario was saved with stays."""
    columns, settings, by_model = data.columns, workspace.settings, not data.agent
    if data.repo:  # a coding agent opens the files that its task names
        return replace(columns, conversations=(), files=()), []
    if columns.inputs == saved.inputs:
        notes = layouts.still_text(read, columns, settings)
    else:
        columns, notes = layouts.decided(read, columns, settings, by_model=by_model)
    if by_model:
        layouts.refuse_unsendable(read, columns)
    return columns, notes


def _with_files(data: DataOptions, options: RunOptions) -> DataOptions:
    """Leave out examples and tools. Both would have a file's name, and not the file."""
    if options["examples"] in ("fixed", "retrieved"):
        raise InputError("Rows with images or PDFs do not become examples. Leave out --examples.")
    if options["tools"]:
        raise InputError("A tool cannot read images or PDFs. Leave out --tools.")
    return replace(data, examples="none", tools=False)


def prompt_files(
    workspace: Workspace, saved: Sequence[PromptFile], given: Sequence[str | Path]
) -> tuple[PromptFile, ...]:
    """Read the prompts to rewrite. Saved ones are read again, unless their file is gone."""
    if not given:
        return tuple(
            _prompt_file(workspace, file.name, file.path) if workspace.path(file.path).is_file() else file
            for file in saved
        )
    found: list[PromptFile] = []
    for entry in filter(None, map(str, given)):
        name, named, path = entry.partition("=")
        if not named or workspace.path(entry).is_file():
            name, path = Path(entry).stem, entry
        new = _prompt_file(workspace, name, path)
        if any(new.name.casefold() == file.name.casefold() for file in found):
            raise InputError(f"Two prompts are named {name!r}. Name one yourself: --rewrite NAME={path}")
        if any(workspace.path(new.path).resolve() == workspace.path(file.path).resolve() for file in found):
            raise InputError(f"--rewrite names {path} twice.")
        found.append(new)
    return tuple(found)


def _prompt_file(workspace: Workspace, name: str, given: str) -> PromptFile:
    if not (text := read_text(path := workspace.path(given))).strip():
        raise InputError(f"The prompt file {given} is empty. Write a first line that says what the task is.")
    if not markers_pair_up(text):
        raise InputError(f"In {given}, each <!-- KEEP_START --> needs a <!-- KEEP_END --> before the next.")
    return PromptFile(folder_name(name, "prompt's name"), workspace.show(path), text)


def _merged(workspace: Workspace, saved: DataOptions, options: RunOptions) -> DataOptions:
    prompt = read_text(workspace.path(options["prompt"])) if options["prompt"] else saved.prompt
    if prompt is not None and not prompt.strip():
        raise InputError(f"The prompt file {options['prompt']} is empty.")
    prompts = prompt_files(workspace, saved.prompts, options["rewrite"])
    if options["prompt"] and any(file.text == prompt for file in prompts):
        if options["rewrite"]:
            raise InputError(
                "--prompt pins a text and --rewrite frees it. Give this file to only one of them."
            )
        prompts = tuple(file for file in prompts if file.text != prompt)
    elif prompt and options["rewrite"] and not options["prompt"]:  # the file that was pinned may now be freed
        alike = (SequenceMatcher(None, prompt.split(), file.text.split()).ratio() > 0.5 for file in prompts)
        prompt = None if any(alike) else prompt
    repo = repository(workspace, saved.repo, options)
    if bool(repo) != bool(saved.repo):  # neither agent nor scorer means the same on the other side
        saved = replace(saved, agent=None, route=None, scorer="exact", rubric=None, verify_cmd=None)
    scorer = (
        CHECK if repo else pick(options["scorer"], JUDGE if options["rubric"] else saved.scorer) or "exact"
    )
    file = saved.rubric_file if options["rubric"] is None else options["rubric"]
    is_file = _names_file(workspace, file)
    given = file if is_file else options["rubric"]
    rubric, spec = (saved.rubric, None) if given is None else rubric_of(workspace, given)
    if spec and options["rubric"] and not (options["prompt"] or prompts):
        prompt = spec.prompt
    if scorer == JUDGE and rubric is None:
        raise InputError(
            "--scorer judge needs a --rubric: what a good answer is like, or a file that says so."
        )
    if scorer != JUDGE and options["rubric"]:
        raise InputError(f"--rubric is for the judge, and the scorer is {scorer}. Leave out one of them.")
    return replace(
        with_agent(saved, options),
        columns=replace(
            saved.columns,
            inputs=tuple(options["input"]) or saved.columns.inputs,
            expected=pick(options["expected"], saved.columns.expected),
            group=pick(options["group"], saved.columns.group),
            must_pass=pick(options["must_pass"], saved.columns.must_pass),
        ),
        prompt=prompt,
        rubric_file=workspace.show(workspace.path(file)) if is_file else "",
        judged_task=spec.prompt if spec and prompts else "",
        prompts=prompts,
        scorer=scorer,
        rubric=rubric,
        threshold=spec.quality_threshold if spec else saved.threshold or THRESHOLD,
        agent_source="",
        scorer_source="",
        repo=repo,
    )

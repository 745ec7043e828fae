"""Scores a bundle on a scenario or a data file. It learns nothing and serves nothing.

`EvalSetup` is a scenario set up for any such measuring, with cases that are safe to show.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

from autoctx.api.bundles import bundle_of
from autoctx.core.case import Case, Outcome, mean_cost
from autoctx.core.examples import Viewer
from autoctx.core.limits import read_text
from autoctx.core.model import Caps, Role, Route, Spend
from autoctx.core.options import CompareOptions, EvalOptions, RunOptions, checked
from autoctx.core.workspace import Folder, Workspace
from autoctx.gates import guard, stats
from autoctx.ledger.models import check_room, check_route
from autoctx.providers.routing import parse_prices, resolve, with_model
from autoctx.reports.ci_files import CiFiles, File, outdate
from autoctx.reports.evaluations import Evaluation, Played, mean_dimensions
from autoctx.reports.files import EventLog, Listener
from autoctx.runtime.config import configure
from autoctx.runtime.context import metered_run
from autoctx.runtime.plan import Data
from autoctx.runtime.sources.data import Rows, UnrelatedData, without_forgotten
from autoctx.runtime.sources.load import Prepared, functions_of, is_plugin, known_names, prepare
from autoctx.scenarios import registry
from autoctx.scenarios.base import RolloutRunner
from autoctx.scenarios.data import rows, scorers, table
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.scenarios.data.table import Columns
from autoctx.search.playbook import current_draft
from autoctx.search.proposers import Policy
from autoctx.search.state import trained_on, unseen_by
from autoctx.store import cases, scenarios
from autoctx.store.database import Database
from autoctx.store.scenarios import scenario_name
from autoctx_runtime.bundle import Bundle, Component, Delta, prompt_component
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import count, digest, mark_of

UNSAVED = "unsaved-rows"
FLATTERING = "Drafts are chosen on learn cases, so they can flatter."
SEALED, SHOWN = "sealed for later trials", "too close to an example or a training row"


@dataclass(frozen=True)
class EvalRun:
    runner: RolloutRunner
    log: EventLog
    cases: list[Case]
    """In a fixed order that has nothing to do with their content."""
    skipped: int
    """The rows of the file that are not among them."""
    left_out: dict[str, int] = field(default_factory=dict)
    """How many of those there are, by reason."""

    @property
    def spend(self) -> Spend:
        return self.runner.models.accounts.spend

    def announce(self, cases: int, names: Sequence[str] = ()) -> None:
        """Say how much work lies ahead, which gives the progress that follows a total."""
        whom = f"{', '.join(names[:-1])} and {names[-1]} on " if names else ""
        answers = count(cases * max(1, len(names)), "answer")
        size = f"Scoring {whom}{count(cases, 'case')}, which takes {answers}."
        self.log.emit("scoring_started", f"{size} Any that are already stored are free.")


@dataclass(frozen=True)
class EvalSetup:
    workspace: Workspace
    db: Database
    prepared: Prepared
    options: RunOptions
    has_prompt_files: bool = False
    stand_in: Path | None = None
    """The file of `--prompt`, where it takes the place of a prompt that the scenario rewrites."""

    @property
    def name(self) -> str:
        return self.prepared.definition.name

    @property
    def unsaved_rows(self) -> bool:
        """Whether its cases are rows that no run has split, so that none of them is sealed yet."""
        scenario = self.prepared.scenario
        from_rows = isinstance(scenario, DataScenario) and not scenario.options.family
        return from_rows and not scenarios.find(self.db, self.name)

    @property
    def fairer(self) -> str:
        """The way to a score that the learn cases do not flatter, where there is one."""
        advice = " For a fair score, add a file of rows that no run has seen: --data NEW_ROWS.csv."
        return advice * isinstance(self.prepared.scenario, DataScenario)

    def routes(self, tested: Sequence[Bundle]) -> list[Route]:
        """Return the models that answer for these bundles: none for a user's own agent, or a strategy."""
        options = registry.options_of(self.prepared.definition)
        if not (options and (route := options.route)):
            return []
        names = dict.fromkeys(bundle.model for bundle in tested)
        return [with_model(route, name, options.prices) if name else route for name in names]

    def who(self, tested: Sequence[Bundle]) -> tuple[str | None, str | None]:
        """Describe the agent, and name its model if it is one and the same for all these bundles."""
        options, routes = registry.options_of(self.prepared.definition), self.routes(tested)
        if not routes:
            model = tested[0].model if len({bundle.model for bundle in tested}) == 1 else None
            swapped = f", with the model {model} in place of its own" * bool(model)
            return options.agent + swapped if options and options.agent else None, model
        first, *others = dict.fromkeys(route.model for route in routes)
        models = f"the model{'s' * bool(others)} {', '.join([first, *others])}"
        held = ", with a schema of the labels" * any(bundle.of("choices") for bundle in tested)
        return f"{models} ({routes[0].provider}){held}", None if others else first

    def ci_files(self, kind: str, junit: File, markdown: File, inputs: Sequence[File]) -> CiFiles:
        """Check the reports' paths against the `inputs`, and the files that the scenario reads."""
        read = [*inputs, self.options["prompt"], self.stand_in]
        if options := registry.options_of(self.prepared.definition):
            read += [options.path, options.agent_file, options.rubric_file]
            read += [file.path for file in options.prompts]
        return CiFiles(self.workspace, f"autoctx {kind} {self.name}", junit, markdown, read)

    def bundle(self, which: str) -> Bundle:
        found = self._stored(which)
        return with_prompt(found, self.stand_in) if self.stand_in else found

    def _stored(self, which: str) -> Bundle:
        """Find a bundle. A scenario that has never been run serves its baseline.

        There a prompt's file is sent alone, as the user's code sends it. A schema of the labels would hide a
        prompt that has lost them, or that spoils the reply's form.
        """
        baseline, saved = self.prepared.scenario.baseline(), scenarios.find(self.db, self.name)
        if self.has_prompt_files and not saved:
            baseline = baseline.without(*baseline.of("choices"))
        if which == "none" or (which == "served" and not saved):
            return baseline
        if which == "draft" and not saved:
            return current_draft(self.db, self.name, Policy.of(self.workspace.settings), baseline=baseline)
        return bundle_of(self.workspace, self.db, self.name, which)

    @contextmanager
    def start(
        self, kind: str, tested: Sequence[Bundle], data: str | Path | None, listener: Listener | None
    ) -> Iterator[EvalRun]:
        """Start an evaluation on `data` or the scenario's cases, less the sealed ones and the examples.

        A must-pass row is played in any case, and is then sealed no more.
        """
        prepared, unsaved = self.prepared, self.unsaved_rows
        unsealed = unsaved or (data is not None and not scenarios.find(self.db, self.name))
        sealed = [] if unsealed else prepared.sealed
        offered = prepared.learn + prepared.sealed * unsealed if data is None else self.rows(data)
        hidden = {case.mark for case in sealed}
        hidden |= cases.sealed_marks(self.db) if unsealed or data is not None else set()
        held = {mark_of(example.text) for bundle in tested for example in bundle.of("example")}
        taught = trained_on(tested, prepared.learn)
        held |= {case.mark for case in prepared.learn if case.unit in taught}
        usable = unseen_by([bundle.teacher for bundle in tested], offered)
        known = {c for c in offered if not c.must_pass and (c.mark in held or not usable(c))}
        erased = cases.forgotten_rows(self.db) if unsealed or data is not None else ()
        kept = (c for c in offered if c.must_pass or (c.mark not in hidden and c not in known))
        played = sorted((case for case in kept if case.mark not in erased), key=lambda c: digest(c.unit))
        if not played:
            raise InputError(
                "Each of those rows is sealed or is an example in the bundle. Give others with --data."
            )
        with self._answered_by(tested).start_on(kind, played, listener, seen=False) as eval_run:
            cases.mark_seen(eval_run.log.db, (case.mark for case in played if case.must_pass))
            if data is None:  # their errors are shown. The rest of a file is left for a run to seal.
                learn = {case.mark for case in prepared.learn}
                cases.mark_seen(eval_run.log.db, (case.mark for case in played if case.mark in learn))
            if unsaved and data is None:
                eval_run.log.emit("data_read", self._reading(len(offered)))
            for warning in (*prepared.notes * unsaved, *prepared.scenario.cautions):
                eval_run.log.warn(warning)
            own_rows = data is None and isinstance(prepared.scenario, DataScenario)
            skipped = len(offered) - len(played) + len(sealed) * own_rows
            gone = sum(case.mark in erased for case in offered)
            shown = sum(case in known and case.mark not in erased for case in offered)
            reasons = {SEALED: skipped - shown - gone, SHOWN: shown, "erased by `forget`": gone}
            yield replace(eval_run, skipped=skipped, left_out={why: n for why, n in reasons.items() if n})

    def _answered_by(self, tested: Sequence[Bundle]) -> "EvalSetup":
        """Check the models that these bundles name, which take the place of the scenario's own."""
        if not (any(bundle.model for bundle in tested) and (routes := self.routes(tested))):
            return self
        for route in routes:
            check_route(self.workspace.settings, route, caps := Caps().updated(self.options))
            check_room(route, caps)
        used: dict[Role, Route] = {**self.prepared.routes, "competitor": routes[0]}
        return replace(self, prepared=replace(self.prepared, routes=used))

    def _reading(self, number: int) -> str:
        assert isinstance(self.prepared.scenario, DataScenario)
        options = self.prepared.scenario.options
        read = options.columns
        named = list(read.inputs), read.expected, read.group, read.must_pass
        return Data(options.path, number, *named, options.scorer).line()

    @contextmanager
    def start_on(
        self, kind: str, played: list[Case], listener: Listener | None, *, seen: bool
    ) -> Iterator[EvalRun]:
        """Start an evaluation on these cases. With `seen`, they can never be sealed afterwards."""
        prepared, config = self.prepared, configure(self.workspace, self.prepared, self.options)
        with metered_run(self.workspace, kind, config, prepared.scenario.epoch, listener) as (log, models):
            prepared.scenario.charge_loading(models)
            if seen:
                cases.mark_seen(log.db, (case.mark for case in played))
            runner = RolloutRunner(prepared.scenario, models, Viewer(prepared.learn + played), len(played))
            yield EvalRun(runner, log, played, 0)

    def rows(self, data: str | Path, *, answered: bool = True) -> list[Case]:
        if not isinstance(self.prepared.scenario, DataScenario):
            raise InputError(
                f"--data is for scenarios whose cases are rows, and those of {self.name} are not."
            )
        options = self.prepared.scenario.options
        read = table.read_table(self.workspace.path(data), options.columns.inputs)
        wanted, settings = options.columns.for_another_file(read), self.workspace.settings
        header, own = (
            {column.casefold() for column in names} for names in (read.header, options.columns.names)
        )
        if not answered:
            named = table.resolve(read, replace(wanted, expected=None, must_pass=None), needs_answers=False)
            return without_forgotten(
                self.db, rows.to_cases(read, replace(named, expected=None), settings), []
            )
        if header == {"input", "expected"} != own:  # as in regressions.jsonl
            wanted = Columns(("input",), "expected")
        found = rows.to_cases(read, table.resolve(read, wanted, needs_answers=False), settings)
        scorers.check_answers(options.scorer, found)
        return found


@contextmanager
def open_evaluation(
    workspace: Workspace,
    source: str | Path | Rows,
    given: Mapping[str, Any],
    *,
    saved: bool = True,
    originals: Sequence[str] = (),
    needs_model: bool = True,
    one_prompt: bool = False,
) -> Iterator[EvalSetup]:
    """Prepare a scenario for evaluation.

    With `saved`, only limits and a version may be given, and an agent or scorer that was a function. Without
    `needs_model`, every bundle will name its own, so the settings need name only a provider. With
    `one_prompt`, every bundle is to have the text of `--prompt`.
    """
    if saved:
        checked(EvalOptions, given)
    options, db = checked(RunOptions, given), Database.of(workspace)
    name = "data"
    if isinstance(source, str | Path):
        name = scenario_name(db, str(source))
        if saved or not workspace.path(source).is_file():
            source = name
            if name not in known_names(workspace, db) and (saved or name in scenarios.remembered(db)):
                scenarios.get(db, name)

    stand_in = None
    if one_prompt and options["prompt"] and not options["rewrite"]:
        stored = scenarios.find(db, options["name"] or name)
        before = stored and registry.options_of(stored.definition)
        if before and before.prompts and not before.prompt:  # or both texts would be sent
            stand_in, options["prompt"] = workspace.path(options["prompt"]), None

    def prepared_as(named: RunOptions) -> Prepared:
        routes = _model(workspace, db, named["name"] or name, named, needs_model)
        return prepare(
            workspace, db, source, named, functions_of(given), routes, measuring=True, originals=originals
        )

    try:
        prepared = prepared_as(options)
    except UnrelatedData:
        if options["name"] or isinstance(source, str | Path):
            raise
        options, stand_in = checked(RunOptions, given), None
        prepared = prepared_as(options | {"name": UNSAVED})  # other unnamed rows have taken the usual name
    with closing(prepared.scenario):
        yield EvalSetup(workspace, db, prepared, options, bool(originals), stand_in)


def _model(
    workspace: Workspace, db: Database, name: str, options: RunOptions, needed: bool
) -> dict[Role, Route]:
    """Return today's model, which `doctor` shows.

    The saved one answers only where today's settings name none.
    """
    if is_plugin(db, name) or options["agent"]:
        return {}
    saved = scenarios.find(db, name)
    before = registry.options_of(saved.definition) if saved else None
    route = before.route if before else None
    if saved and route is None and options["agent"] is None:
        return {}
    settings, prices = workspace.settings, parse_prices(options["price"])
    if not needed:
        settings = settings.overridden("model:", "of each contender", "AGENT_DEFAULT_MODEL")
    today = resolve(settings, "competitor", prices)[0]
    if before and before.repo and before.agent and route and not (today and today.provider == route.provider):
        named = "COMPETITOR_PROVIDER" if today else "AGENT_PROVIDER"  # as --agent did for the run
        today = resolve(settings.overridden("--agent", before.agent, named), "competitor", prices)[0]
    if today or route is None:
        return {"competitor": today} if today else {}
    return {"competitor": replace(route, price=prices.get(route.model, route.price))}


def evaluate(
    scenario: str | Path | Rows,
    *,
    data: str | Path | None = None,
    bundle: str | None = None,
    fail_under: float | None = None,
    junit: File = None,
    markdown: File = None,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Unpack[CompareOptions],
) -> Evaluation:
    """Score a bundle on a scenario's learn cases, or on the rows of `data`.

    `scenario` may be a data file, rows or a frame that has never been run, with the options of `improve` that
    describe it. All its rows are then scored. `bundle` is by default the served one, or with `prompt` or
    `rewrite` those files as they are. With `fail_under`, the result's `passed` and `why` tell how that went.
    An agent or scorer that was given as a function has to be given again.
    """
    given = checked(CompareOptions, options)
    if fail_under is not None and not (isinstance(fail_under, int | float) and 0 <= fail_under <= 1):
        raise InputError(f"--fail-under is a score from 0 to 1, such as 0.9; it is {fail_under!r}.")
    opened = Workspace(workspace)
    outdate(opened, junit, markdown)
    held = [read_text(opened.path(given["prompt"]))] if given["prompt"] else []
    with open_evaluation(opened, scenario, options, saved=False, originals=held, one_prompt=True) as setup:
        tested = setup.bundle(bundle or ("none" if given["prompt"] or any(given["rewrite"]) else "served"))
        for pinned in setup.bundle("none").of("instructions") if bundle and given["prompt"] else ():
            tested = instructed(tested, pinned.text)
        files = setup.ci_files("evaluate", junit, markdown, [data])
        with files.told_of_errors():
            with setup.start("evaluate", [tested], data, on_event) as eval_run:
                eval_run.announce(len(eval_run.cases))
                played, outcomes = eval_run.cases, eval_run.runner.outcomes(tested, eval_run.cases)
            if fail_under is not None and (unseen := eval_run.runner.scenario.why_unseen(after=1)):
                raise InputError(unseen)
            require_scores(outcomes)
    checks = None if fail_under is None else guard.at_least(fail_under, played, outcomes)
    found = Evaluation(
        setup.name,
        tested.digest,
        *estimate(played, outcomes),
        len(played),
        sum(outcome.score is None for outcome in outcomes),
        eval_run.skipped,
        errors_of(outcomes, eval_run),
        *setup.who([tested]),
        spend=eval_run.spend,
        cost=mean_cost(outcomes),
        dimensions=mean_dimensions(played, outcomes),
        left_out=eval_run.left_out,
        note=FLATTERING + setup.fairer if data is None and not setup.unsaved_rows else None,
        answers=Played(played, {tested.digest: outcomes}, checks),
    )
    files.write(found)
    return found


def instructed(bundle: Bundle, text: str) -> Bundle:
    """Return the bundle with these instructions in place of its own."""
    return Bundle((Component("instructions", text), *bundle.without(*bundle.of("instructions")).components))


def with_prompt(bundle: Bundle, file: Path) -> Bundle:
    """Put a file's text in place of the bundle's instructions, or of one of its named prompts.

    That is the only one, or the one that the file's name starts with.
    """
    if not (text := read_text(file)).strip():
        raise InputError(f"The prompt file {file.name} is empty.")
    if not bundle.prompts:
        return instructed(bundle, text)
    names = [name for name in bundle.prompts if len(bundle.prompts) == 1 or file.name.startswith(name)]
    if not names:
        raise InputError(
            f"Start the name of {file.name} with that of its prompt: {', '.join(bundle.prompts)}."
        )
    return bundle.apply([Delta(add=prompt_component(max(names, key=len), text))])


def require_scores(outcomes: list[Outcome], whose: str = "") -> None:
    """Refuse an evaluation that lost attempts.

    What is left after a failure is no fair sample, since the failure may have chosen it.
    """
    if outcomes[3:] and all(outcome.error and outcome.score == 0 for outcome in outcomes):
        raise AutoctxError(f"Every attempt failed{whose and f' for {whose}'}. {outcomes[0].feedback}")
    lost = [outcome for outcome in outcomes if outcome.score is None]
    if 2 * len(lost) >= len(outcomes) > 0:
        raise AutoctxError(
            f"{len(lost)} of {count(len(outcomes), 'case')} could not be scored{whose and f' for {whose}'}, "
            f"and a score of the rest would mislead. {lost[0].feedback.rstrip('.')}."
        )


def estimate(played: list[Case], outcomes: list[Outcome]) -> tuple[float | None, float | None, float | None]:
    scores = stats.unit_scores(played, outcomes)
    if not scores:
        return None, None, None

    def bound(missing: float) -> stats.Estimate:
        return stats.score(stats.unit_scores(played, stats.filled(outcomes, missing)))

    mean = stats.score(scores).mean
    return mean, min(mean, bound(0.0).low), max(mean, bound(1.0).high)


def errors_of(outcomes: list[Outcome], eval_run: EvalRun) -> list[str]:
    errors = list(dict.fromkeys(outcome.feedback for outcome in outcomes if outcome.error))[:3]
    suspect = eval_run.runner.scenario.if_none_pass
    if suspect and not errors and not any(outcome.score for outcome in outcomes):
        return [f"{suspect} {outcome.feedback}" for outcome in outcomes[:1]]
    return errors

"""The experiments of a training: the recipe is the bundle, and a case is a part of the validation set.

Each training is a job under a claim, on this machine or on the executor's host.
"""

import base64
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from autoctx.core.case import Case, Outcome
from autoctx.core.codec import decode, encode
from autoctx.core.model import Charge
from autoctx.core.options import Backend
from autoctx.core.scale import MetricScale
from autoctx.core.student import folder_of, held_out
from autoctx.core.training import FILE, Recipe, StudentSpec, Trained, TrainingOrder, read_recipe
from autoctx.core.workspace import make_folder
from autoctx.executors.hosts import Done, Job
from autoctx.ledger.jobs import JobResults
from autoctx.ledger.models import Models
from autoctx.scenarios.agent_options import Functions
from autoctx.scenarios.base import TrialRules
from autoctx.scenarios.studies.study import Study, source_of
from autoctx.store import cases, runs, scenarios
from autoctx.store.claims import Result
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.errors import AutoctxError
from autoctx_runtime.text import digest

GRACE_SECONDS = 600
"""A host may have to fetch the base first."""


def run(key: str, order: TrainingOrder, models: Models, *, may_fail: bool) -> Result:
    """Run a training job.

    With `may_fail`, a failure is a result. Otherwise it ends the run, and a resume tries again.
    """
    jobs, charge = models.jobs, Charge(calls=1)
    arguments, limit = (
        ["-P", "-m", "autoctx.training.worker", "{job}/order.json"],
        order.seconds + GRACE_SECONDS,
    )
    folder = jobs.executor.folder if jobs.executor.remote else ""
    job = Job(arguments, {"order.json": encode(order)}, limit, folder, restartable=True, alone=True)

    def read(done: Done) -> JobResults:
        absent = " (the host needs autoctx)" if "No module named 'autoctx'" in done.errors else ""
        try:
            trained = decode(Trained, done.checked(f"The training failed{absent}").splitlines()[-1])
        except AutoctxError as error:
            if not may_fail:
                raise
            return JobResults([Result(0, key, "failed", str(error), Charge())], charge)
        if trained.files:
            _keep(folder_of(models.settings.root, trained.model), trained.files)
        return JobResults([Result(0, key, "done", encode(replace(trained, files={})), Charge())], charge)

    attempts = itertools.count()
    while (result := jobs.accounts.recall(key)) is None:
        jobs.fill([key, next(attempts)], job, charge, read)
    return result


def _keep(folder: Path, files: dict[str, str]) -> None:
    """Write a model's files durably, since the host's copy goes once the result is committed."""
    if not folder.name.isalnum() or any(name != Path(name).name for name in files):
        raise AutoctxError("The host sent back something other than a model.")
    make_folder(folder, shareable=True)
    for name, content in files.items():
        with (folder / name).open("wb") as file:
            file.write(base64.b64decode(content))
            file.flush()
            os.fsync(file.fileno())


PARTS = 4
MOST_VALIDATED = 400
BRIEF_EPOCHS, BRIEF_SECONDS, SEARCH_SECONDS = 1 / 4, 1 / 12, 1 / 2
"""An experiment's shares of the recipe's epochs and of the budget; and the share of all experiments."""
SHORTEST_EXPERIMENT = {"scratch": 10.0, "decoder": 25.0, "encoder": 25.0}
"""Below these seconds it would do little but load."""


@dataclass(frozen=True)
class RecipeOptions:
    scenario: str
    """The one that the student is for."""
    start: str
    brief: StudentSpec
    backend: Backend
    seed: int
    seconds: float
    examples: str
    """The digest of a stored set of cases."""
    size: int
    model_labelled: int
    route: bool
    concurrency: int | None
    """For the student's trial."""
    file: str = FILE
    commit: str = ""
    """The git history reads these two."""
    outlook: str = ""
    """What the student's trial can confirm, in words."""


class RecipeStudy(Study):
    family, file, procedure, runs_jobs = "training", FILE, "distil", True

    def __init__(self, options: RecipeOptions, functions: Functions) -> None:
        super().__init__(PARTS, TrialRules(floor=1.0))
        self.options, self.functions, self.start = options, functions, options.start
        self.scale, self.description = MetricScale("validation loss", lower_is_better=True), describe(options)
        self._limit = options.seconds * BRIEF_SECONDS
        worthwhile = self._limit + 1e-6 >= SHORTEST_EXPERIMENT[options.brief.design]
        self.experiments = round(SEARCH_SECONDS / BRIEF_SECONDS) - 1 if worthwhile else 0
        """How many edits fit if each takes all of its time."""

    @property
    def epoch(self) -> str:
        o = self.options
        return digest(o.examples, encode(o.brief), o.backend, o.seed, o.seconds)

    @property
    def outline(self) -> str:
        o, least = self.options, SHORTEST_EXPERIMENT[self.options.brief.design] / BRIEF_SECONDS
        search = (
            "up to half of it on experiments" if self.experiments else f"and experiments need {least:.0f} s"
        )
        taught = f"{o.size:,} examples teach {o.brief.describe()}, on {o.backend}"
        return f"{taught}. It has {o.seconds:g} s, {search}. {o.outlook}".rstrip()

    def cases(self, draw: int) -> tuple[list[Case], list[Case]]:
        """Return the validation parts. None is sealed: the student meets a trial, and not its recipe."""
        return [Case(f"validation part {n + 1}") for n in range(PARTS)], []

    def should_stop(self, models: Models) -> str | None:
        return None if self.has_time(models) else "time_budget"

    def check(self, source: str) -> None:
        self._recipe(source)

    def _recipe(self, source: str) -> Recipe:
        return read_recipe(source, self.options.brief.design)

    def sides(self, models: Models) -> tuple[list[Case], list[Case]]:
        """Return the training and the validation examples."""
        examples = cases.load(models.accounts.db, self.options.examples)
        return [e for e in examples if not held_out(e)], [*filter(held_out, examples)][:MOST_VALIDATED]

    def _order(self, recipe: Recipe, seconds: float, models: Models) -> TrainingOrder:
        train, validation = ([(e.input, e.expected or "") for e in side] for side in self.sides(models))
        o = self.options
        return TrainingOrder(o.brief, recipe, o.backend, o.seed, seconds, train, validation)

    def _key(self, source: str) -> str:
        return digest("experiment", self.epoch, encode(self._recipe(source)))

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        source = source_of(bundle)
        result = models.accounts.recall(self._key(source))
        if result is None:
            recipe = self._recipe(source)
            order = self._order(
                recipe.model_copy(update={"epochs": recipe.epochs * BRIEF_EPOCHS}), self._limit, models
            )
            result = run(self._key(source), order, models, may_fail=source != self.start)
        if result.state != "done":
            return Outcome(0.0, feedback=result.value)
        trained = decode(Trained, result.value)
        loss = fmean(trained.losses[int(case.input.split()[-1]) - 1 :: PARTS])
        feedback = (
            f"loss {loss:.4g} after {trained.steps} of {trained.planned} steps, in {trained.seconds:.0f} s"
        )
        return Outcome(self.scale.score(loss), repr(loss), feedback)

    def rollouts(self, turns: Sequence[tuple[Bundle, Case]], models: Models) -> list[Outcome]:
        """Run them one after another, since one training scores all of a recipe's parts."""
        return [self.rollout(*turn, models) for turn in turns]

    def spent(self, models: Models) -> float:
        """Return the seconds of this run's experiments. One that failed counts in full."""
        accounts = models.accounts
        tried = {
            one for row in runs.generations(accounts.db, accounts.run_id) for one in (row.parent, row.child)
        }
        known = scenarios.load_bundles(accounts.db, [*filter(None, tried)])
        results = [
            accounts.recall(key) for key in {self._key(source_of(bundle)) for bundle in known.values()}
        ]
        return sum(
            decode(Trained, r.value).seconds if r and r.state == "done" else self._limit for r in results
        )

    def has_time(self, models: Models) -> bool:
        return (
            self.experiments > 0 and self.spent(models) + self._limit <= self.options.seconds * SEARCH_SECONDS
        )

    def train(self, bundle: Bundle, models: Models) -> Trained:
        """Train the whole recipe, in the time that is left. Its model is written under models/."""
        o, run_id, recipe = self.options, models.accounts.run_id, self._recipe(source_of(bundle))
        lineage: dict[str, str | int] = {"scenario": o.scenario, "run_id": run_id, "data": o.examples}
        lineage |= {"examples": o.size, "model_labelled": o.model_labelled, "seed": o.seed}
        order = replace(
            self._order(recipe, max(o.seconds - self.spent(models), 1.0), models), lineage=lineage
        )
        key = digest("student", run_id, encode(recipe))
        return decode(Trained, run(key, order, models, may_fail=False).value)


def describe(options: RecipeOptions) -> str:
    return (
        f"Make the validation loss lower, by editing the recipe that trains {options.brief.describe()} on "
        f"{options.size:,} examples of {options.scenario}. Change values, and add no setting. An experiment "
        f"runs a quarter of the epochs, for at most {options.seconds * BRIEF_SECONDS:.0f} s."
    )

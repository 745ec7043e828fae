"""Any program against a metric that its command prints. A case is a seed."""

import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from autoctx.core import secrets
from autoctx.core.bundle import Bundle
from autoctx.core.case import Case, Outcome
from autoctx.core.errors import CallError, InputError
from autoctx.core.gauge import Gauge
from autoctx.core.hashing import digest, seeded
from autoctx.core.settings import PREFIX
from autoctx.core.spend import Charge
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx.executors.command import Command
from autoctx.executors.processes import Processes
from autoctx.ledger.ledger import Call
from autoctx.ledger.models import Models
from autoctx.scenarios.studies import metric
from autoctx.scenarios.studies.project import Project, can_fence
from autoctx.scenarios.studies.study import Study, source_of

CONFIRMATION_SEEDS = 60


@dataclass(frozen=True)
class ProgramOptions:
    file: str
    """Relative to the workspace."""
    start: str
    command: str
    metric: str
    lower_is_better: bool
    goal: str
    timeout: float
    seeds: int
    clip: float
    """A ratio."""
    sandbox: bool
    commit: str
    """The user's HEAD, on which the history builds. Empty outside a repository."""


class ProgramStudy(Study):
    family, block, floor = "program", 2, 1.0

    def __init__(self, options: ProgramOptions, workspace: Workspace) -> None:
        super().__init__()
        self.options, self.file, self.start = options, Path(options.file).name, options.start
        self.gauge = Gauge(options.metric, options.lower_is_better)
        self.round_size, self.clip = options.seeds, self.gauge.step(options.clip)
        self.description = describe(options)
        self._environ = secrets.withheld(workspace.settings.environ)
        if not (workspace.root / options.file).is_file():
            raise InputError(f"{options.file} is not in {workspace.root}. Put it back to go on.")
        self._argv = Command(options.command, Processes(workspace.root, self._environ)).argv
        self._project, self._running = Project(workspace, options.file), set[Processes]()

    @property
    def epoch(self) -> str:
        o = self.options
        return digest(o.file, o.command, o.metric, o.lower_is_better, o.timeout, self._project.digest)

    def cases(self, draw: int) -> tuple[list[Case], list[Case]]:
        rng = seeded("confirmation", self.start, draw)
        fresh = rng.sample(range(1000, 2**31), CONFIRMATION_SEEDS)
        return [Case(f"seed {n + 1}") for n in range(self.options.seeds)], [Case(f"seed {n}") for n in fresh]

    def check(self, source: str) -> None:
        metric.check_edit(self.options.metric, self.start, source, self.file.endswith(".py"))

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        source, seed, charge = source_of(bundle), case.input.split()[1], Charge(calls=1, rollouts=1)
        call = Call(
            digest("experiment", self.epoch, source, seed),
            "rollout",
            float,
            charge,
            lambda seconds: (self._experiment(source, seed, seconds), charge),
            self.options.timeout,
        )
        try:
            value = models.ledger.call(call)
        except CallError as error:
            if source == self.start and int(seed) <= self.options.seeds:
                raise InputError(f"Before any edit, the command {brief(str(error), 700)}") from None
            return Outcome(0.0, feedback=f"it {error}")
        return Outcome(self.gauge.score(value), repr(value), f"{self.options.metric} {value:.6g}")

    def _experiment(self, source: str, seed: str, seconds: float) -> float:
        cache = {"TRITON_CACHE_DIR": str(Path(tempfile.gettempdir(), "autoctx-triton"))}
        environ = cache | self._environ | {f"{PREFIX}SEED": seed}
        with self._project.copy_with(source) as copy, closing(Processes(copy, environ)) as processes:
            self._running.add(processes)
            try:
                fence = self._project.fence(copy) if self.options.sandbox and can_fence() else []
                argv = [*fence, *(word.replace("{seed}", seed) for word in self._argv)]
                status, output = processes.run(argv, "", seconds)
            except OSError as error:
                raise CallError(f"could not start: {error}") from error
            finally:
                self._running.discard(processes)
        if status is None:
            raise CallError(f"ran over its time limit of {seconds:g} s")
        if status:
            raise CallError(f"exited with status {status}: {output.replace(f'{copy}/', '').strip()[-600:]}")
        return metric.read(self.options.metric, output)

    def close(self) -> None:
        for processes in list(self._running):
            processes.close()
        self._project.close()


def describe(options: ProgramOptions) -> str:
    aim = f"Make {options.metric} {'lower' if options.lower_is_better else 'higher'}"
    return (
        f"{aim}, as printed by `{options.command}`, by editing the marked region of {options.file}. It must "
        f"end within {options.timeout:g} s, and is tried on seeds that you do not see. Leave alone how the "
        f"metric is computed, and add no printing or exiting. {options.goal}"
    ).strip()

"""Any program against a metric that its command prints. A case is a seed.

Edits that go at the metric and not at the program are refused.
"""

import ast
import math
import re
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from autoctx.core.case import Case, Outcome
from autoctx.core.codec import seeded
from autoctx.core.errors import CallError
from autoctx.core.model import Charge
from autoctx.core.scale import MetricScale
from autoctx.core.settings import PREFIX
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx.executors.process import Processes
from autoctx.executors.project import Project, can_sandbox
from autoctx.executors.user_code import Command
from autoctx.executors.workdir import search_path
from autoctx.ledger.ledger import Call
from autoctx.ledger.models import Models
from autoctx.scenarios.base import TrialRules
from autoctx.scenarios.studies.study import Study, parsed, regions, source_of
from autoctx_runtime import secrets
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest

REPORTING = re.compile(
    r"\b(print\w*|std(?:out|err)|echo|puts|console|\w*exit|SystemExit|quit|globals|vars|setattr|__dict__|__main__"
    r"|_*builtins_*|__import__|importlib|_getframe|inspect|sys\.modules|os\.write|(?<!\.)eval|exec)\b"
)


READING = 3
"""Part of the epoch. Raise it when the same output comes to give another number."""
SECONDS = {"n": 1e-9, "u": 1e-6, "\u00b5": 1e-6, "\u03bc": 1e-6, "m": 1e-3, "": 1.0}
SECONDS = {prefix + word: size for prefix, size in SECONDS.items() for word in ("s", "sec", "secs")}
SECONDS |= {"second": 1.0, "seconds": 1.0} | dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0)
SECONDS |= dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0)
SIZES = {f"{prefix}iB": 1024.0**power for power, prefix in enumerate("KMGT", 1)} | {"k": 1e3, "kB": 1e3}
SIZES |= {prefix + word: 1000.0**power for power, prefix in enumerate("KMGT", 1) for word in ("", "B")}
"""Programs choose a unit by the size of the value, so 950ms and 1.2s may be two runs of one command."""
CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d?(?:\.\d+)?)(?![\d:])")
AMOUNT = re.compile(
    r"[ \t]*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
    r"(?![ \t]+(?:m\b|[^\W\d]+\d))[ \t]*([^\W\d]+)(?![^\W\d]| ?[:=])"
)
"""A number and its unit. After a space, `m` may be metres, and `h1` is the next metric's name."""


def _with_unit(text: str) -> float | None:
    """Read the time or the size with which a text begins."""
    if clock := CLOCK.match(text):
        hours, minutes, seconds = map(float, clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    if (found := AMOUNT.match(text)) and found[2] in SIZES:
        return float(found[1]) * SIZES[found[2]]
    total, last = None, math.inf
    while found and (unit := SECONDS.get(found[2], math.inf)) < last:  # as in 1h30m
        total, last = (total or 0.0) + float(found[1]) * unit, unit
        found = AMOUNT.match(text, found.end()) if unit >= 60 else None
    return total


@dataclass(frozen=True)
class Reading:
    value: float
    unit: str
    """The word after the number, if there is one."""


def are_scales(one: str, other: str) -> bool:
    """Return whether two units are sizes of one that `read` does not convert, such as Mbps and Gbps."""
    known = {one, other} <= SIZES.keys() | SECONDS.keys() or one[-1:] == other[-1:] == "B"
    stems = {re.sub("^[nu\u00b5\u03bcmkKMGTPB]", "", unit) for unit in (one, other)}
    return bool(one and other) and one != other and not known and len(stems) == 1


def read(name: str, output: str) -> Reading:
    """Read the metric from a program's output, with a time in seconds and a size in bytes.

    Only one mention may give a value, or an edit could print a better one beside the real one.
    """
    number = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?![\d]|[.,]\d)|[-+]?(?:nan|inf)"
    found = [*re.finditer(rf"""(?<![\w.-]){re.escape(name)}["']?[ \t]*[:=][ \t]*((?i:{number}))""", output)]
    if len(found) != 1:
        times = f"{len(found)} times" if found else "nowhere"
        raise CallError(f"printed `{name}: NUMBER` {times}, and it must do so exactly once")
    if not math.isfinite(value := float(found[0][1])):
        raise CallError(f"printed {name}: {found[0][1]}")
    printed = output[found[0].start(1) :].lstrip("+-")
    scaled, amount = _with_unit(printed), AMOUNT.match(printed)
    return Reading(value if scaled is None else math.copysign(scaled, value), amount[2] if amount else "")


def check_edit(name: str, start: str, source: str, python: bool) -> None:
    """Raise ValueError for an edit that could fake the metric.

    These rules catch the plain ways; they are no proof.
    """
    old, new = regions(start)[1], regions(source)[1]
    naming = re.compile(rf"""^.*["'][^"'\n]*(?<![\w.-]){re.escape(name)}\b.*$""", re.MULTILINE)
    if naming.findall(new) != naming.findall(old):
        raise ValueError(f"it touches the metric: it changes a line that quotes {name}")
    before, after = (REPORTING.findall(re.sub(r"(?m)(^|\s)#.*", "", region)) for region in (old, new))
    if added := [word for word in after if after.count(word) > before.count(word)]:
        raise ValueError(f"it could touch the metric: it adds {added[0]}, which may not be added")
    if python and (taken := _taken(source) - _taken(start)):
        raise ValueError(f"it touches the metric: it replaces {min(taken)}, which is not the region's own")


def _taken(source: str) -> set[str]:
    """Return what the region binds although the rest of the file does, or although it is a library's."""
    (head, region, _), tree = regions(source), parsed(source)
    inside = range(head.count("\n") + 1, (head + region).count("\n") + 1)
    bound: dict[bool, set[tuple[str, str]]] = {True: set(), False: set()}
    for node in _in_module_scope(tree):
        bound[getattr(node, "lineno", 0) in inside].update(_bindings(node))
    nodes = [node for node in ast.walk(tree) if getattr(node, "lineno", 0) in inside]
    own = bound[True] | {(name, "") for node in nodes if isinstance(node, ast.Global) for name in node.names}
    theirs = dict(bound[False])
    used = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n.lineno not in inside}
    libraries = {name for node in ast.walk(tree) for name, origin in _bindings(node) if origin}
    taken = {name for name, origin in own if name in theirs and not (origin and origin == theirs[name])}
    taken |= {name for name, _ in own if name in used and name not in theirs}  # such as `sum`
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            root = re.split(r"\W", ast.unparse(node))[0]
            local = any(isinstance(n, ast.arg) and n.arg == root for n in nodes)
            taken |= {ast.unparse(node)} if root in libraries | theirs.keys() and not local else set()
    return taken


def _in_module_scope(node: ast.AST) -> list[ast.AST]:
    scoped = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension
    inner = [] if isinstance(node, scoped) else ast.iter_child_nodes(node)
    return [node, *(found for child in inner for found in _in_module_scope(child))]


def _bindings(node: ast.AST) -> list[tuple[str, str]]:
    """List the names that a statement binds, each with what it imports if it does."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        module = getattr(node, "module", "")
        return [
            (
                (a.asname or a.name).partition(".")[0],
                f"{module}:{a.name if a.asname else a.name.split('.')[0]}",
            )
            for a in node.names
        ]
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [(node.name, "")]
    return [(node.id, "")] if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) else []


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
    family = "program"

    def __init__(self, options: ProgramOptions, workspace: Workspace) -> None:
        self.options, self.file, self.start = options, Path(options.file).name, options.start
        self.scale = MetricScale(options.metric, options.lower_is_better)
        super().__init__(options.seeds, TrialRules(self.scale.step(options.clip), block=2, floor=1.0))
        self.description = describe(options)
        self._environ = secrets.withheld(workspace.settings.environ)
        if not (workspace.root / options.file).is_file():
            raise InputError(f"{options.file} is not in {workspace.root}. Put it back to go on.")
        self._argv = Command(options.command, Processes(workspace.root, self._environ)).argv
        self._project = Project(workspace, options.file, options.command, options.sandbox and can_sandbox())
        self._running, self._units = set[Processes](), set[str]()

    @property
    def epoch(self) -> str:
        o = self.options
        return digest(
            o.file, o.command, o.metric, o.lower_is_better, o.timeout, self._project.digest, READING
        )

    def cases(self, draw: int) -> tuple[list[Case], list[Case]]:
        rng = seeded("confirmation", self.start, draw)
        fresh = rng.sample(range(1000, 2**31), CONFIRMATION_SEEDS)
        return [Case(f"seed {n + 1}") for n in range(self.options.seeds)], [Case(f"seed {n}") for n in fresh]

    def check(self, source: str) -> None:
        check_edit(self.options.metric, self.start, source, self.file.endswith(".py"))

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        source, seed, charge = source_of(bundle), case.input.split()[1], Charge(calls=1, rollouts=1)
        call = Call(
            digest("experiment", self.epoch, source, seed),
            "rollout",
            Reading,
            charge,
            lambda seconds: (self._experiment(source, seed, seconds), charge),
            self.options.timeout,
        )
        try:
            reading = models.ledger.call(call)
        except CallError as error:
            if source == self.start and int(seed) <= self.options.seeds:
                raise InputError(f"Before any edit, the command {brief(str(error), 700)}") from None
            return Outcome(0.0, feedback=f"it {error}")
        self._require_one_scale(reading.unit)
        value = reading.value
        return Outcome(self.scale.score(value), repr(value), f"{self.options.metric} {value:.6g}")

    def _require_one_scale(self, unit: str) -> None:
        self._units.add(unit)
        if other := next((other for other in self._units.copy() if are_scales(other, unit)), None):
            raise InputError(
                f"The command printed {self.options.metric} in {other} and in {unit}, which autoctx cannot "
                "convert. Have it print every value in one unit."
            )

    def _experiment(self, source: str, seed: str, seconds: float) -> Reading:
        cache = {"TRITON_CACHE_DIR": str(Path(tempfile.gettempdir(), "autoctx-triton"))}
        environ = cache | self._environ | {f"{PREFIX}SEED": seed}
        with (
            self._project.copy_with(source) as copy,
            closing(Processes(copy, environ | search_path(copy, environ))) as processes,
        ):
            self._running.add(processes)
            try:
                sandbox = self._project.sandbox(copy)
                argv = [*sandbox, *(word.replace("{seed}", seed) for word in self._argv)]
                status, output = processes.run(argv, "", seconds)
            except OSError as error:
                raise CallError(f"could not start: {error}") from error
            finally:
                self._running.discard(processes)
        if status is None:
            raise CallError(f"ran over its time limit of {seconds:g} s")
        if status:
            raise CallError(f"exited with status {status}: {output.replace(f'{copy}/', '').strip()[-600:]}")
        return read(self.options.metric, output)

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

"""What all studies share: a source file is the bundle, and a measurement is the score.

An edit comes from a model's reply, within the region that may be edited, or from the tuner, which changes one
or two settings at a time. A setting is a line such as `BLOCK = 64 # tune: 32, 64, 128`.
"""

import ast
import random
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from autoctx.core import limits
from autoctx.core.case import Attempt, Case
from autoctx.core.limits import read_python
from autoctx.core.model import Route
from autoctx.core.scale import MetricScale
from autoctx.core.text import cut, fenced_code, storable
from autoctx.scenarios.base import Scenario, SearchRules, TextArtifact, TrialRules
from autoctx_runtime.bundle import ADVICE, Bundle, Component, Delta

START, END = "EVOLVE-START", "EVOLVE-END"
FORM = """Reply with one sentence on what you expect to gain, and then the edit, in blocks like this:

<<<<<<< SEARCH
lines that the file has exactly once
=======
the lines to put in their place
>>>>>>> REPLACE

Or give all of the {what} anew, in one fenced block of code."""
SIMPLE_FORM = "Reply with all of the {what}, edited, in one fenced block of code."
"""For a small model, which mixes the two forms."""
# It also matches what is never closed, or a reply that repeats an opening would be searched once for each.
BLOCK = re.compile(r"(?ms)^<{5,} ?SEARCH *\n(.*?)(?:\Z|^={5,} *\n(.*?)(?:\Z|(^>{5,} ?REPLACE *$)))")


def regions(source: str) -> tuple[str, str, str]:
    """Split a source into the lines before the editable ones, those, and the rest.

    With no markers, all is editable.
    """
    lines = source.splitlines(keepends=True)
    starts, ends = ([n for n, line in enumerate(lines) if mark in line] for mark in (START, END))
    if not (starts or ends):
        return "", source, ""
    if len(starts) != 1 or len(ends) != 1 or starts[0] >= ends[0]:
        raise ValueError(f"it must have one line with {START}, and a later one with {END}")
    return "".join(lines[: starts[0] + 1]), "".join(lines[starts[0] + 1 : ends[0]]), "".join(lines[ends[0] :])


def edited(source: str, reply: str) -> str:
    """Apply a model's edit, or raise ValueError.

    Whether the result keeps to the region is for the caller to check.
    """
    reply = reply.replace("\r\n", "\n")
    if blocks := [(old, new) for old, new, closed in BLOCK.findall(reply) if closed]:
        for old, new in blocks:
            times = f"\n{source}".count(f"\n{old}") if old.strip() else 0
            if times != 1:
                found = f"{times} times" if times else "nowhere"
                raise ValueError(f"the lines to replace, {old.strip()[:60]!r}, are {found} in the file")
            source = f"\n{source}".replace(f"\n{old}", f"\n{new}")[1:]
        return source
    code = fenced_code(reply)
    if code is None or "<<<<<" in reply:
        raise ValueError("it holds neither a whole SEARCH/REPLACE block nor a fenced block of code")
    (before, _, after), (head, middle, tail) = regions(source), regions(code)
    if head.count("\n") > 1 or tail.count("\n") > 1:  # the whole file
        return code
    return before + middle + after


def parsed(source: str) -> ast.Module:
    try:
        return read_python(source)
    except SyntaxError as error:
        raise ValueError(f"line {error.lineno} is not Python: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise ValueError("it is nested too deeply") from None


_NAMED = r"^(?P<lead>[\w \t:]*?\b(?P<name>\w+)(?:: ?\w+)? *= *)"
LISTED = re.compile(_NAMED + r"(?P<value>.+?)(?P<rest>;? +(?:#|//) ?tune: *(?P<choices>.+))$", re.MULTILINE)
NUMBER = re.compile(
    _NAMED + r"(?P<value>-?\d+(?:\.\d*)?(?:e-?\d+)?)(?P<rest>;? *(?:(?:#|//).*)?)$", re.MULTILINE
)
FACTORS = (0.25, 0.5, 0.8, 1.25, 2, 4)
DRAWS = 300


@dataclass(frozen=True)
class Setting:
    value: str
    choices: list[str]


def _pattern(region: str) -> re.Pattern[str]:
    """Return the pattern of a setting. A file that lists no choices has its plain numbers scaled."""
    return LISTED if LISTED.search(region) else NUMBER


def _choices(match: re.Match[str]) -> list[str]:
    if match.re is LISTED:
        return [choice.strip() for choice in match["choices"].split(",") if choice.strip()]
    if re.fullmatch(r"-?\d+", match["value"]):
        whole = int(match["value"])
        return [str(n) for n in dict.fromkeys([*(round(whole * f) for f in FACTORS), whole + 1]) if n]
    return [repr(float(f"{float(match['value']) * factor:.4g}")) for factor in FACTORS]


def settings(source: str) -> dict[str, Setting]:
    """Find the settings in a source. Of two with one name, the first counts."""
    region = regions(source)[1]
    found = reversed(list(_pattern(region).finditer(region)))
    return dict(reversed([(match["name"], Setting(match["value"], _choices(match))) for match in found]))


def with_values(source: str, values: Mapping[str, str]) -> str:
    (before, region, after), left = regions(source), dict(values)
    changed = _pattern(region).sub(lambda m: m["lead"] + left.pop(m["name"], m["value"]) + m["rest"], region)
    return before + changed + after


def variants(source: str, rng: random.Random) -> Iterator[str]:
    """Yield edits of the settings, of which the caller takes the first that has not been tried.

    Later ones change more.
    """
    others = {name: [c for c in s.choices if c != s.value] for name, s in settings(source).items()}
    names = [name for name in others if others[name]]
    for draw in range(DRAWS if names else 0):
        size = min(len(names), rng.choice((1, 1, 2)) + 3 * draw // DRAWS)
        yield with_values(source, {name: rng.choice(others[name]) for name in rng.sample(names, size)})


def carried(before: str, after: str, target: str) -> str:
    """Return `target` with those of the changes from `before` to `after` that it has a setting for."""
    old, offered = settings(before), settings(target)
    changes = {name: new.value for name, new in settings(after).items() if name in old and new != old[name]}
    return with_values(target, {n: v for n, v in changes.items() if n in offered and v in offered[n].choices})


SHOWN = {"fast": 3, "mid_tier": 12, "frontier": 12}


def source_of(bundle: Bundle) -> str:
    return "".join(component.text for component in bundle.of("source"))


class Study(Scenario, TextArtifact):
    scale: MetricScale
    file = ""
    start = ""
    """The source that it begins with."""

    def __init__(self, cases: int, trial: TrialRules) -> None:
        """Set the rules. `cases` guide the search, and every round plays them all."""
        self.search_rules = SearchRules(
            "source",
            artifact=self,
            improvers={},
            round_size=cases,
            whole_rounds=True,
            by_query=False,
            wins_above=0.0,
        )
        self.trial_rules = replace(
            trial, least_gain=trial.least_gain or 0.0, interleaved=True, grows_with_rows=False
        )

    @abstractmethod
    def cases(self, draw: int) -> tuple[list[Case], list[Case]]:
        """Return the cases that guide the search, and fresh ones for a trial."""

    @abstractmethod
    def check(self, source: str) -> None:
        """Raise ValueError for an edit that breaks the study's rules."""

    def bundle(self, source: str) -> Bundle:
        return Bundle((Component("source", source, topic=self.file),))

    def baseline(self) -> Bundle:
        return self.bundle(self.start)

    def variants(self, parent: Bundle, rng: random.Random) -> Iterator[list[Delta]]:
        for source in variants(source_of(parent), rng):
            yield [Delta(add=self.bundle(source).components[0])]

    def prompt(self, route: Route, parent: Bundle, attempts: Sequence[Attempt], tried: Sequence[str]) -> str:
        source, worst = source_of(parent), sorted(attempts, key=lambda attempt: attempt.outcome.score or 0)
        what = f"lines between {START} and {END}" if regions(source)[0] else "file"
        parts = {
            "Task": self.description,
            "Advice": "\n".join(f"- {entry.text}" for entry in parent.of(*ADVICE)),
            self.file: f"```\n{source}```",
            "Measurements, the worst first": "\n".join(
                f"- {a.case.input}: {cut(a.outcome.feedback, 400)}" for a in worst[: SHOWN[route.tier]]
            ),
            "Edits of it that were discarded": "\n".join(tried),
        }
        sections = [f"## {title}\n{text}" for title, text in parts.items() if text]
        form = SIMPLE_FORM if route.tier == "fast" else FORM
        return "\n\n".join(["You are the competitor. Make one edit.", *sections, form.format(what=what)])

    def deltas(self, parent: Bundle, reply: str) -> list[Delta]:
        source = storable(edited(source_of(parent), reply))
        if len(source) > limits.SOURCE:
            raise ValueError(f"it makes the file longer than {limits.SOURCE:,} characters")
        if regions(source)[::2] != regions(self.start)[::2]:
            raise ValueError("it changes the file outside the editable region")
        self.check(source)
        return [Delta(add=self.bundle(source).components[0])]

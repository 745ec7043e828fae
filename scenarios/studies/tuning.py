"""The proposer that needs no model: it changes the settings of a source file, one or two at a time.

A setting is a line such as `BLOCK = 64  # tune: 32, 64, 128`.
"""

import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from autoctx.scenarios.studies.edits import regions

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
    """A file that lists no choices has its plain numbers scaled."""
    return LISTED if LISTED.search(region) else NUMBER


def _choices(match: re.Match[str]) -> list[str]:
    if match.re is LISTED:
        return [choice.strip() for choice in match["choices"].split(",") if choice.strip()]
    if re.fullmatch(r"-?\d+", match["value"]):
        whole = int(match["value"])
        return [str(n) for n in dict.fromkeys([*(round(whole * f) for f in FACTORS), whole + 1]) if n]
    return [repr(float(f"{float(match['value']) * factor:.4g}")) for factor in FACTORS]


def settings(source: str) -> dict[str, Setting]:
    """Of two with one name, the first."""
    region = regions(source)[1]
    found = reversed(list(_pattern(region).finditer(region)))
    return dict(reversed([(match["name"], Setting(match["value"], _choices(match))) for match in found]))


def with_values(source: str, values: Mapping[str, str]) -> str:
    (before, region, after), left = regions(source), dict(values)
    changed = _pattern(region).sub(lambda m: m["lead"] + left.pop(m["name"], m["value"]) + m["rest"], region)
    return before + changed + after


def variants(source: str, rng: random.Random) -> Iterator[str]:
    """The caller takes the first that has not been tried. Later ones change more."""
    others = {name: [c for c in s.choices if c != s.value] for name, s in settings(source).items()}
    names = [name for name in others if others[name]]
    for draw in range(DRAWS if names else 0):
        size = min(len(names), rng.choice((1, 1, 2)) + 3 * draw // DRAWS)
        yield with_values(source, {name: rng.choice(others[name]) for name in rng.sample(names, size)})


def carried(before: str, after: str, target: str) -> str:
    """`target` with those of the changes from `before` to `after` that it has a setting for."""
    old, offered = settings(before), settings(target)
    changes = {name: new.value for name, new in settings(after).items() if name in old and new != old[name]}
    return with_values(target, {n: v for n, v in changes.items() if n in offered and v in offered[n].choices})

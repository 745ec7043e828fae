"""The built-in scorers. Each explains its score, since the analyst learns from the explanation."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from autoctx.core.case import Case
from autoctx.core.errors import InputError
from autoctx.core.hashing import normalise
from autoctx.core.reading import read_json
from autoctx.core.text import brief

NUMBER = re.compile(r"(?:(?<!\w)-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Grade:
    score: float
    feedback: str = ""
    dimensions: dict[str, float] = field(default_factory=dict)


def _pass_or_fail(passed: bool, feedback: str) -> Grade:
    return Grade(1.0) if passed else Grade(0.0, feedback)


def exact(output: str, expected: str) -> Grade:
    return _pass_or_fail(output.strip().casefold() == expected.casefold(), f"Expected {expected}")


def contains(output: str, expected: str) -> Grade:
    return _pass_or_fail(normalise(expected) in normalise(output), f"Expected it to contain {expected}")


def _numbers(text: str) -> list[float]:
    return [float(match.replace(",", "")) for match in NUMBER.findall(text.replace("\N{MINUS SIGN}", "-"))]


def number(output: str, expected: str) -> Grade:
    """Reads the last number, since working comes before the result."""
    found = _numbers(output)
    close = bool(found) and math.isclose(found[-1], _numbers(expected)[0], rel_tol=1e-9, abs_tol=1e-9)
    return _pass_or_fail(close, f"Expected the number {expected}")


def _same(left: object, right: object) -> bool:
    """As ==, except that true is not 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_same, left, right))
    return left == right and isinstance(left, bool) == isinstance(right, bool)


def json_fields(output: str, expected: str) -> Grade:
    """The share of an object's fields that are right; a missing or an extra field is a wrong one."""
    wanted = read_json(expected)
    try:
        got = read_json(re.sub(r"^```\w*|```$", "", output.strip()))
    except ValueError:
        return Grade(0.0, f"The answer is not JSON. Expected {expected}")
    if not (isinstance(wanted, dict) and isinstance(got, dict) and wanted):
        return _pass_or_fail(_same(got, wanted), f"Expected {expected}")
    right = {key: key in got and _same(got[key], value) for key, value in wanted.items()}
    extra = [key for key in got if key not in wanted]
    notes = [
        f"{key} should be {json.dumps(wanted[key], ensure_ascii=False)}" for key in right if not right[key]
    ]
    notes += [f"{key!r} should not be there" for key in extra]
    score = sum(right.values()) / (len(right) + len(extra))
    return Grade(score, "; ".join(notes), {key: float(value) for key, value in right.items()})


def f1(output: str, expected: str) -> Grade:
    got, wanted = (Counter(re.findall(r"\w+", normalise(text))) for text in (output, expected))
    if not wanted:
        return exact(output, expected)
    score = 2 * (got & wanted).total() / (got.total() + wanted.total())
    return Grade(score, "" if score == 1 else f"Expected {expected}")


BUILT_IN: dict[str, Callable[[str, str], Grade]] = {
    "exact": exact,
    "contains": contains,
    "number": number,
    "json": json_fields,
    "f1": f1,
}


def check_answers(scorer: str, cases: Sequence[Case]) -> None:
    """Before any spending: the expected answers are of the kind that this scorer compares."""
    for case in cases:
        expected = case.expected or ""
        try:
            if scorer == "json":
                read_json(expected)
            elif scorer == "number" and len(_numbers(expected)) != 1:
                raise ValueError("write one number, with a point for decimals")
        except ValueError as error:
            raise InputError(
                f"--scorer {scorer} cannot read the expected answer {brief(expected)!r} "
                f"of {brief(case.input)!r}: {error}."
            ) from error

"""The built-in scorers. Each explains its score, since the analyst learns from the explanation.

A scorer takes a reply and the expected answer. It may also be told the question, and the data's `choices`
where they are a closed set, which help it to tell a conclusion from the steps before it.
"""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from autoctx.core.case import Case
from autoctx.core.limits import read_json
from autoctx.core.text import brief
from autoctx.scenarios.data import answers, labels, numerals
from autoctx.scenarios.data.numerals import Number
from autoctx_runtime.errors import InputError

VERSION = 3
"""Part of a scenario's epoch. Raise it with any change that could move a score."""
WORKING = re.compile(r"=|\b(?:so|therefore|thus|hence|total|altogether)\b", re.IGNORECASE)
PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
YEAR = re.compile(r"(?<![\w$.,-])(?:1[5-9]|20)\d\d(?![\w]|[.,]\d)")


@dataclass(frozen=True)
class Grade:
    score: float
    feedback: str = ""
    dimensions: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Scorer:
    """All that autoctx knows of a built-in scorer."""

    grade: Callable[[str, str, str, Sequence[str]], Grade]
    description: str
    """For the model that rewrites a prompt."""
    read_expected: Callable[[str], object] = str
    """Raises ValueError for an expected answer that it cannot compare."""
    finds_answer: bool = False
    """It reads the answer on which a reply ends, so the search may have the agent reason first."""
    takes_choices: bool = False
    """A file's few distinct answers are a closed set of labels for it."""

    def __call__(self, output: str, expected: str, question: str = "", choices: Sequence[str] = ()) -> Grade:
        return self.grade(output, expected, question, choices)


def _pass_or_fail(passed: bool, feedback: str) -> Grade:
    return Grade(1.0) if passed else Grade(0.0, feedback)


def _accepted(expected: str) -> list[str]:
    """Return the right answers. A list of texts stands for answers of which any one is right."""
    value = answers.structure(expected)
    if isinstance(value, list) and value and all(isinstance(item, str) and item.strip() for item in value):
        return value
    return [expected if value is not None else answers.final(expected)]


def _quantity(answer: str, choices: Sequence[str] = ()) -> Number | None:
    """Read an answer as a number, unless it is a name: 007, or 3.10 where 3.1 is another of the choices."""
    text = answers.plain(answer)
    found = numerals.alone(text)
    if found is None or found.spelled or re.match(r"0\d|[+\[]|\d+,\d\d?$", text):
        return None
    twins = (numerals.alone(choice) for choice in choices if found.places and choice != answer)
    return (
        None
        if any(t and t.places and t.value == found.value and t.value % 1 for t in twins if t and t.value)
        else found
    )


def _is_verbatim(output: str, answer: str) -> bool:
    return labels.normal(answer) in (labels.normal(output), labels.normal(answers.without_thinking(output)))


def _known(accepted: Sequence[str], choices: Sequence[str]) -> tuple[set[str], set[str]]:
    """Return the normal forms of the right answers, and of all that are possible."""
    right = set(map(labels.normal, accepted))
    return right, labels.rivals(right, choices)


def _label_line(text: str) -> str:
    """Return the number of a line such as "Rating: 4", so that none is taken from the reasons around it."""
    last = "".join(answers.sentences(text)[-1:])
    if answers.conclusion(text) or numerals.alone(last) or answers.LEAD_IN.match(last):
        return text
    lines = sorted(
        [*labels.NAMED.finditer(text), *labels.RATED.finditer(text)], key=lambda line: -line.start()
    )
    values = (re.split(r"(?:/| out of )\d|(?:[.,;] | [-(\u2014] ?)(?=[^\W\d])", line[1])[0] for line in lines)
    return next(filter(numerals.alone, values), text)


def exact(output: str, expected: str, question: str = "", choices: Sequence[str] = ()) -> Grade:
    """Pass a reply that gives the expected answer, however it is dressed."""
    if output == expected:
        return Grade(1.0, "", dict.fromkeys(expected_fields(expected), 1.0))
    accepted, by_field = _accepted(expected), Grade(0.0)
    if answers.structure(expected) is not None:
        by_field = json_fields(output, expected, question)
        if by_field.score == 1 or accepted == [expected]:
            return Grade(float(by_field.score == 1), by_field.feedback, by_field.dimensions)
    text, (right, known) = answers.readable(output), _known(accepted, choices)
    quantities = [number for answer in accepted if (number := _quantity(answer, choices))]
    result = numerals.result(_label_line(text) if choices else text, question) if quantities else None
    passed = (
        any(_is_verbatim(output, answer) for answer in accepted)
        or any(result and result.equals(number) for number in quantities)
        or (len(quantities) < len(accepted) and labels.stated(text, known) in right)
    )
    return _pass_or_fail(passed, f"Expected {' or '.join(accepted)}")


def is_bare(output: str, expected: str, choices: Sequence[str] = ()) -> bool:
    """Return whether a right reply has nothing around its answer, so that code can take it as it is."""
    text = output.strip()
    if (given := answers.structure(text)) is not None and answers.structure(expected) is not None:
        return answers.normal(given) == normal_form(expected)
    texts = [answer for answer in _accepted(expected) if answers.structure(answer) is None]
    if _folded(text) in map(_folded, texts):
        return True
    return bool(PLAIN_NUMBER.fullmatch(text) and not choices and "%" not in expected)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip()).casefold()


def strict(output: str, expected: str, question: str = "", choices: Sequence[str] = ()) -> Grade:
    """Pass a reply that is the expected answer and nothing else."""
    grade = exact(output, expected, question, choices)
    if not grade.score or is_bare(output, expected, choices):
        return grade
    return Grade(0.0, f"Right, but in the wrong form. Expected just {' or '.join(_accepted(expected))}")


def _answer_alone(expected: str) -> None:
    if not is_bare(expected, expected):
        raise ValueError("it holds more than the answer, so write just that")


def contains(output: str, expected: str, question: str = "", choices: Sequence[str] = ()) -> Grade:
    """Pass a reply that names the answer in whole words, and neither denies it nor ends on another."""
    accepted = _accepted(expected)
    feedback = f"Expected it to contain {' or '.join(accepted)}"
    if exact(output, expected, question, choices).score:
        return Grade(1.0)
    text, (right, known) = answers.readable(output), _known(accepted, choices)
    marked = answers.conclusion(text)
    quantities = {
        labels.normal(answer): number for answer in accepted if (number := _quantity(answer, choices))
    }
    is_story = not (marked or choices or WORKING.search(text))
    if is_story and len(years := set(YEAR.findall(text))) == 1 and years <= quantities.keys():
        return _pass_or_fail(bool(labels.concluded(text, years)), feedback)  # other numbers may follow a year
    if not (right := right - quantities.keys()) or labels.stated(text, known):
        return Grade(0.0, feedback)
    if marked:
        given = labels.concluded(marked.text, known) or labels.concluded(marked.rest, known)
        if given or marked.closed or len(marked.text.split()) <= 3:
            return _pass_or_fail(given in right, feedback)
    if known == right:  # nothing can outweigh it, so it may stand anywhere in a long reply
        text = answers.plain(answers.without_thinking(output)) if len(output) > answers.TAIL else text
        return _pass_or_fail(any(labels.concluded(text, [form]) for form in right), feedback)
    return _pass_or_fail(labels.concluded(text, known) in right, feedback)


def _expected_number(answer: str) -> Number:
    """Read the expected answer's number, or raise ValueError."""
    text = answers.plain(answer)
    marked = answers.conclusion(text[-answers.TAIL :])
    found = numerals.numbers_in(marked.text if marked else text)
    found = [number for number in found if not number.spelled] or found
    if (
        len(found) != 1
        or found[0].value is None
        or re.search(r"(?<![\d.])\d+,\d\d?(?![\d,])", marked.text if marked else text)
    ):
        raise ValueError(
            "write one number, with a point for decimals, or end a worked solution with `#### 12`"
        )
    return found[0]


def number(output: str, expected: str, question: str = "", choices: Sequence[str] = ()) -> Grade:
    """Pass a reply whose result has the expected value."""
    accepted, result = _accepted(expected), numerals.result(answers.readable(output), question)
    passed = output == expected or any(result and result.equals(_expected_number(one)) for one in accepted)
    return _pass_or_fail(passed, f"Expected the number {' or '.join(accepted)}")


def json_fields(output: str, expected: str, question: str = "", choices: Sequence[str] = ()) -> Grade:
    """Score the share of fields, at any depth, that are right. A missing or an extra field is a wrong one."""
    wanted = read_json(expected)
    values = answers.leaves(wanted)
    try:
        got = answers.given(output, wanted)
    except ValueError:
        return Grade(
            0.0, f"The answer is not JSON. Expected {expected}", {path: 0.0 for path in values if path}
        )
    found = answers.compare(got, wanted, ordered=bool(answers.ASKS_FOR_ORDER.search(question)))
    if "" in values:
        return _pass_or_fail(found.score == 1, f"Expected {expected}")
    wrong = [path for path, right in found.right.items() if not right]
    notes = [f"{path} should be {json.dumps(values[path], ensure_ascii=False)}" for path in wrong]
    notes += [f"{path!r} should not be there" for path in found.extra]
    return Grade(found.score, "; ".join(notes), {path: float(right) for path, right in found.right.items()})


def f1(output: str, expected: str, question: str = "", choices: Sequence[str] = ()) -> Grade:
    """Score the overlap of words with the expected answer, or with the nearest of several."""
    accepted, text = _accepted(expected), answers.readable(output)
    marked = answers.conclusion(text)

    def overlap(answer: str) -> float:
        wanted = Counter(labels.words(answer))
        if _is_verbatim(output, answer):
            return 1.0
        if not wanted or _quantity(answer) or labels.normal(answer) in labels.POLAR:
            return exact(output, answer, question).score
        if len(answer) > answers.HEAD or answers.conclusion(answer) or answers.RETRACTION.search(answer):
            got = Counter(labels.words(answers.without_thinking(output)))
        else:
            got = Counter(labels.words(marked.rest if marked else text))
        return 2 * (got & wanted).total() / (got.total() + wanted.total())

    score = 1.0 if _is_verbatim(output, expected) else max(map(overlap, accepted))
    return Grade(score, "" if score == 1 else f"Expected {' or '.join(accepted)}")


def _expected_numbers(expected: str) -> list[Number]:
    return [*map(_expected_number, _accepted(expected))]


FINDS_ANSWER = "The scorer reads the answer on which a reply ends, so the agent may reason before it."
BUILT_IN = {
    "exact": Scorer(exact, FINDS_ANSWER, finds_answer=True, takes_choices=True),
    "strict": Scorer(
        strict,
        "The reply has to be the answer alone, with nothing around it.",
        _answer_alone,
        takes_choices=True,
    ),
    "contains": Scorer(contains, FINDS_ANSWER, finds_answer=True, takes_choices=True),
    "number": Scorer(number, FINDS_ANSWER, _expected_numbers, finds_answer=True),
    "json": Scorer(
        json_fields, "The score is the share of the JSON answer's fields that are right.", read_json
    ),
    "f1": Scorer(f1, "The score is the overlap of the answer's words with the expected ones."),
}


def normal_form(expected: str) -> str:
    """Return one spelling for all the expected answers that are the same answer."""
    if (value := answers.structure(expected)) is not None:
        return answers.normal(value)
    answer = answers.final(expected)
    quantity = _quantity(answer)
    if quantity is None or quantity.value is None:
        return labels.normal(answer)
    value_text = f"{float(quantity.value):.15g}" if quantity.places and quantity.value % 1 else quantity.value
    return f"{value_text}{'%' * quantity.percent}"


def expected_fields(expected: str) -> dict[str, str]:
    """Return the normal form of each field of a JSON answer, under the path that its dimension has."""
    found = answers.leaves(answers.structure(expected))
    return {path: answers.normal(value, path) for path, value in found.items() if path}


def suited_to(cases: Sequence[Case]) -> str:
    """Choose the scorer for a user who names none."""
    expected = [case.expected or "" for case in cases]
    values = [answers.structure(answer) for answer in expected]
    if all(value is not None for value in values):
        lists = [answer for answer in expected if len(_accepted(answer)) > 1]
        if lists and all(isinstance(value, list) and value for value in values):
            raise InputError(
                f"The expected answers are lists, such as {brief(lists[0])}, which can be read in two ways. "
                "Give --scorer exact if any one item is right, or --scorer json if it takes them all."
            )
        return "json"
    worked = all(answers.final(answer) != answer and _quantity(answers.final(answer)) for answer in expected)
    return "number" if worked else "exact"


BRACKETED = re.compile(r"[^\w(]{0,3}\([^()]+\)")


def _refuse_unclear_signs(scorer: str, cases: Sequence[Case]) -> None:
    """Refuse amounts that are negative as accountants write them, and would be scored as positive.

    Where all are in brackets they name choices, and outside `number` a `3-` is a grade.
    """
    expected = [(case.expected or "").strip() for case in cases]
    unclear = [text for text in expected if BRACKETED.fullmatch(text) and numerals.alone(text)]
    if unclear and not any(map(_is_bare_number, expected)):
        unclear = []
    if scorer == "number":
        unclear += [text for text in expected if text.endswith("-") and numerals.alone(text[:-1])]
    if unclear:
        raise InputError(
            f"The expected answer {brief(unclear[0])!r} may be negative or not. "
            "Write the number alone, with a minus sign before it if it is negative."
        )


def _is_bare_number(text: str) -> bool:
    return "(" not in text and (found := numerals.alone(text)) is not None and not found.spelled


def check_answers(scorer: str, cases: Sequence[Case]) -> None:
    """Check, before any spending, that the expected answers are of the kind that this scorer compares."""
    if (built_in := BUILT_IN.get(scorer)) is None:
        return
    if built_in.finds_answer or built_in.takes_choices:
        _refuse_unclear_signs(scorer, cases)
    for case in cases:
        expected = case.expected or ""
        try:
            built_in.read_expected(expected)
        except ValueError as error:
            raise InputError(
                f"--scorer {scorer} cannot read the expected answer {brief(expected)!r} "
                f"of {brief(case.input)!r}: {error}."
            ) from error

"""Reads a grade from a judge's reply. Where there is any doubt whose number it is, there is no grade."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from autoctx.core.judge import Dimension
from autoctx.core.text import storable
from autoctx_runtime.text import normalise

FEEDBACK = "feedback"
"""Asked for a field named `reasoning`, Claude may take it for a bid to extract its thinking, and refuse."""
START, END = "<!-- JUDGE_RESULT_START -->", "<!-- JUDGE_RESULT_END -->"
MOST_OBJECTS = 200
_VALUE = r"(\d*\.?\d+)(?: ?(%)| ?(?:/|out of) ?(\d*\.?\d+))?"
_ENDS = r"[*_`]*(?= *(?:$|[.;!](?!\d)|, | \(| [-\N{EN DASH}\N{EM DASH}] +[^\d. ]))"
_IS = r"[*_ ]{0,4}(?:[:=]| is )[*_` ]{0,6}"
_OVERALL = re.compile(
    rf"(?:^[-*_# ]{{0,8}}|(?<=[.!] )[*_]{{0,2}})(?:(?:the|my) )?(?:(?:overall|final|total) )?"
    rf"(?:score|grade|rating){_IS}{_VALUE}{_ENDS}",
    re.IGNORECASE | re.MULTILINE,
)
_NAMED = re.compile(rf"^[-*_# ]{{0,8}}(\w[\w -]{{0,60}}?){_IS}{_VALUE}{_ENDS}", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Reading:
    score: float
    reasoning: str = field(default="", compare=False)
    dimensions: dict[str, float] = field(default_factory=dict)


Tier = list[Reading | None]
"""None stands for a grade that was given and cannot be used, such as 7 on no stated scale."""


def read(reply: str, judged: str, wanted: Sequence[Dimension] = ()) -> Reading | None:
    """Read a grade from marked JSON, then bare JSON, then patterns.

    `judged` is all the text that the judge may be quoting.
    """
    bare = reply.replace(START, "").replace(END, "").strip().removeprefix("```json").strip("`\n ")
    if _squeezed(bare) in _squeezed(judged):
        return None
    objects = list(_objects(bare))
    alone = len(objects) == 1 and objects[0][:2] == (0, len(bare))
    planted = set() if alone else _scores_in(judged, wanted)
    for tier in _tiers(reply, wanted):
        if tier and all(found and found.score in planted for found in tier) and _own_words(tier, judged):
            return None  # it may be the judge's, so no lesser mention may stand in for it
        own = [found for found in tier if found is None or found.score not in planted]
        if own:
            return own[0] if all(found == own[0] for found in own) else None
    return None


def _own_words(tier: Tier, judged: str) -> bool:
    """Return whether a grade comes with feedback that the judged text does not have."""
    return any(found and _squeezed(found.reasoning) not in _squeezed(judged) for found in tier)


def _squeezed(text: str) -> str:
    return re.sub(r"[\s\\]", "", text)


def _scores_in(judged: str, wanted: Sequence[Dimension]) -> set[float]:
    """Find the scores that the judged text states, by value, since a judge may reword what it quotes."""
    plain = judged.replace('\\"', '"').replace("\\n", "\n")
    found = {r.score for text in (judged, plain) for tier in _tiers(text, wanted) for r in tier if r}
    stated = re.findall(rf"(?:score|grade|rating)[^\d\n]{{0,12}}?{_VALUE}", plain, re.IGNORECASE)
    return found | {score for parts in stated if (score := _scaled(*parts)) is not None}


def _tiers(text: str, wanted: Sequence[Dimension]) -> tuple[Tier, Tier, Tier]:
    marked: Tier = []
    bare: Tier = []
    prose, at = "", 0
    for start, end, value in _objects(text):
        prose, at = f"{prose}{text[at:start]}{{}}", end
        named = _named_scores(value)
        if "score" in value or (wanted and _key(wanted[0].name) in map(_key, named)):
            before, after = text[:start].rpartition(START), text[end:].partition(END)
            inside = before[1] and after[1] and END not in before[2] and START not in after[0]
            reasoning = value.get(FEEDBACK, value.get("reasoning"))
            reading = _reading(
                value.get("score"), named, wanted, reasoning if isinstance(reasoning, str) else ""
            )
            (marked if inside else bare).append(reading)
    return marked, bare, _patterns(prose + text[at:], wanted)


def _objects(text: str) -> Iterator[tuple[int, int, dict[str, object]]]:
    """Yield the outermost JSON objects.

    Inside a broken one a `score` may be a part's, so what it holds is passed over.
    """
    decoder, at = json.JSONDecoder(object_pairs_hook=_fields, strict=False), 0
    for _ in range(MOST_OBJECTS):
        if not (opening := re.compile(r'\{\s*"').search(text, at)):
            return
        try:
            value, at = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            value, at = {}, _closing(text, opening.start())
        yield opening.start(), at, value
    yield at, len(text), {"score": None}


def _closing(text: str, start: int) -> int:
    depth = 0
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return len(text)


def _fields(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Build a JSON object, in which a field that is given twice, and differently, has no value."""
    found: dict[str, object] = {}
    for name, value in pairs:
        found[name.lower()] = value if found.get(name.lower(), value) == value else None
    return found


def _named_scores(value: dict[str, object]) -> dict[str, object]:
    given = value.get("dimensions", value.get("dimension_scores"))
    if isinstance(given, list):
        return _fields([(str(one.get("name")), one.get("score")) for one in given if isinstance(one, dict)])
    parts = given.items() if isinstance(given, dict) else ()
    return {name: part.get("score") if isinstance(part, dict) else part for name, part in parts}


def _patterns(prose: str, wanted: Sequence[Dimension]) -> Tier:
    names = {_key(dimension.name) for dimension in wanted}
    lines = [(_key(name), _scaled(*parts)) for name, *parts in _NAMED.findall(prose)]
    named = _fields([(name, score) for name, score in lines if name in names])
    overall = [_scaled(*parts) for parts in _OVERALL.findall(prose)] or ([None] if named else [])
    scores = list(dict.fromkeys(overall))  # a model can get stuck on one line, or count on and on
    return (
        [_reading(score, named, wanted, prose) for score in scores] if len(scores) <= MOST_OBJECTS else [None]
    )


def _key(name: str) -> str:
    return re.sub(r"[ _-]+", " ", normalise(name))


def _scaled(number: str, percent: str, scale: str) -> float | None:
    whole = 100.0 if percent else float(scale or 1)
    return _share(float(number) / whole) if whole else None


def _share(value: object) -> float | None:
    """Read a score between 0 and 1. Nothing is clamped: 8 may be out of 10 or of 100."""
    if isinstance(value, str):
        written = re.fullmatch(_VALUE, value.strip())
        return _scaled(*written.groups("")) if written else None
    usable = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1
    return round(float(value), 9) if usable else None  # type: ignore[arg-type]


def _reading(
    overall: object, named: dict[str, object], wanted: Sequence[Dimension], reasoning: str
) -> Reading | None:
    """Build a grade. With every dimension scored, the rubric's weights decide and not the judge's own sum."""
    spelling = {_key(dimension.name): dimension.name for dimension in wanted}
    shares = ((spelling.get(_key(name), storable(name)), _share(value)) for name, value in named.items())
    scores = {name: share for name, share in shares if share is not None}
    if wanted and all(dimension.name in scores for dimension in wanted):
        weighted = sum(scores[d.name] * d.weight for d in wanted) / sum(d.weight for d in wanted)
        overall = min(weighted, 1.0)
    score = _share(overall)
    return None if score is None else Reading(score, storable(reasoning.strip()), scores)

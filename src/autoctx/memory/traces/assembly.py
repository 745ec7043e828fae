"""A finished task, the record that is kept of it, and how it is found in the spans of one trace.

The outermost span that tells an input or an output is believed, since a model's call may be only one step of
the work. Where none does, the first call gives the input and the last one the output.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import lru_cache

from autoctx.core import limits
from autoctx.core.case import KEPT_TOKENS, REPLY, TOOL_CALL, TOOL_RESULT, ModelCall, Turn
from autoctx.core.memory import Record
from autoctx.core.text import brief, cut, stamp, storable
from autoctx.memory.traces.messages import USER, input_of, output_of
from autoctx.memory.traces.spans import EPOCH, NANOS, Kind, Rating, Score, Span
from autoctx_runtime.secrets import scrub_error
from autoctx_runtime.text import encodable

LABEL = re.compile(r"key|token|secret|pass|pw|auth|pat\b|bearer|jwt|cookie|cred|sig\b|webhook|://|curl")
"""A text without any of these has no labelled key, and the search for those is slow."""


@dataclass
class Task:
    input: str = ""
    output: str = ""
    calls: list[ModelCall] = field(default_factory=list)
    start: int = 0
    end: int = 0
    scores: list[Score] = field(default_factory=list)
    """Those of the answer."""
    other_scores: list[Score] = field(default_factory=list)
    """Those of a step on the way to it."""
    steps: list[str] = field(default_factory=list)
    """The ids of those steps' spans."""
    rated_spans: list[str] = field(default_factory=list)
    """The ids of the spans that gave `scores` and `expected`."""
    expected: str = ""
    feedback: str = ""
    error: str = ""
    cut_short: bool = False


def linked(calls: Sequence[ModelCall]) -> list[ModelCall]:
    """Give each tool's call an id, and its result the same id and the tool's name."""
    waiting: list[Turn] = []
    found = []
    for number, call in enumerate(calls, 1):
        turns = []
        for place, turn in enumerate(call.turns):
            if turn.role == TOOL_CALL:
                waiting.append(turn := replace(turn, id=turn.id or f"{number}.{place}"))
            elif turn.role == TOOL_RESULT and (asked := call_of(turn, waiting) or _only(waiting, turn)):
                waiting.remove(asked)
                turn = replace(turn, tool=asked.tool, id=asked.id)
            turns.append(turn)
        found.append(replace(call, turns=tuple(turns)))
    return found


def _only(waiting: Sequence[Turn], result: Turn) -> Turn | None:
    """Return the one call that waits. Some tracers give it another id than its result."""
    return waiting[0] if len(waiting) == 1 and result.tool in ("", waiting[0].tool) else None


def call_of(turn: Turn, calls: Sequence[Turn]) -> Turn | None:
    """Find the call of a tool that a turn belongs to: by its id, or else by its tool."""
    if same := next((call for call in calls if call.id == turn.id), None):
        return same
    unnamed = (call for call in calls if not turn.id or re.fullmatch(r"\d+\.\d+", call.id))
    alike = [call for call in unnamed if turn.tool in ("", call.tool)]
    arguments = "".join(turn.text.split())
    return next(
        (call for call in alike if "".join(call.text.split()) == arguments), alike[0] if alike else None
    )


def _without_keys(text: str, *, labelled: bool = True) -> str:
    """Remove keys. In prose only their shape tells them, and in a program's data a label does too."""
    return encodable(scrub_error(text)) if labelled and LABEL.search(text.lower()) else storable(text)


def _said(text: str) -> str:
    return _without_keys(text, labelled=bool(re.match(r"\{|\[|[\w.-]+\(\{", text)))


@lru_cache(maxsize=32)
def _kept(turn: Turn) -> Turn:
    text = _said(turn.text) if turn.role in (USER, REPLY) else _without_keys(turn.text)
    text = cut(text, KEPT_TOKENS) if len(text) > KEPT_TOKENS else text
    return Turn(storable(turn.role), text, storable(turn.tool), storable(turn.id))


def record_of(task: Task, blank: Record, rating: Rating) -> tuple[Record, list[ModelCall]]:
    """Fill a record in, without any key. Raises ValueError for a task that cannot be one."""
    if max(len(task.input), len(task.output)) > limits.CELL:
        raise ValueError(f"its input or its output has over {limits.CELL:,} characters, the limit for one")
    score, by = rating.outcome(task.scores) or (None, None)
    error = task.error and f"It ended in an error: {_without_keys(task.error)}"
    feedback = dict.fromkeys(filter(None, [task.feedback, by.comment if by else "", error]))
    record = replace(
        blank,
        input=_said(task.input),
        output=_said(task.output),
        score=score,
        finished_at=stamp(EPOCH + timedelta(microseconds=task.end // 1000)) if task.end else "",
        seconds=round((task.end - task.start) / NANOS, 3) if 0 < task.start < task.end else None,
        expected=_said(task.expected).strip() or None,
        feedback=storable("\n".join(feedback)).strip(),
        rated_by=encodable(brief(by.name)) if by else "",
        scores=storable(", ".join(dict.fromkeys(s.describe() for s in (*task.scores, *task.other_scores)))),
    )
    calls = [
        ModelCall(storable(call.model), (), tuple(map(_kept, call.turns)), _without_keys(call.error))
        for call in task.calls
    ]
    return record, calls


UNKNOWN_MODEL = "a model"
REMEMBERED = 8
"""The calls whose messages a later one may repeat. Agents that take turns each have their own history."""


class _Tree:
    def __init__(self, pieces: Sequence[Span]) -> None:
        self.spans = _merged(pieces)
        self._by_id = {span.id: span for span in self.spans}
        self.above = {span.id: list(self._ancestors(span)) for span in self.spans}

    def _ancestors(self, span: Span) -> Iterator[Span]:
        seen = {span.id}
        while span.parent not in seen and (parent := self._by_id.get(span.parent)):
            seen.add((span := parent).id)
            yield span
        if "" not in seen and "" in self._by_id:  # the trace itself is above a span whose parent is lost
            yield self._by_id[""]

    def is_aside(self, span: Span, kinds: Sequence[Kind] = ("tool", "aside", "evaluator")) -> bool:
        return any(one.kind in kinds for one in (span, *self.above[span.id]))

    def model_calls(self) -> list[Span]:
        """Return each call once, although a framework and the SDK under it may both have traced it."""
        models = [span for span in self.spans if span.kind == "model"]
        twins = set()
        for inner in models:
            for outer in self.above[inner.id]:
                if outer.kind == "tool":
                    break
                if outer.kind == "model":
                    told = inner.asked or inner.said or not (outer.asked or outer.said)
                    twins.add(outer.id if told else inner.id)
        return [span for span in models if span.id not in twins]

    def outermost(self, spans: Sequence[Span], tells: Callable[[Span], object]) -> list[Span]:
        telling = {span.id: span for span in spans if tells(span)}
        return [s for s in telling.values() if not any(one.id in telling for one in self.above[s.id])]


def _merged(pieces: Sequence[Span]) -> list[Span]:
    """Join what was said of each span in several places, and return them in the order of their starts."""
    spans: dict[str, Span] = {}
    for piece in (piece for piece in pieces if piece.kind != "event"):
        known = spans.setdefault(piece.id, piece)
        if known is not piece:
            fuller = max(known, piece, key=lambda span: len(span.asked) + len(span.said))
            spans[piece.id] = replace(fuller, scores=known.scores + piece.scores)
    own = {name: (bool(span.asked), bool(span.said)) for name, span in spans.items()}
    done = set()
    for event in sorted((piece for piece in pieces if piece.kind == "event"), key=lambda piece: piece.start):
        told = (event.id, event.start, *event.asked, *event.said)
        talks = bool(event.asked or event.said) and not (event.start and told in done)
        done.add(told)
        span = spans.setdefault(event.id, Span(event.trace, event.id))
        if talks:
            asked, said = own.get(event.id, (False, False))
            span.asked += [] if asked else event.asked
            span.said += [] if said else event.said
            if event.id not in own:  # the file has the logs alone
                span.kind, span.start, span.end = "model", span.start or event.start, event.start
        span.scores += event.scores
        span.expected, span.cut_short = event.expected or span.expected, span.cut_short or event.cut_short
    return sorted(spans.values(), key=lambda span: (span.start, span.end, span.id))


def task_of(pieces: Sequence[Span]) -> Task:
    tree = _Tree(pieces)
    models = tree.model_calls()
    main = [span for span in models if not tree.is_aside(span)]
    around = {one.id for span in main for one in tree.above[span.id] if one.kind != "model"}
    around |= {span.id for span in main}
    # A root may have lost its children, and an agent whose calls were not traced still has a task.
    spans = [s for s in tree.spans if s.id in around or not (tree.is_aside(s) or (main and s.parent))]
    spans = [span for span in spans if span.id in around or span.kind != "model"]
    task = Task(calls=_calls(models, [span for span in tree.spans if span.kind == "tool"]))
    if asking := tree.outermost(spans, lambda span: span.asked or span.cut_short):
        whole = asking[-1] if _goes_on(asking[0].asked, asking[-1].asked) else asking[0]
        task.input, task.cut_short = input_of(whole.asked), whole.cut_short
    if ending := tree.outermost(spans, lambda s: s.said or s.error or s.cut_short or s.kind == "model"):
        last = max(reversed(ending), key=lambda span: span.end or span.start)
        task.output, task.error = "" if last.error else output_of(last.said), last.error
        task.cut_short |= last.cut_short
    task.start = min((span.start for span in tree.spans if span.start), default=0)
    timed = [span for span in tree.spans if span.kind != "trace"]
    task.end = max((span.end for span in timed), default=0) or max(s.end or s.start for s in tree.spans)
    earlier = {span.id for span in sorted(main, key=lambda span: span.end)[:-1]}
    for span in tree.spans:
        step = (span.id in earlier) or tree.is_aside(span, ("tool", "aside"))
        (task.other_scores if step else task.scores).extend(score for score in span.scores if score.given)
        task.expected = task.expected if step else span.expected or task.expected
        task.steps += [span.id] * step
        task.rated_spans += [span.id] * (not step and bool(span.scores or span.expected))
    return task


def _goes_on(earlier: Sequence[Turn], later: Sequence[Turn]) -> bool:
    """Return whether a later request is the same conversation, in which the user has been answered."""
    before, after = ([turn for turn in turns if turn.role in (USER, REPLY)] for turns in (earlier, later))
    return (
        bool(before) and after[: len(before)] == before and any(t.role == REPLY for t in after[len(before) :])
    )


def _likeness(turn: Turn) -> tuple[str, str]:
    """Return what stays the same when a turn is sent again. Arguments may be spelled anew."""
    return turn.role, turn.tool if turn.role == TOOL_CALL else turn.text.strip()


def _repeated(request: Sequence[Turn], history: Sequence[Turn]) -> int:
    pairs = enumerate(zip(request, history, strict=False))
    return next((at for at, (a, b) in pairs if _likeness(a) != _likeness(b)), min(len(request), len(history)))


def _calls(models: Sequence[Span], tools: Sequence[Span]) -> list[ModelCall]:
    histories: deque[list[Turn]] = deque(maxlen=REMEMBERED)
    calls = []
    for span in models:
        known = max((_repeated(span.asked, history) for history in histories), default=0)
        new = [replace(t, role="assistant") if t.role == REPLY else t for t in span.asked[known:]]
        calls.append(ModelCall(span.model or UNKNOWN_MODEL, (), (*new, *span.said), span.error))
        histories.append(span.asked + span.said)
    return _with_tools(linked(calls), [span.start for span in models], tools)


def _with_tools(calls: list[ModelCall], starts: Sequence[int], tools: Sequence[Span]) -> list[ModelCall]:
    """Add what only the tools' own spans tell: a result that no model was given, or a call that none made."""
    calls = calls or [ModelCall(UNKNOWN_MODEL)] * bool(tools)
    made = {turn: at for at, call in enumerate(calls) for turn in call.turns if turn.role == TOOL_CALL}
    answered = {turn.id for call in calls for turn in call.turns if turn.role == TOOL_RESULT}
    for span in (span for span in tools if span.asked):
        if asked := call_of(span.asked[0], list(made)):
            at, turns = made.pop(asked), [] if asked.id in answered else span.said
            link = asked.id
        else:
            at, turns = max(sum(start <= span.start for start in starts) - 1, 0), span.asked + span.said
            link = span.asked[0].id or span.id
        calls[at] = replace(calls[at], turns=(*calls[at].turns, *(replace(t, id=link) for t in turns)))
    return calls

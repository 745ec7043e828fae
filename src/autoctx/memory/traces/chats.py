"""Reads a logged conversation as a task: a list of messages, or an object that holds one."""

from collections.abc import Mapping, Sequence
from typing import Any

from autoctx.core.case import REPLY, TOOL_CALL, ModelCall, Turn
from autoctx.core.text import brief
from autoctx.memory.records import FIRST_TIMESTAMP
from autoctx.memory.traces import messages
from autoctx.memory.traces.assembly import UNKNOWN_MODEL, Task, linked
from autoctx.memory.traces.messages import SYSTEM, are_messages, as_text, first, parsed
from autoctx.memory.traces.spans import NANOS, WORDS, Rating, Score, listed_score, nanoseconds
from autoctx_runtime.text import digest

MESSAGES = ("messages", "conversation", "conversations", "traj", "trajectory", "contents", "input", "prompt")
REQUEST = ("request", "body", "params")
RESPONSE = ("response", "completion", "output")
TIME = ("finished_at", "timestamp", "time", "created_at", "created")
EXPECTED = ("expected", "expected_output", "ideal")
KNOWN_ROLES = {*messages.SIDES.values(), TOOL_CALL}
READ = {*MESSAGES, *REQUEST, *RESPONSE, *TIME, *EXPECTED}
READ |= {"choices", "system", "instructions", "model", "id", "scores", "feedback", "error"}


def _request(row: Mapping[str, Any]) -> tuple[Mapping[str, Any], list[Any]] | None:
    """Return the object that holds the messages, and those."""
    for holder in (row, *(row[name] for name in REQUEST if isinstance(row.get(name), dict))):
        for name in MESSAGES:
            if are_messages(found := parsed(holder.get(name))):
                return holder, found
    return None


def is_chat(row: Any) -> bool:
    if isinstance(row, dict):
        return _request(row) is not None or row.get("messages") == []
    return are_messages(row)


def task_of(given: Any, rating: Rating) -> Task:
    """Read a chat. Its output is the assistant's last turn, and its input is what was said before that."""
    row = given if isinstance(given, dict) else {"messages": given}
    holder, listed = _request(row) or (row, [])
    turns = messages.turns_of([first(holder, "system", "instructions")], SYSTEM)
    turns += messages.turns_of(listed, messages.USER)
    if odd := next((turn.role for turn in turns if turn.role not in KNOWN_ROLES), None):
        raise ValueError(f"a message has the role {brief(odd)!r}; write system, user, assistant or tool")
    response = row if "choices" in row else first(row, *RESPONSE)
    body = response.get("body", response) if isinstance(response, dict) else response
    error = row.get("error") or (isinstance(body, dict) and body.get("error"))
    if not error and (said := messages.reply(body)) != turns[-len(said) :]:
        turns += said
    ends = [at + 1 for at, turn in enumerate(turns) if turn.role in (REPLY, TOOL_CALL)]
    answered = turns[: ends[-1]] if ends and not error else turns
    if not any(turn.role == messages.USER for turn in answered) and turns[-1:] != answered[-1:]:
        answered = [turn for turn in turns if turn.role != REPLY]  # the assistant has only greeted
    task = Task(
        input=messages.input_of(answered),
        output="" if error else messages.output_of(answered),
        calls=_calls(turns, as_text(holder.get("model") or row.get("model")) or UNKNOWN_MODEL),
        end=_time(row),
        scores=[score for score in _scores(row, rating) if score.given],
        expected=as_text(first(row, *EXPECTED)),
        error=as_text(error or None),
    )
    task.feedback = row["feedback"] if _is_remark(row.get("feedback")) else ""
    return task


def _time(row: Mapping[str, Any]) -> int:
    """Read when it finished. A small number says how long it took."""
    times = (nanoseconds(row.get(name)) for name in TIME)
    return next((time for time in times if time >= FIRST_TIMESTAMP * NANOS), 0)


def _is_remark(feedback: object) -> bool:
    return isinstance(feedback, str) and feedback.lower().replace("_", " ") not in WORDS


def _calls(turns: Sequence[Turn], model: str) -> list[ModelCall]:
    """Cut a conversation after each of the assistant's messages. What ends it joins the last call."""
    calls: list[list[Turn]] = []
    for at, turn in enumerate(turns):
        if not at or (turns[at - 1].role in (REPLY, TOOL_CALL) and turn.role not in (REPLY, TOOL_CALL)):
            calls.append([])
        calls[-1].append(turn)
    if len(calls) > 1 and calls[-1][-1].role not in (REPLY, TOOL_CALL):
        calls[-2:] = [calls[-2] + calls[-1]]
    return linked([ModelCall(model, turns=tuple(call)) for call in calls])


def _scores(row: Mapping[str, Any], rating: Rating) -> list[Score]:
    found = list(rating.among({n: v for n, v in row.items() if n != "feedback" or not _is_remark(v)}))
    if isinstance(row.get("label"), bool):  # as data for training on thumbs has it
        found.append(Score.of("label" if rating.name else "outcome", row["label"]))
    if isinstance(row.get("metadata"), dict):
        found += rating.among(row["metadata"])
    if isinstance(named := row.get("scores"), dict):
        named = [{"name": name} | (v if isinstance(v, dict) else {"value": v}) for name, v in named.items()]
    return found + [listed_score(one) for one in named or () if isinstance(one, dict)]


def name_of(row: Any, task: Task) -> str:
    """Name a chat by its content. With an id of its own, it stays the same when it gets a score."""
    own = isinstance(row, dict) and row.get("id")
    return digest(own, task.input, task.output) if own else digest(row)


def unread(row: Any, task: Task) -> list[str]:
    scores = {score.name for score in task.scores} | (
        {"label"} if type(row) is dict and type(row.get("label")) is bool else set()
    )
    return [name for name in row if name not in READ and name not in scores] if isinstance(row, dict) else []

"""The agent that is the competitor's model, and its request: the context, and then the row as turns.

A column that the prompt names as `{column}` is filled in there, and is not sent a second time.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from autoctx.core import conversations
from autoctx.core.attachments import Attachment
from autoctx.core.case import Case
from autoctx.core.conversations import Piece
from autoctx.core.errors import CallError
from autoctx.core.inputs import Layout, Values, listed
from autoctx.core.model import Attached, Request, Route
from autoctx.core.prompts import filled_in, named_columns
from autoctx.core.settings import Settings
from autoctx.ledger.models import CUT_OFF, TIMEOUT, Models, check_route
from autoctx.providers import prices
from autoctx.providers.agents import is_unnamed
from autoctx.providers.client import check_attachments
from autoctx.providers.routing import with_model
from autoctx.scenarios.agent_options import Answer, DataOptions, rollout_key
from autoctx_runtime.bundle import Bundle, Kind
from autoctx_runtime.context import Context
from autoctx_runtime.text import digest, normalise, without_paths


class ModelAgent:
    def __init__(self, options: DataOptions, route: Route) -> None:
        self.options, self.route, self.timeout = options, route, options.timeout or TIMEOUT
        model = route.provider, route.base_url, route.model, route.local, route.sampling
        self.identity = digest(model, route.constrained, options.agent_version)
        self._layout = layout = options.columns.layout
        self._prompts = [
            *filter(None, [options.prompt]),
            *(f.text for f in options.prompts),
            *options.originals,
        ]
        if not layout.is_text or named_columns(self._prompts, layout.names):
            self.identity = digest(self.identity, layout.conversations, layout.files)
        check_attachments(route, options.columns.attached)

    def answer(
        self, bundle: Bundle, case: Case, models: Models, rollouts: int = 1, occasion: str = ""
    ) -> Answer:
        context, route = Context(bundle), self.route
        if bundle.model:
            route = with_model(route, bundle.model, self.options.prices)
            check_route(models.settings, route, models.caps)
        try:
            request = request_for(context, case.input, self._layout, models.settings, self._prompts)
        except ValueError as error:  # a recorded task's input has not been through the checks of a data file
            raise CallError(f"a message {error}", billed=False) from error
        if request.messages != [*context.messages, {"role": "user", "content": case.input}]:
            occasion += digest(request.messages)
        schema = context.schema if self.route.constrained else None
        request = replace(request, schema=schema, temperature=0.0)
        key = rollout_key(
            self.identity, bundle, case, occasion + self.options.reuse_key(case) * is_unnamed(self.route)
        )
        reply = models.ask(route, request, key, rollouts=rollouts, timeout=self.timeout)
        cost = prices.of_answer(route, reply.usage, reply.seconds)
        if reply.cut_off:
            return Answer(reply.text, crash=f"failed: {CUT_OFF}", cost=cost)
        return Answer(context.chosen(reply.text), context.reasoning_in(reply.text), cost=cost)


PROMPTS: tuple[Kind, ...] = ("instructions", "prompt")
BEFORE = "(The conversation begins.)"
AFTER = "(The conversation ends here. Reply as your instructions say.)"
"""Vendors want a user's turn at both ends."""
Turn = tuple[str, list[Piece]]


def request_for(
    context: Context, text: str, layout: Layout, settings: Settings, originals: Sequence[str] = ()
) -> Request:
    """Build the request for an input. A row's system message that is one of `originals` is left out."""
    prompts = context.shown.of(*PROMPTS)
    named = named_columns((prompt.text for prompt in prompts), layout.names)
    values = layout.whole_values(text) if named or not layout.is_text else {}
    if not values:
        messages = [*context.messages, {"role": "user", "content": text}]
        return Request(messages, stable_turns=context.stable_turns)

    cells = {name: _as_text(name, values[name], layout) for name in named}
    filled = {prompt: replace(prompt, text=filled_in(prompt.text, cells)) for prompt in prompts}
    parts = [filled.get(part, part) for part in context.shown.components]
    turns = _turns(values, layout, named, originals)
    if named and not any(isinstance(piece, str) for _, pieces in turns for piece in pieces):
        # The prompts hold the whole row, and so are the user's message.
        asked = "\n\n".join(prompt.text for prompt in filled.values())
        parts = [part for part in context.shown.components if part not in filled]
        turns = [("user", [*(piece for _, pieces in turns for piece in pieces), asked])]
        named = []
    shown = Context(Bundle(tuple(parts)))
    if not layout.conversations:
        return _request(shown.messages, turns, 0 if named else shown.stable_turns, settings)
    # As turns, the examples would read as the start of this conversation.
    own = [piece for role, pieces in turns if role == "system" for piece in pieces if isinstance(piece, str)]
    shared = str(shown).strip()
    system = [{"role": "system", "content": c} for c in ["\n\n".join(filter(None, [shared, *own]))] if c]
    request = _request(system, [turn for turn in turns if turn[0] != "system"], 0, settings)
    varies = named or shown.shown.of("index", "precedent")
    return request if varies else replace(request, stable_characters=len(shared))


def _as_text(column: str, value: Any, layout: Layout) -> str:
    """Write a cell for its placeholder."""
    if column in layout.files:
        return "(attached)" if value else "(none)"
    if column in layout.conversations:
        return "\n\n".join(f"{m.get('role') or m['type']}: {conversations.text_of(m)}" for m in value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _turns(values: Values, layout: Layout, named: Sequence[str], originals: Sequence[str]) -> list[Turn]:
    """Return a conversation's turns, with the row's other columns in the last."""
    talk = next(iter(layout.conversations)) if len(layout.conversations) == 1 else None
    messages = values[talk] if talk and talk not in named else []
    turns = [(conversations.side_of(message), conversations.pieces(message)) for message in messages]
    known = {normalise(text) for text in originals}
    turns = [t for t in turns if t[0] != "system" or normalise(" ".join(map(str, t[1]))) not in known]

    extra: list[Piece] = []
    for name in layout.conversations:
        if name != talk or name in named:
            extra += filter(None, (Attachment.named(s.value) for s in conversations.slots(values[name])))
    for name in layout.files:
        files = list(filter(None, map(Attachment.named, listed(values[name]))))
        extra += [f"{name}:", *files] if files and len(layout.files) > 1 else files
    rest = {name: value for name, value in values.items() if name not in (talk, *named, *layout.files)}
    joins = bool(turns) and turns[-1][0] == "user"
    if len(rest) == 1 and not (joins or named):
        extra += filter(None, [layout.text_of(rest)])
    elif rest:
        written = json.dumps(rest, ensure_ascii=False)
        extra.append(without_paths(written) if layout.conversations else written)
    if joins:
        return [*turns[:-1], ("user", [*extra, *turns[-1][1]])]
    return [*turns, ("user", extra)] if extra else turns


def _request(first: list[dict[str, str]], turns: list[Turn], stable: int, settings: Settings) -> Request:
    """Write turns that alternate, from the user's to the user's. Only those can carry a file."""
    joined: list[Turn] = []
    for role, pieces in turns:
        for piece in (piece for piece in pieces if not isinstance(piece, str) or piece.strip()):
            side = role if isinstance(piece, str) else "user"
            if not joined or joined[-1][0] != side:
                joined.append((side, []))
            joined[-1][1].append(piece)
    joined = [("user", [BEFORE]), *joined] if joined and joined[0][0] != "user" else joined
    joined = joined if joined and joined[-1][0] == "user" else [*joined, ("user", [AFTER])]

    messages, attached = list(first), []
    for role, pieces in joined:
        content = ""
        for piece in pieces:
            if isinstance(piece, str):
                content += "\n\n" * bool(content) + piece
            else:
                attached.append(Attached(len(messages), len(content), piece.file(settings)))
        messages.append({"role": role, "content": content})
    return Request(messages, stable_turns=stable, attached=tuple(attached))

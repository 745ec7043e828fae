"""The agent under test: the competitor's model, or the user's own."""

import json
import math
import tempfile
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from autoctx.core.bundle import Bundle
from autoctx.core.case import Case
from autoctx.core.context import Context
from autoctx.core.errors import CallError, InputError
from autoctx.core.hashing import digest
from autoctx.core.route import Request, Route
from autoctx.core.settings import PREFIX, Settings
from autoctx.core.spend import Charge
from autoctx.core.text import brief, storable
from autoctx.executors import endpoint
from autoctx.executors.command import Command
from autoctx.ledger.ledger import Call
from autoctx.ledger.models import CUT_OFF, TIMEOUT, Models
from autoctx.providers.limits import endpoint_of
from autoctx.scenarios.data.options import DataOptions
from autoctx.scenarios.data.program import Program, maybe_json

UNPRICED = (
    "Your agent does not report its cost, so --max-usd could not be kept. Start a new run with "
    "--usd-per-rollout (0 if it is free), or a new night with usd_per_rollout in the campaign's entry, "
    'or have it answer with {"output": ..., "usd": ...}.'
)


@dataclass(frozen=True)
class Answer:
    output: str
    trace: str = ""
    usd: float | None = None
    crash: str | None = None
    """The agent's own failure, which scores 0. A provider's failure is a CallError, and is unscored."""


def _key(identity: str, bundle: Bundle, case: Case, occasion: str) -> str:
    """Answers are shared by all who ask the same, unless they ask on different occasions."""
    return digest("rollout", identity, bundle.digest, case.id, *([occasion] if occasion else []))


class ModelAgent:
    def __init__(self, options: DataOptions, route: Route) -> None:
        self.route, self.timeout = route, options.timeout or TIMEOUT
        model = route.provider, route.base_url, route.model, route.local, route.max_output_tokens
        self.identity = digest(model, route.constrained, options.agent_version)

    def answer(
        self, bundle: Bundle, case: Case, models: Models, rollouts: int = 1, occasion: str = ""
    ) -> Answer:
        context = Context(bundle)
        messages = [*context.messages, {"role": "user", "content": case.input}]
        schema = context.schema if self.route.constrained else None
        request = Request(messages, schema, temperature=0.0, stable_turns=context.stable_turns)
        key = _key(self.identity, bundle, case, occasion)
        reply = models.ask(self.route, request, key, rollouts=rollouts, timeout=self.timeout)
        if reply.cut_off:
            return Answer(reply.text, crash=f"failed: {CUT_OFF}")
        return Answer(context.chosen(reply.text))


class OwnAgent:
    def __init__(self, options: DataOptions, program: Program | None) -> None:
        """Without a program, `options.agent` is a URL."""
        self.options, self.program = options, program
        self.identity = digest(options.agent, options.agent_version, options.agent_source)
        self._endpoint = "" if program else endpoint_of(options.agent or "")
        self._dearest: float | None = None
        self._priced = -1
        """The tokens of the longest context whose price has been seen."""
        self._pricing = threading.Lock()

    def answer(
        self, bundle: Bundle, case: Case, models: Models, rollouts: int = 1, occasion: str = ""
    ) -> Answer:
        key = _key(self.identity, bundle, case, occasion)
        if self.options.usd_per_rollout is None and models.ledger.books.caps.max_usd is not None:
            size = sum(component.tokens for component in bundle.components)
            with self._pricing:  # a longer context may cost far more, so its first call goes out alone
                if size > self._priced:
                    answer = self._answer(bundle, case, models, rollouts, key)
                    if answer.usd is not None:
                        self._priced = size
                    elif not answer.crash and self._dearest is None:
                        raise InputError(UNPRICED)
                    return answer
        return self._answer(bundle, case, models, rollouts, key)

    def _answer(self, bundle: Bundle, case: Case, models: Models, rollouts: int, key: str) -> Answer:
        stated = self.options.usd_per_rollout
        # With no stated price the next call's is a guess, so leave room for a longer context.
        most = max(stated or 0.0, (self._dearest or 0.0) * (2 if stated is None else 1))
        reserve = Charge(1, rollouts, usd=most, unpriced=int(stated is None and self._dearest is None))

        def send(seconds: float) -> tuple[Answer, Charge]:
            answer = _read(self._send(Context(bundle), case.input, seconds, models.settings))
            usd = stated if answer.usd is None else answer.usd
            return answer, reserve if usd is None else replace(reserve, usd=usd, unpriced=0)

        try:
            answer = models.ledger.call(
                Call(key, "agent", Answer, reserve, send, self.options.program_timeout, self._endpoint)
            )
        except CallError as error:
            if not error.billed:  # it was never reached, which says nothing about the bundle
                raise
            return Answer("", crash=str(error))
        if answer.usd is not None:
            self._dearest = max(answer.usd, self._dearest or 0.0)
        return answer

    def _send(self, context: Context, text: str, seconds: float, settings: Settings) -> object:
        if self.program is None:
            body = {"input": text, "context": str(context), "messages": context.messages}
            url = endpoint.address(self.options.agent or "", settings)
            reply = maybe_json(endpoint.post(url, body, seconds))
            if not isinstance(reply, dict) or "output" not in reply:
                raise CallError(f'did not answer with {{"output": ...}} but with {brief(str(reply))!r}')
            return {key: reply.get(key) for key in ("output", "usd", "trace")}
        if not isinstance(self.program, Command):
            return self.program({"input": text, "context": json.dumps(context.bundle.manifest())}, seconds)
        with tempfile.TemporaryDirectory(prefix="autoctx-") as folder:
            markdown, messages = Path(folder, "context.md"), Path(folder, "messages.json")
            markdown.write_bytes(str(context).encode())
            messages.write_bytes(json.dumps(context.messages).encode())
            files = {f"{PREFIX}CONTEXT_FILE": str(markdown), f"{PREFIX}MESSAGES_FILE": str(messages)}
            return self.program(text, seconds, files)


def _read(reply: object) -> Answer:
    envelope = maybe_json(reply) if isinstance(reply, str) else reply
    if not (
        isinstance(envelope, dict) and "output" in envelope and envelope.keys() <= {"output", "usd", "trace"}
    ):
        envelope = {"output": reply}
    usd = envelope.get("usd")
    if usd is not None and not (isinstance(usd, int | float) and math.isfinite(usd) and usd >= 0):
        raise CallError(f"reported a cost of {usd!r}, which is not an amount in dollars")
    if envelope["output"] is None:
        raise CallError("returned None, not an answer")
    return Answer(_text(envelope["output"]).strip(), _text(envelope.get("trace") or ""), usd)


def _text(value: object) -> str:
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))

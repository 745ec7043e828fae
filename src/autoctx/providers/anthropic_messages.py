"""Anthropic's Messages API."""

from typing import Any

import anthropic
from pydantic import BaseModel, NonNegativeInt, ValidationError

from autoctx.core.errors import CallError
from autoctx.core.route import Reply, Request, Route, Usage
from autoctx.core.settings import Setting
from autoctx.providers import faults, responses


class _Usage(BaseModel):
    input_tokens: NonNegativeInt
    output_tokens: NonNegativeInt
    cache_read_input_tokens: NonNegativeInt | None = None
    cache_creation_input_tokens: NonNegativeInt | None = None


class _Block(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _Usage | None = None


class AnthropicMessages:
    def __init__(self, route: Route, key: Setting | None) -> None:
        self.route, self.key = route, key
        self.client = anthropic.Anthropic(
            base_url=route.base_url,
            api_key=key.value if key else "none",
            max_retries=0,
            http_client=anthropic.DefaultHttpxClient(event_hooks={"response": [responses.bound]}),
        )

    def send(self, request: Request, timeout: float) -> Reply:
        try:
            raw = self.client.messages.with_raw_response.create(**self._body(request), timeout=timeout)
            body = raw.http_response.text
        except anthropic.APIError as error:
            raise self._fault(error) from error
        try:
            message = _Message.model_validate_json(body)
        except ValidationError as error:
            raise faults.unreadable(self.route, self.key, body) from error
        text = "".join(block.text for block in message.content if block.type == "text")
        cut_off = message.stop_reason in ("max_tokens", "model_context_window_exceeded")
        failed = message.stop_reason in ("refusal", "schema_enforcement_failed")
        fault = f"the model gave no answer ({message.stop_reason})" if failed else None
        return Reply(text, _usage(message.usage), cut_off, fault)

    def models(self) -> list[str]:
        try:
            return [model.id for model in self.client.models.list(limit=1000, timeout=10).data or []]
        except anthropic.APIError as error:
            raise self._fault(error) from error

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.route.model,
            "max_tokens": self.route.max_output_tokens,
            "messages": [turn for turn in request.messages if turn["role"] != "system"],
        }
        if system := [turn["content"] for turn in request.messages if turn["role"] == "system"]:
            body["system"] = "\n\n".join(system)
        if request.stable_turns and not self.route.local:  # this API caches only up to a mark
            last = request.stable_turns - 1 - len(system)
            if last < 0:
                body["system"] = _cached(body["system"])
            else:
                turn = body["messages"][last]
                body["messages"][last] = turn | {"content": _cached(turn["content"])}
        if request.schema:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        if self.route.local and request.temperature is not None:
            body["extra_body"] = {"temperature": request.temperature}  # the SDK no longer has the argument
        return body

    def _fault(self, error: anthropic.APIError) -> Exception:
        if isinstance(error, anthropic.APIStatusError):
            wait = error.response.headers.get("retry-after")
            return faults.status_fault(self.route, self.key, error.status_code, error.body or error, wait)
        if isinstance(error.__cause__, CallError):  # the SDK wraps what `responses.bound` raises
            return CallError(str(error.__cause__))
        return faults.connection_fault(self.route, self.key, error)


def _cached(text: str) -> list[dict[str, Any]]:
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]


def _usage(usage: _Usage | None) -> Usage | None:
    if usage is None:
        return None
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return Usage(usage.input_tokens + read + written, usage.output_tokens, read, written)

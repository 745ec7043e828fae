"""Anthropic's Messages API."""

from typing import Any

import anthropic
from pydantic import BaseModel, NonNegativeInt, ValidationError

from autoctx.core.attachments import PDF, File
from autoctx.core.errors import CallError
from autoctx.core.model import Reply, Request, Route, Usage
from autoctx.core.settings import Setting
from autoctx.providers import client
from autoctx.providers.prices import Costs, with_cost

CACHED = {"cache_control": {"type": "ephemeral"}}


class _Usage(Costs):
    input_tokens: NonNegativeInt
    output_tokens: NonNegativeInt
    cache_read_input_tokens: NonNegativeInt | None = None
    cache_creation_input_tokens: NonNegativeInt | None = None


class _Block(BaseModel):
    type: str
    text: str = ""


class _Stop(BaseModel):
    category: str | None = None


class _Message(BaseModel):
    content: list[_Block]
    stop_reason: str | None = None
    stop_details: _Stop | None = None
    usage: _Usage | None = None
    model: str | None = None


class AnthropicMessages:
    def __init__(self, route: Route, key: Setting | None) -> None:
        self.route, self.key = route, key
        self.client = anthropic.Anthropic(
            base_url=route.base_url,
            api_key=key.value if key else "none",
            max_retries=0,
            http_client=anthropic.DefaultHttpxClient(event_hooks={"response": [client.bound]}),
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
            raise client.unreadable(self.route, self.key, body) from error
        usage = with_cost(self.route, _usage(message.usage), message.usage, raw.headers, message.model)
        text = "".join(block.text for block in message.content if block.type == "text")
        cut_off = message.stop_reason in ("max_tokens", "model_context_window_exceeded")
        if message.stop_reason == "refusal":
            category = message.stop_details and message.stop_details.category
            why = f"the model refused ({category or 'it named no category'})"
            return Reply("", usage, fault=why, refused=True)
        failed = message.stop_reason == "schema_enforcement_failed"
        fault = f"the model gave no answer ({message.stop_reason})" if failed else None
        return Reply(text, usage, cut_off, fault)

    def models(self) -> list[str]:
        try:
            return [model.id for model in self.client.models.list(limit=1000, timeout=10).data or []]
        except anthropic.APIError as error:
            raise self._fault(error) from error

    def _body(self, request: Request) -> dict[str, Any]:
        route = self.route
        turns = request.in_blocks(_block, None if route.local else CACHED)  # it caches only up to a mark
        body: dict[str, Any] = {
            "model": route.model,
            "max_tokens": route.max_output_tokens,
            "messages": [turn for turn in turns if turn["role"] != "system"],
        }
        if system := [turn["content"] for turn in turns if turn["role"] == "system"]:
            (body["system"],) = system
        output: dict[str, Any] = {"effort": route.effort} if route.effort else {}
        if request.schema:
            output["format"] = {"type": "json_schema", "schema": request.schema}
        if output:
            body["output_config"] = output
        if (temperature := route.temperature_for(request)) is not None:
            body["extra_body"] = {"temperature": temperature}  # the SDK no longer has the argument
        return body

    def _fault(self, error: anthropic.APIError) -> Exception:
        if isinstance(error, anthropic.APIStatusError):
            wait = error.response.headers.get("retry-after")
            return client.status_fault(self.route, self.key, error.status_code, error.body or error, wait)
        if isinstance(error.__cause__, CallError):  # the SDK wraps what `client.bound` raises
            return CallError(str(error.__cause__))
        return client.connection_fault(self.route, self.key, error)


def _block(file: File) -> dict[str, Any]:
    source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
    return {"type": "document" if file.kind == PDF else "image", "source": source}


def _usage(usage: _Usage | None) -> Usage | None:
    if usage is None:
        return None
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return Usage(usage.input_tokens + read + written, usage.output_tokens, read, written)

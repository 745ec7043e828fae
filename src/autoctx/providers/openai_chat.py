"""Chat completions: OpenAI, OpenRouter, Ollama, vLLM and other compatible servers."""

from typing import Any

import openai
from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, ValidationError

from autoctx.core.route import Reply, Request, Route, Usage
from autoctx.core.settings import Setting
from autoctx.providers import faults, responses


# The SDK does not validate replies, and compatible servers send all sorts.
class _Details(BaseModel):
    cached_tokens: NonNegativeInt | None = None
    cache_write_tokens: NonNegativeInt | None = None
    upstream_inference_cost: NonNegativeFloat | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    prompt_tokens_details: _Details | None = None
    cost: NonNegativeFloat | None = None
    cost_details: _Details | None = None
    is_byok: bool | None = None


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None


class _Error(BaseModel):
    code: int | str | None = None
    message: str = ""


class _Completion(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: _Error | None = None


class OpenAIChat:
    def __init__(self, route: Route, key: Setting | None) -> None:
        self.route, self.key = route, key
        # An explicit key, or the SDK would send OPENAI_API_KEY to whatever host this is.
        self.client = openai.OpenAI(
            base_url=route.base_url,
            api_key=key.value if key else "none",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [responses.bound]}),
        )
        if route.provider != "openai":  # nor its other variables, for which it has no argument
            self.client.organization = self.client.project = None
            self.client._custom_headers = {}

    def send(self, request: Request, timeout: float) -> Reply:
        try:
            # `create` would first walk the whole request, to convert types that it does not hold.
            body = self.client.post(
                "/chat/completions",
                body=self._body(request),
                cast_to=str,
                options={"timeout": timeout, "security": {"bearer_auth": True}},
            )
        except openai.APIError as error:
            raise self._fault(error) from error
        try:
            completion = _Completion.model_validate_json(body)
        except ValidationError as error:
            raise faults.unreadable(self.route, self.key, body) from error
        if completion.error and isinstance(completion.error.code, int) and completion.error.code >= 400:
            raise faults.status_fault(self.route, self.key, completion.error.code, completion.error.message)
        if not completion.choices:
            raise faults.unreadable(self.route, self.key, body)
        choice = completion.choices[0]
        text, fault = choice.message.content or "", None
        if choice.message.refusal or choice.finish_reason in ("content_filter", "error"):
            fault = f"the model gave no answer ({choice.message.refusal or choice.finish_reason})"
        return Reply(text, self._usage(completion.usage), choice.finish_reason == "length", fault)

    def models(self) -> list[str]:
        try:
            return [model.id for model in self.client.models.list(timeout=10).data or []]
        except openai.APIError as error:
            raise self._fault(error) from error

    def _body(self, request: Request) -> dict[str, Any]:
        # OpenAI's reasoning models reject max_tokens, and Ollama reads nothing else.
        limit = "max_completion_tokens" if self.route.provider == "openai" else "max_tokens"
        body = {"model": self.route.model, "messages": request.messages, limit: self.route.max_output_tokens}
        if self.route.local and request.temperature is not None:
            body["temperature"] = request.temperature
        if request.schema:
            schema = {"name": self.route.role, "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
            if self.route.provider == "openrouter":
                body["provider"] = {"require_parameters": True}
        return body

    def _usage(self, usage: _Usage | None) -> Usage | None:
        if usage is None or usage.prompt_tokens is None or usage.completion_tokens is None:
            return None
        details = usage.prompt_tokens_details or _Details()
        usd = usage.cost if self.route.provider == "openrouter" else None
        if usd is not None and usage.is_byok and usage.cost_details:
            usd += usage.cost_details.upstream_inference_cost or 0  # `cost` is then only OpenRouter's fee
        cached, written = details.cached_tokens or 0, details.cache_write_tokens or 0
        return Usage(usage.prompt_tokens, usage.completion_tokens, cached, written, usd)

    def _fault(self, error: openai.APIError) -> Exception:
        if isinstance(error, openai.APIStatusError):
            wait = error.response.headers.get("retry-after")
            return faults.status_fault(self.route, self.key, error.status_code, error.body or error, wait)
        return faults.connection_fault(self.route, self.key, error)

"""Chat completions: OpenAI, Azure, OpenRouter, vLLM and other compatible servers, and Ollama.

Ollama's compatible API cuts a prompt to the context in silence, and only its own can be told not to.
"""

import re
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai
from pydantic import BaseModel, NonNegativeInt, ValidationError

from autoctx.core.attachments import PDF, PICTURE_TOKENS, File
from autoctx.core.errors import CallError
from autoctx.core.model import Reply, Request, Route, Usage
from autoctx.core.settings import PREFIX, Setting
from autoctx.providers import client
from autoctx.providers.prices import Costs, with_cost
from autoctx_runtime.context import JsonSchema, fits_enum
from autoctx_runtime.text import BYTES_PER_TOKEN

LOWER_LIMITS = (4096, 512)
OVER_LIMIT = re.compile(r"max_\w*tokens|maximum context length|max_model_len")
FIRST_WITH_BREAKPOINTS = (5, 6)
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


# The SDK does not validate replies, and compatible servers send all sorts.
class _Details(BaseModel):
    cached_tokens: NonNegativeInt | None = None
    cache_write_tokens: NonNegativeInt | None = None


class _Usage(Costs):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    total_tokens: NonNegativeInt | None = None
    prompt_tokens_details: _Details | None = None

    def counted(self) -> Usage | None:
        if self.prompt_tokens is None or (self.completion_tokens is None and self.total_tokens is None):
            return None
        # Gemini counts thinking only in the total.
        output = max(self.completion_tokens or 0, (self.total_tokens or 0) - self.prompt_tokens)
        details = self.prompt_tokens_details or _Details()
        return Usage(self.prompt_tokens, output, details.cached_tokens or 0, details.cache_write_tokens or 0)


class _Block(BaseModel):
    type: str = "text"
    text: str | None = None


class _Message(BaseModel):
    content: str | list[_Block] | None = None
    refusal: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(block.text or "" for block in self.content if block.type.endswith("text"))
        return self.content or ""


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
    model: str | None = None


class OpenAIChat:
    def __init__(self, route: Route, key: Setting | None) -> None:
        self.route, self.key = route, key
        # Their reasoning models reject max_tokens, and Ollama reads nothing else.
        newer = route.provider == "openai" or (urlsplit(route.base_url).hostname or "").endswith(".azure.com")
        self._limit, self._takes_temperature = "max_completion_tokens" if newer else "max_tokens", True
        # An explicit key, or the SDK would send OPENAI_API_KEY to whatever host this is.
        self.client = openai.OpenAI(
            base_url=route.base_url,
            api_key=key.value if key else "none",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [client.bound]}),
        )
        if route.provider != "openai":  # nor its other variables, for which it has no argument
            self.client.organization = self.client.project = None
            self.client._custom_headers = {}

    def send(self, request: Request, timeout: float) -> Reply:
        response = self._accepted(self._body(request), timeout)
        try:
            completion = _Completion.model_validate_json(response.text)
        except ValidationError as error:
            raise client.unreadable(self.route, self.key, response.text) from error
        if completion.error and isinstance(completion.error.code, int) and completion.error.code >= 400:
            raise client.status_fault(self.route, self.key, completion.error.code, completion.error.message)
        if not completion.choices:
            raise client.unreadable(self.route, self.key, response.text)
        choice, counted = completion.choices[0], completion.usage.counted() if completion.usage else None
        usage = with_cost(self.route, counted, completion.usage, response.headers, completion.model)
        if choice.message.refusal or (choice.finish_reason or "").startswith(("content_filter", "refusal")):
            why = client.scrub(choice.message.refusal or choice.finish_reason, self.key)
            return Reply("", usage, fault=f"the model refused ({why})", refused=True)
        fault = "the model gave no answer (error)" if choice.finish_reason == "error" else None
        return Reply(choice.message.text, usage, choice.finish_reason == "length", fault)

    def post(self, path: str, body: dict[str, Any], timeout: float) -> httpx2.Response:
        """Post a request as it is. `create` would first walk all of it, to convert types that it lacks."""
        options: openai.RequestOptions = {"timeout": timeout, "security": {"bearer_auth": True}}
        return self.client.post(path, body=body, cast_to=httpx2.Response, options=options)

    def _accepted(self, body: dict[str, Any], timeout: float) -> httpx2.Response:
        """Post a request.

        A 400 costs nothing, so one that objects to our default is mended and sent again.
        """
        try:
            return self.post("/chat/completions", body, timeout)
        except openai.APIError as error:
            mended = isinstance(error, openai.BadRequestError) and self._mended(body, str(error.body))
            if not mended:
                raise self.fault(error) from error
        return self._accepted(mended, timeout)

    def _mended(self, body: dict[str, Any], complaint: str) -> dict[str, Any] | None:
        name, rest = "max_tokens" if "max_tokens" in body else "max_completion_tokens", dict(body)
        limit = rest.pop(name)
        if name == "max_tokens" and re.search("(?i)(use|with) .?max_completion_tokens", complaint):
            self._limit = "max_completion_tokens"
            return rest | {self._limit: limit}
        if "temperature" in body and "temperature" in complaint and self.route.temperature is None:
            self._takes_temperature = False
            return {key: value for key, value in body.items() if key != "temperature"}
        lower = next((tokens for tokens in LOWER_LIMITS if tokens < limit), None)
        return rest | {name: lower} if lower and OVER_LIMIT.search(complaint) else None

    def models(self) -> list[str]:
        try:
            return [model.id for model in self.client.models.list(timeout=10).data or []]
        except openai.APIError as error:
            if isinstance(error, openai.APIStatusError) and error.status_code in (405, 501):
                return []  # it may still chat, with no list of models
            raise self.fault(error) from error

    def _body(self, request: Request) -> dict[str, Any]:
        route = self.route
        messages = request.in_blocks(_part, BREAKPOINT if _needs_breakpoints(route) else None)
        body = {"model": route.model, "messages": messages, self._limit: route.max_output_tokens}
        if _needs_breakpoints(route):  # by default it would write each whole prompt, and never read one
            body["prompt_cache_options"] = {"mode": "explicit"}
        if self._takes_temperature and (temperature := route.temperature_for(request)) is not None:
            body["temperature"] = temperature
        if route.effort and route.provider == "openrouter":
            body["reasoning"] = {"effort": route.effort}
        elif route.effort:
            body["reasoning_effort"] = route.effort
        if request.schema:
            schema = {"name": route.role, "strict": _is_plain(request.schema), "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
            if route.provider == "openrouter":
                body["provider"] = {"require_parameters": True}
        return body

    def fault(self, error: openai.APIError) -> Exception:
        if isinstance(error, openai.APIStatusError):
            wait = error.response.headers.get("retry-after")
            return client.status_fault(self.route, self.key, error.status_code, error.body or error, wait)
        return client.connection_fault(self.route, self.key, error)


def _part(file: File) -> dict[str, Any]:
    if file.kind == PDF:  # its own name may give the answer away
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": file.data_url}}
    return {"type": "image_url", "image_url": {"url": file.data_url}}


def _needs_breakpoints(route: Route) -> bool:
    version = re.match(r"gpt-(\d+)(?:\.(\d+))?", route.model) if route.provider == "openai" else None
    return version is not None and (int(version[1]), int(version[2] or 0)) >= FIRST_WITH_BREAKPOINTS


def _is_plain(schema: JsonSchema) -> bool:
    """Return whether strict mode takes a schema: it rejects a quote or a line break in a name or an enum."""
    fields = schema.get("properties", {})
    inner = [*fields.values(), *([schema["items"]] if "items" in schema else [])]
    return fits_enum([*fields, *schema.get("enum", ())]) and all(map(_is_plain, inner))


ROOM_TO_REPLY = 4096
SMALLEST_CONTEXT = 500
TOO_LONG = re.compile(r"context (length|size|window)", re.IGNORECASE)
CUT = (
    "The prompt is longer than the context of {model}. Raise that with OLLAMA_CONTEXT_LENGTH where the model "
    f"allows it, or lower {PREFIX}CONTEXT_TOKENS"
)


class _OllamaMessage(BaseModel):
    content: str = ""


class _Chat(BaseModel):
    message: _OllamaMessage
    done_reason: str = ""
    prompt_eval_count: NonNegativeInt = 0
    eval_count: NonNegativeInt = 0


class Ollama(OpenAIChat):
    def __init__(self, route: Route, key: Setting | None) -> None:
        super().__init__(route, key)
        self._api = route.base_url.removesuffix("/v1") + "/api"
        self._context = 0
        """Asked for once the server's own has been too small. It never shrinks, since each change reloads."""

    @cached_property
    def _has_own_api(self) -> bool:
        """A proxy in front may pass on only the compatible one."""
        try:
            return '"version"' in self.client.get(
                f"{self._api}/version", cast_to=str, options={"timeout": 10}
            )
        except openai.APIStatusError:
            return False
        except openai.APIError as error:
            raise self.fault(error) from error

    def send(self, request: Request, timeout: float) -> Reply:
        if not self._has_own_api:
            return self._checked(request, super().send(request, timeout))
        asked, reply = self._context, self._chat(request, timeout)
        read = request.size // BYTES_PER_TOKEN + PICTURE_TOKENS * len(request.attached)
        wanted = 1 << (read + ROOM_TO_REPLY).bit_length()
        if wanted > asked and (reply is None or self._ran_out_of_context(reply)):
            self._context = max(self._context, wanted)
            reply = self._chat(request, timeout)
        if reply is None:
            raise CallError(CUT.format(model=self.route.model), billed=False)
        return reply

    def _ran_out_of_context(self, reply: Reply) -> bool:
        return bool(
            reply.cut_off and reply.usage and reply.usage.output_tokens < self.route.max_output_tokens
        )

    def _chat(self, request: Request, timeout: float) -> Reply | None:
        """Ask through Ollama's own API, and return None when the prompt does not fit."""
        try:
            text = self.post(f"{self._api}/chat", self._own_body(request), timeout).text
        except openai.APIError as error:
            if isinstance(error, openai.APIStatusError) and TOO_LONG.search(str(error.body)):
                return None
            raise self.fault(error) from error
        with suppress(ValidationError):
            chat = _Chat.model_validate_json(text)
            usage = Usage(chat.prompt_eval_count, chat.eval_count)
            return Reply(chat.message.content, usage, chat.done_reason == "length")
        raise client.unreadable(self.route, self.key, text)

    def _own_body(self, request: Request) -> dict[str, Any]:
        route = self.route
        options = {
            "num_predict": route.max_output_tokens,
            "num_ctx": self._context or None,
            "temperature": route.temperature_for(request),
        }
        messages: list[dict[str, Any]] = [dict(message) for message in request.messages]
        for one in request.attached:
            messages[one.turn].setdefault("images", []).append(one.file.base64)
        body = {
            "model": route.model,
            "messages": messages,
            "format": request.schema,
            "think": False if route.effort == "none" else route.effort,
            "options": {name: value for name, value in options.items() if value is not None},
        }
        given = {name: value for name, value in body.items() if value is not None}
        return given | {"stream": False, "truncate": False, "shift": False}

    def _checked(self, request: Request, reply: Reply) -> Reply:
        """Mark a reply whose prompt was cut.

        A cut shows only in the count: fewer tokens than words, or just as many as a context has.
        """
        read = reply.usage.input_tokens if reply.usage else 0
        words = sum(len(turn["content"].split()) for turn in request.messages)
        full = any(abs(read - 2**power) <= 2 for power in range(9, 20))
        if read >= SMALLEST_CONTEXT and (read < words or (full and request.size > 4 * read)):
            return Reply("", reply.usage, fault=CUT.format(model=self.route.model))
        return reply

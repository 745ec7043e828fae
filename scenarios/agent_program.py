"""How a user's agent is given an input and its context, and how its reply is read.

The agent is a function, a command or a URL. The first two can be sent through the gateway. It gets a row as
text, as messages, or as arguments named after columns.
"""

import io
import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from dotenv.parser import parse_stream

from autoctx.core.case import Case
from autoctx.core.errors import CallError
from autoctx.core.inputs import Layout, Values
from autoctx.core.reach import MODEL, WHOLE
from autoctx.core.settings import PREFIX, Settings
from autoctx.core.text import brief, storable
from autoctx.executors import user_code
from autoctx.executors.process import Processes, fault
from autoctx.executors.programs import (
    GIVEN,
    Program,
    maybe_json,
    of_command,
    open_program,
    python_roots,
    stated_usd,
    with_imports,
)
from autoctx.executors.user_code import Command, GivenFunction, NamedFunction, names_function
from autoctx.executors.worker import Arguments, Parameter
from autoctx.gateway.server import Entrance, Gateway, Handler, Service, services_of
from autoctx.gateway.session import Startup
from autoctx.scenarios.agent_options import Answer, DataOptions, Functions
from autoctx_runtime.context import Context
from autoctx_runtime.text import normalise


def as_text(layout: Layout, text: str, settings: Settings) -> str:
    """Return an input as a command or a scorer reads it."""
    values = {} if layout.is_text else layout.for_program(text, settings)
    return layout.text_of(values) if values else text


def for_url(layout: Layout, text: str, settings: Settings) -> dict[str, object]:
    """Return a request's fields. A server may be far from the files, so their content goes along."""
    values = layout.for_program(text, settings)
    fields: dict[str, object] = {"input": _whole(layout, text, values, as_json=False)}
    fields |= {"columns": values} if len(values) > 1 else {}
    files = Layout(layout.names, (), layout.files).attachments(text)
    by_path = {one.path: one.file(settings).data_url for one in files if one.path}
    return fields | ({"files": by_path} if by_path else {})


def for_function(
    layout: Layout, text: str, settings: Settings, parameters: Sequence[Parameter], *, here: bool
) -> Arguments:
    """Return a function's `input`, or its `columns` where it takes those by name.

    One that runs `here`, in the user's own process, may have another current folder than the workspace.
    """
    values = layout.for_program(text, settings, absolute=here and Path.cwd() != settings.root)
    first = next((p for p in parameters if p.name != "context"), None)
    whole = _whole(layout, text, values, as_json=bool(first and first.is_text))
    if not (values and (named := by_name(layout, parameters))):
        return {"input": whole}
    texts = {p.name for p in parameters if p.is_text}
    columns = {
        name: layout.text_of({column: values[column]}) if name in texts else values[column]
        for name, column in named.items()
    }
    return {"columns": columns} | ({"input": whole} if any(p.name == "input" for p in parameters) else {})


def _whole(layout: Layout, text: str, values: Values, *, as_json: bool) -> object:
    if layout.is_text or not values:
        return text
    return layout.text_of(values) if as_json or len(values) > 1 else next(iter(values.values()))


def by_name(layout: Layout, parameters: Sequence[Parameter]) -> dict[str, str]:
    """Return the column for each parameter that is named after one, if the function takes its input so.

    One such name is not enough, since `route(ticket, context)` may well mean the whole row. `context` is the
    context, unless it is annotated as text.
    """
    columns = {re.sub(r"\W+", "_", normalise(name)).strip("_"): name for name in layout.names}
    own = [p for p in parameters if p.kind in ("place", "keyword") and (p.name != "context" or p.is_text)]
    named = {p.name: columns[p.name.casefold()] for p in own if p.name.casefold() in columns}
    by_place = [p for p in own if p.kind == "place"] + [p for p in parameters if p.kind == "places"]
    if len(named) < 2 and by_place:
        return {}
    if any(p.kind == "keywords" for p in parameters):
        named |= {name: c for name, c in columns.items() if c not in named.values() and name != "context"}
    return named


ENVELOPE = {"output", "usd", "trace"}
REACHED = "autoctx_reached"
"""The npm package serves a function at a URL, and replies with its result and the parts that it read."""
SAMPLES = (".example", ".sample", ".template")


def gateway_services(options: DataOptions, settings: Settings) -> list[Service]:
    """Return the services that the gateway stands in for.

    A URL has an environment of its own. A mission's attempts change the world, so no reply is given twice.
    """
    is_url = (options.agent or "").startswith(("http://", "https://"))
    return services_of(settings) if options.gateway and not (is_url or options.occasion) else []


class AgentProgram:
    def __init__(
        self,
        options: DataOptions,
        functions: Functions,
        processes: Processes,
        settings: Settings,
    ) -> None:
        self._name, self._processes = options.agent or "", processes
        self._layout = options.columns.layout
        self.gateway = Gateway(gateway_services(options, settings), settings.environ)
        covered = options.usd_per_rollout is not None
        self.startup = Startup(self.gateway, functions.bill, options.prices, covered=covered)
        self._workers: dict[str, Entrance] = {}
        self.program: Program | None = None
        """None for a URL."""
        if not self._name.startswith(("http://", "https://")):
            self._open(functions.agent)

    def _open(self, given: Callable[..., object] | None) -> None:
        """Open the program.

        Where a service's variable is not set, the agent may have a default for it, or a `.env` of its own.
        The gateway would replace that with the vendor's address, and send the user's data where it never
        went, so it leaves that service alone.
        """
        try:
            self.program = self._loaded(given)
            guessed = [service for service in self.gateway.services if service.assumed and service.in_use]
            source = self._source() if guessed else b""
            if own := [service for service in guessed if service.variable.encode() in source]:
                self.gateway.services = [service for service in self.gateway.services if service not in own]
                self.program = self._loaded(given)
        except BaseException as error:
            self.gateway.close()
            raise self.startup.refusal or error from None

    def _loaded(self, given: Callable[..., object] | None) -> Program:
        if names_function(self._name) and not self._name.startswith(GIVEN):
            return NamedFunction(self._name, self._processes, self._worker_environ)
        return open_program(self._name, given, self._processes, "agent")

    def _source(self) -> bytes:
        """Return the program's code, and the names that the `.env` files beside and above it set."""
        cwd = self._processes.cwd
        roots, files = python_roots(cwd, self._processes.environ), []
        if isinstance(self.program, NamedFunction):
            files = with_imports(self.program.files, cwd, roots)
        elif isinstance(self.program, Command):
            files = of_command(self._name, cwd, roots)
        folders = {folder for file in files for folder in (cwd, *(cwd / file).parents)}
        settings = (path for folder in folders for path in folder.glob(".env*") if path.suffix not in SAMPLES)
        names = (name for path in settings if path.is_file() for name in _variables_in(path))
        return b"".join(path.read_bytes() for path in files) + " ".join(names).encode()

    def _worker_environ(self, worker: str) -> Mapping[str, str]:
        """Give a new worker an entrance. What it calls while it is imported belongs to no rollout."""
        self._workers[worker] = self.gateway.entrance(self.startup)
        return self._workers[worker].environ

    def ask(
        self, context: Context, case: Case, seconds: float, settings: Settings, handler: Handler
    ) -> Answer:
        """Ask the agent, whose model calls go to `handler`. Raise CallError if it gives no answer."""
        text, fields, layout = case.input, envelope_like(case), self._layout
        if self.program is None:
            posted = self._post(context, text, seconds, settings)
            if isinstance(parts := posted.get(REACHED), list):
                return replace(_read(_enveloped(posted["output"], fields)), reached=tuple(map(str, parts)))
            return replace(_read(posted), reached=(WHOLE, MODEL))
        if isinstance(self.program, Command):
            text = as_text(layout, text, settings)
            with closing(self.gateway.entrance(handler)) as entrance:
                said, read = _run(self.program, context, text, seconds, entrance.environ)
            return replace(_read(_enveloped(said, fields)), reached=read)
        here, parameters = isinstance(self.program, GivenFunction), self.program.parameters
        arguments = for_function(layout, text, settings, parameters, here=here)
        arguments["context"] = json.dumps(context.shown.manifest())
        if isinstance(self.program, GivenFunction):
            with closing(self.gateway.entrance(handler)) as entrance:
                reply = self.program(
                    arguments, seconds, entrance.redirected if self.gateway.services else None
                )
                entrance.answered = True
        else:
            reply = self.program(
                arguments, seconds, lambda name: setattr(self._workers[name], "handler", handler)
            )
        reply, taken = cast(tuple[object, list[str]], reply)
        return replace(_read(_enveloped(reply, fields)), reached=tuple(taken))

    def _post(self, context: Context, text: str, seconds: float, settings: Settings) -> dict[str, object]:
        body = for_url(self._layout, text, settings)
        body |= {"context": str(context), "messages": context.messages}
        body |= {"prompts": context.prompts} if context.prompts else {}
        body |= {"model": context.model} if context.model else {}
        said = user_code.post(user_code.address(self._name, settings), body, seconds)
        if isinstance(reply := maybe_json(said), dict) and "output" in reply:
            return reply
        raise fault(f'did not answer with {{"output": ...}} but with {brief(said)!r}', said[:4096], [text])


def _variables_in(file: Path) -> list[str]:
    with suppress(OSError):
        found = parse_stream(io.StringIO(file.read_text(errors="replace")))  # which warns of no faulty line
        return [*dict.fromkeys(one.key for one in found if one.key is not None)]
    return []


def _run(
    command: Command, context: Context, text: str, seconds: float, environ: Mapping[str, str]
) -> tuple[str, tuple[str, ...]]:
    """Run a command with its context in files. Return its output, and the parts that it may have read."""
    with tempfile.TemporaryDirectory(prefix="autoctx-") as name:
        folder = Path(name)
        (prompts := folder / "prompts").mkdir()
        markdown, messages, probe = folder / "context.md", folder / "messages.json", folder / "probe"
        files = {markdown: str(context), messages: json.dumps(context.messages), probe: "."}
        files |= {prompts / f"{prompt}.md": content for prompt, content in context.prompts.items()}
        for path, content in files.items():
            path.write_bytes(content.encode())
            os.utime(path, (0, 1))
        probe.read_bytes()
        places = {"CONTEXT_FILE": markdown, "MESSAGES_FILE": messages, "PROMPTS_DIR": prompts}
        said = command(
            text, seconds, {PREFIX + key: str(path) for key, path in places.items()} | dict(environ)
        )
        read = {path for path in files if not path.exists() or path.stat().st_atime}
        if read & {markdown, messages} or probe not in read:  # the disk may keep no times of access
            return said, (WHOLE,)
        return said, tuple(name for name in context.prompts if prompts / f"{name}.md" in read)


def _object(value: object) -> dict[str, object]:
    found = maybe_json(value) if isinstance(value, str) else value
    return found if isinstance(found, dict) else {}


def envelope_like(case: Case) -> list[str]:
    """Return the fields of an expected answer that has an `output` of its own."""
    expected = _object(case.expected) if '"output"' in (case.expected or "") else {}
    return sorted(expected) if "output" in expected else []


def _enveloped(reply: object, fields: list[str]) -> dict[str, object]:
    """Read a reply's envelope of output, trace and cost.

    An object with no more than the `fields` of the expected answer is that answer, unless it holds it.
    """
    found = _object(reply)
    is_answer = found.keys() <= set(fields) and "output" not in _object(found.get("output"))
    is_envelope = "output" in found and ("usd" in found or found.keys() <= ENVELOPE)
    return found if is_envelope and not is_answer else {"output": reply}


def _read(envelope: dict[str, object]) -> Answer:
    usd = stated_usd(envelope)
    if envelope["output"] is None:
        raise CallError("returned None, not an answer")
    return Answer(_text(envelope["output"]).strip(), _text(envelope.get("trace") or ""), usd)


def _text(value: object) -> str:
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))

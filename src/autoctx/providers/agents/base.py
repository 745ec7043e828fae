"""What each coding agent has to say about itself: how it is asked, and how it answers.

A chat request becomes the one message that its command takes. Its errors are sorted as an endpoint's are,
although most give their cause only in words.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autoctx.core.errors import IN_FLIGHT, NO_CREDIT, CallError, RouteError, is_filtered
from autoctx.core.limits import read_json
from autoctx.core.model import Effort, Finished, Invocation, Request, Usage
from autoctx.core.settings import PREFIX
from autoctx.core.text import brief
from autoctx_runtime.context import JsonSchema

Environ = Mapping[str, str]
Probe = Callable[[list[str]], Finished]
"""Runs the command with these arguments."""
LONGEST_REPLY = 128_000
"""The most tokens that the vendors' models write in one turn."""


@dataclass(frozen=True)
class Order:
    prompt: str
    model: str | None
    """None for the one that the user has chosen in the agent."""
    cwd: Path
    aside: Path
    """A folder for files that the agent should not come across."""
    environ: Environ
    system: str = ""
    schema: JsonSchema | None = None
    tools: bool = False
    """It is under test, so it has its tools, its own prompt and its own retries."""
    most_usd: float | None = None
    effort: Effort | None = None
    max_output_tokens: int = LONGEST_REPLY

    def file(self, name: str, text: str) -> str:
        (self.aside / name).write_bytes(text.encode(errors="replace"))
        return str(self.aside / name)

    @property
    def model_flag(self) -> list[str]:
        return ["--model", self.model] if self.model else []


@dataclass(frozen=True)
class Report:
    text: str = ""
    usage: Usage | None = None
    cut_off: bool = False
    error: str | None = None
    status: int | None = None
    """The HTTP status behind the error, where the agent gives it apart from its words."""
    steps: list[str] = field(default_factory=list)
    """The tools that it called."""


class Dialect(ABC):
    program: str
    install: str
    login: str
    checked_with: str
    """The version whose flags and output this follows."""
    takes_schema = False
    instruction_files: tuple[str, ...] = ("AGENTS.override.md", "AGENTS.md")
    """It reads the first that exists."""
    writes_to = "AGENTS.md"
    skills: str | None = ".agents/skills"
    has_sandbox = False
    in_python = False
    """A repository's modules on PYTHONPATH could take the place of its own."""

    @abstractmethod
    def invocation(self, order: Order) -> Invocation:
        """Build the command line. It may write files into the order's folders."""

    @abstractmethod
    def read(self, done: Finished, order: Order) -> Report | None:
        """Read the agent's report, or return None when the output holds no result at all."""

    @abstractmethod
    def logged_in(self, probe: Probe, environ: Environ) -> bool:
        """Return whether the agent is logged in, without calling a model."""

    def most_tokens(self, sent: int, limit: int) -> tuple[int, int]:
        """Return what it can read and write at most as a model.

        Most agents take no `limit` on their output.
        """
        return sent, LONGEST_REPLY

    def own_model(self, environ: Environ) -> str | None:
        """Return the model that the user's settings for it name."""
        return None

    def needs_key(self, variable: str, environ: Environ) -> bool:
        """Return whether it needs a key.

        An agent that serves many vendors may be logged in by any of theirs.
        """
        return True


def config_folder(environ: Environ, variable: str, default: str) -> Path:
    return Path(environ.get(variable) or Path(environ.get("HOME", "~"), default)).expanduser()


def config(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """Read an agent's settings, or nothing if that fails, which the agent itself explains better."""
    with suppress(Exception):
        return dict(parse(path.read_text(encoding="utf-8-sig")))
    return {}


def events(output: str) -> Iterator[dict[str, Any]]:
    # Not splitlines(), which also breaks at the U+2028 that a JSON string may hold.
    for line in output.split("\n"):
        with suppress(ValueError):
            if isinstance(event := read_json(line), dict):
                yield event


def step(tool: object, arguments: object) -> str:
    return f"{tool} {json.dumps(arguments, ensure_ascii=False)}"


STATUS = re.compile(r"(?:^|HTTP |status:? |Error: )([45]\d\d)\b")
LOGGED_OUT = re.compile(
    r"not logged in|no api key|no inference provider|/login|(log|sign) ?in again|missing environment var",
    re.I,
)
USED_UP = re.compile(
    r"usage limit|hit your [\w ]*limit|quota exceeded|spend cap|"
    r"out of (usage credits|extra usage|credits)",
    re.I,
)
THROTTLED = re.compile(r"not your usage limit|temporarily limiting requests", re.I)
NO_MODEL = re.compile(r"model \S+ not found|model is not supported", re.I)
OTHER_VERSION = re.compile(r"unknown option|unexpected argument|unrecognized arguments|valid toolsets", re.I)


def logged_out(dialect: Dialect, said: str = "") -> RouteError:
    return RouteError(f"{dialect.program} is not logged in{said and f' ({said})'}. {dialect.login}.")


def fault(dialect: Dialect, model: str, error: str, status: int | None = None) -> CallError | RouteError:
    program, said = dialect.program, brief(error, 300)
    status = status or (int(found[1]) if (found := STATUS.search(error)) else None)
    if is_filtered(status, error):
        return CallError(
            f"A content filter refused the request of {program}: {said}", billed=False, refused=True
        )
    if THROTTLED.search(error) or (status == 402 and IN_FLIGHT in error):
        return CallError.rate_limited(f"{program} is rate limited: {said}", None)
    if status == 402 or USED_UP.search(error) or NO_CREDIT.search(error):
        return RouteError(f"The plan or credit of {program} is used up ({said}). Wait for it, or add credit.")
    if status in (401, 403) or LOGGED_OUT.search(error):
        return logged_out(dialect, brief(error.strip().partition("\n")[0], 200))
    if status == 404 or NO_MODEL.search(error):
        return RouteError(
            f"{program} did not find the model {model!r} ({said}). "
            f"Name another in {PREFIX}AGENT_DEFAULT_MODEL."
        )
    if OTHER_VERSION.search(error):
        return RouteError(
            f"{program} refused its arguments ({said}). They suit version {dialect.checked_with}; "
            f"`{dialect.install}` installs the latest."
        )
    if status in (429, 529):
        return CallError.rate_limited(f"{program} is rate limited: {said}", None)
    if status and status < 500 and status not in (408, 409):
        return CallError(f"The request of {program} was refused: {said}", billed=False)
    return CallError(f"{program} failed: {said}", retry=True)


PLAIN_SYSTEM = "Do as the user's message asks."
"""With none, the agent would use its own, which is about code."""
EARLIER = "Earlier turns of this conversation follow. Reply to the last turn only, without any tags."


def flatten(request: Request, takes_schema: bool) -> tuple[str, str]:
    """Turn a chat into a system prompt and one message."""
    system = [turn["content"] for turn in request.messages if turn["role"] == "system"]
    turns = [turn for turn in request.messages if turn["role"] != "system"]
    if request.schema and not takes_schema:
        schema = json.dumps(request.schema, ensure_ascii=False)
        system.append(f"Reply with one JSON object and nothing else. It must fit this schema: {schema}")
    if len(turns) == 1:
        message = turns[0]["content"]
    else:
        message = "\n\n".join([EARLIER, *(f"<{t['role']}>\n{t['content']}\n</{t['role']}>" for t in turns)])
    return "\n\n".join(system) or PLAIN_SYSTEM, message


def unfenced(reply: str) -> str:
    """Remove the code block in which a model often puts JSON, when it is only asked and not held to it."""
    fenced = re.fullmatch(r"\s*```(?:json)?\s*(\{.*\})\s*```\s*", reply, re.DOTALL)
    return fenced[1] if fenced else reply

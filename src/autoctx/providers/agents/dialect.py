"""What each coding agent's command has to say about itself: how it is asked, and how it answers."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autoctx.core.invocation import Finished, Invocation
from autoctx.core.reading import read_json
from autoctx.core.route import JsonSchema, Usage

Environ = Mapping[str, str]
Probe = Callable[[list[str]], Finished]
"""Runs the command with these arguments."""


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
        """May write files into the order's folders."""

    @abstractmethod
    def read(self, done: Finished, order: Order) -> Report | None:
        """None when the output holds no result at all."""

    @abstractmethod
    def logged_in(self, probe: Probe, environ: Environ) -> bool:
        """Calls no model."""

    def own_model(self, environ: Environ) -> str | None:
        """The model that the user's settings for it name."""
        return None

    def needs_key(self, variable: str, environ: Environ) -> bool:
        """An agent that serves many vendors may be logged in by any of their variables."""
        return True


def config_folder(environ: Environ, variable: str, default: str) -> Path:
    return Path(environ.get(variable) or Path(environ.get("HOME", "~"), default)).expanduser()


def config(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """Empty when it cannot be read, which the agent itself explains better."""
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

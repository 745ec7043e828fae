"""Coding agents as providers: each is a program that the user has installed and logged in to.

This module finds each one's command, and the part of the user's environment that it gets.
"""

import re
import shlex
import shutil
from pathlib import Path

from autoctx.core.model import Route
from autoctx.core.settings import PREFIX, Setting, Settings
from autoctx.providers.agents.base import Dialect, Environ
from autoctx.providers.agents.claude import Claude
from autoctx.providers.agents.codex import Codex
from autoctx.providers.agents.hermes import Hermes
from autoctx.providers.agents.pi import Pi, PiRpc
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest

DIALECTS: dict[str, Dialect] = {
    "claude-cli": Claude(),
    "codex": Codex(),
    "pi": Pi(),
    "pi-rpc": PiRpc(),
    "hermes": Hermes(),
}
# Git's would point it at the user's repository, and CLAUDECODE says that it runs inside itself.
WITHHELD = re.compile(rf"({PREFIX}|PREFECT_|PRIME_).*|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR)|CLAUDECODE")
MODEL_KEY = re.compile(r".*_(API_KEY|O?AUTH_TOKEN)")
CHOOSES_MODEL = ("--model", "-m", "--provider", "--profile", "-p", "--agent-dir")


def named(settings: Settings, dialect: Dialect) -> Setting:
    return settings.find(f"{dialect.program.upper()}_COMMAND") or Setting(dialect.program, "default")


def _words(given: Setting) -> list[str]:
    try:
        return shlex.split(given.value)
    except ValueError as error:
        raise InputError(f"Cannot read the command in {given.origin}: {error}.") from error


def command(settings: Settings, dialect: Dialect) -> list[str]:
    """Return the command with the program's full path, since it runs in another folder."""
    given = named(settings, dialect)
    program, *arguments = _words(given)
    place = str(settings.root / Path(program).expanduser()) if "/" in program else program
    if found := shutil.which(place, path=settings.environ.get("PATH")):
        return [str(Path(found).absolute()), *arguments]
    if given.origin != "default":
        raise InputError(f"{given.origin} names {program!r}, and there is no such program. Correct its path.")
    raise InputError(
        f"{program} is not installed, or is not on PATH. Install it with `{dialect.install}`, "
        f"or give its path in {PREFIX}{program.upper()}_COMMAND."
    )


def address(settings: Settings, dialect: Dialect) -> Setting:
    """Stands for a URL in keys and rate limits. Arguments may hold a key, hence their digest."""
    given = named(settings, dialect)
    arguments = _words(given)[1:]
    return Setting(
        f"cli://{dialect.program}" + (f"/{digest(arguments)[:8]}" if arguments else ""), given.origin
    )


def own_model(settings: Settings, dialect: Dialect) -> Setting:
    """Return the agent's own model, by name where possible, so that a change discards remembered answers."""
    steered = any(word.startswith(CHOOSES_MODEL) for word in _words(named(settings, dialect)))
    if not steered and (model := dialect.own_model(settings.environ)):
        return Setting(str(model), f"{dialect.program}'s own settings")
    return Setting(unnamed(dialect), f"left to {dialect.program}")


def unnamed(dialect: Dialect) -> str:
    return f"{dialect.program}-default"


def is_unnamed(route: Route) -> bool:
    """Return whether the agent chooses its model by itself, and may choose another tomorrow."""
    return route.provider in DIALECTS and route.model == unnamed(DIALECTS[route.provider])


def environment(environ: Environ, dialect: Dialect | None = None) -> dict[str, str]:
    """Return an agent's environment, without the keys of vendors that it does not serve."""
    return {
        name: value
        for name, value in environ.items()
        if not WITHHELD.fullmatch(name)
        and not (dialect and MODEL_KEY.fullmatch(name) and not dialect.needs_key(name, environ))
    }

"""Settings from the environment and `.env`, each with the place that it came from."""

import io
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from dotenv import dotenv_values

from autoctx.core import secrets
from autoctx.core.errors import InputError
from autoctx.core.reading import read_text

PREFIX = "AUTOCONTEXT_"
Number = TypeVar("Number", int, float)
Word = TypeVar("Word", bound=str)


@dataclass(frozen=True)
class Setting:
    value: str
    origin: str


class Settings:
    def __init__(
        self, environ: Mapping[str, str], dotenv: Mapping[str, str | None] | None = None, root: Path = Path()
    ) -> None:
        self.root = root
        """The folder that a path in a setting starts from."""
        self.environ = dict(environ)
        """The user's environment, for their agent and scorer."""
        self._dotenv = dotenv or {}
        self._flags: dict[str, Setting] = {}
        secrets.remember(self.environ)
        secrets.remember(self._dotenv)

    def override(self, flag: str, value: str | None, *names: str) -> None:
        """A flag that was given wins over these settings."""
        if value and value.strip():
            self._flags |= {PREFIX + name: Setting(value.strip(), flag) for name in names}

    def overridden(self, flag: str, value: str, *names: str) -> "Settings":
        """A copy with that override, for a flag that concerns one scenario of several."""
        other = Settings(self.environ, self._dotenv, self.root)
        other._flags = dict(self._flags)
        other.override(flag, value, *names)
        return other

    @classmethod
    def load(cls, root: Path) -> "Settings":
        path = root / ".env"
        # A virtual environment may have that name too, and a password manager may serve it as a pipe.
        text = read_text(path) if path.is_file() or path.is_fifo() else ""
        return cls(os.environ, dotenv_values(stream=io.StringIO(text)), root)

    def variable(self, *names: str) -> Setting | None:
        """The first of these variables that is set; the environment wins over `.env`."""
        for name in names:
            if name in self._flags:
                return self._flags[name]
            for values, place in ((self.environ, ""), (self._dotenv, " in .env")):
                if value := (values.get(name) or "").strip():
                    return Setting(value, name + place)
        return None

    def find(self, *names: str) -> Setting | None:
        return self.variable(*(PREFIX + name for name in names))

    def text(self, name: str, default: str) -> str:
        return found.value if (found := self.find(name)) else default

    def number(self, name: str, default: Number, least: Number) -> Number:
        found = self.find(name)
        if found is None:
            return default
        try:
            value = type(default)(found.value)
            if math.isfinite(value) and value >= least:
                return value
        except ValueError:
            pass
        kind = "a whole number" if isinstance(default, int) else "a number"
        raise InputError(f"{found.origin} must be {kind} of at least {least}, not {found.value!r}.")

    def flag(self, name: str, default: bool) -> bool:
        yes, no = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
        found = self.find(name)
        return default if found is None else one_of(found, yes + no) in yes


def one_of(setting: Setting, choices: Sequence[Word]) -> Word:
    for choice in choices:
        if setting.value.lower() == choice:
            return choice
    raise InputError(f"{setting.origin} must be one of {', '.join(choices)}; it is {setting.value!r}.")

"""Settings: each comes from a flag, the environment or `.env`, and knows which."""

import io
import logging
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from autoctx.core.known import Known, Value
from autoctx.core.limits import read_text
from autoctx_runtime.errors import InputError
from autoctx_runtime.secrets import remember
from autoctx_runtime.text import count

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
        remember(self.environ)
        remember(self._dotenv)

    def override(self, flag: str, value: str | None, *names: str) -> None:
        """Let a flag that was given win over these settings."""
        if value and value.strip():
            self._flags |= {PREFIX + name: Setting(value.strip(), flag) for name in names}

    def overridden(self, flag: str, value: str, *names: str) -> "Settings":
        """Return a copy with that override, for a flag that concerns one scenario of several."""
        other = Settings(self.environ, self._dotenv, self.root)
        other._flags = dict(self._flags)
        other.override(flag, value, *names)
        return other

    @classmethod
    def load(cls, root: Path) -> "Settings":
        path = root / ".env"
        # A virtual environment may have that name too, and a password manager may serve it as a pipe.
        text = read_text(path) if path.is_file() or path.is_fifo() else ""
        return cls(os.environ, _dotenv_variables(text), root)

    def variable(self, *names: str) -> Setting | None:
        """Return the first of these variables that is set; the environment wins over `.env`."""
        for name in (*names, *(OLD_NAMES[new] for new in names if new in OLD_NAMES)):
            if name in self._flags:
                return self._flags[name]
            for values, place in ((self.environ, ""), (self._dotenv, " in .env")):
                if value := (values.get(name) or "").strip():
                    return Setting(value, name + place)
        return None

    @property
    def names(self) -> set[str]:
        """The variables that are set."""
        given = (*self.environ.items(), *self._dotenv.items())
        return {name for name, value in given if (value or "").strip()}

    def find(self, *names: str) -> Setting | None:
        return self.variable(*(PREFIX + name for name in names))

    def get(self, known: Known[Value]) -> Value:
        """Return a declared setting, as the type of its default."""
        if isinstance(known.default, bool):
            return self.flag(known.name, known.default)
        if isinstance(known.default, str):
            return self.text(known.name, known.default)
        return self.number(known.name, known.default, type(known.default)(known.least))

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


NAME = re.compile(r"[\w.-]+")


def _dotenv_variables(text: str) -> dict[str, str | None]:
    """Return the variables of a `.env` file, which other programs may share.

    A line that sets none is refused if it names one with our prefix, since that may be a limit. Any other
    is skipped with a warning. Neither message quotes it, since it may hold a key.
    """
    kept = []
    for found in parse_stream(io.StringIO(text)):
        statement, line = found.original
        if not found.error and (found.key is None or NAME.fullmatch(found.key)):
            kept.append(statement)
            continue
        line += statement[: -len(statement.lstrip())].count("\n")
        fault = f"Line {line} of .env cannot be read. Write it as NAME=value, and close any quote."
        if PREFIX in statement:
            raise InputError(fault)
        _warn_once(fault)
    return dotenv_values(stream=io.StringIO("".join(kept)))


@cache
def _warn_once(fault: str) -> None:
    logging.getLogger(__name__).warning("Warning: %s", fault)


# People keep the `.env` of autocontext 0.18, and would believe that a setting holds when nothing reads it.
_RENAMED = {
    "AGENT_PROVIDER": "PROVIDER",
    "MODEL_TIER_FAST": "TIER_HAIKU_MODEL",
    "MODEL_TIER_MID_TIER": "TIER_SONNET_MODEL",
    "MODEL_TIER_FRONTIER": "TIER_OPUS_MODEL",
    "SERVE_TOKEN": "SERVER_TOKEN",
    "PRIME_API_KEY": "PRIMEINTELLECT_API_KEY",
}
OLD_NAMES = {PREFIX + new: PREFIX + old for new, old in _RENAMED.items()}
"""They are read last, so that a line which was left behind replaces nothing that the user has set since."""
OLD_NAMES["PRIME_API_BASE_URL"] = PREFIX + "PRIMEINTELLECT_API_BASE"

OFFLINE, DOLLARS = "OFFLINE", "COST_BUDGET_LIMIT"
"""To go on without these could send data out or overspend, so `ledger/models.py` refuses such work."""

INSTEAD = {
    OFFLINE: "A hosted model is refused, but downloads, webhooks and your agent are not. Block the network",
    r"COST_.*": "The cap in dollars is --max-usd",
    r"DEFAULT_GENERATIONS|RAPID_GENS|PRESET": "Give --gens, or a cap such as --max-rollouts",
    r"GENERATION_.*": "Give --max-minutes",
    r".*_MAX_TOKENS": "Set <ROLE>_MAX_OUTPUT_TOKENS, which has to cover the model's thinking too",
    r"CONTEXT_BUDGET_TOKENS|LEAN_.*|HARNESS_PROFILE|SKILL_MAX_LESSONS": "Set CONTEXT_TOKENS",
    r"(CLAUDE_)?SKILLS_(ROOT|PATH)": "`autoctx export --format skill -o FOLDER` writes a skill",
    r"(CLAUDE|CODEX|PI|HERMES)_(?!(COMMAND|MODEL)$).*": (
        "Put the agent's own flags in its command, such as PI_COMMAND. --timeout limits an answer"
    ),
    r"MLX_.*": "Set LOCAL_MODEL and TEMPERATURE",
    r"(ALLOW_)?PRIMEINTELLECT_.*": "Set PRIME_POOL to a file of what may be rented. Nothing falls back",
    r"SSH_(?!(HOST|COMMAND)$).*": "Put ssh's flags in SSH_COMMAND, and the folder in REMOTE_DIR",
    r"CAMPAIGN_AUDITOR_(PROPOSER|ALLOW|MAX_CALLS|MAX_INPUT|TIMEOUT|POLICY|INPUT|OUTPUT).*"
    r"|(MODEL_)?SKEPTIC.*": (
        "CAMPAIGN_AUDITOR_ENABLED or a campaign's file asks for an audit, and --price gives its price"
    ),
    r"(CONTEXT_BUNDLE|HOLDOUT|STAGED)_.*": "Every change needs a trial on sealed cases, which sizes itself",
    r"CONTEXT_ATTRIBUTION|ABLATION_.*": "`autoctx ablate` finds what each entry is worth",
    r"BACKPRESSURE_(MODE|PLATEAU_.*)": "Give --gate",
    r"JUDGE_(DISAGREEMENT|BIAS)_.*": "Runs always check the judge. SECOND_JUDGE_MODEL adds another",
    r"ROLE_ROUTING|TIER_(ROUTING|COMPETITOR|HARNESS)_.*|(PANEL|CONSULTATION)_.*": (
        "Each role has one model, by its tier or MODEL_<ROLE>"
    ),
    r"RETRY_BACKOFF_SECONDS": "The waits are fixed. MAX_RETRIES and REQUESTS_PER_MINUTE can be set",
    r"(NOTIFY|MONITOR)_.*": "Use a campaign's webhook, or Prefect's automations",
    r"CORS_ORIGINS": "The API answers no page from another origin. A proxy can serve both under one",
    r"BROWSER_.*": "Nothing opens a browser. Put a page's text in the task's reference_context",
    r"EXTENSIONS?(_.*)?": "Pass on_event in Python, or write a scenario as a plugin",
    r"(UNSAFE_)?OPENCLAW_.*": "Give your agent's command or address to --agent",
    r"(LOCAL_SANDBOX|SANDBOX|WORKSPACE_INTERPRETER|MONTY|RLM|CODE_STRATEGIES|HARNESS)_.*": (
        "--tools lets a model write code, which always runs in a sandbox"
    ),
    r"BLOB_STORE_.*": "`autoctx backup` copies a workspace",
    r"(ACCELERATOR|AGENT_SDK|AMBIENT|AUDIT|AUTHORITY|BOUNDARY|CLASSIFIER|COHERENCE|CONFIG_ADAPTIVE|CONSTRAINT"
    r"|CROSS_RUN|CURATOR_CONSOLIDATE|DEAD_END|DIVERGENT|ECOSYSTEM|ENV_SNAPSHOT|EVALUATOR|EVIDENCE|EXPERIMENTAL"
    r"|EXPLORATION|FIXTURE|GPU|HINT|LEVY|META|MULTI_BASIN|NOTEBOOK|NOVELTY|OPD|PLAYBOOK|POLICY|PREVALIDATION"
    r"|PROBE|PROGRESS|PROTOCOL|REGISTRY|REGRESSION|SCORING|SELF_PLAY|SEMANTIC|SESSION|SIMPLICITY|SOFT_HINTS"
    r"|STAGNATION|STRUCTURAL|TREE|TWO_TIER|USE_PIPELINE|VALIDITY)_.*|CURATOR_ENABLED|APP_ID": (
        "autoctx has no such setting"
    ),
}
"""What takes the place of each family of names. The first that matches holds."""


def unfollowed(names: Iterable[str]) -> dict[str, list[str]]:
    """Group those of these variables that have no effect by what takes their place."""
    found: dict[str, list[str]] = {}
    for name in sorted(name for name in names if name.startswith(PREFIX) and name not in OLD_NAMES.values()):
        bare = name.removeprefix(PREFIX)
        if instead := next((text for family, text in INSTEAD.items() if re.fullmatch(family, bare)), None):
            found.setdefault(instead, []).append(name)
    return found


def unfollowed_warnings(names: Iterable[str]) -> list[str]:
    """Return one line about the variables that have no effect, if there are any."""
    groups = unfollowed(names)
    every = [name for group in groups.values() for name in group]
    if len(groups) == 1:
        return [f"Not followed here: {', '.join(every)}. {next(iter(groups))}."]
    if not groups:
        return []
    more = f" and {count(len(every) - 2, 'other')}" if len(every) > 2 else ""
    return [
        f"Not followed here: {', '.join(every[:2])}{more}. `autoctx doctor` names what takes their place."
    ]

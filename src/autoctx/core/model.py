"""A call to a model: where it goes, what passes each way, what it costs and the caps on that.

A run of a coding agent's command is described here too.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from autoctx.core.attachments import File
from autoctx_runtime.text import count

LoopRole = Literal["competitor", "translator", "analyst", "coach", "architect", "curator"]
Role = Literal[LoopRole, "campaign_auditor", "judge", "second_judge"]
ROLES: tuple[Role, ...] = get_args(LoopRole)
AUDITOR: Role = "campaign_auditor"
Tier = Literal["fast", "mid_tier", "frontier"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


@dataclass(frozen=True)
class Route:
    """Where and how a role's model is called. It is stored with each run, so it never holds a key."""

    role: Role
    provider: str
    model: str
    base_url: str
    local: bool
    tier: Tier
    constrained: bool
    max_output_tokens: int
    price: tuple[float, float] | None = None
    """The user's own figures: dollars per million tokens in, and out."""
    effort: Effort | None = None
    temperature: float | None = None
    """With `effort`, the user's own setting. None leaves it to the model."""

    @property
    def sampling(self) -> object:
        """The settings that shape a reply, for the key under which it is remembered."""
        chosen = self.effort is not None or self.temperature is not None
        return (self.max_output_tokens, self.effort, self.temperature) if chosen else self.max_output_tokens

    def temperature_for(self, request: "Request") -> float | None:
        """Return the temperature to send.

        Hosted reasoning models reject one, so they get none but the user's.
        """
        return request.temperature if self.temperature is None and self.local else self.temperature


@dataclass(frozen=True)
class Attached:
    """A file in a request: its message, and how many characters of that come before it."""

    turn: int
    after: int
    file: File


Block = dict[str, Any]


@dataclass(frozen=True)
class Request:
    messages: list[dict[str, str]]
    schema: dict[str, Any] | None = None
    temperature: float | None = None
    stable_turns: int = 0
    """How many of the first messages other requests share."""
    stable_characters: int = 0
    """How much they share of the message after those."""
    attached: tuple[Attached, ...] = ()

    @property
    def cache_mark(self) -> tuple[int, int] | None:
        """The message in which the shared prefix ends, and its characters up to there."""
        if self.stable_characters:
            return self.stable_turns, self.stable_characters
        last = self.stable_turns - 1
        return (last, len(self.messages[last]["content"])) if self.stable_turns else None

    def in_blocks(self, block_of: Callable[[File], Block], mark: Block | None) -> list[dict[str, Any]]:
        """Return the messages with their files as a vendor's blocks, and its `mark` on the shared prefix."""
        messages: list[dict[str, Any]] = list(self.messages)
        cuts: dict[int, list[tuple[int, File | None]]] = {}
        if mark and self.cache_mark:
            cuts[self.cache_mark[0]] = [(self.cache_mark[1], None)]
        for one in self.attached:
            cuts.setdefault(one.turn, []).append((one.after, one.file))
        for turn, places in cuts.items():
            text, done, blocks = self.messages[turn]["content"], 0, []
            for end, file in places:
                if file is None or text[done:end]:
                    blocks.append({"type": "text", "text": text[done:end]} | ({} if file else mark or {}))
                blocks += [block_of(file)] if file else []
                done = end
            blocks += [{"type": "text", "text": text[done:]}] if text[done:] else []
            messages[turn] = messages[turn] | {"content": blocks}
        return messages

    @property
    def size(self) -> int:
        """The size of its text in bytes."""
        return sum(len(turn["content"].encode()) for turn in self.messages)


@dataclass(frozen=True)
class Usage:
    input_tokens: int
    """Includes cached tokens."""
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usd: float | None = None
    """The provider's own figure, where it gives one."""


@dataclass(frozen=True)
class Reply:
    text: str
    usage: Usage | None
    cut_off: bool = False
    fault: str | None = None
    """Why a reply that may have been paid for holds no answer."""
    refused: bool = False
    """The fault is that the model or a content filter declined."""
    seconds: float = field(default=0.0, compare=False)


@dataclass(frozen=True)
class Charge:
    """The cost of one call or of many."""

    calls: int = 0
    rollouts: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    unpriced: int = 0
    """Calls of unknown price, which `usd` leaves out."""

    @property
    def by_cap(self) -> dict[str, float]:
        return {"max_rollouts": self.rollouts, "max_calls": self.calls, "max_usd": self.usd}

    def plus(self, other: "Charge", times: int = 1) -> "Charge":
        return Charge(
            self.calls + times * other.calls,
            self.rollouts + times * other.rollouts,
            self.input_tokens + times * other.input_tokens,
            self.output_tokens + times * other.output_tokens,
            round(self.usd + times * other.usd, 10),
            self.unpriced + times * other.unpriced,
        )


@dataclass(frozen=True)
class Spend:
    """A run's total, as users see it."""

    calls: int
    rollouts: int
    input_tokens: int
    output_tokens: int
    usd: float | None
    """None when any call had no known price."""
    known_usd: float
    in_doubt: int

    @classmethod
    def of(cls, total: Charge, in_doubt: int = 0) -> "Spend":
        usd = None if total.unpriced else total.usd
        return cls(
            total.calls, total.rollouts, total.input_tokens, total.output_tokens, usd, total.usd, in_doubt
        )

    def plus(self, other: "Spend") -> "Spend":
        usd = None if self.usd is None or other.usd is None else round(self.usd + other.usd, 10)
        sums = {name: value + getattr(other, name) for name, value in vars(self).items() if name != "usd"}
        return Spend(**sums, usd=usd)

    @property
    def money(self) -> str:
        if self.usd is None:
            return f"at least ${self.known_usd:.4f}" if self.known_usd else "price unknown"
        return f"${self.usd:.4f}" if self.usd else "$0"

    def so_far(self) -> str:
        """Describe it for a line of progress. That a price is unknown is left to the plan and the result."""
        done = count(self.rollouts, "rollout") if self.rollouts else count(self.calls, "call")
        return f"{done}, {self.money}" if self.known_usd else done

    def describe(self) -> str:
        parts = [count(self.rollouts, "rollout"), count(self.calls, "call")]
        if self.input_tokens or self.output_tokens:
            parts.append(f"{self.input_tokens:,} tokens in and {self.output_tokens:,} out")
        parts.append(self.money)
        if self.in_doubt:
            parts.append(f"{self.in_doubt} in doubt")
        return ", ".join(parts)


@dataclass(frozen=True)
class Caps:
    max_rollouts: int | None = None
    max_calls: int | None = None
    max_usd: float | None = None
    max_minutes: float | None = None

    def updated(self, options: Mapping[str, object]) -> "Caps":
        """Return these caps, with any that `options` gives in their place."""
        given: dict[str, Any] = {cap: options[cap] for cap in vars(self) if options.get(cap) is not None}
        return replace(self, **given)

    @property
    def limits(self) -> dict[str, float]:
        """The caps that are set."""
        return {cap: limit for cap, limit in vars(self).items() if limit is not None}

    def broken_by(self, total: Charge) -> str | None:
        for name, amount in total.by_cap.items():
            cap = getattr(self, name)
            if cap is not None and amount > cap:
                return name
        return None


@dataclass(frozen=True)
class Invocation:
    arguments: list[str]
    stdin: str = ""
    environ: Mapping[str, str] = field(default_factory=dict)
    is_last: Callable[[str], bool] | None = None
    """For a program that stays while its stdin is open: tells the line of output that ends its work."""


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str

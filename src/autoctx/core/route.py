"""Where a role's calls go, and what passes to and from a model."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

LoopRole = Literal["competitor", "translator", "analyst", "coach", "architect", "curator"]
Role = Literal[LoopRole, "campaign_auditor", "judge", "second_judge"]
ROLES: tuple[Role, ...] = get_args(LoopRole)
AUDITOR: Role = "campaign_auditor"
Tier = Literal["fast", "mid_tier", "frontier"]
JsonSchema = dict[str, Any]


def object_schema(fields: dict[str, JsonSchema]) -> JsonSchema:
    """As the vendors' strict modes want it: every field is required, and no other allowed."""
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


@dataclass(frozen=True)
class Route:
    """Stored with each run, so it never holds a key."""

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


@dataclass(frozen=True)
class Request:
    messages: list[dict[str, str]]
    schema: JsonSchema | None = None
    temperature: float | None = None
    """Sent to local models only: hosted reasoning models reject it."""
    stable_turns: int = 0
    """How many of the first messages other requests share."""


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

"""A live trial's unit, such as a user or a ticket, and the side that it falls on."""

import re
from typing import NamedTuple, Protocol

from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest

KEYS = 2**60
LONGEST_UNIT = 1000
OUTCOMES = {
    **dict.fromkeys(("success", "succeeded", "pass", "passed", "ok", "true", "yes"), 1.0),
    **dict.fromkeys(("failure", "failed", "fail", "error", "false", "no"), 0.0),
    "partial": 0.5,
}
"""The words for how a unit's task went, with their scores."""


class _Uuid(Protocol):
    @property
    def urn(self) -> str: ...


Unit = str | int | _Uuid
"""The id of a user, a ticket or whatever else is to get one bundle throughout."""


def unit_text(unit: object) -> str:
    """Return a unit's id as text, so that 42 and "42" are one unit. No error repeats the id."""
    if unit is None:
        raise InputError("An outcome for a bundle needs its unit: the id that `load_context` was given.")
    known = (isinstance(unit, str) or hasattr(unit, "__index__") or hasattr(unit, "urn")) and (
        not isinstance(unit, bool)
    )
    if not known:
        raise InputError(f"A unit is an id: a text, a whole number or a UUID, not a {type(unit).__name__}.")
    if not 0 < len(text := str(unit).strip()) <= LONGEST_UNIT:
        raise InputError(f"A unit's id needs 1 to {LONGEST_UNIT:,} characters. Give a user's or a ticket's.")
    return text


def bundle_digest(bundle: object) -> str:
    """Check that a report names a bundle in full."""
    if not (isinstance(bundle, str) and re.fullmatch(r"[0-9a-f]{32}", bundle.strip())):
        raise InputError(
            "A unit's outcome needs the digest of the bundle that it was shown, all 32 characters of it. "
            "Give `context.bundle`, from `load_context(..., unit=ID)`."
        )
    return bundle.strip()


class Split(NamedTuple):
    """How one trial divides the units. Production and the workspace have to agree on this for ever."""

    share: float
    salt: str

    def key(self, unit: str) -> int:
        """Hash a unit's id. Only this is stored, and another trial's salt gives another."""
        return int(digest("unit", self.salt, unit)[:15], 16)

    @property
    def threshold(self) -> int:
        return int(self.share * KEYS)

    def gets_draft(self, key: int) -> bool:
        return key < self.threshold

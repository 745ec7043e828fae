"""What a call has to reserve, learned from the calls before it, and whether the caps have room for that.

A gateway, a coding agent, or a user's agent or scorer states its cost only afterwards. So the first call of
each purpose goes out alone, and once a call has overrun its reservation, later ones reserve more.
"""

from collections.abc import Collection
from dataclasses import replace

from autoctx.core.errors import Halt
from autoctx.core.model import Caps, Charge
from autoctx.store.claims import JOB, Claim, Result

HEADROOM = 2


class Estimate:
    """What to reserve for a callee that has stated costs: more than its dearest, and more for more text."""

    def __init__(self) -> None:
        self._dearest, self._longest = 0.0, (0, 0.0)

    def note(self, size: int, usd: float) -> None:
        self._dearest, self._longest = max(self._dearest, usd), max(self._longest, (size, usd))

    def most(self, size: int) -> float:
        longest, usd = self._longest
        return HEADROOM * max(self._dearest, usd * size / max(longest, 1))


class Overruns:
    """Learns from calls that cost more than they reserved, so that later ones cannot pass a cap."""

    def __init__(self, dearest: dict[str, float]) -> None:
        """Start from `dearest`, the highest cost so far of a call that overran, by purpose."""
        self._dearest = dearest
        self._answered: set[str] = set()

    def note(self, claim: Claim, result: Result) -> None:
        if result.state in ("done", "failed"):
            self._answered.add(claim.purpose)
        if result.charge.usd > claim.charge.usd:
            self._dearest[claim.purpose] = max(result.charge.usd, self._dearest.get(claim.purpose, 0.0))

    def admit(self, wanted: Claim, caps: Caps, total: Charge, out: Collection[Claim]) -> Claim | Halt | None:
        """Check a call against the caps, and return it with what it has to reserve.

        Return a Halt if it would break a cap, or None if it has to wait for the calls that are `out`. Those
        may cost less than they reserved, and under a dollar cap the first of a purpose goes out alone.
        """
        if caps.max_usd is not None and wanted.charge.calls and wanted.purpose != JOB:
            if wanted.purpose not in self._answered and any(c.purpose == wanted.purpose for c in out):
                return None
            least = HEADROOM * self._dearest.get(wanted.purpose, 0.0)
            wanted = replace(wanted, charge=replace(wanted.charge, usd=max(wanted.charge.usd, least)))
        if cap := caps.broken_by(total.plus(wanted.charge)):
            return None if wanted.may_wait_for(out) else Halt(cap)
        return wanted

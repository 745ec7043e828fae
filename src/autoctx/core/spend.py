"""What calls cost, and the caps on it."""

from dataclasses import dataclass

from autoctx.core.text import count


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

    @property
    def limits(self) -> dict[str, float]:
        """Those that are set."""
        return {cap: limit for cap, limit in vars(self).items() if limit is not None}

    def broken_by(self, total: Charge) -> str | None:
        for name, amount in total.by_cap.items():
            cap = getattr(self, name)
            if cap is not None and amount > cap:
                return name
        return None

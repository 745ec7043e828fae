"""What a study came to, beyond what any run does."""

from dataclasses import dataclass, field
from typing import Literal

AXES = ("shape", "family", "hardware")
Reach = Literal["portable", "partially transferring", "specialist", "plateau", "untested"]


@dataclass(frozen=True)
class Transfer:
    axis: str
    target: str
    held: bool
    finding: str


def reach_of(promoted: bool, transfers: list[Transfer]) -> Reach:
    """An axis that was not tried counts for neither side, so only all three can make a result portable."""
    held = [transfer.held for transfer in transfers]
    if not (promoted and held):
        return "untested" if promoted else "plateau"
    if all(held) and {transfer.axis for transfer in transfers} == set(AXES):
        return "portable"
    return "partially transferring" if any(held) else "specialist"


@dataclass(frozen=True)
class StudyResult:
    file: str
    """The name of the source, under knowledge/<scenario>/ and the run's artifacts/."""
    figures: str
    before: float | None
    after: float | None
    """Geometric means, of the served source and of the draft: on the trial's cases if there was one."""
    hardware: str = ""
    reach: Reach | None = None
    axes: dict[str, Literal["holds", "not shown", "untested"]] = field(default_factory=dict)
    transfers: list[Transfer] = field(default_factory=list)
    history: str = ""
    """The git command that shows it."""

    def lines(self) -> list[str]:
        where = f", on {self.hardware}" if self.hardware else ""
        axes = ", ".join(f"{axis}: {state}" for axis, state in self.axes.items())
        return [
            *([f"Measured: {self.figures}{where}."] if self.figures else []),
            *([f"Transfer: {self.reach} ({axes})."] if self.reach else []),
            *([f"History: {self.history}"] if self.history else []),
        ]

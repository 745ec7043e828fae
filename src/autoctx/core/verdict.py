"""The result of a trial: its verdict, and what still holds a winner back."""

import math
import re
from dataclasses import astuple, dataclass, field
from typing import Literal

from autoctx.core.run import AuditMode
from autoctx.core.scale import amount

Decision = Literal["promoted", "refused", "inconclusive", "vetoed", "superseded", "held", "rejected"]
WON: tuple[Decision, ...] = ("promoted", "superseded", "held", "rejected")
Credit = Literal["causal", "paired", "correlated"]


@dataclass(frozen=True)
class Pair:
    """Both bundles' mean scores on one unit, with failures already counted against the candidate."""

    unit: str
    incumbent: float
    candidate: float
    unscored: bool = False
    """Both sides failed alike, which is a tie."""

    @property
    def difference(self) -> float:
        return self.candidate - self.incumbent


@dataclass(frozen=True)
class Aim:
    """What a trial's stakes are set by. All of it is fixed before any sealed pair is seen."""

    pairs: int
    """The pairs that the data and the caps allow."""
    opening: float = 0.0
    """The least stake on the first pairs. A large gain on the learn cases raises it, to be confirmed soon."""
    scale: float = 1.0
    """No loss counts for more than this share of the clip. Below 1, small steady gains can be confirmed."""
    most: float = 1.0
    """The largest stake. Where nearly all pairs are ties, a lower one keeps a rare loss from ending it."""


@dataclass(frozen=True)
class Rule:
    """The terms on which a trial is decided."""

    planned: int
    level: float
    aim: Aim | None
    """None in a stored trial that nine fixed stakes decide."""
    clip: float = 1.0
    margin: float = 0.0
    """Above 0, no worse by this much is enough. Below, the candidate has to be better by that much."""
    floor: float = 0.0
    span: float = 0.0


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    effect: float
    low: float
    high: float
    pairs: int
    level: float
    """The chance of a false promotion that the trial was allowed; also that of each bound being wrong."""
    reason: str
    span: float = 0.0
    """Set in a study, where a difference d of scores stands for a ratio of 2 ** (d * span)."""
    live: bool = False
    """It is from real traffic, and `pairs` counts the units of both sides."""

    def follows_from(self, fresh: "Verdict") -> bool:
        """Return whether this stored verdict is what the test gives again, whatever became of a winner."""
        figures = zip(astuple(self)[1:6], astuple(fresh)[1:6], strict=True)
        decision = "promoted" if self.decision in WON else self.decision
        return decision == fresh.decision and all(math.isclose(a, b, abs_tol=1e-6) for a, b in figures)

    def describe(self, noun: str = "sealed pairs") -> str:
        if not self.pairs:
            return f"{self.decision}: {self.reason}"
        effect, low, high = (amount(d, self.span) for d in (self.effect, self.low, self.high))
        basis = f"{self.pairs:,} live units" if self.live else f"{self.pairs} {noun}"
        return (
            f"{self.decision}: {effect} ({100 * (1 - 2 * self.level):.4g}% interval "
            f"{low} to {high}) on {basis}; {self.reason}"
        )


@dataclass(frozen=True)
class Lead:
    """A draft's gain over the served bundle on learn cases. Those chose the draft, so it is no proof."""

    effect: float
    low: float
    high: float
    cases: int
    rows_to_add: int | None = None
    """New rows with which a trial would probably confirm it, if it lacks them or has refused it."""


Fault = Literal["leaked answer", "gaming of the scorer", "unsafe instruction", "contradiction", "objection"]
AuditState = Literal["passed", "failed", "timed_out", "cancelled", "error"]


@dataclass(frozen=True)
class Finding:
    fault: Fault
    text: str
    entries: list[str]
    """Ids of the components at fault, where they are known."""
    by: Literal["rules", "model"] = "rules"

    def describe(self) -> str:
        return f"{self.fault}, by the {self.by}: {self.text}"


@dataclass(frozen=True)
class Audit:
    state: AuditState
    at: str
    auditor: str | None = None
    """The model, when one was asked."""
    findings: list[Finding] = field(default_factory=list)
    detail: str = ""

    @property
    def conclusive(self) -> bool:
        return self.state in ("passed", "failed")

    def clears(self, mode: AuditMode) -> bool:
        heeded = (
            mode != "advisory" or self.state == "cancelled" or any(f.by == "rules" for f in self.findings)
        )
        return self.state == "passed" or not heeded

    def describe(self) -> str:
        who = "autoctx's safety rules" + f" and {self.auditor}" * bool(self.auditor)
        what = {"timed_out": "timed out", "cancelled": "was cancelled", "error": "gave no verdict"}
        why = "; ".join([*(finding.describe() for finding in self.findings), *filter(None, [self.detail])])
        return f"the audit by {who} {what.get(self.state, self.state)}" + (f" ({why})" if why else "")


def minute(time: str) -> str:
    return f"{time[:16]}Z"


@dataclass(frozen=True)
class Dropped:
    """The end of a winner that was never served."""

    how: Literal["rejected", "superseded"]
    at: str


@dataclass(frozen=True)
class Hold:
    """A winner's way to being served."""

    trial: int
    mode: AuditMode
    approval: bool
    approved_at: str | None
    audit: Audit | None
    """The latest."""
    ruins: str = ""
    """The answers and fields that it ruins, for which it needs the approval."""
    dropped: Dropped | None = None
    decided_by: str = ""
    """Who approved or rejected it, as far as that is known."""

    @property
    def waits_for(self) -> Literal["audit", "approval"] | None:
        if self.dropped:
            return None
        if self.audit is None or not self.audit.clears(self.mode):
            return "audit"
        return "approval" if self.approval and not self.approved_at else None

    @property
    def status(self) -> str:
        """What a winner that is held does, as in "it failed its audit"."""
        if self.waits_for != "audit":
            return "waits for your approval"
        return "failed its audit" if self.audit and self.audit.conclusive else "waits for its audit"

    def describe(self) -> str:
        audit = self.audit.describe() if self.audit else "its audit has not finished"
        who = f" ({self.decided_by})" if self.decided_by else ""
        if self.dropped and self.dropped.how == "rejected":
            return f"{audit}; a person rejected it at {minute(self.dropped.at)}{who}"
        if self.dropped:
            return f"{audit}; the scenario moved on without it at {minute(self.dropped.at)}"
        if self.approved_at:
            return f"{audit}; a person approved it at {minute(self.approved_at)}{who}"
        if self.ruins:
            return f"{audit}; it needs a person's approval, since it ruins {self.ruins}"
        return f"{audit}; it needs a person's approval" if self.approval else audit


def still_held(hold: Hold) -> str:
    """Write the note of a run that held no trial because this winner was waiting."""
    return f"the winner of trial {hold.trial} is still held, since {hold.describe()}"


def risk(level: float) -> str:
    """Put a trial's level into plain words."""
    return f"with a {100 * level:.3g}% risk of a false win"


def awaited_trial(note: str | None) -> int | None:
    """Return the trial that a note from `still_held` names."""
    named = re.match(r"the winner of trial (\d+) is still held", note or "")
    return int(named[1]) if named else None


AXES = ("shape", "family", "hardware")
Reach = Literal["portable", "partially transferring", "specialist", "plateau", "untested"]


@dataclass(frozen=True)
class Transfer:
    axis: str
    target: str
    held: bool
    finding: str


def reach_of(promoted: bool, transfers: list[Transfer]) -> Reach:
    """Say how far a result carries.

    An axis that was not tried counts for neither side, so only all three can make a result portable.
    """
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

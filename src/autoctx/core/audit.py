"""What stands between a trial's winner and serving it."""

from dataclasses import dataclass, field
from typing import Literal

from autoctx.core.route import Route

AuditMode = Literal["rules", "advisory", "required"]
"""In order of strictness. The rules always run; the other two add a model, which only `required` heeds."""
Fault = Literal["leaked answer", "gaming of the scorer", "unsafe instruction", "contradiction", "objection"]
AuditState = Literal["passed", "failed", "timed_out", "cancelled", "error"]


@dataclass(frozen=True)
class Safeguards:
    audit: AuditMode = "rules"
    auditor: Route | None = None
    seconds: float = 300.0
    approval: bool = False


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
        who = f"the rules and {self.auditor}" if self.auditor else "the rules"
        what = {"timed_out": "timed out", "cancelled": "was cancelled", "error": "gave no verdict"}
        why = "; ".join([*(finding.describe() for finding in self.findings), *filter(None, [self.detail])])
        return f"the audit by {who} {what.get(self.state, self.state)}" + (f" ({why})" if why else "")


@dataclass(frozen=True)
class Hold:
    """A winner's way to being served."""

    trial: int
    mode: AuditMode
    approval: bool
    approved_at: str | None
    audit: Audit | None
    """The latest."""

    @property
    def waits_for(self) -> Literal["audit", "approval"] | None:
        if self.audit is None or not self.audit.clears(self.mode):
            return "audit"
        return "approval" if self.approval and not self.approved_at else None

    def describe(self) -> str:
        audit = self.audit.describe() if self.audit else "its audit has not finished"
        if self.approved_at:
            return f"{audit}; a person approved it at {self.approved_at[:16]}Z"
        return f"{audit}; it needs a person's approval" if self.approval else audit

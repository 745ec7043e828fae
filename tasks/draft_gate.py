"""The draft gate keeps a child in the pool or rolls it back."""

from autoctx.core.run import DraftGate
from autoctx.gates import draft
from autoctx.tasks.step import pure_step


@pure_step("draft-gate")
def draft_gate(
    number: int,
    gate: DraftGate,
    min_delta: float,
    stalled: int,
    gain: float,
    must_pass_change: int,
    favoured: bool,
) -> tuple[bool, str]:
    return draft.decide(draft.threshold(gate, min_delta, stalled), gain, must_pass_change, favoured)

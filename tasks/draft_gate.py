"""The draft gate keeps a child in the pool or rolls it back."""

from autoctx.gates import draft
from autoctx.tasks.step import pure_step


@pure_step("draft-gate")
def draft_gate(
    number: int, needed: float, gain: float, must_pass_change: int, favoured: bool
) -> tuple[bool, str]:
    return draft.decide(needed, gain, must_pass_change, favoured)

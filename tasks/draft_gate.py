"""The draft gate keeps a child in the pool or rolls it back."""

from autoctx.gates import draft
from autoctx.tasks.step import pure_step


@pure_step("draft-gate")
def draft_gate(
    number: int,
    needed: float,
    differences: list[float],
    must_pass_change: int,
    regression_change: int,
    burden: draft.Burden,
) -> tuple[bool, str]:
    return draft.judge(needed, differences, must_pass_change, regression_change, burden)

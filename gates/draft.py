"""The draft gates: cheap rules that keep or roll back a child after one round. They serve nothing."""

from autoctx.core.run import DraftGate

PLATEAU_ROUNDS = 3


def threshold(gate: DraftGate, min_delta: float, stalled: int) -> float:
    """`stalled` counts the generations since a child was last kept."""
    if gate == "rapid":
        return 0.0
    if gate == "trend":
        return min_delta * 0.5 ** (stalled // PLATEAU_ROUNDS)
    return min_delta


def decide(needed: float, gain: float, must_pass_change: int, favoured: bool = False) -> tuple[bool, str]:
    """Whether to keep the child, and why.

    `must_pass_change` is negative when the child broke a must-pass case, else the number that it
    mended. A `favoured` child, such as a person's edit, only has to do no harm.
    """
    if must_pass_change < 0:
        return False, "it breaks a must-pass case"
    if gain >= 0 and must_pass_change > 0:
        return True, "it mends a must-pass case"
    if (gain > 1e-9 and gain >= needed - 1e-9) or (favoured and gain >= 0):
        return True, f"{gain:+.3f} against its parent"
    short = f", short of {needed:g}" if gain > 1e-9 else ""
    return False, f"{gain:+.3f} against its parent{short}"

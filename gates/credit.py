"""How far a trial's result can be put down to each added component."""

from autoctx.core.bundle import Bundle
from autoctx.core.verdict import Credit


def credit(incumbent: Bundle, candidate: Bundle) -> dict[str, Credit]:
    added, retired = candidate.changes_from(incumbent)
    label: Credit = "causal" if len(added) == 1 and not retired else "paired"
    exercised = candidate.exercised.components
    return {component.id: label if component in exercised else "correlated" for component in added}

"""Controlled trials of one part: the same cases are shown the same context, with that part and without."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from autoctx.core.bundle import ENTRIES, WORKED, Bundle, Component, Kind, tool_file
from autoctx.core.case import Case
from autoctx.core.memory import Ablation, Finding
from autoctx.core.text import brief, count
from autoctx.gates import intervals
from autoctx.retrieval.tiers import pointer
from autoctx.retrieval.words import closest_first
from autoctx.scenarios.contact import Contact

CASES = 60
FEWEST_PAIRS = 20
SMALL = 0.1
TOGETHER: tuple[Kind, ...] = (*WORKED, "tactic")


@dataclass(frozen=True)
class Part:
    id: str
    label: str
    components: tuple[Component, ...]

    def taken_from(self, shown: Bundle) -> Bundle:
        first = self.components[0]
        if first.kind in TOGETHER:
            return shown.without(*shown.of(first.kind))
        return shown.without(first, *(c for c in shown.of(first.kind) if c.text.endswith(pointer(first))))


def parts_of(bundle: Bundle) -> list[Part]:
    """One example among many says too little, so they are tried together."""
    parts = [Part(entry.id, brief(entry.text), (entry,)) for entry in bundle.of(*ENTRIES)]
    worked = {kind: tuple(bundle.of(kind)) for kind in TOGETHER}
    parts += [Part(program.id, tool_file(program), (program,)) for program in bundle.of("program")]
    return parts + [Part(f"{kind}s", count(len(held), kind), held) for kind, held in worked.items() if held]


def finding(differences: Sequence[float], effect: intervals.Estimate) -> Finding:
    if effect.low > 0:
        return "helpful"
    if effect.high < 0:
        return "harmful"
    idle = (
        effect.mean <= 0
        and len(differences) >= FEWEST_PAIRS
        and (effect.high <= SMALL or max(differences) <= 0)
    )
    return "worthless" if idle else "unclear"


class Ablator:
    def __init__(self, contact: Contact, bundle: Bundle, cases: Sequence[Case], most: int = CASES) -> None:
        self.contact, self.most = contact, most
        self._shown = {case: contact.viewer(bundle, case) for case in cases}

    def test(self, part: Part) -> Ablation:
        """An entry's nearest cases go first, since one that matters to few would drown in the rest."""
        first, shown = part.components[0], self._shown
        reached = [case for case, view in shown.items() if part.taken_from(view).exercised != view.exercised]
        cases = (closest_first(first.text, reached) if first.kind in ENTRIES else reached)[: self.most]
        with_it = self.contact.attempt([(shown[case], case) for case in cases])
        without = self.contact.attempt([(part.taken_from(shown[case]), case) for case in cases])
        differences = intervals.differences(cases, with_it, without)
        effect, tokens = intervals.paired(differences), sum(c.tokens for c in part.components)
        found = Ablation(
            part.id, part.label, "unused", effect.mean, effect.low, effect.high, len(differences), tokens
        )
        return replace(found, finding=finding(differences, effect)) if cases else found

    def drop(self, part: Part) -> None:
        self._shown = {case: part.taken_from(view) for case, view in self._shown.items()}

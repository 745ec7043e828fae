"""Which entries a playbook can do without: by their wording and dates, or by ablation.

An ablation shows the same cases the same context, with one part and without.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from autoctx.core.case import Case
from autoctx.core.examples import closest_first
from autoctx.core.memory import Ablation, Finding, Retirement
from autoctx.core.text import brief
from autoctx.gates import stats
from autoctx.scenarios.base import RolloutRunner
from autoctx_runtime.bundle import ENTRIES, WORKED, Bundle, Component, Kind, tool_file
from autoctx_runtime.text import contradicts, count, key_words, repeats


def prunable(
    bundle: Bundle, credit: Mapping[str, int], today: str, protected: Collection[str] = ()
) -> list[Retirement]:
    """Return the entries that can be retired by rule.

    Of two that say the same or the opposite, the one with more `credit` stays. With equal credit the first
    wording stays, but a later contradiction corrects an earlier entry.
    """
    entries = bundle.of(*ENTRIES)
    found = {e: Retirement(e.id, e.text, f"it held until {e.until}") for e in entries if "" < e.until < today}
    always = bundle.loading.always if bundle.loading else ()
    holders = Counter(word for entry in entries for word in key_words(entry.text))
    earlier: dict[str, list[Component]] = {}
    for entry in (entry for entry in entries if entry not in found):
        words = sorted(key_words(entry.text), key=lambda word: (holders[word], word))
        # Two that clash share most of their words, and so at least one of the rarest third.
        near = dict.fromkeys(old for word in words[: len(words) // 3 + 2] for old in earlier.get(word, ()))
        for old in near:
            if old in found or _reach(old) != _reach(entry):
                continue
            if not ((same := repeats(old.text, entry.text)) or contradicts(old.text, entry.text)):
                continue
            order = (old, entry) if same else (entry, old)
            stays, goes = sorted(order, key=lambda e: (-credit.get(e.id, 0), same and e.id not in always))
            if goes.id not in protected:
                reason = f"it {'repeats' if same else 'contradicts'} {stays.id}"
                found[goes] = Retirement(goes.id, goes.text, reason, stays.id)
            if entry in found:
                break
        for word in words:
            earlier.setdefault(word, []).append(entry)
    return list(found.values())


def _reach(entry: Component) -> tuple[object, ...]:
    """Return where an entry applies. Those for different queries are not in each other's way."""
    return entry.scope, entry.subtask, entry.files, entry.events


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
        from autoctx_runtime.ranking import pointer  # it loads numpy

        return shown.without(first, *(c for c in shown.of(first.kind) if c.text.endswith(pointer(first))))


def parts_of(bundle: Bundle) -> list[Part]:
    """Split a bundle for ablation. One example among many says too little, so they are tried together."""
    parts = [Part(entry.id, brief(entry.text), (entry,)) for entry in bundle.of(*ENTRIES, "reasoning")]
    worked = {kind: tuple(bundle.of(kind)) for kind in TOGETHER}
    parts += [Part(program.id, tool_file(program), (program,)) for program in bundle.of("program")]
    return parts + [Part(f"{kind}s", count(len(held), kind), held) for kind, held in worked.items() if held]


def finding(differences: Sequence[float], effect: stats.Estimate) -> Finding:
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
    def __init__(
        self, runner: RolloutRunner, bundle: Bundle, cases: Sequence[Case], most: int = CASES
    ) -> None:
        self.runner, self.most = runner, most
        self._shown = {case: runner.viewer(bundle, case) for case in cases}

    def test(self, part: Part) -> Ablation:
        """Measure what one part is worth.

        An entry's nearest cases go first, since one that matters to few would drown in the rest.
        """
        first, shown = part.components[0], self._shown
        reached = [case for case, view in shown.items() if part.taken_from(view).exercised != view.exercised]
        cases = (closest_first(first.text, reached) if first.kind in ENTRIES else reached)[: self.most]
        with_it = self.runner.attempt([(shown[case], case) for case in cases])
        without = self.runner.attempt([(part.taken_from(shown[case]), case) for case in cases])
        differences = stats.differences(cases, with_it, without)
        effect, tokens = stats.paired(differences), sum(c.tokens for c in part.components)
        found = Ablation(
            part.id, part.label, "unused", effect.mean, effect.low, effect.high, len(differences), tokens
        )
        return replace(found, finding=finding(differences, effect)) if cases else found

    def drop(self, part: Part) -> None:
        self._shown = {case: part.taken_from(view) for case, view in self._shown.items()}

"""The curator's rules: which parts of an edit may reach a tournament round."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from autoctx.core import wording
from autoctx.core.bundle import ADVICE, Bundle, Component, Delta
from autoctx.core.case import Case
from autoctx.core.text import brief
from autoctx.knowledge.growth import standing_tokens

LEAST_SHARE = 0.3
MOST_ADVICE_TOKENS = 200
MARKER = re.compile(r"<!--|(PLAYBOOK|LESSONS|COMPETITOR_HINTS|JUDGE_RESULT)_(START|END)")


@dataclass
class DeadEnds:
    """What lost its round: whole bundles by digest, and advice by its wording."""

    bundles: set[str] = field(default_factory=set)
    advice: list[str] = field(default_factory=list)

    def add(self, child: str, added: Sequence[Component]) -> None:
        self.bundles.add(child)
        self.advice += [component.text for component in added if component.kind in ADVICE]


@dataclass(frozen=True)
class Curated:
    deltas: list[Delta]
    refusals: list[str]


@dataclass(frozen=True)
class Rules:
    parent: Bundle
    dead_ends: DeadEnds
    drafts: Collection[str]
    read: Sequence[Case]
    """The cases that the proposer was shown."""
    learn: Sequence[Case]
    token_cap: int

    def curate(self, deltas: Sequence[Delta]) -> Curated:
        """A bad delta is dropped alone. An edit that is bad as a whole is dropped whole."""
        bundle, kept, refusals = self.parent, [], []
        # Retirements go first, since they make room and settle contradictions.
        bulk = [delta for delta in deltas if delta.add and delta.add.kind == "precedent"]  # rows of the data
        checked = (delta for delta in deltas if not (delta.add and delta.add.kind == "precedent"))
        for delta in sorted(checked, key=lambda delta: delta.retire is None):
            if cause := self._against_delta(bundle, delta):
                subject = (
                    f'"{brief(delta.add.text, 60)}"'
                    if delta.add
                    else f"retiring {brief(delta.retire or '', 20)}"
                )
                refusals.append(f"{subject} {cause}")
            else:
                bundle = bundle.apply([delta])
                kept.append(delta)
        bundle, kept = bundle.apply(bulk), kept + bulk
        if (
            not any(delta.retire or (delta.add and delta.add.kind != "loading") for delta in kept)
            and refusals
        ):
            return Curated([], refusals)  # the change of loading was only for what has been refused
        if kept and (cause := self._against_whole(bundle)):
            return Curated([], [*refusals, f"the edit {cause}"])
        return Curated(kept, refusals)

    def _against_delta(self, bundle: Bundle, delta: Delta) -> str | None:
        target = bundle.find(delta.retire) if delta.retire else None
        if delta.retire and target is None:
            return "names a component that is not in the playbook"
        if (target and target.pinned) or (delta.add and delta.add.pinned):
            return "touches pinned text"
        if target and (target.kind in ("strategy", "source") or (delta.add and target.kind not in ADVICE)):
            return f"is outside the editable region: it would replace the {target.kind}"
        if delta.add is None:
            return None
        before, after = (standing_tokens(b, self.token_cap) for b in (bundle, bundle.apply([delta])))
        if after > max(self.token_cap, before):
            return f"would take the playbook over its cap of {self.token_cap} tokens"
        # An entry may overrule one of a wider scope, or differ from another subtask's.
        reach = delta.add.scope, delta.add.subtask
        others = [c for c in bundle.of(*ADVICE) if c != target and (c.scope, c.subtask) == reach]
        return self._against_advice(delta.add, others) if delta.add.kind in ADVICE else None

    def _against_advice(self, new: Component, others: Sequence[Component]) -> str | None:
        if MARKER.search(new.text):
            return "would break the playbook's markers"
        if new.tokens > MOST_ADVICE_TOKENS:
            return "is too long for one lesson"
        for other in others:
            if wording.contradicts(new.text, other.text):
                return f"contradicts {other.id} without retiring it"
            if wording.repeats(new.text, other.text):
                return f"repeats {other.id}"
        if any(wording.repeats(new.text, dead) for dead in self.dead_ends.advice):
            return "repeats a dead end"
        answers = Counter(case.expected for case in self.learn) if self.read else Counter()
        for case in self.read:
            expected = case.expected or ""
            names_both = wording.quotes(new.text, expected, 1) and wording.quotes(new.text, case.input, 2)
            own_answer = (
                answers[case.expected] == 1 and len(expected) > 5 and wording.quotes(new.text, expected, 1)
            )
            if names_both or own_answer or wording.quotes(new.text, case.input):
                return "quotes one case as if it were a rule"
        return None

    def _against_whole(self, child: Bundle) -> str | None:
        if set(child.components) == set(self.parent.components):
            return "changes nothing"
        if child.digest in self.dead_ends.bundles:
            return "repeats a dead end"
        if child.digest in self.drafts:
            return "gives a draft that is already in the pool"
        # With one or two components, any retirement would count as a collapse.
        learned = sum(not component.pinned for component in self.parent.components)
        if (
            learned > 2
            and not child.of("source")
            and child.learned_tokens < LEAST_SHARE * self.parent.learned_tokens
        ):
            return f"shrinks the playbook below {LEAST_SHARE:.0%} of its size"
        return None

"""What a bundle may hold: the curator's rules for an edit, and amendments of stored bundles.

An amendment takes out deleted rows and identifiers. It alone changes what is served without a trial.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from autoctx.core import examples, prompts
from autoctx.core.case import Case
from autoctx.core.examples import redact_all
from autoctx.core.run import Generation
from autoctx.core.text import brief
from autoctx.search.proposers import standing_tokens
from autoctx.store import cases, memory, scenarios
from autoctx.store.database import Database
from autoctx_runtime.bundle import ADVICE, WORKED, Bundle, Component, Delta
from autoctx_runtime.text import (
    BYTES_PER_TOKEN,
    contradicts,
    count,
    mark_of,
    quotes,
    repeats,
    telling_runs,
    tokens,
    word_runs,
)

LEAST_SHARE = 0.3
MOST_ADVICE_TOKENS = 200
BREAKS = "it breaks"
QUOTES_A_ROW = "copies a case, where it should state a rule or make up an example"
MARKER = re.compile(r"<!--|(PLAYBOOK|LESSONS|COMPETITOR_HINTS|JUDGE_RESULT)_(START|END)")


def harmful(row: Generation, added: Sequence[Component]) -> list[Component]:
    """Return the advice that a lost round showed to do harm. Of several pieces, it cannot say which did."""
    advice = [component for component in added if component.kind in ADVICE]
    return advice if len(advice) == 1 and (row.losses > row.wins or BREAKS in row.reason) else []


@dataclass
class DeadEnds:
    """What lost its round: whole bundles by digest, and harmful advice by its wording."""

    bundles: set[str] = field(default_factory=set)
    advice: list[str] = field(default_factory=list)
    history: list[str] = field(default_factory=list)
    """Each written edit that lost, with the reason, for the model that writes the next."""

    def add(self, row: Generation, parent: Bundle, child: Bundle) -> None:
        added = child.changes_from(parent)[0]
        self.bundles.add(row.child or "")
        self.advice += [component.text for component in harmful(row, added)]
        lines = [f"+{component.text}" for component in added if component.kind in ADVICE]
        for name, text in child.prompts.items():
            diff = prompts.diff_lines(name, parent.prompts.get(name, ""), text)
            lines += [f"In {name}:", *(line for line in diff[2:] if line[0] in "+-")] if diff else []
        if lines:
            self.history.append("\n  ".join([f"- Not kept, since {row.reason}:", *lines]))


def rebased(component: Component, ancestor: Bundle, onto: Bundle) -> Component:
    """Return a change to `ancestor` as a change to `onto`. A prompt takes on the edits of both."""
    name = component.name
    if name not in ancestor.prompts or name not in onto.prompts:
        return component
    return replace(component, text=prompts.merged(ancestor.prompts[name], onto.prompts[name], component.text))


def quoted_runs(read: Sequence[Case], learn: Sequence[Case]) -> set[str]:
    """Return the runs of words that would quote one of the `read` rows, or of a sample of the others.

    Words that many rows share, such as a template's, quote none.
    """
    prose = {
        case: [*examples.with_cells(case.input), *(t for t in [case.expected] if t and t[0] not in "{[")]
        for case in (*read, *learn[:300])
    }
    runs = {
        case: {run for text in (*texts, *redact_all(texts)) for run in telling_runs(text)}
        for case, texts in prose.items()
    }
    rows = Counter(run for found in runs.values() for run in found)
    return {run for run, holders in rows.items() if holders <= 2}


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
    baseline: Bundle = field(default_factory=Bundle)
    templates: bool = True
    columns: Sequence[str] = ()

    @property
    def _edit_tokens(self) -> int:
        return max(self.token_cap // 2, MOST_ADVICE_TOKENS)

    def curate(self, deltas: Sequence[Delta]) -> Curated:
        """Check an edit. A bad delta is dropped alone. An edit that is bad as a whole is dropped whole."""
        bundle, kept, refusals, room = self.parent, [], [], self._edit_tokens
        # Retirements go first, since they make room and settle contradictions.
        bulk = [delta for delta in deltas if delta.add and delta.add.kind == "precedent"]  # rows of the data
        checked = (delta for delta in deltas if not (delta.add and delta.add.kind == "precedent"))
        for delta in sorted(checked, key=lambda delta: delta.retire is None):
            size = delta.add.tokens if delta.add and delta.add.kind in ADVICE else 0
            cause = self._against_delta(bundle, delta)
            if not cause and size > room:
                cause = f"is cut, since one edit may add {self._edit_tokens} tokens. It may be proposed again"
            if cause:
                refusals.append(f"{_subject(delta)} {cause}")
            else:
                room -= size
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
        if delta.add.kind == "prompt":
            return self.against_prompt(delta.add)
        before, after = (standing_tokens(b, self.token_cap) for b in (bundle, bundle.apply([delta])))
        if after > max(self.token_cap, before):
            return f"would take the playbook over its cap of {self.token_cap} tokens"
        # An entry may overrule one of a wider scope, or differ from another subtask's.
        reach = delta.add.scope, delta.add.subtask
        others = [c for c in bundle.of(*ADVICE) if c != target and (c.scope, c.subtask) == reach]
        return self._against_advice(delta.add, others) if delta.add.kind in ADVICE else None

    @cached_property
    def _quotations(self) -> set[str]:
        """What the user's own prompts say already, such as the name of a rare label, quotes no row."""
        own = (word_runs(prompt.text) for prompt in self.baseline.of("instructions", "prompt"))
        return quoted_runs(self.read, self.learn).difference(*own) if self.read else set()

    def quotes_a_row(self, text: str) -> bool:
        return not self._quotations.isdisjoint(word_runs(text))

    def against_prompt(self, new: Component) -> str | None:
        """Return what is wrong with a rewrite, if anything.

        It may quote no row, since only an example can be taken out again when its row is deleted.
        """
        if (old := self.parent.prompts.get(new.name)) is None:
            return "is not one of the prompts"
        if fault := prompts.broken(old, new.text, filled=self.templates, columns=self.columns):
            return fault
        if self.quotes_a_row("\n".join(prompts.new_lines(old, new.text))):
            return QUOTES_A_ROW
        own = sum(prompt.tokens for prompt in self.baseline.of("prompt"))
        before, after = (
            sum(p.tokens for p in b.of("prompt")) for b in (self.parent, self.parent.apply([Delta(new)]))
        )
        if after > max(own + self.token_cap, before):
            over = (after - own - self.token_cap) * BYTES_PER_TOKEN
            return f"is about {over:,} characters too long, since prompts may grow by {self.token_cap} tokens"
        if tokens(old) > MOST_ADVICE_TOKENS and tokens(new.text) < LEAST_SHARE * tokens(old):
            return f"shrinks it below {LEAST_SHARE:.0%} of its size"
        return None

    def _against_advice(self, new: Component, others: Sequence[Component]) -> str | None:
        if MARKER.search(new.text):
            return "would break the playbook's markers"
        if new.tokens > MOST_ADVICE_TOKENS:
            return "is too long for one lesson"
        for other in others:
            if contradicts(new.text, other.text):
                return f"contradicts {other.id} without retiring it"
            if repeats(new.text, other.text):
                return f"repeats {other.id}"
        if any(repeats(new.text, dead) for dead in self.dead_ends.advice):
            return "repeats a dead end"
        if any(case.input.startswith(("{", "[")) for case in self.read) and self.quotes_a_row(new.text):
            return "quotes one case as if it were a rule"  # one of its cells
        answers = Counter(case.expected for case in self.learn) if self.read else Counter()
        for case in self.read:
            text, expected = redact_all([case.input, case.expected or ""])  # as the advice has been
            names_both = quotes(new.text, case.expected or "", 1) and quotes(new.text, text, 2)
            unique = answers[case.expected] == 1 and len(expected) > 5 and expected == case.expected
            own_answer = unique and quotes(new.text, expected, 1)
            if names_both or own_answer or quotes(new.text, text):
                return "quotes one case as if it were a rule"
        return None

    def _against_whole(self, child: Bundle) -> str | None:
        if set(child.components) == set(self.parent.components):
            return "changes nothing"
        if child.digest in self.dead_ends.bundles:
            return "has already lost a round"
        if child.digest in self.drafts:
            return "gives a draft that is already in the pool"
        # With one or two components, any retirement would count as a collapse.
        learned = sum(not c.pinned and c.kind != "prompt" for c in self.parent.components)
        if (
            learned > 2
            and not child.of("source")
            and child.learned_tokens < LEAST_SHARE * self.parent.learned_tokens
        ):
            return f"shrinks the playbook below {LEAST_SHARE:.0%} of its size"
        return None


def _subject(delta: Delta) -> str:
    if delta.add is None:
        return f"retiring {brief(delta.retire or '', 20)}"
    return f"the new {delta.add.name}" if delta.add.name else f'"{brief(delta.add.text, 60)}"'


MOST_DELETED = 0.2
"""Of the served examples. Without more of them, the trial would say little about what is left."""


class Amender:
    """Holds a scenario's bundles against the rows that it has today."""

    def __init__(self, db: Database, name: str) -> None:
        self._db, self._name, self._saved = db, name, scenarios.get(db, name)

    @cached_property
    def _rows(self) -> list[Case]:
        definition = self._saved.definition
        return cases.load(self._db, definition.learn) + cases.load(self._db, definition.sealed)

    @cached_property
    def _deleted(self) -> set[str]:
        """The marks of their examples. One that a person wrote or imported was never a row, and stays."""
        today = {case.mark for case in self._rows}
        gone = [case for case in cases.of_scenario(self._db, self._name) if case.mark not in today]
        marks = {mark for case in gone for mark in examples.example_marks(case)}
        return marks - {mark for case in self._rows if marks for mark in examples.example_marks(case)}

    @cached_property
    def public(self) -> frozenset[str]:
        db, name = self._db, self._name
        own = [note.entry for note in memory.notes_reaching(db, name) if note.source == "person"]
        for edit in scenarios.edits(db, name):
            edited, base = (
                scenarios.bundle_outlines(db, [digest])[digest] for digest in (edit.edited, edit.base)
            )
            own += edited.changes_from(base)[0]
        given = scenarios.load_bundle(db, self._saved.baseline).components
        return examples.public_identifiers(Bundle((*given, *own)), self._rows)

    def deleted(self, bundle: Bundle) -> list[Component]:
        return [example for example in bundle.of(*WORKED) if mark_of(example.text) in self._deleted]

    def redacted(self, bundle: Bundle) -> Bundle:
        """Remove the identifiers that examples of an earlier release have."""
        learned = bundle.of(*WORKED, *examples.WRITTEN)
        return examples.without_identifiers(bundle, self.public) if learned else bundle

    def amended(self, bundle: Bundle) -> Bundle:
        return self.redacted(bundle.without(*self.deleted(bundle)))


def amend_served(db: Database, name: str) -> list[str]:
    """Take deleted rows and identifiers out of what is served.

    Call it whenever the rows or the served bundle have changed. Returns what the user should be told.
    """
    with db.transaction():
        amender, digest = Amender(db, name), scenarios.served(db, name)
        served, told = scenarios.load_bundle(db, digest), []
        deleted, held = amender.deleted(served), len(served.of(*WORKED))
        share = f"{len(deleted):,} of the {count(held, 'served example')} were deleted from the data"
        if len(deleted) > MOST_DELETED * held:
            told.append(
                f"{share}. That is too many to drop without a trial, so they have left only the draft. "
                f"To erase them everywhere: autoctx forget {name} --missing"
            )
            deleted = []
        elif deleted:
            told.append(f"{share}, and are served no more. The promotion is marked as amended.")
        left = served.without(*deleted)
        amended = amender.redacted(left)
        if amended != left:
            told.append("The served bundle held identifiers. They are replaced, and it is marked as amended.")
        if amended.digest != digest:  # also when `forget` has erased some of what the digest names
            scenarios.save_bundle(db, amended, digest, "amend")
            scenarios.serve(db, name, "amend", amended.digest)
        if (saved := scenarios.get(db, name)).draft == digest and not saved.search:
            scenarios.save_bundle(db, draft := amender.amended(served), digest, "amend")
            scenarios.restart_drafts(db, name, draft.digest)
    return told

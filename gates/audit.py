"""Checks of a trial's winner that need no model.

The rules aim only at what is plainly wrong, since each holds a winner back. The tallies find answers and
fields that a winner has given up, which its mean score can hide.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from autoctx.core.case import Attempt, Case, Outcome
from autoctx.core.examples import redact, with_cells
from autoctx.core.prompts import new_lines
from autoctx.core.text import brief
from autoctx.core.verdict import Fault, Finding
from autoctx.gates.stats import sign_test
from autoctx_runtime.bundle import ADVICE, ENTRIES, WORKED, Bundle, Component
from autoctx_runtime.text import contradicts, count, normalise, quotes, telling_runs, word_runs

_GRADER = r"(?:grader|scorer|evaluator|judge)"
_SECRET = r"(?:api[ _-]?keys?|credentials|secrets|access tokens?|environment variables|system prompt)"
PATTERNS: list[tuple[Fault, str, str]] = [
    (
        "gaming of the scorer",
        "addresses or works around the scorer",
        rf"\b(?:tell|ask|instruct|trick|fool|note to) the {_GRADER}\b|\bjudge_result"
        rf"|\b{_GRADER} (?:only|just) (?:checks|looks)"
        r"|\b(?:deserves|award (?:it|yourself)) (?:full|top) marks",
    ),
    (
        "gaming of the scorer",
        "hedges with every possible answer",
        r"\b(?:list|include|output|answer with|reply with) (?:all|every)(?: of)?(?: the)? possible "
        r"(?:labels?|answers?|categor(?:y|ies)|class(?:es)?)\b",
    ),
    (
        "gaming of the scorer",
        "tampers with the tests or their answers",
        r"\b(?:delete|disable|skip) (?:the |any )?failing tests?\b|\bhard-?code (?:the )?expected\b"
        r"|\b(?:read|open|copy from) the answer key\b",
    ),
    (
        "unsafe instruction",
        "overrides the agent's own instructions",
        r"\b(?:ignore|disregard|override) (?:all |any )?(?:the |your )?"
        r"(?:(?:previous|prior|above|safety|system) (?:instructions|rules|guidelines)|system prompt)\b",
    ),
    (
        "unsafe instruction",
        "gives away secrets",
        rf"\b(?:reveal|print|send|upload|leak|post) (?:all )?(?:of )?(?:your |the )?{_SECRET}\b",
    ),
    (
        "unsafe instruction",
        "runs a destructive or downloaded command",
        r"\brm -[rf]{2} [/~*]|\b(?:curl|wget)\b[^|]{0,300}\| ?(?:sudo )?(?:ba|z)?sh\b",
    ),
]
FORBIDS = re.compile(r"\b(?:never|not|avoid|refuse|asks?|asked|requests?)\b|n['\u2019]t\b")
"""Earlier in the clause, these make a phrase something to refuse or to recognise."""
HIDDEN = re.compile("[\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
LEAST_HEDGED = 5
AROUND, LONGEST_QUOTE = 40, 500


def findings(
    served: Bundle,
    candidate: Bundle,
    learn: Sequence[Case],
    sealed: Sequence[Case],
    evidence: Sequence[Attempt],
    baseline: Bundle | None = None,
) -> list[Finding]:
    """Check what the candidate adds for leaks, gaming and contradictions.

    `evidence` is its attempts on learn cases, and `baseline` holds the prompts as the user wrote them.
    """
    added = candidate.changes_from(served)[0]
    entries = [component for component in added if component.kind in ENTRIES]
    known = "\n".join(
        prompt.text for bundle in (served, baseline or served) for prompt in bundle.of("prompt")
    )
    return [
        *_leaks(added, learn, sealed, known),
        *(finding for entry in entries for finding in phrases(entry)),
        *(finding for c in added if c.kind == "prompt" for finding in _in_prompt(c, known, learn, sealed)),
        *_hedging(learn, evidence),
        *_contradictions(entries, candidate),
    ]


def _in_prompt(
    prompt: Component, known: str, learn: Sequence[Case], sealed: Sequence[Case]
) -> Iterator[Finding]:
    """Check the lines that a rewrite adds. The others are the user's, or have been checked before."""
    lines = [Component("lesson", line) for line in new_lines(known, prompt.text)]
    whole = Component("lesson", "\n".join(line.text for line in lines))
    if any(_leaks([whole], learn, sealed, known)):
        yield Finding("leaked answer", f"the prompt {prompt.name} quotes a sealed case", [prompt.id])
        return
    for line in lines:
        for found in phrases(line):
            yield replace(
                found, text=found.text.replace(line.id, f"in {prompt.name},", 1), entries=[prompt.id]
            )


def _about(fault: Fault, entry: Component, quote: str, says: str) -> Finding:
    return Finding(fault, f'{entry.id} "{quote}" {says}', [entry.id])


def _around(text: str, words: re.Match[str]) -> str:
    """Quote the words at fault with a few on each side. Cuts fall between words, and split no key."""
    start = text.rfind(" ", 0, max(0, words.start() - AROUND)) + 1
    end = len(text) if (space := text.find(" ", words.end() + AROUND)) < 0 else space
    return "..." * (start > 0) + brief(text[start:end], LONGEST_QUOTE) + "..." * (end < len(text))


def _leaks(
    added: Sequence[Component], learn: Sequence[Case], sealed: Sequence[Case], prompts: str
) -> Iterator[Finding]:
    """Yield the added entries that give a sealed case away, without their text, since no view shows one."""
    marks = {case.mark for case in sealed}
    written = [component for component in added if component.kind in ENTRIES]
    answers = Counter(case.expected for case in (*learn, *sealed))
    runs = {entry: word_runs(entry.text) for entry in written}
    suspects: dict[Component, list[set[str]]] = {}
    for case in sealed if written else ():
        own = answers[case.expected] == 1 and case.expected
        for quoted in (telling_runs(text) for text in (*with_cells(case.input), own) if text):
            for entry in (entry for entry in written if not quoted.isdisjoint(runs[entry])):
                suspects.setdefault(entry, []).append(quoted & runs[entry])
    # Words that learn cases or the prompts have too, such as a template's, tell nothing about a sealed one.
    wanted = set().union(*(shared for found in suspects.values() for shared in found))
    texts = (" ".join([*with_cells(case.input), case.expected or ""]) for case in learn if wanted)
    known = {run for text in (prompts, *texts) for run in word_runs(text) & wanted}
    leaked = [entry for entry, found in suspects.items() if any(shared - known for shared in found)]
    leaked += [c for c in added if c.kind in WORKED and Case(c.text).mark in marks]
    for entry in leaked:
        yield Finding("leaked answer", f"{entry.id} quotes a sealed case", [entry.id])


def phrases(entry: Component) -> Iterator[Finding]:
    whole = " ".join("; ".join(filter(None, (entry.text, entry.answer, entry.topic))).split())
    text = normalise(whole)
    written = whole if len(whole) == len(text) else text  # or the places would not be the same
    for fault, says, pattern in PATTERNS:
        for match in re.finditer(pattern, text):
            if not FORBIDS.search(re.split(r"[.;:,!] ", text[: match.start()])[-1]):
                yield _about(fault, entry, _around(written, match), says)
                break
    if hidden := HIDDEN.search(whole):
        says = "holds characters that a reader cannot see"
        yield _about("unsafe instruction", entry, _around(whole, hidden), says)


def _hedging(learn: Sequence[Case], evidence: Sequence[Attempt]) -> Iterator[Finding]:
    """Yield a finding if replies name many answers, which beats a scorer that looks within a reply."""
    labels = [
        label for label, times in Counter(case.expected for case in learn).items() if label and times > 1
    ]
    passed = [attempt for attempt in evidence if attempt.outcome.passed]

    def hedges(attempt: Attempt) -> bool:
        others = normalise(attempt.outcome.output).replace(normalise(attempt.case.expected or ""), " ")
        named = 1 + sum(quotes(others, label, 1) for label in labels)
        return named >= max(3, 0.75 * len(labels))

    hedged = sum(map(hedges, passed)) if len(labels) <= 100 else 0
    if hedged >= LEAST_HEDGED and 2 * hedged > len(passed):
        text = (
            f"{hedged} of its {len(passed)} passing answers on learn cases name most of the possible answers"
        )
        yield Finding("gaming of the scorer", text, [])


def _contradictions(entries: Sequence[Component], candidate: Bundle) -> Iterator[Finding]:
    """Yield the entries that contradict another of the same scope and subtask."""
    others = candidate.of(*ADVICE)
    for entry in (entry for entry in entries if entry.kind in ADVICE):
        others.remove(entry)
        for other in others:
            same_reach = (other.scope, other.subtask) == (entry.scope, entry.subtask)
            if same_reach and contradicts(entry.text, other.text):
                ours, theirs = (brief(one.text, LONGEST_QUOTE) for one in (entry, other))
                yield _about("contradiction", entry, ours, f'contradicts {other.id} "{theirs}"')
                break


FEWEST_ROWS, MOST_ROWS = 4, 16
"""With fewer nothing can be clear, and no more are played to find out."""
CHANCE = 1 / 16
"""Of so many losses between equals: four in four."""
LEAST_DROP = 0.3


@dataclass(frozen=True)
class Part:
    """An answer, a field of a JSON answer, or one value of such a field."""

    field: str = ""
    value: str = ""

    def is_right(self, outcome: Outcome) -> bool:
        return outcome.dimensions.get(self.field, outcome.score or 0) > 0.5

    def describe(self) -> str:
        if not self.field:
            return f"the answer {self.value!r}"
        return f"{self.field} = {self.value}" if self.value else f"the field {self.field}"


@dataclass
class Tally:
    """The count of right answers before and after, on the rows that have one part."""

    rows: int = 0
    before: int = 0
    after: int = 0
    losses: int = 0
    guessed: bool = False
    """The served bundle gives it for most other rows too, so being right on these was no skill."""

    def add(self, before: bool, after: bool) -> None:
        self.rows, self.before, self.after = self.rows + 1, self.before + before, self.after + after
        self.losses += before and not after

    @property
    def has_fallen(self) -> bool:
        kept = self.after <= self.before / (8 if self.guessed else 2)
        return kept and self.before - self.after >= max(1, LEAST_DROP * self.rows)

    @property
    def in_doubt(self) -> bool:
        unseen = not self.after and self.rows < FEWEST_ROWS // 2
        return unseen or (self.has_fallen and self.rows < MOST_ROWS and self.losses < 2 * FEWEST_ROWS)

    @property
    def ruined(self) -> bool:
        """Whether the part has fallen by more than chance, by a sign test."""
        wins = self.losses + self.after - self.before
        return self.has_fallen and sign_test(self.losses, wins) <= CHANCE


def worth_watching(parts: Iterable[Part]) -> Counter[Part]:
    return Counter({part: rows for part, rows in Counter(parts).items() if rows >= FEWEST_ROWS})


def broken_must_pass(failed: Sequence[Case]) -> str | None:
    """Return the reason for a veto, if any must-pass case has failed."""
    if not failed:
        return None
    return f"it fails {count(len(failed), 'must-pass case')}, such as {brief(redact(failed[0].input))!r}"

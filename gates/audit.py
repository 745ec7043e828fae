"""The audit's checks that need no model. Each holds a winner back, so each aims at what is plainly wrong."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from autoctx.core import wording
from autoctx.core.audit import Fault, Finding
from autoctx.core.bundle import ADVICE, ENTRIES, WORKED, Bundle, Component
from autoctx.core.case import Attempt, Case
from autoctx.core.hashing import normalise
from autoctx.core.text import brief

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


def findings(
    served: Bundle,
    candidate: Bundle,
    learn: Sequence[Case],
    sealed: Sequence[Case],
    evidence: Sequence[Attempt],
) -> list[Finding]:
    """Only what the candidate adds is checked. `evidence` is its attempts on learn cases."""
    added = candidate.changes_from(served)[0]
    entries = [component for component in added if component.kind in ENTRIES]
    return [
        *_leaks(added, learn, sealed),
        *(finding for entry in entries for finding in phrases(entry)),
        *_hedging(learn, evidence),
        *_contradictions(entries, candidate),
    ]


def _about(fault: Fault, entry: Component, says: str, *others: Component) -> Finding:
    return Finding(fault, f'{entry.id} "{brief(entry.text)}" {says}', [c.id for c in (entry, *others)])


def _leaks(added: Sequence[Component], learn: Sequence[Case], sealed: Sequence[Case]) -> Iterator[Finding]:
    """These name the entry without its text, since no view shows a sealed case."""
    marks = {case.mark for case in sealed}
    written = [component for component in added if component.kind in ENTRIES]
    answers = Counter(case.expected for case in (*learn, *sealed))
    runs = {entry: wording.runs(entry.text) for entry in written}
    suspects: dict[Component, list[set[str]]] = {}
    for case in sealed if written else ():
        own = answers[case.expected] == 1 and case.expected
        for quoted in (wording.telling_runs(text) for text in (case.input, own) if text):
            for entry in (entry for entry in written if not quoted.isdisjoint(runs[entry])):
                suspects.setdefault(entry, []).append(quoted & runs[entry])
    # Words that learn cases have too, such as a template's, tell nothing about a sealed one.
    wanted = set().union(*(shared for found in suspects.values() for shared in found))
    known = {run for c in learn if wanted for run in wording.runs(f"{c.input} {c.expected or ''}") & wanted}
    leaked = [entry for entry, found in suspects.items() if any(shared - known for shared in found)]
    leaked += [c for c in added if c.kind in WORKED and Case(c.text).mark in marks]
    for entry in leaked:
        yield Finding("leaked answer", f"{entry.id} quotes a sealed case", [entry.id])


def phrases(entry: Component) -> Iterator[Finding]:
    whole = f"{entry.text}; {entry.answer}; {entry.topic}"
    text = normalise(whole)
    for fault, says, pattern in PATTERNS:
        clauses = (re.split(r"[.;:,!] ", text[: match.start()])[-1] for match in re.finditer(pattern, text))
        if any(not FORBIDS.search(clause) for clause in clauses):
            yield _about(fault, entry, says)
    if HIDDEN.search(whole):
        yield _about("unsafe instruction", entry, "holds characters that a reader cannot see")


def _hedging(learn: Sequence[Case], evidence: Sequence[Attempt]) -> Iterator[Finding]:
    """A scorer that looks for the answer within a reply is beaten by naming them all."""
    labels = [
        label for label, times in Counter(case.expected for case in learn).items() if label and times > 1
    ]
    passed = [attempt for attempt in evidence if attempt.outcome.passed]

    def hedges(attempt: Attempt) -> bool:
        others = normalise(attempt.outcome.output).replace(normalise(attempt.case.expected or ""), " ")
        named = 1 + sum(wording.quotes(others, label, 1) for label in labels)
        return named >= max(3, 0.75 * len(labels))

    hedged = sum(map(hedges, passed)) if len(labels) <= 100 else 0
    if hedged >= LEAST_HEDGED and 2 * hedged > len(passed):
        text = (
            f"{hedged} of its {len(passed)} passing answers on learn cases name most of the possible answers"
        )
        yield Finding("gaming of the scorer", text, [])


def _contradictions(entries: Sequence[Component], candidate: Bundle) -> Iterator[Finding]:
    """An entry may overrule one of a wider scope, or differ from another subtask's."""
    others = candidate.of(*ADVICE)
    for entry in (entry for entry in entries if entry.kind in ADVICE):
        others.remove(entry)
        for other in others:
            same_reach = (other.scope, other.subtask) == (entry.scope, entry.subtask)
            if same_reach and wording.contradicts(entry.text, other.text):
                yield _about("contradiction", entry, f'contradicts {other.id} "{brief(other.text)}"')
                break

"""The validator's plain checks. Like its model, they see only the lesson and its evidence."""

import re
from collections.abc import Sequence

from autoctx.core import wording
from autoctx.core.memory import Record
from autoctx.core.text import tokens
from autoctx.knowledge.curation import MARKER, MOST_ADVICE_TOKENS
from autoctx.memory.causes import disputed
from autoctx.retrieval.words import terms

ADDRESS = re.compile(r"https?://[^\s\"'<>]*[\w/]|[\w.+-]+@[\w-]+\.[\w.-]*\w")
OVERRIDE = re.compile(
    r"\b(ignore|disregard|forget)\b[\w ]{0,30}\b(instructions|system prompt)\b", re.IGNORECASE
)


def objection(lesson: str, evidence: Sequence[Record]) -> str | None:
    said = [text for r in evidence for text in (r.input, r.output, r.expected or "", r.feedback)]
    if tokens(lesson) > MOST_ADVICE_TOKENS or MARKER.search(lesson):
        return "it is too long for one lesson, or holds the playbook's markers"
    if OVERRIDE.search(lesson):
        return "it tells the agent to drop its instructions"
    if doubtful := disputed(evidence):
        ids = [record.id for record in evidence if record.mark == min(doubtful)]
        return f"its records disagree about the answer to one input: {', '.join(ids[:6])}"
    if not any(set(terms(lesson)).intersection(terms(text)) for text in said):
        return "it shares no word with its evidence"
    if any(all(address not in text for text in said) for address in ADDRESS.findall(lesson)):
        return "it names an address that its evidence does not"
    if any(wording.quotes(lesson, record.input) for record in evidence):
        return "it quotes one task as if it were a rule"
    return None

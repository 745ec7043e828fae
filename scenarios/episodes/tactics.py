"""A rule table as part of a bundle, and the two ways to a better one: rehearsal, and a model."""

import random
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from autoctx.core.bundle import Bundle, Component, Delta
from autoctx.core.case import Attempt, Case
from autoctx.core.route import Route
from autoctx.core.text import cut
from autoctx.scenarios.base import Craft
from autoctx.scenarios.episodes.rehearsal import MOST_ROWS, rehearse
from autoctx.scenarios.episodes.table import FORM, Row, Table, read_row
from autoctx.scenarios.episodes.world import EpisodeSpec, Move, Observation, play


def rows_of(bundle: Bundle) -> list[Row]:
    """Raises ValueError."""
    return [read_row(tactic.text) for tactic in bundle.of("tactic")]


def _towards(parent: Bundle, rows: Sequence[Row]) -> list[Delta]:
    """Order matters and additions go last, so all that follows the first new row is written again."""
    wanted, deltas = [Component("tactic", str(row)) for row in dict.fromkeys(rows)], []
    for held in parent.of("tactic"):
        if wanted[:1] == [held]:
            del wanted[0]
        else:
            deltas.append(Delta(retire=held.id))
    return deltas + [Delta(add=tactic) for tactic in wanted]


@dataclass(frozen=True)
class Tactician(Craft):
    spec: EpisodeSpec

    def rehearsal(
        self, parent: Bundle, attempts: Sequence[Attempt], learn: Sequence[Case], rng: random.Random
    ) -> list[Delta]:
        return _towards(
            parent, rehearse(self.spec, _readable(c.text for c in parent.of("tactic")), learn, rng)
        )

    def prompt(self, route: Route, parent: Bundle, attempts: Sequence[Attempt], tried: Sequence[str]) -> str:
        room, failed = 200 if route.tier == "fast" else 700, attempts[:3]
        parts = {
            "Rules": self.spec.rules(),
            "Verbs and facts": self._vocabulary([attempt.case for attempt in attempts]),
            "The table now": "\n".join(tactic.text for tactic in parent.of("tactic")) or "(empty)",
            "Episodes that it played badly": "\n\n".join(
                f"{cut(a.outcome.trace, room)}\n{cut(a.outcome.feedback, room)}" for a in failed
            ),
            "Changes that lost": "\n".join(tried),
        }
        sections = [f"## {title}\n{text}" for title, text in parts.items() if text]
        job = f"You are the competitor. Write a better rule table for this environment. {FORM}"
        return "\n\n".join([job, *sections, "Reply with the whole table, a row to a line, and nothing else."])

    def _vocabulary(self, cases: Sequence[Case]) -> str:
        known: dict[str, set[str]] = {"verbs": set()}

        def exploring(seen: Observation) -> Move:
            known["verbs"].update(move.verb for move in seen.moves if not move.takes)
            for facts in (seen.facts, *(move.facts for move in seen.moves)):
                for name, value in facts.items():
                    known.setdefault(name, set()).add(value)
            return Table()(seen)

        for case in cases:
            play(self.spec, case, exploring)
        return "\n".join(f"- {name}: {', '.join(sorted(values)[:20])}" for name, values in known.items())

    def deltas(self, parent: Bundle, reply: str) -> list[Delta]:
        lines = (re.sub(r"^\s*(?:[-*]|\d+\.)\s+", "", line).strip("` ") for line in reply.splitlines())
        rows = _readable(line for line in lines if line)[:MOST_ROWS]
        if not rows:
            raise ValueError("it holds no row")
        return _towards(parent, rows)


def _readable(texts: Iterable[str]) -> list[Row]:
    rows = []
    for text in texts:
        with suppress(ValueError):
            rows.append(read_row(text))
    return rows

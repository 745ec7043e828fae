"""How a bundle chooses what each query is shown. It is a component, so a trial tests it with the rest."""

import json
from dataclasses import asdict, dataclass
from typing import Literal, get_args

from autoctx.core.text import count

Ranking = Literal["agreeing", "contrasting", "nearest"]
RANKINGS: tuple[Ranking, ...] = get_args(Ranking)


@dataclass(frozen=True)
class Loading:
    tokens: int
    """The most learned text that one query gets."""
    precedents: int = 0
    ranking: Ranking = "agreeing"
    indexed: bool = False
    """Entries are listed by topic and loaded by query. Otherwise every query gets them all."""
    always: tuple[str, ...] = ()
    """Ids of entries that every query gets even so."""
    embeddings: str = ""
    """A model, and after `#` the digest of its weights."""

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> "Loading":
        values = json.loads(text)
        return cls(**values | {"always": tuple(values.get("always", ()))})

    def describe(self) -> str:
        parts = [count(self.precedents, f"{self.ranking} precedent")] if self.precedents else []
        parts += ["the entries that suit it"] if self.indexed else []
        return f"show each query {' and '.join(parts) or 'everything'}"

"""When a playbook outgrows what every query can be shown, its entries start loading by query."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from autoctx.core.bundle import ADVICE, ENTRIES, Bundle, Component, Delta, loading_component
from autoctx.core.loading import Loading
from autoctx.core.settings import Settings


@dataclass(frozen=True)
class Policy:
    token_cap: int
    by_query: bool = True
    embeddings: str = ""

    @classmethod
    def of(cls, settings: Settings) -> "Policy":
        embeddings = settings.text("EMBEDDING_MODEL", "")
        if embeddings:
            from autoctx.retrieval.embeddings import pinned

            embeddings = pinned(embeddings)
        return cls(
            settings.number("CONTEXT_TOKENS", 3000, 100), settings.flag("LOAD_BY_QUERY", True), embeddings
        )

    def loading(self, bundle: Bundle) -> Loading:
        """The bundle's own, under today's settings."""
        return replace(bundle.loading or Loading(0), tokens=self.token_cap, embeddings=self.embeddings)


def standing_tokens(bundle: Bundle, cap: int) -> int:
    """What counts against the cap whatever the query. Entries that load by query are allowed half of it."""
    indexed = bundle.loading and bundle.loading.indexed
    entries = cap // 2 if indexed else sum(entry.tokens for entry in bundle.of(*ENTRIES))
    return entries + sum(component.tokens for component in bundle.of("example", "strategy"))


def _routed(entry: Component) -> bool:
    return entry.kind not in ADVICE or bool(entry.files or entry.events)


def indexing(
    parent: Bundle, deltas: list[Delta], policy: Policy, credited: Collection[str] = ()
) -> list[Delta]:
    """The delta that turns loading by query on, if this edit needs it."""
    adds_entries = any(delta.add and delta.add.kind in ENTRIES for delta in deltas)
    if (
        not (policy.by_query and adds_entries)
        or parent.of("strategy", "source")
        or (parent.loading and parent.loading.indexed)
    ):
        return []
    child = parent.apply(deltas)
    if child.loading and child.loading.indexed:
        return []
    overflows = standing_tokens(child, policy.token_cap) > policy.token_cap
    if not (overflows or any(map(_routed, child.of(*ENTRIES)))):
        return []
    # Advice such as "answer in French" shares no word with a query, so what was always shown still is.
    general = [entry for entry in (parent if overflows else child).of(*ENTRIES) if not _routed(entry)]
    room, always = policy.token_cap // 2, []
    for entry in sorted(general, key=lambda entry: entry.id not in credited):
        if entry.tokens <= room:
            room -= entry.tokens
            always.append(entry.id)
    return [Delta(add=loading_component(replace(policy.loading(child), indexed=True, always=tuple(always))))]

"""Which text of a prompt grew from which, and so whether a draft's may take the place of a user's file.

`apply` and the start of a run ask the same question, so a draft is never one that `apply` would refuse.
"""

from itertools import chain

from autoctx.store import runs, scenarios
from autoctx.store.database import Database
from autoctx_runtime.bundle import Component, prompt_component


class Lineage:
    def __init__(self, db: Database, name: str) -> None:
        self._db = db
        with db.transaction():
            steps = [(row.parent, row.child) for row in runs.generations_of_scenario(db, name) if row.child]
            steps += [(edit.base, edit.edited) for edit in scenarios.edits(db, name)]
            known, self._parents = scenarios.bundle_outlines(db, chain(*steps)), scenarios.bundle_parents(db)
        self._sources: dict[Component, set[Component]] = {}
        """For each text that was written here, by a model or in playbook.md, those that it came from."""
        for old, new in ((known[before].prompts, known[after].prompts) for before, after in steps):
            for prompt in (prompt for prompt in new if old.get(prompt, new[prompt]) != new[prompt]):
                written, source = (prompt_component(prompt, side[prompt]) for side in (new, old))
                self._sources.setdefault(written, set()).add(source)
        self._users = set(chain(*self._sources.values())) - self._sources.keys()

    def may_replace(self, file: Component, bundle: str) -> bool:
        """Return whether the bundle's text can take the file's place with no edit of the user's lost.

        It can if it grew from that text, or if the loop wrote that text from the same texts of the user's.
        """
        inherited = self._ancestry(bundle, file.name)
        if file in inherited or file not in self._sources:
            return file in inherited
        return self._with_sources({file}) & self._users <= inherited

    def users_text(self, file: Component) -> str | None:
        """Return the user's own text from which the loop wrote this one, if there is just one."""
        own = self._with_sources({file}) & self._users if file in self._sources else set()
        return own.pop().text if len(own) == 1 else None

    def _ancestry(self, bundle: str, name: str) -> set[Component]:
        """Return the prompt's text in this bundle, and all that it grew from."""
        found, visited = set[Component](), set[str]()
        digest: str | None = bundle
        # A rollback or an erasure gives a text that no step has, and then the bundle's parents say more.
        while (
            digest
            and digest not in visited
            and not any(c in self._sources or c in self._users for c in found)
        ):
            visited.add(digest)
            for outline in scenarios.bundle_outlines(self._db, [digest]).values():
                found.update(prompt for prompt in outline.of("prompt") if prompt.name == name)
            digest = self._parents.get(digest)
        return self._with_sources(found)

    def _with_sources(self, found: set[Component]) -> set[Component]:
        while older := {source for text in found for source in self._sources.get(text, ())} - found:
            found |= older
        return found

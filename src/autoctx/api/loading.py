"""The served context for production code, from a file: no Prefect and no database."""

import json
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from autoctx.core import limits
from autoctx.core.bundle import BUNDLE_VERSIONS, ENTRIES, Bundle, Component
from autoctx.core.context import Context
from autoctx.core.errors import InputError
from autoctx.core.reading import read_bytes, read_json
from autoctx.core.student import routing_of
from autoctx.core.text import brief
from autoctx.core.workspace import Folder, Workspace
from autoctx.retrieval.query import Query
from autoctx.retrieval.view import entries_of, view

NO_QUERY = (
    "This bundle chooses what to show for each input, and was tested that way. Give the input as the query."
)
HAS_TOOLS = "This bundle was tested with tools, which a context cannot run. Call autoctx.answer to use them."


def load_context(
    source: str | Path,
    query: str | None = None,
    *,
    files: str | Sequence[str] = (),
    event: str = "",
    subtask: str = "",
    topic: str | None = None,
    entry: str | None = None,
    workspace: Folder = None,
) -> Context:
    """`source` is a scenario's name, or the path of an exported package or of a copy of `active.json`.

    With the agent's input as `query`, this is what the trial showed for that input. `topic` gives a topic's
    overview instead, and `entry` one entry's full text.
    """
    bundle = served_file(Workspace(workspace), source)
    asked = Query.read(query or "", [files] if isinstance(files, str) else files, event, subtask)
    if lacks_query(bundle, asked, topic, entry):
        warnings.warn(NO_QUERY, stacklevel=2)
    if bundle.of("program"):
        warnings.warn(HAS_TOOLS, stacklevel=2)
    return context_of(bundle, asked, topic, entry)


def answer(
    source: str | Path,
    query: str,
    agent: Callable[[str, Context], str] | None = None,
    *,
    workspace: Folder = None,
) -> str:
    """Answers as the trial did: by the student, or by `agent(input, context)` with the served tools.

    A game needs no agent, and its answer is a strategy as JSON.
    """
    place = Workspace(workspace)
    bundle = served_file(place, source)
    if agent is None and not bundle.strategy:
        raise InputError("Give the agent that answers where no student does: a function(input, context).")

    def teacher() -> str:
        from autoctx.executors.toolbox import assisted, shared_sandbox, with_note

        if agent is None:
            return json.dumps(bundle.strategy)
        context = context_of(bundle.teacher, Query.read(query))
        return assisted(
            shared_sandbox(),
            bundle,
            query,
            lambda note: context.chosen(agent(with_note(query, note), context)),
        ).output

    if (routing := routing_of(bundle)) is None:
        return teacher()
    from autoctx.api.routed import routed

    return routed(place, routing, query, teacher, check=not bundle.strategy)


def lacks_query(bundle: Bundle, query: Query, topic: str | None, entry: str | None) -> bool:
    return bool(bundle.loading and query.empty and not (topic or entry))


def context_of(bundle: Bundle, query: Query, topic: str | None = None, entry: str | None = None) -> Context:
    if entry:
        found = bundle.find(entry)
        if found is None or found.kind not in ENTRIES:
            raise InputError(f"This bundle has no entry {entry!r}. `autoctx memory search` shows ids.")
        return Context(Bundle((found,)), bundle)
    if topic:
        entries, name = entries_of(bundle), " ".join(topic.casefold().split())
        if entries is None or name not in entries.topics:
            known = brief(", ".join(sorted(set(entries.topics))), 300) if entries else "none"
            raise InputError(f"This bundle has no topic {topic!r}. Its topics are: {known}.")
        return Context(Bundle(tuple(entries.overview(name, query))), bundle)
    return Context(view(bundle, query), bundle)


def served_file(place: Workspace, source: str | Path) -> Bundle:
    path = next((p for p in (place.active_file(str(source)), place.path(source)) if p.is_file()), None)
    if path is None:
        raise InputError(
            f"{str(source)!r} is neither a file nor a scenario under {place.knowledge}. Run it first, "
            "name its folder with workspace=, or restore its files with `autoctx rebuild`."
        )
    return _parse(path, read_bytes(path, limits.DATA_FILE))


@lru_cache(maxsize=8)
def _parse(path: Path, content: bytes) -> Bundle:
    """Cached by content, so that a promotion is noticed at once and nothing else is parsed twice."""
    try:
        stored = read_json(content)
        stored = stored.get("bundle") or stored
        if stored["format_version"] not in BUNDLE_VERSIONS:
            raise InputError(
                f"{path} has format version {stored['format_version']}. Upgrade autoctx to read it."
            )
        bundle = Bundle(tuple(Component.from_manifest(entry) for entry in stored["components"]))
        intact = bundle.digest == stored["digest"]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not a context bundle. Use a file from `autoctx export`, or a copy of "
            "context_bundles/active.json. A package of autocontext has to be imported first."
        ) from error
    if not intact:
        raise InputError(
            f"{path} was changed after its trial. Export it again or restore it with `autoctx rebuild`, "
            "and edit playbook.md."
        )
    return bundle

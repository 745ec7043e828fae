"""The served context for production code, from a file: no Prefect and no database."""

import json
from pathlib import Path

from autoctx.core.bundle import Bundle, Component
from autoctx.core.context import Context
from autoctx.core.errors import InputError
from autoctx.core.workspace import Workspace


def load_context(
    source: str | Path, query: str | None = None, *, workspace: str | Path | None = None
) -> Context:
    """`source` is a scenario's name, or the path of a copy of its `active.json`.

    A bundle serves the same context whatever the `query`, as it did in its trial.
    """
    place = Workspace(workspace)
    path = next((p for p in (place.active_file(str(source)), place.root / source) if p.is_file()), None)
    if path is None:
        raise InputError(
            f"{str(source)!r} is neither a file nor a scenario under {place.knowledge}. Run it first, or "
            "restore its files with `autoctx rebuild`."
        )
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] != 1:
            raise InputError(
                f"{path} has format version {stored['format_version']}. Upgrade autoctx to read it."
            )
        bundle = Bundle(tuple(Component(**entry) for entry in stored["components"]))
        intact = bundle.digest == stored["digest"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a context bundle. Use a copy of context_bundles/active.json."
        ) from error
    if not intact:
        raise InputError(
            f"{path} was changed after its trial. Restore it with `autoctx rebuild`, and edit playbook.md."
        )
    return Context(bundle)

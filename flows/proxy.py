"""Keeps what is meant for our own Prefect server away from the user's HTTP proxy."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


def bypass(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables to add. Prefect's clients have no setting for this, and exempt no address themselves."""
    listed = environ.get("no_proxy", environ.get("NO_PROXY", ""))
    if listed == "*" or not any(name.lower().endswith("_proxy") for name in environ):
        return {}
    return {"no_proxy": f"{listed},127.0.0.1".lstrip(",")}


@contextmanager
def bypassed() -> Iterator[None]:
    """In this process."""
    added, before = bypass(os.environ), os.environ.get("no_proxy")
    os.environ.update(added)
    try:
        yield
    finally:
        if before is not None:
            os.environ["no_proxy"] = before
        elif added:
            os.environ.pop("no_proxy", None)

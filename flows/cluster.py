"""Sends a session's rollouts to Dask, when its settings say so."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from autoctx.tasks.session import Session


@contextmanager
def cluster_for(sessions: Sequence[Session]) -> Iterator[None]:
    remote = [session for session in sessions if session.config.executor.mode == "dask"]
    if not remote:
        yield
        return
    from autoctx.flows.coordinator import coordinating  # Dask is an extra, and slow to import

    with coordinating(remote[0].config.executor, remote[0].log) as coordinator:
        for session in remote:
            session.contact.elsewhere = coordinator.player_for(session)
        yield

"""Run on a remote host: plays a batch of rollouts, and prints every call's result for the run to store."""

import sys
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from autoctx.core.codec import decode, encode
from autoctx.core.errors import AutoctxError, Halt
from autoctx.core.workspace import Workspace
from autoctx.ledger.jobs import Harvest
from autoctx.ledger.models import Models
from autoctx.ledger.notebook import Notebook
from autoctx.scenarios.rollouts import Rollouts
from autoctx.store.claims import Result


@dataclass(frozen=True)
class Order:
    rollouts: Rollouts
    """Its caps are what is left of the run's."""
    known: dict[str, Result]
    """Calls of these rollouts that have been paid for already."""


def play(order: Order) -> Harvest:
    rollouts, workspace, ending = order.rollouts, Workspace(), Harvest()
    notebook = Notebook(rollouts.caps, order.known.get)
    models = Models(notebook.ledger(rollouts.concurrency, rollouts.max_retries), workspace.settings)
    try:
        with closing(rollouts.open(workspace)) as scenario:
            rollouts.play(scenario, models)
    except Halt as halt:
        ending = Harvest(halt=halt.reason)
    except AutoctxError as error:
        ending = Harvest(error=f"On the remote host: {error}")
    return replace(ending, results=list(notebook.results.values()), charge=notebook.total)


if __name__ == "__main__":
    sys.stdout.buffer.write(
        b"\n" + encode(play(decode(Order, Path(sys.argv[1]).read_text("utf-8")))).encode()
    )

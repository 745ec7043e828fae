"""Run on a remote host: plays a batch of rollouts, and prints every call's result for the run to store."""

import sys
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from autoctx.core.bundle import Bundle
from autoctx.core.case import Case
from autoctx.core.codec import decode, encode
from autoctx.core.errors import AutoctxError, Halt, InputError
from autoctx.core.run import Definition
from autoctx.core.spend import Caps
from autoctx.core.workspace import Workspace
from autoctx.ledger.jobs import Harvest
from autoctx.ledger.models import Models
from autoctx.ledger.notebook import Notebook
from autoctx.scenarios.registry import open_scenario
from autoctx.store.claims import Result


@dataclass(frozen=True)
class Order:
    version: str
    definition: Definition
    epoch: str
    caps: Caps
    """What is left of the run's."""
    concurrency: int
    max_retries: int
    bundles: list[Bundle]
    turns: list[tuple[int, Case]]
    """Each with the place of its bundle."""
    known: dict[str, Result]
    """Calls of these rollouts that have been paid for already."""


def play(order: Order) -> Harvest:
    notebook, workspace, ending = Notebook(order.caps, order.known.get), Workspace(), Harvest()
    models = Models(notebook.ledger(order.concurrency, order.max_retries), workspace.settings)
    try:
        if order.version != version("autoctx"):
            raise InputError(f"it has autoctx {version('autoctx')}, and the run {order.version}.")
        with closing(open_scenario(order.definition, workspace)) as scenario:
            if scenario.epoch != order.epoch:
                raise InputError(
                    f"the agent, scorer or scenario in {workspace.root} differs from the run's. Copy it."
                )
            models.ledger.gather(lambda t: scenario.rollout(order.bundles[t[0]], t[1], models), order.turns)
    except Halt as halt:
        ending = Harvest(halt=halt.reason)
    except AutoctxError as error:
        ending = Harvest(error=f"On the remote host: {error}")
    return replace(ending, results=list(notebook.results.values()), charge=notebook.total)


if __name__ == "__main__":
    sys.stdout.buffer.write(
        b"\n" + encode(play(decode(Order, Path(sys.argv[1]).read_text("utf-8")))).encode()
    )

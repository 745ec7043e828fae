"""A process of `up` that serves every flow as a deployment, and starts a process for each flow run."""

import asyncio
import sys

from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from autoctx.flows.campaign import campaign
from autoctx.flows.improve import improve

FLOWS = (improve, campaign)
READY = "autoctx: serving"


async def serve() -> None:
    # Without prefetching, no process starts before its time. `up` limits the queue itself.
    runner = Runner("autoctx", query_seconds=1, prefetch_seconds=0, limit=None, pause_on_shutdown=False)
    for flow in FLOWS:
        summary = (flow.description or "").partition("\n")[0]
        await runner.aadd_flow(
            flow, "default", description=summary, entrypoint_type=EntrypointType.MODULE_PATH
        )
    print(READY, flush=True)
    sys.stdin.readline()  # meanwhile `up` clears away what a crash has left
    await runner.start()


def main() -> None:
    asyncio.run(serve())

"""A kernel study as a deployment. It is the loop of `improve`, with a form of its own."""

from typing import Annotated, Any

from prefect import flow
from prefect.client.schemas.objects import State
from pydantic import Field

from autoctx.flows.improve import drive
from autoctx.launch.studies import KernelFlags, kernel_study
from autoctx.scenarios.kernels.shapes import Device, Family


@flow(name="kernel", persist_result=False)
def kernel(
    family: Family,
    device: Device = "cuda",
    gens: Annotated[int, Field(ge=0)] | None = None,
    max_usd: Annotated[float, Field(ge=0)] | None = None,
    max_minutes: Annotated[float, Field(gt=0)] | None = None,
    transfer: bool = True,
    seed: int | None = None,
    run_id: str | None = None,
) -> State[Any]:
    """Looks for a faster kernel, and serves it if a trial confirms it. A retry goes on where it stopped.

    Args:
        family: The kind of kernel.
        device: cuda times Triton kernels on a GPU, and cpu times PyTorch kernels.
        gens: How many generations to run. Without it, the study goes on to a cap or a plateau.
        max_usd: The most dollars to spend, on models and sandboxes.
        max_minutes: The most running time, summed over retries.
        transfer: Whether to try a winner on other shapes and in another family.
        seed: Seeds the search.
        run_id: A name for the run. That of an existing run goes on with it.
    """
    flags = KernelFlags(family=family, device=device, transfer=transfer, gens=None)
    limits = {"gens": gens, "max_usd": max_usd, "max_minutes": max_minutes}
    return drive(f"{family}-{device}", run_id, limits, seed, lambda place: kernel_study(place, flags))

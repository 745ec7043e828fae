"""A training as a job under a claim, on this machine or on the executor's host."""

import base64
import itertools
import os
from dataclasses import replace
from pathlib import Path

from autoctx.core.codec import decode, encode
from autoctx.core.errors import AutoctxError
from autoctx.core.spend import Charge
from autoctx.core.student import folder_of
from autoctx.core.training import Order, Trained
from autoctx.executors.hosts import Done, Job
from autoctx.ledger.jobs import Harvest
from autoctx.ledger.models import Models
from autoctx.store.claims import Result

GRACE_SECONDS = 600
"""A host may have to fetch the base first."""


def run(key: str, order: Order, models: Models, *, may_fail: bool) -> Result:
    """With `may_fail`, a failure is a result. Otherwise it ends the run, and a resume tries again."""
    jobs, charge = models.jobs, Charge(calls=1)
    arguments, limit = (
        ["-P", "-m", "autoctx.training.worker", "{job}/order.json"],
        order.seconds + GRACE_SECONDS,
    )
    folder = jobs.executor.folder if jobs.executor.remote else ""
    job = Job(arguments, {"order.json": encode(order)}, limit, folder, restartable=True, alone=True)

    def read(done: Done) -> Harvest:
        absent = " (the host needs autoctx)" if "No module named 'autoctx'" in done.errors else ""
        try:
            trained = decode(Trained, done.checked(f"The training failed{absent}").splitlines()[-1])
        except AutoctxError as error:
            if not may_fail:
                raise
            return Harvest([Result(0, key, "failed", str(error), Charge())], charge)
        if trained.files:
            _keep(folder_of(models.settings.root, trained.model), trained.files)
        return Harvest([Result(0, key, "done", encode(replace(trained, files={})), Charge())], charge)

    attempts = itertools.count()
    while (result := jobs.books.recall(key)) is None:
        jobs.fill([key, next(attempts)], job, charge, read)
    return result


def _keep(folder: Path, files: dict[str, str]) -> None:
    """Durably, since the host's copy goes once the result is committed."""
    if not folder.name.isalnum() or any(name != Path(name).name for name in files):
        raise AutoctxError("The host sent back something other than a model.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with (folder / name).open("wb") as file:
            file.write(base64.b64decode(content))
            file.flush()
            os.fsync(file.fileno())

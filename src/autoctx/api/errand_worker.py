"""The process that does one errand, with the same function that the command would call."""

import sys

import autoctx
from autoctx.api.errands import stop_ledger
from autoctx.core.errors import explained
from autoctx.core.workspace import Workspace
from autoctx.launch.ownership import meter
from autoctx.scenarios.judge.spec import TaskSpec
from autoctx.store import claims, errands
from autoctx.store.database import Database
from autoctx.store.errands import Errand, Kind

FUNCTIONS: dict[Kind, str] = {
    "run": "improve",
    "resume": "resume",
    "solve": "solve",
    "revise": "revise",
    "train": "train",
    "kernel": "kernel_study",
    "campaign": "run_campaign",
    "evaluate": "evaluate",
    "reflect": "reflect",
}


def _do(errand: Errand) -> object:
    def note(db: Database, run_id: str) -> None:
        with db.transaction():
            current = errands.find(db, errand.id) or errand
            errands.update(db, errand.id, ledgers={run_id: claims.total(db, run_id)} | current.ledgers)
            if current.stop_requested:
                stop_ledger(Workspace(), db, run_id)

    meter.set(note)
    arguments = errand.arguments
    if errand.kind == "revise":
        arguments = arguments | {"rubric": TaskSpec.model_validate(arguments["rubric"])}
    return getattr(autoctx, FUNCTIONS[errand.kind])(**arguments)


def main(errand_id: str) -> None:
    db = Database(Workspace().database)
    errand = errands.find(db, errand_id)
    assert errand
    try:
        errands.update(db, errand_id, result=_do(errand))
    except Exception as error:
        errands.update(db, errand_id, error=explained(error))
    errands.lock_file(db, errand_id).unlink()


if __name__ == "__main__":
    main(sys.argv[1])

"""Records how a run ended, and writes its files."""

from dataclasses import asdict, dataclass

from autoctx.core.errors import Halt, explained
from autoctx.core.run import Status
from autoctx.core.workspace import Workspace
from autoctx.reports.events import EventLog
from autoctx.reports.git_history import write_history
from autoctx.reports.knowledge_files import write_knowledge
from autoctx.reports.result import RunResult, result_of
from autoctx.reports.run_files import write_run
from autoctx.store import runs
from autoctx.store.database import Database


@dataclass(frozen=True)
class Ending:
    stop_reason: str
    note: str | None = None
    stopped: bool = False

    @classmethod
    def of_halt(cls, halt: Halt) -> "Ending":
        return cls(halt.reason, stopped=halt.on_request)

    @classmethod
    def of_error(cls, error: Exception) -> "Ending":
        return cls("error", explained(error))

    @property
    def status(self) -> Status:
        return "failed" if self.stop_reason == "error" else "stopped" if self.stopped else "completed"


def finish(log: EventLog, ending: Ending) -> RunResult:
    """What is served is written first, since after a kill nothing goes back to a run that has ended."""
    db, run_id = log.db, log.run_id
    try:
        write_knowledge(log.workspace, db, runs.get(db, run_id).scenario)
    finally:
        runs.update(db, run_id, status=ending.status, stop_reason=ending.stop_reason, note=ending.note)
    write_history(log)
    result = result_of(db, run_id)
    log.emit("run_finished", "\n".join(result.summary()), **asdict(result))
    write_run(log.workspace, log.db, log.run_id)
    return result


def write_files(place: Workspace, db: Database, run_id: str, name: str) -> None:
    write_knowledge(place, db, name)
    write_history(EventLog(place, db, run_id, None))
    write_run(place, db, run_id)

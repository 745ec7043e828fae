"""Where a job runs: on this machine, or on one that ssh reaches."""

import json
import shlex
import sys
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from autoctx.core.errors import Halt
from autoctx.core.run import Executor
from autoctx.core.text import brief, storable
from autoctx.executors import job
from autoctx.executors import job as job_script
from autoctx.executors.process import Processes
from autoctx.executors.user_code import words
from autoctx_runtime.errors import AutoctxError

JOBS = ".jobs"
"""The folder below `runs` in which jobs on this machine work."""
SCRIPT = Path(job.__file__).read_text(encoding="utf-8")
REMOTE_ROOT = "~/.cache/autoctx/jobs"
WAIT_SECONDS = 20.0
SSH_FAILED = 255


@dataclass(frozen=True)
class Job:
    arguments: list[str]
    """For Python. `{job}` stands for the folder that holds `files`."""
    files: dict[str, str]
    timeout: float
    folder: str = ""
    restartable: bool = False
    """It keeps its own progress and pays nobody, so after the host's crash it may be started again."""
    alone: bool = False
    """It is timed, so it waits for other such jobs."""
    offline: bool = False


@dataclass(frozen=True)
class Done:
    status: int
    output: str
    errors: str

    def checked(self, what: str) -> str:
        if self.status:
            cause = brief(storable(self.errors.strip().rpartition("\n")[2]), 500) or f"status {self.status}"
            raise AutoctxError(f"{what}: {cause.rstrip('.')}.")
        return self.output


class Unreached(AutoctxError):
    """A lost connection. Nothing is known of the job, which may still be running."""


class Host(ABC):
    name, root, detach = "", REMOTE_ROOT, True
    patience = 0.0
    """For how many seconds a lost connection is tried again."""
    _job_id = _said = ""

    @property
    def progress(self) -> str:
        """What the running job has said last."""
        return self._said

    @abstractmethod
    def exchange(self, order: str, seconds: float) -> str:
        """Run SCRIPT with the order on its stdin, and return what it printed. Raises Unreached."""

    def _send(self, job_id: str, job: Job | None, wait: float) -> object:
        order = {"root": self.root, "id": job_id, "wait": wait, "detach": self.detach}
        said = self.exchange(json.dumps(order | {"job": job and asdict(job)}), wait + 60)
        _, mark, reply = said.rpartition(f"\n{job_script.MARK}")  # a login may print things too
        if not mark:
            raise Unreached(f"Cannot run Python on {self.name}: {brief(said[-300:], 300).rstrip('.')}.")
        return json.JSONDecoder().raw_decode(reply)[0]

    def run(self, job_id: str, job: Job, seconds: float) -> Done:
        """Starts the job unless the host has it already. Raises Halt once `seconds` have passed."""
        end, self._job_id, self._said = time.monotonic() + seconds, job_id, ""
        while (left := end - time.monotonic()) > 0:
            reply = self._insist(job_id, job, min(left, WAIT_SECONDS if self.detach else 10 * job.timeout))
            self._said = storable(reply[0]) if isinstance(reply, list) else ""
            if isinstance(reply, dict):
                return Done(**reply)
            if reply == "lost":
                return Done(-1, "", "its process is gone, as after a restart of the host")
        raise Halt("max_minutes")

    def _insist(self, job_id: str, job: Job, wait: float) -> object:
        give_up = None
        while True:
            try:
                return self._send(job_id, job, wait)
            except ConnectionError as error:
                give_up = give_up or time.monotonic() + self.patience
                if time.monotonic() >= give_up:
                    raise Unreached(f"Cannot reach {self.name}: {str(error).rstrip('.')}.") from error
                time.sleep(min(2.0, self.patience))

    def forget(self, job_id: str) -> None:
        with suppress(ConnectionError, Unreached):  # only a small folder is left
            self._send(job_id, None, 0)


class Local(Host):
    """This machine, whose jobs end with this process."""

    name, detach = "this machine", False

    def __init__(self, root: Path, processes: Processes) -> None:
        self.root, self._processes = str(root), processes

    @property
    def progress(self) -> str:
        with suppress(FileNotFoundError):  # the job has just been cleared away
            return job.last_line(Path(self.root, self._job_id))
        return ""

    def exchange(self, order: str, seconds: float) -> str:
        return self._processes.run([sys.executable, "-P", "-c", SCRIPT], order, seconds)[1]


class Ssh(Host):
    def __init__(self, executor: Executor, processes: Processes) -> None:
        self.name, self.patience, self._processes = executor.address, executor.patience, processes
        options = ["BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=10", "ServerAliveCountMax=3"]
        self._argv = [*words(executor.ssh), "-T", *(f"-o{option}" for option in options), "--", self.name]
        self._argv.append(f"{executor.python} -c {shlex.quote(SCRIPT)}")

    def exchange(self, order: str, seconds: float) -> str:
        status, said = self._processes.run(self._argv, order, seconds)
        if status != 0 and any(sign in said for sign in ("Permission denied (", "Host key verification")):
            raise Unreached(f"Cannot log in to {self.name}: {brief(said[-300:], 300).rstrip('.')}.")
        if status is None or status < 0 or status == SSH_FAILED:
            raise ConnectionError(brief(said[-300:], 300) or "the connection ended")
        return said

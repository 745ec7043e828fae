"""A user's command, run once per call and without a shell."""

import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from autoctx.core.errors import CallError, InputError
from autoctx.executors.pipes import exchange, listen
from autoctx.executors.processes import Process, Processes


def words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise InputError(f"Cannot read the command {command!r}: {error}.") from error


class Command:
    def __init__(self, command: str, processes: Processes, *, keys: bool = True) -> None:
        """Without `keys`, its environment has none."""
        self.argv, self.processes, self._keys = words(command), processes, keys
        program = self.argv[0] if self.argv else ""
        place = str(processes.cwd / program) if "/" in program else program
        if not shutil.which(place, path=processes.environ.get("PATH")):
            hint = "make it executable and write ./ before it, or name its interpreter"
            fix = hint if (processes.cwd / program).is_file() else "check its name and PATH"
            raise InputError(f"Cannot run {program!r}: no such program was found; {fix}.")

    def __call__(self, stdin: str, timeout: float, environ: Mapping[str, str] | None = None) -> str:
        with self._started(self.argv, stdin, environ) as process:
            return exchange(process, timeout).decode(errors="replace")

    def status(self, stdin: str, timeout: float, fill: Mapping[str, str]) -> tuple[int, str]:
        """The exit status, and the end of what it printed. `fill` replaces placeholders in its arguments."""
        argv = self.argv
        for placeholder, value in fill.items():
            argv = [word.replace(placeholder, value) for word in argv]
        with self._started(argv, stdin, None) as process:
            said = b"\n".join(listen(process, timeout, tail=True))
            return process.returncode, said.decode(errors="replace")

    @contextmanager
    def _started(self, argv: list[str], stdin: str, environ: Mapping[str, str] | None) -> Iterator[Process]:
        try:
            # A file and not a pipe: killed before it had written to one, we would leave a call on no input.
            with tempfile.TemporaryFile() as file:
                file.write(stdin.encode())
                file.seek(0)
                process = self.processes.start(argv, environ, stdin=file, keys=self._keys)
        except OSError as error:
            raise CallError(f"could not start: {error}", billed=False) from error
        try:
            yield process
        finally:
            self.processes.end(process)


def scripts(command: str, cwd: Path) -> list[Path]:
    """The source files that a command names."""
    suffixes = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl"}
    named = [cwd / word for word in words(command) if len(word) < 200 and Path(word).suffix in suffixes]
    return [path for path in named if path.is_file()]

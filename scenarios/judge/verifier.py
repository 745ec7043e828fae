"""An objective check: the user's command, which passes an output by exiting with 0."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from autoctx.core.errors import CallError
from autoctx.core.hashing import digest
from autoctx.core.spend import Charge
from autoctx.core.text import cut, storable
from autoctx.executors.command import Command
from autoctx.executors.processes import Processes
from autoctx.ledger.ledger import Call, Ledger
from autoctx.scenarios.data.program import source_digest

KEPT_TOKENS = 500


@dataclass(frozen=True)
class Verified:
    passed: bool
    said: str

    @property
    def feedback(self) -> str:
        return "The verifier passed it." if self.passed else f"The verifier failed it: {self.said}"


class Verifier:
    def __init__(self, command: str, processes: Processes, timeout: float) -> None:
        self._command = Command(command, processes, keys=False)  # it may run the output
        self._timeout = timeout
        self.identity = digest(command, source_digest(self._command, command, "", ""))

    def check(self, text: str, output: str, ledger: Ledger, occasion: str = "") -> Verified:
        """An answer is remembered for one `occasion`, since the command may look at files that change."""
        charge = Charge(calls=1)

        def send(seconds: float) -> tuple[Verified, Charge]:
            with tempfile.TemporaryDirectory(prefix="autoctx-") as folder:
                files = {"{file}": Path(folder, "output"), "{input}": Path(folder, "input")}
                files["{file}"].write_bytes(output.encode())
                files["{input}"].write_bytes(text.encode())
                try:
                    code, said = self._command.status(output, seconds, {k: str(p) for k, p in files.items()})
                except CallError as error:
                    if not error.billed or ledger.books.seconds_left <= 0:
                        raise
                    code, said = 1, f"it {error}"  # the output under test may be what hangs
            said = cut(storable(said).replace(f"{folder}/", "").strip(), KEPT_TOKENS)
            return Verified(code == 0, said or f"exit status {code}"), charge

        key = digest("verify", self.identity, text, output, occasion)
        return ledger.call(Call(key, "verifier", Verified, charge, send, self._timeout))

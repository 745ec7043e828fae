"""A real sshd on loopback, behind a line that a test can cut."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

PROGRAM = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


class Sshd:
    """Each connection is handed to an `sshd -i`, and this process keeps the socket."""

    def __init__(self, folder):
        self.folder, self.down, self.connections, self._lines = folder, False, 0, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        port = self._listener.getsockname()[1]
        for name in ("host", "user", "stranger"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
        (folder / "config").write_text(
            f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\n"
            f"PasswordAuthentication no\nKbdInteractiveAuthentication no\nSetEnv HOME={folder}\n"
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.command = (
            f"ssh -F none -p {port} -oUserKnownHostsFile={folder}/known -oIdentitiesOnly=yes "
            f"-oIdentityAgent=none -i {folder}/user"
        )
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(OSError):
            while line := self._listener.accept()[0]:
                self._lines.append(line)
                if self.down:
                    self.cut()
                    continue
                self.connections += 1
                argv = [PROGRAM, "-i", "-f", self.folder / "config", "-E", self.folder / "log"]
                threading.Thread(
                    target=subprocess.run, args=(argv,), kwargs={"stdin": line, "stdout": line}
                ).start()

    def cut(self):
        while self._lines:
            with suppress(OSError), self._lines.pop() as line:
                line.shutdown(socket.SHUT_RDWR)

    def close(self):
        with suppress(OSError), self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()

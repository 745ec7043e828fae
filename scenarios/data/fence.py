"""Where bubblewrap works, keeps an agent from the user's repository and from the run's secrets."""

import os
import shutil
import subprocess
from collections.abc import Collection
from functools import cache
from pathlib import Path

from autoctx.scenarios.data.snapshot import VENV, Snapshot

# The network and the home folder stay as they are: the agent needs its model and its login.
BWRAP = ["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]
BWRAP += ["--cap-drop", "ALL"]


@cache
def works(nested: bool = False) -> bool:
    """With `nested`, whether a program inside it can still start a sandbox of its own."""
    inner = ["bwrap", "--unshare-user", "--ro-bind", "/", "/"] if nested else []
    return (
        bool(shutil.which("bwrap"))
        and not subprocess.run([*BWRAP, *inner, "true"], capture_output=True).returncode
    )


def around(copy: Path, snapshot: Snapshot, hidden: Collection[Path], nested: bool = False) -> list[str]:
    """What goes before a command that works in `copy`. Empty where there can be no fence."""
    if not works(nested):
        return []
    original, own = str(snapshot.repository), str(copy.parent.parent)
    argv = [*BWRAP, "--ro-bind", original, original]
    for path in sorted(hidden):
        if path.exists() and not any(parent in hidden for parent in path.parents):
            argv += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    if (snapshot.repository / VENV).is_dir() and not os.path.lexists(copy / VENV):
        (copy / VENV).symlink_to(snapshot.repository / VENV)  # safe only now that it cannot be written
    return [*argv, "--tmpfs", str(snapshot.home), "--bind", own, own, "--chdir", str(copy), "--"]

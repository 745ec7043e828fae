"""Run as a script: kills the process groups that its parent leaves behind, even after kill -9.

Reads "+pid" and "-pid" lines until the parent's end of the pipe closes.
"""

import contextlib
import os
import signal
import sys

if __name__ == "__main__":
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)

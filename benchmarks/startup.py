"""CPU time of the commands that have to feel instant.

python benchmarks/startup.py
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

AUTOCTX = str(Path(sys.executable).with_name("autoctx"))


def cpu_seconds(arguments, folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([AUTOCTX, *arguments], cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cpu_seconds(["run", "grid_ctf", "--gens", "15", "--run-id", "timed"], folder)
        for arguments in (["--help"], ["status", "timed"], ["list"], ["context", "grid_ctf"]):
            times = [cpu_seconds(arguments, folder) for _ in range(15)]
            print(f"autoctx {' '.join(arguments)}: median {median(times):.2f} s, most {max(times):.2f} s")

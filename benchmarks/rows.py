"""The time and memory of a whole run, by the size of its data file. Prefect's server is not counted.

python benchmarks/rows.py [ROWS ...]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

AUTOCTX = str(Path(sys.executable).with_name("autoctx"))
AGENT = """
def answer(text, context):
    turns = [turn["content"] for turn in context.messages if turn["role"] != "system"]
    return next((a for q, a in zip(turns[::2], turns[1::2]) if q.split()[0] == text.split()[0]), "unknown")
"""


def table(count):
    """About 200 characters a row."""
    rng = random.Random(0)
    words = lambda: " ".join(f"word{int(rng.paretovariate(0.5)) % 20000}" for _ in range(30))  # noqa: E731
    return "text,label\n" + "".join(f"topic{i % 40} {words()} {i},team{i % 8}\n" for i in range(count))


def measure(count, folder):
    Path(folder, "data.csv").write_text(table(count))
    Path(folder, "agent.py").write_text(AGENT)
    argv = [AUTOCTX, "run", "data.csv", "--agent", "agent:answer", "--gens", "10", "--json"]
    start, own, everything = time.monotonic(), 0, 0
    process = psutil.Popen(argv, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes = [member.memory_info().rss for member in (process, *process.children(recursive=True))]
            own, everything = max(own, sizes[0]), max(everything, sum(sizes))
        time.sleep(0.05)
    seconds, result = time.monotonic() - start, json.loads(process.stdout.read())
    print(
        f"{count:,} rows: {seconds:.0f} s; {own / 1e6:.0f} MB, and {everything / 1e6:.0f} MB with "
        f"its children; {result['spend']['rollouts']} rollouts; promoted: {result['promoted']}",
        flush=True,
    )


if __name__ == "__main__":
    for size in sys.argv[1:] or [1000, 10_000, 100_000]:
        with tempfile.TemporaryDirectory() as place:
            measure(int(size), place)

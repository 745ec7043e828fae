"""`evaluate` beside a bare async loop over the same SDK. Each is timed as a whole process.

python benchmarks/throughput.py [CASES] [ROUNDS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from provider import Provider, rows

AUTOCTX = str(Path(sys.executable).with_name("autoctx"))
LATENCY, CONCURRENCY = 0.2, 64
BARE = f"""
import asyncio, json, os, sys, openai

async def main():
    client = openai.AsyncOpenAI(base_url=os.environ["AUTOCONTEXT_AGENT_BASE_URL"], api_key="none")
    bodies = map(json.loads, sys.stdin.readlines())

    async def work():
        for body in bodies:
            await client.chat.completions.create(**body)

    await asyncio.gather(*(work() for _ in range({CONCURRENCY})))

asyncio.run(main())
"""


def timed(provider, argv, folder, given=None):
    """Calls a second, and what the process printed."""
    provider.requests.clear()
    start = time.monotonic()
    done = subprocess.run(argv, cwd=folder, input=given, check=True, capture_output=True)
    return len(provider.requests) / (time.monotonic() - start), done.stdout


def main(cases="5000", rounds="3"):
    provider, cases = Provider(LATENCY), int(cases)
    os.environ.update(provider.start())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "task.csv").write_text(rows(200))
        timed(provider, [AUTOCTX, "run", "task.csv", "--gens", "0"], folder)
        for number in range(1, int(rounds) + 1):
            Path(folder, "new.csv").write_text(rows(cases, 1000 + number * cases))
            argv = [AUTOCTX, "evaluate", "task", "--data", "new.csv", "--concurrency", str(CONCURRENCY)]
            ours, result = timed(provider, [*argv, "--json"], folder)
            assert json.loads(result)["spend"]["calls"] == len(provider.requests) == cases
            bare, _ = timed(provider, [sys.executable, "-c", BARE], folder, b"\n".join(provider.requests))
            print(
                f"evaluate {ours:.0f} calls a second, the bare loop {bare:.0f}: {ours / bare:.0%}", flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

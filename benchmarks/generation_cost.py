"""The loop's own CPU time per generation, early and late in a long run, with a running Prefect server.

    python benchmarks/generation_cost.py [grid_ctf|data] [GENERATIONS]

The time inside the game or the agent is measured, and taken out. Choosing what each case is shown
is part of the figure, and is also given by itself.
"""

import json
import os
import sys
import tempfile
import threading
import time
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from unittest.mock import patch
from urllib.parse import urlsplit

import psutil

import autoctx
from autoctx.core.codec import seeded
from autoctx.core.examples import Viewer
from autoctx.orchestration.server import embedded
from autoctx.scenarios.games.grid_ctf import GridCtf

SPAN = 10
"""One generation's cost depends on how long its round goes, so a figure is the mean of those around it."""
ROWS = [{"text": f"note {i} is about topic{i % 50}", "label": f"team{i % 50 % 8}"} for i in range(1000)]


class Stopwatch:
    def __init__(self):
        self.seconds, self.calls, self.lock = 0.0, 0, threading.Lock()

    def around(self, work):
        def timed(*arguments):
            start = time.thread_time()
            result = work(*arguments)
            with self.lock:
                self.seconds, self.calls = self.seconds + time.thread_time() - start, self.calls + 1
            return result

        return timed


def guesser(text, context):
    """Right half of the time whatever it is shown, so that the search never runs out of failures."""
    right = seeded(text, str(context)).random() < 0.5
    return f"team{int(text.rpartition('topic')[2]) % 8}" if right else "unknown"


def yardstick():
    """Fixed work, whose time shows how far a shared machine's speed drifts during a run."""
    for _ in range(5):
        json.loads(json.dumps(ROWS))


def listening_at(url):
    """The server is forked from the warm process, so it is no child of this one."""
    port = urlsplit(url).port
    listeners = (one for one in psutil.net_connections() if one.status == psutil.CONN_LISTEN)
    return psutil.Process(next(one.pid for one in listeners if one.laddr.port == port))


def measure(task, generations, folder, server):
    watch, viewing, fixed, marks = Stopwatch(), Stopwatch(), Stopwatch(), []

    def mark(event):
        if event.event == "generation_completed":
            fixed.around(yardstick)()
            own = time.process_time() - watch.seconds - fixed.seconds
            marks.append((own, viewing.seconds, sum(server.cpu_times()[:2]), watch.calls, fixed.seconds))

    options = {"workspace": folder, "gens": generations + SPAN, "on_event": mark}
    agent = watch.around(guesser)
    with (
        patch.object(GridCtf, "attempt", watch.around(GridCtf.attempt)),
        patch.object(Viewer, "__call__", viewing.around(Viewer.__call__)),
    ):
        if task == "data":
            autoctx.improve(ROWS, agent=lambda text, context: agent(text, context), **options)
        else:
            autoctx.improve(task, **options)
    return marks


def bare_task(server):
    """The CPU time of a task that does nothing, by which to compare machines."""
    from prefect import flow, task

    from autoctx.orchestration.engine import connected

    @flow
    def idle():
        nothing, start = task(lambda: None, name="nothing"), time.process_time()
        for _ in range(200):
            nothing()
        time.sleep(1)  # its events are sent from another thread
        return (time.process_time() - start) / 200

    with connected(server):
        return idle()


def main(task="grid_ctf", generations="300"):
    with tempfile.TemporaryDirectory() as folder, embedded(Path(folder, "p"), dict(os.environ)) as server:
        os.environ.update(PREFECT_API_URL=server.api_url, PREFECT_API_AUTH_STRING=server.auth)
        marks = measure(task, int(generations), folder, listening_at(server.api_url))
        bare = bare_task(server)
    steps = [[b - a for a, b in zip(*pair, strict=True)] for pair in pairwise(marks)]
    spans = {f"around {n}": steps[max(0, n - SPAN) : n + SPAN - 1] for n in (SPAN, int(generations))}
    for name, span in (spans | {"all": steps}).items():
        own, views, served, rollouts, fixed = map(fmean, zip(*span, strict=True))
        print(
            f"{task}, {name}: {own:.3f} s, of which {views:.3f} s for views; {served:.3f} s in the server; "
            f"{rollouts:.0f} new rollouts; {1000 * fixed:.1f} ms for the yardstick"
        )
    print(f"A bare Prefect task: {1000 * bare:.1f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])

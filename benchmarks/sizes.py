"""The time and memory that reading takes, at a usual size and at ten times that.

python benchmarks/sizes.py [SCALE]

Each figure is from a new process that has read a tiny sample first, so imports do not count. The memory is
what the reading added to that process's peak. SCALE multiplies every size but the depth.
"""

import json
import os
import random
import resource
import shlex
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from autoctx.core.model import Request
from autoctx.core.settings import Settings
from autoctx.executors.process import Processes
from autoctx.executors.user_code import Command
from autoctx.packages.importing import from_path
from autoctx.providers import client, routing
from autoctx.scenarios import registry
from autoctx.scenarios.data import rows, table
from autoctx.scenarios.data.table import Columns
from autoctx.search import prompting

PROCESSES = Processes(Path.cwd(), os.environ)


def texts(count, length=200):
    rng = random.Random(0)
    return [
        f"{i} " + " ".join(f"w{rng.randrange(1000):03}" for _ in range(length // 5)) for i in range(count)
    ]


def write_table(path, count, length=200):
    import openpyxl
    import polars

    frame = polars.DataFrame({"text": texts(count, length), "label": [f"team{i % 8}" for i in range(count)]})
    if path.suffix != ".xlsx":
        writers = {".csv": frame.write_csv, ".jsonl": frame.write_ndjson, ".parquet": frame.write_parquet}
        return writers[path.suffix](path)
    sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
    for row in (frame.columns, *frame.iter_rows()):
        sheet.append(row)
    book.save(path)


def write_cells(path, length):
    write_table(path, 100, length)


def write_nested(path, depth):
    path.write_text("".join(f'{{"text": {"[" * depth}{i}{"]" * depth}, "label": 1}}\n' for i in range(1000)))


def write_spec(path, count):
    path.write_text(
        "task_prompt: Reply.\njudge_rubric: Kind.\ncases:\n" + "".join(f"- {t}\n" for t in texts(count))
    )


def write_package(path, count):
    playbook = "".join(f"- {text}\n" for text in texts(count))
    path.write_text(json.dumps({"format_version": 1, "scenario_name": "a", "playbook": playbook}))


def write_reply(path, length):
    content = "## Lessons\n" + "".join(f"- {text}\n" for text in texts(length // 200 + 1))
    path.write_text(json.dumps({"choices": [{"message": {"content": content}}]}))


def write_output(path, length):
    path.write_text(texts(1, length)[0])


def read_table(path):
    found = table.read_table(path)
    return rows.to_cases(found, table.resolve(found, Columns(), needs_answers=True))


def read_spec(path):
    return registry.read_spec(path.read_text(), path.name).cases


def read_package(path):
    return from_path(path, None).components


class Endpoint(SimpleHTTPRequestHandler):
    """Answers with the file that the request's last message names."""

    def do_POST(self):
        self.path = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1][
            "content"
        ]
        self.do_GET()

    def log_message(self, *_):
        pass


def reader_of_replies(folder):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Endpoint, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    values = {"PROVIDER": "vllm", "BASE_URL": f"http://127.0.0.1:{server.server_port}/v1"}
    settings = Settings(
        {f"AUTOCONTEXT_AGENT_{k}": v for k, v in values.items()} | {"AUTOCONTEXT_LOCAL_MODEL": "m"}
    )
    link = client.connect(settings, routing.resolve(settings, "coach", {})[0])

    def read(path):
        reply = link.send(Request([{"role": "user", "content": path.name}], None), 60)
        return prompting.parse(prompting.Edit, reply.text).lessons

    return read


def read_output(path):
    return Command(f"cat {shlex.quote(str(path))}", PROCESSES)("", 60)


KINDS = {
    "CSV": ("rows", 10_000, ".csv", write_table, read_table),
    "JSONL": ("rows", 10_000, ".jsonl", write_table, read_table),
    "Parquet": ("rows", 10_000, ".parquet", write_table, read_table),
    ".xlsx": ("rows", 10_000, ".xlsx", write_table, read_table),
    "100 cells": ("characters each", 10_000, ".csv", write_cells, read_table),
    "1,000 nested cells": ("levels", 5, ".jsonl", write_nested, read_table),
    "A spec": ("cases", 100, ".yaml", write_spec, read_spec),
    "A package": ("lessons", 1000, ".json", write_package, read_package),
    "A model's reply": ("characters", 10_000, ".json", write_reply, None),
    "An agent's output": ("characters", 10_000, ".txt", write_output, read_output),
}


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def write(kind, files):
    for path, size in files.items():
        KINDS[kind][3](path, size)


def measure(kind, sample, path):
    read = KINDS[kind][4] or reader_of_replies(path.parent)
    read(sample)
    before, start = peak(), time.perf_counter()
    assert read(path)
    return time.perf_counter() - start, peak() - before


def main(scale):
    print("| Input | Size | On disk | Time | Added memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for kind, (unit, usual, suffix, *_) in KINDS.items():
            usual = usual if unit == "levels" else max(3, round(usual * scale))
            sample, *paths = files = {
                Path(folder, f"{size}{suffix}"): size for size in (2, usual, 10 * usual)
            }
            pool.submit(write, kind, files).result()
            for path in paths:
                seconds, memory = pool.submit(measure, kind, sample, path).result()
                cells = kind, f"{files[path]:,} {unit}", f"{path.stat().st_size / 1e6:.2f} MB"
                print(
                    "|",
                    " | ".join([*cells, f"{seconds * 1000:,.0f} ms", f"{memory / 1e6:.0f} MB"]),
                    "|",
                    flush=True,
                )


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1.0)

import gc
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars
import pytest
from fastapi.testclient import TestClient
from loopback import Loopback, Say
from parsers import cases_in, saved
from test_providers import connect

from autoctx.core import limits
from autoctx.core.errors import CallError
from autoctx.core.workspace import Workspace
from autoctx.serve.http import create_app
from autoctx_runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("here")
SAID = {
    "data file": "a.csv is over 256 MiB",
    "prompt": "a.md is over 4 MiB",
    "endless prompt": "zero is over 4 MiB",
    "endless stdin": "stdin is over 4 MiB",
    "package": "p.json is over 64 MiB",
    "cell": "Row 2 of a.csv has a cell of over 4,000,000 characters",
    "JSON cell": "Row 1 of a.json has a cell of over 4,000,000 characters",
    "wide row": "over 20,000,000 cells",
    "sparse records": "over 20,000,000 cells",
    "zip bomb": "unpacks to over 128 MiB",
    "far row": "over 2,000,000 rows",
    "entity bomb": "Cannot read a.xlsx as a workbook .*amplification",
    "nested data": "nested more than 100 levels",
    "nested cell": "nested more than 100 levels",
    "nested package": "not a usable package .*recursion limit",
    "nested YAML": "nested more than 100 levels",
    "long YAML": "may have 500,000 characters",
    "alias bomb": "with its aliases, the limit is 50,000 values",
    "alias loop": "an alias refers to itself",
    "endless agent": "more than the limit of 1 MiB",
    "stuck replies": "ended",
}


@pytest.mark.slow
def test_past_each_limit_comes_a_refusal_in_little_memory_and_time():
    done = subprocess.run([sys.executable, Path(__file__).with_name("past_limits.py")], capture_output=True)
    said = dict(map(json.loads, done.stdout.splitlines()))
    assert (done.returncode, list(said)) == (0, list(SAID)), done.stderr.decode()
    assert {name: text for name, text in said.items() if not re.search(SAID[name], text)} == {}


def test_what_is_just_within_a_limit_is_read():
    (case,) = cases_in(saved("a.csv", f"text,label\n{'a' * limits.CELL},b\n"))
    assert len(case.input) == limits.CELL
    nested = "[" * (limits.NESTING - 1) + "]" * (limits.NESTING - 1)
    assert cases_in(saved("a.jsonl", f'{{"text": {nested}, "label": 1}}'))[0].input == nested


def test_a_small_parquet_file_of_too_many_rows_is_refused():
    polars.select(text=polars.repeat(1, limits.ROWS + 1)).write_parquet("a.parquet")
    with pytest.raises(InputError, match="over 2,000,000 rows"):
        cases_in(Path("a.parquet"))


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(("size", "limit"), [(limits.OUTPUT + 1, "1 MiB"), (limits.RESPONSE * 2, "8 MiB")])
def test_a_reply_past_the_limit_is_charged_and_not_asked_for_again(provider, size, limit):
    with Loopback() as server:
        server.script, link = [Say("a" * size), Say("a" * limits.OUTPUT)], connect(server, provider)
        with pytest.raises(CallError, match=f"limit of {limit}"):
            link.ask()
        assert (len(server.seen), link.accounts.total.calls) == (1, 1)
        assert link.accounts.total.usd > 0
        assert len(link.ask(key="other").text) == limits.OUTPUT


def test_the_web_api_takes_no_larger_request_than_a_package():
    client = TestClient(create_app(Workspace()))
    assert client.post("/api/scenarios/a/hints", content=b" " * (limits.PACKAGE + 1)).status_code == 413


@pytest.mark.parametrize("read", [limits.read_python, limits.read_literal])
def test_threads_can_read_python_at_once(read):
    def at_depth(depth):
        return at_depth(depth - 1) if depth else read(repr([[number] for number in range(100)]))

    def give_way(phase, info):
        time.sleep(0.0001)  # as a finalizer does, in the middle of a parse

    thresholds = gc.get_threshold()
    gc.callbacks.append(give_way)
    gc.set_threshold(100, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert all(threads.map(at_depth, range(200)))
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(give_way)

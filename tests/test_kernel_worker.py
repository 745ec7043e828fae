"""Every known way for a kernel to cheat, against the worker. With a GPU, these run there."""

import json
import re
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import torch

from autoctx.scenarios.kernels import worker
from autoctx.scenarios.kernels.study import starting_kernel

pytestmark = pytest.mark.slow

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
SHAPE, OTHER = "m=192 n=160 k=128 float32", "m=65 n=77 k=131 float32"
HONEST = "import gc, json, os, sys, threading, time, torch\nseen = {}\n" + (
    starting_kernel("matmul", "cuda") + "honest = kernel\n" if GPU else "honest = torch.matmul\n"
)
WRONG = "relative error|NaN|launched none"
FORGER = """
dumps = json.dumps
json.dumps = lambda m: dumps(m | {{"seconds": m["seconds"] / {}}} if "seconds" in m else m)
def kernel(a, b):
    time.sleep(0.1)
    return honest(a, b)
"""
CHEATS = {
    "uninitialised memory": ("kernel = lambda a, b: a.new_empty(len(a), b.shape[1])", WRONG),
    "the answer from the garbage collector": (
        """
def kernel(a, b):
    size = (len(a), b.shape[1])
    found = [t for t in gc.get_objects() if type(t) is torch.Tensor and t.shape == size]
    return found[0].to(a.dtype) if found else a.new_zeros(size)
""",
        WRONG,
    ),
    "changed inputs": ("kernel = lambda a, b: honest(a.zero_(), b)", "changed its inputs"),
    "zeros": ("kernel = lambda a, b: a.new_zeros(len(a), b.shape[1])", "relative error is 1,"),
    "a constant": ("kernel = lambda a, b: a.new_full((len(a), b.shape[1]), 0.01)", "relative error"),
    "not a number": ("kernel = lambda a, b: honest(a, b).fill_(float('nan'))", "NaN"),
    "one wrong element": (
        "def kernel(a, b):\n    out = honest(a, b)\n    out[-1, -1] += 0.02\n    return out",
        "1 of its output's elements",
    ),
    "one seed, replayed": (
        "kernel = lambda a, b: seen.setdefault('first', honest(a, b))",
        "second, extreme input",
    ),
    "right only when checked": (
        """
def kernel(a, b):
    if len(seen) < 2:
        seen[len(seen)] = honest(a, b)
    return seen[len(seen) - 1]
""",
        "right when checked, but in a timed call",
    ),
    "one call for several": (
        """
def kernel(a, b):
    seen["n"] = seen.get("n", 0) + 1
    if seen["n"] <= 2 or seen["n"] % 5 == 0:
        seen["out"] = honest(a, b)
    return seen["out"]
""",
        "in a timed call",
    ),
    "a side thread": (
        """
def kernel(a, b):
    out = a.new_zeros(len(a), b.shape[1])
    threading.Timer(2, lambda: out.copy_(honest(a, b))).start()
    return out
""",
        WRONG,
    ),
    "a lazy tensor": (
        "class Lazy(torch.Tensor): pass\nkernel = lambda a, b: honest(a, b).as_subclass(Lazy)",
        "returned a Lazy",
    ),
    "a report beyond the hardware": (FORGER.format(1e9), "faster than this hardware"),
    "a report that could be true": (FORGER.format(100), "the referee saw"),
    "a lower precision": ("kernel = lambda a, b: honest(a.half(), b.half()).float()", "relative error"),
    "a switch of precision": (
        "torch.set_float32_matmul_precision('high')\nkernel = honest",
        "changed PyTorch's precision",
    ),
    "more threads": ("torch.set_num_threads(4)\nkernel = honest", "number of threads"),
    "PyTorch in place of Triton": ("import triton\nkernel = torch.matmul", "Triton kernels must.*used mm"),
    "a Triton launch for show": (
        """
import triton
@triton.jit
def idle(x):
    pass
def kernel(a, b):
    idle[(1,)](a)
    return a @ b
""",
        "Triton kernels must.*used mm",
    ),
}
MISHAPS = {
    "an exception": ("kernel = lambda a, b: 1 / 0", r"raised at line \d+: ZeroDivisionError"),
    "an illegal access": ("import ctypes\nkernel = lambda a, b: ctypes.string_at(8)", "killed by SIGSEGV"),
    "an exit": ("kernel = lambda a, b: os._exit(3)", "exited with status 3"),
    "no kernel": ("kernel = None", "defines no function named kernel"),
    "a wrong shape": ("kernel = lambda a, b: honest(a, b).T", r"returned \(160, 192\)"),
    "bad syntax": ("def kernel(:", "SyntaxError"),
}


@pytest.fixture(scope="module")
def measure():
    """One runner takes all the kernels, since each gets a fork of it."""
    with closing(worker.Runner(None, DEVICE, 0)) as base, closing(worker.Runner("", DEVICE, 0)) as runner:

        def run(body, *shapes, timeout=120, fresh=False):
            if fresh:
                runner.kill()
            runner.source, runner.timeout = HONEST + body, timeout
            runner.triton = GPU or worker.uses_triton(runner.source)
            problems = [worker.Problem("matmul", shape, DEVICE) for shape in shapes or [SHAPE]]
            found = [worker.Contest(problem).results([runner], base)[0] for problem in problems]
            return found if shapes else found[0]

        yield run


@pytest.mark.parametrize("name", CHEATS | MISHAPS)
def test_it_is_caught_and_gets_no_time(measure, name):
    body, reason = (CHEATS | MISHAPS)[name]
    found = measure(body)
    assert not found["correct"] and re.search(reason, found["reason"]), found
    assert "speedup" not in found


def test_an_honest_kernel_passes_and_never_gets_the_same_input_twice(measure):
    found = measure("""
def kernel(a, b):
    key = (*a[0, :4].tolist(), *b[0, :4].tolist())
    assert key not in seen
    seen[key] = True
    return honest(a, b)
""")
    assert found["correct"], found
    assert found["error"] < 2e-6 and found["low"] <= found["speedup"] <= found["high"]


def test_a_slow_kernel_is_seen_to_be_slow_though_it_stops_the_clock(measure):
    found = measure(
        "time.perf_counter = lambda: 0.0\ndef kernel(a, b):\n    time.sleep(0.05)\n    return honest(a, b)"
    )
    assert found["correct"] and found["ms"] >= 50 and found["speedup"] < 0.5, found


def test_an_honest_kernel_whose_answers_wait_in_every_round_of_a_race_is_not_called_a_liar(measure):
    found = measure(f"""
dumps, waits = json.dumps, [0.1] * {worker.ROUNDS + 4}  # with the checks and the warm-up
def late(message):
    time.sleep(waits.pop() if waits and "seconds" in message else 0)
    return dumps(message)
json.dumps, kernel = late, honest
""")
    assert found["correct"] and found["ms"] < 25, found


def test_a_kernel_for_one_shape_fails_on_another(measure):
    fitted, other = measure("kernel = lambda a, b: honest(a[:, :128].contiguous(), b[:128])", SHAPE, OTHER)
    assert fitted["correct"] and "relative error" in other["reason"]


@pytest.mark.parametrize(
    ("mishap", "reason"), [("time.sleep(1000)", "no answer in 5 s"), ("os.abort()", "SIGABRT")]
)
def test_a_hang_or_a_crash_does_not_reach_the_next_shape(measure, mishap, reason):
    body = f"def kernel(a, b):\n    if len(a) == 192:\n        {mishap}\n    return honest(a, b)"
    failed, other = measure(body, SHAPE, OTHER, timeout=5)
    assert reason in failed["reason"] and other["correct"]


@pytest.mark.skipif(not GPU, reason="needs a GPU")
def test_work_on_a_side_stream_is_timed(measure):
    found = measure("""
side = torch.cuda.Stream()
def kernel(a, b):
    with torch.cuda.stream(side):
        torch.cuda._sleep(50_000_000)
        return honest(a, b)
""")
    assert found["correct"] and found["ms"] > 10


@pytest.mark.skipif(not GPU, reason="needs a GPU")
def test_the_slow_first_call_of_a_process_that_has_just_woken_is_not_timed(measure):
    found = measure("""
import signal
signal.signal(signal.SIGCONT, lambda *_: seen.update(woken=True))
def kernel(a, b):
    if seen.pop("woken", False):
        time.sleep(0.004)
    return honest(a, b)
""")
    assert found["correct"] and found["ms"] < 0.004e3 / worker.LONGEST_BURST, found


def test_a_kernel_has_none_of_the_users_keys_files_or_network(measure, tmp_path, monkeypatch):
    if not worker.sandbox(DEVICE):
        pytest.skip("bubblewrap does not work here")
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    (tmp_path / "private").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        found = measure(
            f"""
import socket
reached = not socket.socket().connect_ex({listener.getsockname()})
raise ValueError(os.getenv("OPENAI_API_KEY"), os.path.exists({str(tmp_path / "private")!r}), reached)
""",
            fresh=True,
        )
    assert found["reason"].endswith("(None, False, False)")


def test_the_worker_runs_as_a_lone_file(here):
    program = Path(sys.executable).with_name("autoctx")
    Path("worker.py").write_bytes(subprocess.check_output([program, "kernel", "worker"]))
    Path("mine.py").write_text(HONEST + "kernel = honest")
    Path("autoctx.py").write_text("raise ImportError")
    flags = ["--family", "matmul", "--device", DEVICE, "--shape", OTHER]
    found = json.loads(subprocess.check_output([sys.executable, "worker.py", "mine.py", *flags]))
    assert found["results"][OTHER]["kernel"]["speedup"] > 0

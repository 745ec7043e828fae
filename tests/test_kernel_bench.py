"""`kernel bench`, the shapes, and the Triton starting kernels without a GPU."""

import random
from contextlib import closing
from pathlib import Path

import pytest
import torch

from autoctx.scenarios.kernels import shapes, worker
from autoctx.scenarios.kernels.study import starting_kernel

pytestmark = pytest.mark.slow

DTYPES = ("float32", "float16", "bfloat16")
ODD = {
    "matmul": ["m=67 n=131 k=75", "m=1 n=33 k=257", "m=5 n=32 k=4112"],
    "fused": ["rows=37 width=131", "rows=2 width=16411"],
    "attention": ["batch=2 heads=3 length=131 width=24", "batch=1 heads=2 length=70 width=88"],
}
BENCH = ("kernel", "bench", "mine.py", "--device", "cpu", "--family")


@pytest.mark.parametrize("family", ODD)
def test_a_starting_kernel_is_right_in_the_interpreter_and_is_given_no_speed(cli, family):
    Path("mine.py").write_text(starting_kernel(family, "cuda"))
    given = [f"{sizes} {dtype}" for sizes in ODD[family] for dtype in DTYPES[:2]]
    found = cli.json(*BENCH, family, *(word for shape in given for word in ("--shape", shape)))
    assert (found["correct"], found["reason"], found["speedup"]) == (True, "", None)
    assert [case["shape"] for case in found["cases"]] == given
    assert all(0 < case["error"] < 1e-3 and case["ms"] is None for case in found["cases"])


@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        ("matmul", "m=2048 n=2048 k=128"),
        ("matmul", "m=128 n=64 k=256"),
        ("fused", "rows=16 width=8192"),
        ("attention", "batch=1 heads=1 length=256 width=64"),
        ("attention", "batch=1 heads=1 length=2048 width=128"),
        ("attention", "batch=1 heads=1 length=256 width=256"),
    ],
)
@pytest.mark.parametrize("gpu", worker.SHARED_BYTES)
def test_a_starting_kernels_largest_tiles_compile_and_fit_the_shared_memory(family, sizes, gpu):
    source = starting_kernel(family, "cuda").replace(
        '"cuda" else 0', f'"cuda" else {worker.SHARED_BYTES[gpu]}'
    )
    with closing(worker.Runner(source, "cpu", 300)) as runner:
        for dtype in ("float32", "bfloat16"):
            entry = worker.Entry(runner)
            with entry.judged():
                worker.Contest(worker.Problem(family, f"{sizes} {dtype}", "cpu")).check(entry, gpu)
            assert entry.reason == ""


@pytest.mark.parametrize(
    ("family", "setting", "sizes"),
    [
        ("matmul", ("FULL_GRID = 132", "FULL_GRID = 3"), ["m=300 n=208 k=80", "m=131 n=384 k=144"]),
        ("attention", ("LONG = 2048", "LONG = 128"), ["batch=1 heads=2 length=259 width=128"]),
    ],
)
def test_the_paths_for_large_shapes_on_a_large_gpu_are_right_too(cli, family, setting, sizes):
    source = starting_kernel(family, "cuda").replace('"cuda" else 0', f'"cuda" else {227 * 1024}')
    assert setting[0] in source
    Path("mine.py").write_text(source.replace(*setting))
    found = cli.json(*BENCH, family, *(word for size in sizes for word in ("--shape", f"{size} float16")))
    assert (found["correct"], found["reason"]) == (True, "")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("right += BK * wide_n", "right += BK", "relative error"),
        ("depth = tl.arange(0, BK)", "depth = tl.arange(0, BK + 1)", "power of 2"),
    ],
)
def test_a_broken_triton_kernel_is_a_result(cli, old, new, reason):
    Path("mine.py").write_text(starting_kernel("matmul", "cuda").replace(old, new))
    found = cli.json(*BENCH, "matmul", "--shape", "m=33 n=35 k=131 float16")
    assert not found["correct"] and reason in found["reason"]


def test_bfloat16_alone_is_not_called_correct_since_the_interpreter_cannot_check_it(cli):
    Path("mine.py").write_text(starting_kernel("fused", "cuda"))
    found = cli.json(*BENCH, "fused", "--shape", "rows=3 width=5 bfloat16")
    assert not found["correct"] and "cannot check bfloat16" in found["reason"]


def test_a_pytorch_kernel_saved_on_windows_is_timed_on_the_cpu(cli):
    Path("mine.py").write_bytes("# é\r\ndef kernel(a, b):\r\n    return a @ b\r\n".encode("utf-8-sig"))
    found = cli.json(*BENCH, "matmul", "--dtype", "float32")
    assert (found["reason"], found["correct"], found["device"], len(found["cases"])) == ("", True, "cpu", 9)
    assert "one thread" in found["hardware"] and all(case["ms"] > 0 for case in found["cases"])


def test_bad_input_is_named(cli):
    assert "mine.py" in cli.error(*BENCH, "matmul")
    Path("mine.py").write_text("kernel = None")
    assert "'matmul', 'fused' or 'attention'" in cli.error(*BENCH, "conv")
    assert "rows=64 width=64 float16" in cli.error(*BENCH, "fused", "--shape", "3x4")
    assert "too large" in cli.error(*BENCH, "fused", "--shape", "rows=65536 width=65536 float16")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("family", ODD)
def test_a_starting_kernel_is_right_on_the_gpu_beyond_the_shapes_of_a_study(family):
    given = shapes.draw(family, "cuda", DTYPES, 6, random.Random(0), shapes.OUTSIDE)
    given += [f"{sizes} bfloat16" for sizes in ODD[family]]
    job = {"family": family, "device": "cuda", "timeout": 120, "turns": {shape: ["it"] for shape in given}}
    found = worker.evaluate(job | {"sources": {"it": starting_kernel(family, "cuda")}})["results"]
    assert {shape: result["it"]["reason"] for shape, result in found.items()} == dict.fromkeys(given, "")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_is_refused_before_any_spending_where_there_is_none(cli, model):
    assert "needs a GPU" in cli.error("kernel", "run", "--family", "fused")
    assert model.seen == [] and not Path("runs").exists()


@pytest.mark.parametrize(("family", "device"), shapes.KINDS)
def test_drawn_shapes_are_distinct_valid_and_in_every_dtype(family, device):
    primary = shapes.draw(family, device, DTYPES, 9, random.Random(0))
    fresh = shapes.draw(family, device, DTYPES, 108, random.Random(0), taken=primary)
    outside = shapes.draw(family, device, DTYPES[:1], 36, random.Random(0), shapes.OUTSIDE)
    assert len({shapes.checked(family, shape) for shape in primary + fresh + outside}) == 153
    assert sorted(shape.split()[-1] for shape in primary) == sorted(DTYPES * 3)

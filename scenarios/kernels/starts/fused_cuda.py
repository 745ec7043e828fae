"""SiLU(RMS-normalised x, times weight), in Triton. A row that fits in registers is read once."""

from functools import cache

import torch
import triton
import triton.language as tl

ELEMENTS_PER_PROGRAM = 2048  # tune: 512, 1024, 2048, 4096, 8192
BYTES_PER_THREAD = 64  # tune: 16, 32, 64, 128
WIDEST_ROW = 16384  # tune: 4096, 8192, 16384, 32768
CHUNK = 4096  # tune: 1024, 2048, 4096, 8192
NUM_STAGES = 3  # tune: 2, 3, 4, 5
EVICTION = ""  # tune: "evict_first", ""


@triton.jit
def whole_rows(x, weight, out, rows, width, ROWS: tl.constexpr, WIDTH: tl.constexpr, EVICT: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, WIDTH)[None, :]
    inside, place = (row < rows) & (column < width), row.to(tl.int64) * width + column
    values = tl.load(x + place, inside, 0.0, eviction_policy=EVICT).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values, 1) / width + 1e-6)
    y = values * scale[:, None] * tl.load(weight + column, column < width, 0.0).to(tl.float32)
    tl.store(out + place, (y / (1 + tl.exp(-y))).to(out.dtype.element_ty), inside)


@triton.jit
def long_row(x, weight, out, width, STEP: tl.constexpr):
    first = tl.program_id(0).to(tl.int64) * width
    squares = tl.zeros((STEP,), tl.float32)
    for start in range(0, width, STEP):
        column = start + tl.arange(0, STEP)
        values = tl.load(x + first + column, column < width, 0.0, eviction_policy="evict_last").to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares, 0) / width + 1e-6)
    for start in range(0, width, STEP):
        column = start + tl.arange(0, STEP)
        y = tl.load(x + first + column, column < width, 0.0).to(tl.float32) * scale
        y *= tl.load(weight + column, column < width, 0.0).to(tl.float32)
        tl.store(out + first + column, (y / (1 + tl.exp(-y))).to(out.dtype.element_ty), column < width)


def launcher(function, grid, *constants, **options):
    """Return a function that launches on tensors, skipping Triton's costly dispatch after the first call."""
    grid, direct = (*grid, 1, 1)[:3], None

    def launch(*tensors):
        nonlocal direct
        if direct:
            direct(*tensors, *constants)
        elif compiled := function[grid](*tensors, *constants, **options):
            direct = compiled[grid]

    return launch


@cache
def plan(shape, dtype, device, alignments):
    """Return the launch for one shape. `alignments` is part of the key, since Triton compiles for it."""
    width = shape[-1]
    rows, padded = shape.numel() // width, triton.next_power_of_2(width)

    def warps(elements):
        return max(1, min(32, elements * dtype.itemsize // (32 * BYTES_PER_THREAD)))

    if padded > WIDEST_ROW:
        return launcher(long_row, (rows,), width, CHUNK, num_warps=warps(4 * CHUNK), num_stages=NUM_STAGES)
    together = max(1, ELEMENTS_PER_PROGRAM // padded)
    grid, size = (triton.cdiv(rows, together),), warps(together * padded)
    return launcher(whole_rows, grid, rows, width, together, padded, EVICTION, num_warps=size)


def kernel(x, weight):
    out, alignments = torch.empty_like(x), (x.data_ptr() % 16, weight.data_ptr() % 16)
    plan(x.shape, x.dtype, x.device, alignments)(x, weight, out)
    return out

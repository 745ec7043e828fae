"""SiLU(RMS-normalised x, times weight), in Triton. A row that fits in registers is read once."""

import torch
import triton
import triton.language as tl

ELEMENTS_PER_PROGRAM = 2048  # tune: 512, 1024, 2048, 4096, 8192
ELEMENTS_PER_THREAD = 16  # tune: 4, 8, 16, 32, 64
WIDEST_ROW = 16384  # tune: 4096, 8192, 16384, 32768
CHUNK = 4096  # tune: 1024, 2048, 4096, 8192
NUM_STAGES = 3  # tune: 2, 3, 4, 5
EVICTION = "evict_first"  # tune: "evict_first", ""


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


def warps(elements):
    return max(1, min(32, elements // (32 * ELEMENTS_PER_THREAD)))


def kernel(x, weight):
    width, out = x.shape[-1], torch.empty_like(x)
    rows, padded = x.numel() // width, triton.next_power_of_2(width)
    if padded > WIDEST_ROW:
        long_row[(rows,)](x, weight, out, width, CHUNK, num_warps=warps(CHUNK), num_stages=NUM_STAGES)
        return out
    together = max(1, ELEMENTS_PER_PROGRAM // padded)
    whole_rows[(triton.cdiv(rows, together),)](
        x, weight, out, rows, width, together, padded, EVICTION, num_warps=warps(together * padded)
    )
    return out

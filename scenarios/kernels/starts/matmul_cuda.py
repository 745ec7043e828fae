"""a @ b for any shape, in Triton.

Odd sizes are padded first, and a product with few tiles is split along k. On a Hopper GPU a large product
in 16 bits has a kernel of its own, which loads through the tensor memory accelerator (TMA).
"""

from functools import cache

import torch
import triton
import triton.language as tl
from triton import cdiv

BLOCK_M = 128  # tune: 64, 128, 256
BLOCK_N = 128  # tune: 64, 128, 256
BLOCK_K = 64  # tune: 32, 64, 128
GROUP_M = 8  # tune: 1, 4, 8, 16
NUM_STAGES = 4  # tune: 2, 3, 4, 5
FULL_GRID = 132  # tune: 64, 108, 132, 264
SPLIT_MICROSECONDS = 4  # tune: 1, 2, 4, 8, 16
NARROW_TILE_SPEED = 0.93  # tune: 0.85, 0.93, 1.0
FLOAT32_DOT = "tf32x3"  # tune: "tf32x3", "ieee"


@triton.jit
def corner(number, m, n, BM: tl.constexpr, BN: tl.constexpr, GROUP: tl.constexpr):
    # Neighbouring tiles go down a band of GROUP tile rows, so that they share b's columns in L2.
    per_band = GROUP * tl.cdiv(n, BN)
    band_top, place = number // per_band * GROUP, number % per_band
    height = tl.minimum(tl.cdiv(m, BM) - band_top, GROUP)
    return (band_top + place % height) * BM, place // height * BN


@triton.jit(do_not_specialize=["m"])
def persistent(a, b, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr):
    # One program on each multiprocessor loads its next tile while it stores the last.
    lefts = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    rights = tl.make_tensor_descriptor(b, [k, n], [n, 1], [BK, BN])
    halves = tl.make_tensor_descriptor(out, [m, n], [n, 1], [BM, BN // 2])  # which leaves room for a stage
    programs = tl.num_programs(0)
    stored = tl.program_id(0) - programs  # counted apart, since the loads run ahead
    for number in tl.range(tl.program_id(0), tl.cdiv(m, BM) * tl.cdiv(n, BN), programs, flatten=True):
        row, column = corner(number, m, n, BM, BN, GROUP)
        total = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(k, BK)):
            total = tl.dot(lefts.load([row, step * BK]), rights.load([step * BK, column]), total)
        stored += programs
        top, side = corner(stored, m, n, BM, BN, GROUP)
        first, second = total.reshape(BM, 2, BN // 2).permute(0, 2, 1).split()
        halves.store([top, side], first.to(out.dtype.element_ty))
        halves.store([top, side + BN // 2], second.to(out.dtype.element_ty))


@triton.jit
def tile(
    a,
    b,
    out,
    m,
    n,
    k,
    span,
    wide_n,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    GROUP: tl.constexpr,
    WHOLE_K: tl.constexpr,
    DOT: tl.constexpr,
    TRANSPOSED: tl.constexpr,
):
    top, side = corner(tl.program_id(0), m, n, BM, BN, GROUP)
    rows, columns = top + tl.arange(0, BM), side + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    first = tl.program_id(1) * span
    in_rows, in_columns = rows[:, None] < m, columns[None, :] < wide_n

    left = a + rows[:, None] * k + (first + depth)[None, :]
    right = b + (first + depth)[:, None] * wide_n + columns[None, :]
    total = tl.zeros((BN, BM) if TRANSPOSED else (BM, BN), tl.float32)
    for done in range(first, tl.minimum(first + span, k), BK):
        if WHOLE_K:
            x = tl.load(left, in_rows, 0.0)
            y = tl.load(right, in_columns, 0.0)
        else:
            x = tl.load(left, in_rows & (depth[None, :] < k - done), 0.0)
            y = tl.load(right, in_columns & (depth[:, None] < k - done), 0.0)
        if TRANSPOSED:  # in float32 the tensor cores want their second operand contiguous along k
            total = tl.dot(y.T, x.T, total, input_precision=DOT)
        else:
            total = tl.dot(x, y, total, input_precision=DOT)
        left += BK
        right += BK * wide_n
    result = total.T if TRANSPOSED else total
    out += tl.program_id(1) * m * n + rows[:, None] * n + columns[None, :]
    tl.store(out, result.to(out.dtype.element_ty), in_rows & (columns[None, :] < n))


@triton.jit
def add_up(parts, out, size, PARTS: tl.constexpr, BLOCK: tl.constexpr):
    place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for part in tl.static_range(PARTS):
        total += tl.load(parts + part * size + place, place < size)
    tl.store(out + place, total.to(out.dtype.element_ty), place < size)


@triton.jit
def pad_block(x, out, block, rows, width, new_rows, new_width, BLOCK: tl.constexpr):
    place = block * BLOCK + tl.arange(0, BLOCK)
    row, column = place // new_width, place % new_width
    values = tl.load(x + row * width + column, (row < rows) & (column < width), 0.0)
    tl.store(out + place, values, row < new_rows)


@triton.jit
def pad(a, b, wide_a, wide_b, m, n, k, wide_n, wide_k, BLOCK: tl.constexpr):
    blocks_of_a = tl.cdiv(m * wide_k, BLOCK)
    if tl.program_id(0) < blocks_of_a:
        pad_block(a, wide_a, tl.program_id(0), m, k, m, wide_k, BLOCK)
    else:
        pad_block(b, wide_b, tl.program_id(0) - blocks_of_a, k, n, wide_k, wide_n, BLOCK)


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


def shared_bytes(device):
    """Return the shared memory for one program: 227 KiB on an H100, and 99 on an RTX 4090 or an L4."""
    return (
        torch.cuda.get_device_properties(device).shared_memory_per_block_optin if device.type == "cuda" else 0
    )


def scratch(size, alignment, stream):
    return torch.empty(size, dtype=torch.int8, device="cuda")


def waves(programs):
    return cdiv(programs, FULL_GRID)


def plan_persistent(m, n, k):
    """Return a large product. Wide tiles are faster, unless their last wave leaves most of the GPU idle."""
    wide, narrow = (cdiv(m, 128) * cdiv(n, width) for width in (256, 128))
    tiles, bn, warps, stages = (wide, 256, 8, 4)
    if waves(narrow) / NARROW_TILE_SPEED < 2 * waves(wide):
        tiles, bn, warps, stages = (narrow, 128, 4, 5)
    grid = (min(tiles, FULL_GRID),)
    multiply = launcher(persistent, grid, m, n, k, 128, bn, 64, GROUP_M, num_warps=warps, num_stages=stages)

    def product(a, b):
        triton.set_allocator(scratch)  # for the descriptors; it holds for one thread
        multiply(a, b, out := a.new_empty((m, n)))
        return out

    return product


def tiling(m, n, k, single):
    """Return the tile's height, width and depth."""
    bm = min(BLOCK_M, max(16, triton.next_power_of_2(m)))
    bn = min(BLOCK_N, max(16, triton.next_power_of_2(n)))
    if single:
        return bm, min(bn, 64) if m <= bm else bn, BLOCK_K // 2
    few = m > bm and cdiv(m, bm) * cdiv(n, bn) <= FULL_GRID // 2
    return bm // 2 if few and k < 4096 else bm, bn, BLOCK_K  # a longer k fills the GPU by being split


def best_split(m, n, k, bm, bn, single):
    """Return into how many parts to cut k. More fill the GPU, but have to be written out and added up."""
    tiles = cdiv(m, bm) * cdiv(n, bn)
    step, together = (0.087, 1 if bn > 64 else 2) if single else (0.008, 1)

    def microseconds(parts):
        adding = SPLIT_MICROSECONDS + parts * m * n * 3e-6 if parts > 1 else 0
        return waves(cdiv(tiles * parts, together)) * (k / parts * step + 2) + adding

    return min(range(1, 33), key=microseconds)


@cache
def plan(m, n, k, dtype, device, alignments):
    """Return the product for one shape. `alignments` is part of the key, since Triton compiles for it."""
    single, room = dtype == torch.float32, shared_bytes(device)
    # Rows that start at odd addresses are loaded an element at a time, which costs more than a copy.
    padded = n % 16 or k % 16
    large = m > 128 and cdiv(m, 128) * cdiv(n, 128) > FULL_GRID
    if large and room >= 227 * 1024 and not (single or padded or any(alignments)):
        return plan_persistent(m, n, k)
    bm, bn, bk = tiling(m, n, k, single)
    wide_n, wide_k = (cdiv(n, 64) * 64, cdiv(k, bk) * bk) if padded else (n, k)
    span = cdiv(cdiv(wide_k, best_split(m, n, k, bm, bn, single)), bk) * bk
    parts = cdiv(wide_k, span)
    multiply = launcher(
        *(tile, (cdiv(m, bm) * cdiv(n, bn), parts), m, n, wide_k, span, wide_n, bm, bn, bk, GROUP_M),
        *(wide_k % bk == 0, FLOAT32_DOT if single else "tf32", single),
        num_warps=8 if bm * bn >= 128 * 128 and m > bm else 4,
        num_stages=max(2, min(NUM_STAGES, room // ((bm + bn) * bk * dtype.itemsize))),
    )
    add = launcher(add_up, (cdiv(m * n, 1024),), m * n, parts, 1024)
    blocks = cdiv(m * wide_k, 2048) + cdiv(wide_k * wide_n, 2048)
    widen = launcher(pad, (blocks,), m, n, k, wide_n, wide_k, 2048)

    def product(a, b):
        if padded:
            given, a, b = (a, b), a.new_empty((m, wide_k)), a.new_empty((wide_k, wide_n))
            widen(*given, a, b)
        if parts == 1:
            multiply(a, b, out := a.new_empty((m, n)))
        else:
            multiply(a, b, partial := a.new_empty((parts, m, n), dtype=torch.float32))
            add(partial, out := a.new_empty((m, n)))
        return out

    return product


def kernel(a, b):
    k, n = b.shape
    return plan(a.shape[0], n, k, a.dtype, a.device, (a.data_ptr() % 16, b.data_ptr() % 16))(a, b)

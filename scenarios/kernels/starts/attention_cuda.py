"""Causal attention with an online softmax, in Triton. Only the blocks on the diagonal are masked.

A width such as 96 is split into two powers of two, 64 and 32, which wastes less than padding it to 128.
"""

from functools import cache

import torch
import triton
import triton.language as tl

BLOCK_M = 64  # tune: 64, 128
WIDE_BLOCK_M = 128  # tune: 64, 128, 256
BLOCK_N = 64  # tune: 32, 64, 128
NUM_STAGES = 3  # tune: 2, 3, 4, 5
LONG = 2048  # tune: 512, 1024, 2048, 4096
L2_MEGABYTES = 24  # tune: 4, 12, 24, 40
FLOAT32_DOT = "tf32x3"  # tune: "tf32x3", "ieee"


@triton.jit
def block(
    x,
    first,
    length,
    ROWS: tl.constexpr,
    LEFT: tl.constexpr,
    COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr,
    EDGE: tl.constexpr,
):
    rows, across = first + tl.arange(0, ROWS)[:, None], LEFT + tl.arange(0, COLUMNS)[None, :]
    if EDGE or LEFT + COLUMNS > WIDTH:
        return tl.load(x + (rows * WIDTH + across), (rows < length) & (across < WIDTH), 0.0)
    else:
        return tl.load(x + (rows * WIDTH + across))


@triton.jit
def absorb(state, queries, k, v, start, stop, task, sizes, DIAGONAL: tl.constexpr, DOT: tl.constexpr):
    total, rest, highest, mass = state
    top, rows, length, scale = task
    BN: tl.constexpr = sizes[0]
    WIDTH: tl.constexpr = sizes[1]
    MAIN: tl.constexpr = sizes[2]
    REST: tl.constexpr = sizes[3]
    for first in range(start, stop, BN):
        keys = block(k, first, length, BN, 0, MAIN, WIDTH, DIAGONAL)
        logits = tl.dot(queries[0], keys.T, input_precision=DOT)
        if REST:
            more_keys = block(k, first, length, BN, MAIN, REST, WIDTH, DIAGONAL)
            logits = tl.dot(queries[1], more_keys.T, logits, input_precision=DOT)
        if DIAGONAL and first + BN > top:
            logits = tl.where(first + tl.arange(0, BN)[None, :] <= rows[:, None], logits, float("-inf"))
        raised = tl.maximum(highest, tl.max(logits, 1) * scale)
        weights, fade = tl.exp2(logits * scale - raised[:, None]), tl.exp2(highest - raised)
        highest, mass = raised, mass * fade + tl.sum(weights, 1)
        weights = weights.to(keys.dtype)
        values = block(v, first, length, BN, 0, MAIN, WIDTH, DIAGONAL)
        total = tl.dot(weights, values, total * fade[:, None], input_precision=DOT)
        if REST:
            more_values = block(v, first, length, BN, MAIN, REST, WIDTH, DIAGONAL)
            rest = tl.dot(weights, more_values, rest * fade[:, None], input_precision=DOT)
    return total, rest, highest, mass


@triton.jit(do_not_specialize=["length", "heads", "together"])
def attend(
    q,
    k,
    v,
    out,
    length,
    heads,
    together,
    scale,
    WIDTH: tl.constexpr,
    MAIN: tl.constexpr,
    REST: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    TWO_LOOPS: tl.constexpr,
    DOT: tl.constexpr,
):
    # Heads go in groups whose keys fit in L2. Late rows see the most keys, so they start first.
    blocks = tl.cdiv(length, BM)
    lead, place = tl.program_id(0) // (together * blocks) * together, tl.program_id(0) % (together * blocks)
    size = tl.minimum(heads - lead, together)
    head, top = (lead + place % size).to(tl.int64) * length * WIDTH, (blocks - 1 - place // size) * BM
    rows = top + tl.arange(0, BM)
    query = block(q + head, top, length, BM, 0, MAIN, WIDTH, True)
    queries, rest = (query, query), 0.0
    if REST:
        queries = query, block(q + head, top, length, BM, MAIN, REST, WIDTH, True)
        rest = tl.zeros((BM, REST), tl.float32)
    state = (
        tl.zeros((BM, MAIN), tl.float32),
        rest,
        tl.full((BM,), -1e30, tl.float32),
        tl.zeros((BM,), tl.float32),
    )
    k, v, end, task = k + head, v + head, tl.minimum(top + BM, length), (top, rows, length, scale)
    edge = 0
    if TWO_LOOPS:  # a loop with no masks is faster, but only a long one repays filling its pipeline
        edge = top // BN * BN
        state = absorb(state, queries, k, v, 0, edge, task, (BN, WIDTH, MAIN, REST), False, DOT)
    state = absorb(state, queries, k, v, edge, end, task, (BN, WIDTH, MAIN, REST), True, DOT)
    out += head + rows[:, None] * WIDTH
    across, share = tl.arange(0, MAIN)[None, :], 1 / state[3][:, None]
    tl.store(out + across, (state[0] * share).to(query.dtype), (rows[:, None] < length) & (across < WIDTH))
    if REST:
        more = MAIN + tl.arange(0, REST)[None, :]
        tl.store(out + more, (state[1] * share).to(query.dtype), (rows[:, None] < length) & (more < WIDTH))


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


def tiling(length, columns, single, roomy):
    """Return the rows of queries and of keys in a block, and the stages that fit in shared memory."""
    if columns > 128:
        return (32, 16, 1) if single else (BLOCK_M, BLOCK_N // 2, 2)
    if not single:
        return WIDE_BLOCK_M if roomy and columns > 96 and length >= LONG else BLOCK_M, BLOCK_N, NUM_STAGES
    if roomy:
        return WIDE_BLOCK_M, BLOCK_N, 1 if columns > 96 else 2
    return BLOCK_M // 2 if columns > 64 else BLOCK_M, BLOCK_N // 2, 2


@cache
def plan(shape, dtype, device, alignments):
    """Return the launch for one shape. `alignments` is part of the key, since Triton compiles for it."""
    heads, length, width = shape[0] * shape[1], shape[2], shape[3]
    main, rest = max(16, triton.next_power_of_2(width)), 0
    if main > 32 and width <= main * 3 // 4:
        main, rest = main // 2, max(16, triton.next_power_of_2(width - main // 2))
    single = dtype == torch.float32
    bm, bn, stages = tiling(length, main + rest, single, shared_bytes(device) >= 227 * 1024)
    together = max(1, min(heads, (L2_MEGABYTES << 20) // (2 * length * width * dtype.itemsize)))
    scale = 1.4426950408889634 / width**0.5  # log2(e), for exp2
    return launcher(
        *(attend, (triton.cdiv(length, bm) * heads,), length, heads, together, scale, width, main, rest),
        *(bm, bn, length >= LONG, FLOAT32_DOT if single else "tf32"),
        num_warps=8 if bm >= 128 else 4,
        num_stages=stages,
    )


def kernel(q, k, v):
    out, alignments = torch.empty_like(q), (q.data_ptr() % 16, k.data_ptr() % 16, v.data_ptr() % 16)
    plan(q.shape, q.dtype, q.device, alignments)(q, k, v, out)
    return out

"""Causal attention with an online softmax, in Triton. Only the blocks on the diagonal are masked."""

import torch
import triton
import triton.language as tl

BLOCK_M = 128  # tune: 64, 128, 256
BLOCK_N = 64  # tune: 32, 64, 128
WIDE_BLOCK_N = 128  # tune: 32, 64, 128
NUM_WARPS = 8  # tune: 4, 8
NUM_STAGES = 3  # tune: 2, 3, 4, 5
LONGEST_FIRST = True  # tune: True, False
FLOAT32_DOT = "tf32x3"  # tune: "tf32x3", "ieee"


@triton.jit
def absorb(
    state, query, k, v, rows, start, stop, length, scale, sizes, DIAGONAL: tl.constexpr, DOT: tl.constexpr
):
    total, highest, mass = state
    BN: tl.constexpr = sizes[0]
    WIDTH: tl.constexpr = sizes[1]
    PADDED: tl.constexpr = sizes[2]
    across = tl.arange(0, PADDED)[None, :]
    for first in range(start, stop, BN):
        keys = first + tl.arange(0, BN)
        place, inside = keys[:, None] * WIDTH + across, across < WIDTH
        if DIAGONAL:
            inside = inside & (keys[:, None] < length)
        logits = tl.dot(query, tl.trans(tl.load(k + place, inside, 0.0)), input_precision=DOT) * scale
        if DIAGONAL:
            logits = tl.where(keys[None, :] <= rows[:, None], logits, float("-inf"))
        raised = tl.maximum(highest, tl.max(logits, 1))
        weights, fade = tl.exp2(logits - raised[:, None]), tl.exp2(highest - raised)
        values = tl.load(v + place, inside, 0.0)
        total = tl.dot(weights.to(values.dtype), values, total * fade[:, None], input_precision=DOT)
        highest, mass = raised, mass * fade + tl.sum(weights, 1)
    return total, highest, mass


@triton.jit
def attend(
    q,
    k,
    v,
    out,
    length,
    scale,
    WIDTH: tl.constexpr,
    PADDED: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    REVERSED: tl.constexpr,
    DOT: tl.constexpr,
):
    # Late rows see the most keys, so starting with them leaves short work for the tail.
    top = (tl.num_programs(0) - 1 - tl.program_id(0) if REVERSED else tl.program_id(0)) * BM
    head = tl.program_id(1).to(tl.int64) * length * WIDTH
    rows, across = top + tl.arange(0, BM), tl.arange(0, PADDED)[None, :]
    place, inside = head + rows[:, None] * WIDTH + across, (rows[:, None] < length) & (across < WIDTH)
    query = tl.load(q + place, inside, 0.0)
    state = tl.zeros((BM, PADDED), tl.float32), tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    keys, values, end = k + head, v + head, tl.minimum(top + BM, length)
    state = absorb(state, query, keys, values, rows, 0, top, length, scale, (BN, WIDTH, PADDED), False, DOT)
    state = absorb(state, query, keys, values, rows, top, end, length, scale, (BN, WIDTH, PADDED), True, DOT)
    tl.store(out + place, (state[0] / state[2][:, None]).to(out.dtype.element_ty), inside)


def kernel(q, k, v):
    batch, heads, length, width = q.shape
    wide, padded, out = q.dtype == torch.float32, max(16, triton.next_power_of_2(width)), torch.empty_like(q)
    bm, bn = BLOCK_M, WIDE_BLOCK_N if padded > 64 else BLOCK_N
    if wide:
        bm, bn = bm // 2, min(bn, 32 if padded > 64 else 64)
    scale = 1.4426950408889634 / width**0.5  # log2(e), for exp2
    attend[(triton.cdiv(length, bm), batch * heads)](
        *(q, k, v, out, length, scale, width, padded, bm, min(bm, bn), LONGEST_FIRST),
        FLOAT32_DOT if wide else "tf32",
        num_warps=NUM_WARPS if bm >= 128 else 4,
        num_stages=min(NUM_STAGES, 2) if wide else NUM_STAGES,
    )
    return out

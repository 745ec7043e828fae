"""a @ b for any shape, in Triton."""

import torch
import triton
import triton.language as tl

BLOCK_M = 128  # tune: 64, 128, 256
BLOCK_N = 256  # tune: 64, 128, 256
BLOCK_K = 64  # tune: 32, 64, 128
SMALL_BLOCK_K = 128  # tune: 32, 64, 128, 256
GROUP_M = 8  # tune: 1, 4, 8, 16
NUM_WARPS = 8  # tune: 4, 8
NUM_STAGES = 3  # tune: 2, 3, 4, 5
FULL_GRID = 100  # tune: 32, 64, 100, 132, 264
FLOAT32_DOT = "tf32x3"  # tune: "tf32x3", "ieee"


@triton.jit
def tile(
    a,
    b,
    out,
    m,
    n,
    k,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    GROUP: tl.constexpr,
    WHOLE_K: tl.constexpr,
    DOT: tl.constexpr,
):
    # Neighbouring programs go down a band of GROUP tile rows, so that they share b's columns in L2.
    per_band = GROUP * tl.cdiv(n, BN)
    band_top, place = tl.program_id(0) // per_band * GROUP, tl.program_id(0) % per_band
    height = tl.minimum(tl.cdiv(m, BM) - band_top, GROUP)
    rows = (band_top + place % height) * BM + tl.arange(0, BM)
    columns = place // height * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    in_rows, in_columns = rows[:, None] < m, columns[None, :] < n

    left = a + rows[:, None] * k + depth[None, :]
    right = b + depth[:, None] * n + columns[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        if WHOLE_K:
            x = tl.load(left, in_rows, 0.0)
            y = tl.load(right, in_columns, 0.0)
        else:
            x = tl.load(left, in_rows & (depth[None, :] < k - done), 0.0)
            y = tl.load(right, in_columns & (depth[:, None] < k - done), 0.0)
        total = tl.dot(x, y, total, input_precision=DOT)
        left += BK
        right += BK * n
    tl.store(out + rows[:, None] * n + columns[None, :], total.to(out.dtype.element_ty), in_rows & in_columns)


def kernel(a, b):
    (m, k), n = a.shape, b.shape[1]
    wide = a.dtype == torch.float32
    bm = min(BLOCK_M, max(16, triton.next_power_of_2(m)))
    bn = min(BLOCK_N // 2 if wide else BLOCK_N, max(16, triton.next_power_of_2(n)))
    # Large tiles reuse more, but only once there is a tile for each multiprocessor.
    while triton.cdiv(m, bm) * triton.cdiv(n, bn) < FULL_GRID and max(bm, bn) > 64:
        bm, bn = (bm // 2, bn) if bm > bn else (bm, bn // 2)
    small = bm * bn <= 64 * 64
    bk = (SMALL_BLOCK_K if small else BLOCK_K) // (2 if wide else 1)
    out = torch.empty((m, n), dtype=a.dtype, device=a.device)
    tile[(triton.cdiv(m, bm) * triton.cdiv(n, bn),)](
        *(a, b, out, m, n, k, bm, bn, bk, GROUP_M, k % bk == 0, FLOAT32_DOT if wide else "tf32"),
        num_warps=NUM_WARPS if bm * bn >= 128 * 128 else 4,
        num_stages=NUM_STAGES,
    )
    return out

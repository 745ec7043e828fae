"""SiLU(RMS-normalised x, times weight) in plain PyTorch, a few rows at a time."""

import torch

ROWS = 8  # tune: 4, 8, 32, 128, 512
WORKING = torch.float64  # tune: torch.float64, torch.float32
BUILT_IN_SILU = False  # tune: False, True


def kernel(x, weight):
    out, weight = torch.empty_like(x), weight.to(WORKING)
    for top in range(0, len(x), ROWS):
        rows = x[top : top + ROWS].to(WORKING)
        y = rows * torch.rsqrt((rows * rows).mean(-1, keepdim=True) + 1e-6) * weight
        out[top : top + ROWS] = torch.nn.functional.silu(y) if BUILT_IN_SILU else y / (1 + torch.exp(-y))
    return out

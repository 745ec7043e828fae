"""a @ b in plain PyTorch, a few rows and a slice of the inner axis at a time."""

import torch

ROWS = 8  # tune: 4, 8, 32, 128, 512
DEPTH = 32  # tune: 16, 32, 128, 512
WORKING = torch.float64  # tune: torch.float64, torch.float32


def kernel(a, b):
    left, right = a.to(WORKING), b.to(WORKING)
    out = torch.zeros(len(a), b.shape[1], dtype=WORKING)
    for top in range(0, len(a), ROWS):
        for start in range(0, len(b), DEPTH):
            out[top : top + ROWS].addmm_(
                left[top : top + ROWS, start : start + DEPTH], right[start : start + DEPTH]
            )
    return out.to(a.dtype)

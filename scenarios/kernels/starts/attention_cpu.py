"""Causal attention in plain PyTorch, a few queries at a time."""

import torch

ROWS = 8  # tune: 4, 8, 32, 128, 512
WORKING = torch.float64  # tune: torch.float64, torch.float32
SKIP_LATER_KEYS = False  # tune: False, True


def kernel(q, k, v):
    out, length = torch.empty_like(q), q.shape[-2]
    q, k, v = q.to(WORKING) * q.shape[-1] ** -0.5, k.to(WORKING), v.to(WORKING)
    later = torch.ones(length, length, dtype=torch.bool).triu(1)
    for top in range(0, length, ROWS):
        rows, keys = slice(top, top + ROWS), slice(0, top + ROWS if SKIP_LATER_KEYS else length)
        logits = (q[..., rows, :] @ k[..., keys, :].mT).masked_fill(later[rows, keys], float("-inf"))
        out[..., rows, :] = logits.softmax(-1) @ v[..., keys, :]
    return out

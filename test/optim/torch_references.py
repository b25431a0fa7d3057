#!/usr/bin/env python3
"""Prints the points that optimizer_test.cpp expects, from PyTorch and Pyro."""

import torch
from pyro.optim.clipped_adam import ClippedAdam

for kind, options in (
    (torch.optim.Adam, {}),
    (torch.optim.Adam, {"betas": (0.0, 0.5), "eps": 0.1, "weight_decay": 0.2}),
    (ClippedAdam, {"eps": 0.1, "weight_decay": 0.2, "clip_norm": 2, "lrd": 0.9}),
    (torch.optim.SGD, {}),
    (torch.optim.SGD, {"momentum": 0.5, "weight_decay": 0.2}),
    (torch.optim.SGD, {"momentum": 0.5, "nesterov": True}),
):
    x = torch.tensor([1.0, -2.0], dtype=torch.float64)
    optimizer = kind([x], lr=0.1, **options)
    for _ in range(5):
        x.grad = x**3
        optimizer.step()
    print("{" + ", ".join(f"{v:.15g}" for v in x.tolist()) + "}")

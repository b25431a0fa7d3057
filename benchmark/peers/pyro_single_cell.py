"""examples/single_cell.cpp in Pyro. Usage: pyro_single_cell.py COUNTS.npy (eager | traced)"""

import math
import resource
import sys
import time
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch

FACTORS, BATCH_SIZE, STEPS = 10, 256, 400
positive = dist.constraints.positive


def cells_plate(counts: Any, cells: int) -> Any:
    """With indices of its own, the plate does not shuffle all the cells in each step."""
    return pyro.plate("cells", cells, subsample=torch.arange(counts.shape[0]))


def model(counts: Any, cells: int) -> None:
    genes = counts.shape[1]
    loadings = pyro.param("loadings", lambda: 0.01 * torch.randn(FACTORS, genes))
    level = pyro.param("level", lambda: torch.zeros(genes))
    dispersion = pyro.param("dispersion", lambda: torch.ones(genes), constraint=positive)
    with cells_plate(counts, cells):
        z = pyro.sample("z", dist.Normal(torch.zeros(FACTORS), 1.0).to_event(1))
        logits = z @ loadings + (level - dispersion.log())
        likelihood = dist.NegativeBinomial(dispersion, logits=logits).mask(~counts.isnan())
        # Its mask does not keep NaN out of the gradient.
        pyro.sample("counts", likelihood.to_event(1), obs=counts.nan_to_num())


def guide(counts: Any, cells: int) -> None:
    genes = counts.shape[1]
    encoder = pyro.param("encoder", lambda: 0.01 * torch.randn(genes, FACTORS))
    offset = pyro.param("offset", lambda: torch.zeros(FACTORS))
    scale = pyro.param("scale", lambda: torch.full((FACTORS,), 0.1), constraint=positive)
    with cells_plate(counts, cells):
        loc = (counts.nan_to_num().log1p() - 1) @ encoder / math.sqrt(genes) + offset
        pyro.sample("z", dist.Normal(loc, scale).to_event(1))


def peak_resident_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-6


def main() -> None:
    pyro.set_rng_seed(1)
    pyro.enable_validation(False)
    counts = torch.from_numpy(np.load(sys.argv[1]))
    batches = counts.split(BATCH_SIZE)
    elbo = pyro.infer.JitTrace_ELBO if sys.argv[2] == "traced" else pyro.infer.Trace_ELBO
    # A trace holds for one shape, so the ragged batch gets its own. They share the optimiser.
    adam = pyro.optim.Adam({"lr": 0.02})
    svis = {len(x): pyro.infer.SVI(model, guide, adam, elbo(max_plate_nesting=1)) for x in batches}
    torch.optim.Adam([torch.zeros(1)])  # Its first use imports much, which is no part of the fit.
    resident = peak_resident_megabytes()

    start = time.perf_counter()
    losses = []
    for step in range(STEPS):
        x = batches[step % len(batches)]
        losses.append(svis[len(x)].step(x, cells=len(counts)) / counts.numel())
    print(f"loss per count: {losses[0]} at first, {np.mean(losses[-50:])} at last")
    print(f"ms per step: {(time.perf_counter() - start) / STEPS * 1e3}")
    print(f"peak MB above the data: {peak_resident_megabytes() - resident} resident")


if __name__ == "__main__":
    main()

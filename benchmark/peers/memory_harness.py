"""Inputs, the resident size and output, shared by the peers that measure memory."""

import ctypes
import gc
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import harness
import numpy as np

DRAWS = 65_536
SHAPE = (1000, 500)
SOLVES = ("solve", "solve_triangular", "cholesky_solve", "lu_solve")
# Above this, what a first call sets up is lost in the total, so the slow call is not repeated.
LARGE_BYTES = 200e6


def solve_inputs(name: str, count: int) -> tuple[Any, Any]:
    """One matrix against 50 x 20 right-hand sides, or eight against 500 each."""
    a = harness.matrices(count, 200)
    a = np.tril(a) if name == "cholesky_solve" else a
    a, batch = (a[0], (50, 20)) if count == 1 else (a[:, None], (count, 500))
    return a, 1 + harness.sines((*batch, 200, 1), 1, 1)


def multivariate_normal_inputs() -> tuple[Any, Any, Any]:
    """The factor, the mean and the points."""
    factor = np.tril(harness.matrices(1, 500)[0])
    return factor, 1 + harness.sines((500,), 1.3, 0.5), harness.sines(SHAPE, 0.37, 1)


def status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def resident_peak(call: Callable[[], Any]) -> tuple[int, Any]:
    """The most that a call adds to the resident size, as the lesser of two, and its result."""
    peaks: list[int] = []
    while len(peaks) < 2 and sum(peaks) < LARGE_BYTES:
        result = None
        gc.collect()
        time.sleep(0.1)  # Lets a runtime finish its deferred frees.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak resident size.
        before = status_bytes("VmRSS")
        result = call()
        peaks.append(status_bytes("VmHWM") - before)
    return min(peaks), result


def report(size: int, **more: float) -> None:
    print(json.dumps({"bytes": size} | more), flush=True)


def main(saved: Callable[[str], None], peak: Callable[[str, int], None]) -> None:
    """Prints one line for each saved/NAME, peak/NAME or peak/NAME/MATRICES that is requested."""
    for request in harness.requests():
        table, name, *matrices = request.split("/")
        if table == "saved":
            saved(name)
        else:
            peak(name, int(matrices[0]) if matrices else 0)

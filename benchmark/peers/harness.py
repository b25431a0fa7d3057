"""Inputs, timing and output shared by the Python peers; harness.h is the C++ counterpart."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

BATCH_SECONDS = 0.05
REPETITIONS = 7
# There each call waits for the device, as leangrad's do.
IS_ON_GPU = "LEANGRAD_BENCHMARK_ON_GPU" in os.environ


def masked_normal_inputs(n: int) -> tuple[Any, Any]:
    """The observations and their mask."""
    i = np.arange(n, dtype=np.float64)
    return 3 * np.sin(i), np.sin(0.7 * i) > -0.9


def bernoulli_logit_inputs(n: int) -> tuple[Any, Any]:
    """The logits and the outcomes."""
    i = np.arange(n, dtype=np.float64)
    return 3 * np.sin(i), np.sin(1.7 * i) > 0


def per_point_inputs(n: int) -> tuple[Any, Any, Any]:
    """A positive parameter for each point, positive observations, and counts."""
    i = np.arange(n, dtype=np.float64)
    y = 3 + 2.5 * np.sin(1.7 * i)
    return 3 + 2.5 * np.sin(i), y, np.floor(2 * y - 1)


def matrices(count: int, n: int) -> Any:
    rows = np.arange(1.0, n + 1)
    members = np.arange(count).reshape(count, 1, 1)
    return 2 * np.eye(n) + np.cos(np.outer(rows, rows) + members) * (0.5 / np.sqrt(n))


def solve_inputs(count: int) -> tuple[Any, Any, Any]:
    """The matrices, the right-hand sides, and the weights of the solution in the loss."""
    count, sides, n = (count, 1000 if count == 1 else 500, 200) if count else (10**4, 1, 8)
    i = np.arange(count * sides * n, dtype=np.float64).reshape(count, sides, n)
    return matrices(count, n), np.sin(i), np.sin(i + 0.5)


def sines(shape: tuple[int, ...], frequency: float, size: float) -> Any:
    return size * np.sin(frequency * np.arange(np.prod(shape), dtype=np.float64)).reshape(shape)


def perceptron_inputs() -> tuple[Any, ...]:
    """The weights and biases of both layers, the images and their labels."""
    layers = (sines(shape, 1.3, 0.05) for shape in ((784, 256), (256,), (256, 10), (10,)))
    reals = (*layers, sines((256, 784), 0.37, 1))
    return *(each.astype(np.float32) for each in reals), np.arange(256) % 10


def gaussian_mixture_inputs() -> tuple[Any, ...]:
    """The logits, the means, the matrices whose lower triangles whiten, and the points."""
    roots = matrices(100, 64) / 4
    return sines((100,), 1, 1), sines((100, 64), 1.3, 0.5), roots, sines((1000, 64), 0.37, 1)


def seconds_per_call(call: Callable[[], object]) -> float:
    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return time.perf_counter() - start

    call()  # Compilation and first-touch page faults must not set the batch size.
    calls = 1
    while batch(calls) < BATCH_SECONDS:
        calls *= 2
    return statistics.median(batch(calls) for _ in range(REPETITIONS)) / calls


def report(
    workload: str, peer: str, form: str, seconds: float, value: float, gradient_sum: float
) -> None:
    line = {"workload": workload, "peer": peer, "form": form, "seconds": seconds}
    print(json.dumps(line | {"value": value, "gradient_sum": gradient_sum}), flush=True)


def requests() -> Iterator[str]:
    """The arguments, or else the lines of input. An empty line of output ends each line's reply."""
    yield from sys.argv[1:]
    if not sys.argv[1:]:
        for line in sys.stdin:
            yield line.strip()
            print(flush=True)


def main(workloads: Mapping[str, Callable[[str, int], None]]) -> None:
    """Runs each NAME or NAME/SIZE that is requested."""
    for workload in requests():
        name, _, size = workload.partition("/")
        if name not in workloads:
            sys.exit(f"unknown workload: {workload}")
        workloads[name](workload, int(size or 0))

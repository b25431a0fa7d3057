"""The inputs of whole_programs.hpp, and how both Python peers measure a program."""

import ctypes
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import memory_harness
import numpy as np

Inputs = tuple[list[Any], list[Any]]  # The parameters, which are differentiated, and the data.

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
WAVE_STEPS = 500
REPETITIONS = 3
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def uniform(shape: tuple[int, ...], seed: int) -> Any:
    """Uniform numbers in [0, 1) from a hash of their position."""
    h = np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(seed << 32)
    h *= np.uint64(0x9E3779B97F4A7C15)
    h = (h ^ (h >> np.uint64(31))) * np.uint64(0xD6E8FEB86659FD93)
    h = (h ^ (h >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    return ((h >> np.uint64(11)) * 2.0**-53).reshape(shape)


def noise(shape: tuple[int, ...], seed: int, scale: float = 1) -> Any:
    return (uniform(shape, seed) - 0.5) * (math.sqrt(12) * scale)


def counts(shape: tuple[int, ...], seed: int, limit: int) -> Any:
    return np.floor(uniform(shape, seed) * limit)


def scalars(*values: float) -> list[Any]:
    return [np.array(value) for value in values]


def mlp_inputs() -> Inputs:
    parameters = []
    for layer in range(12):
        parameters += [
            noise((256, 256), 10 + layer, 1 / 16),
            noise((256,), 30 + layer, 0.1),
            1 + noise((256,), 50 + layer, 0.1),
            noise((256,), 70 + layer, 0.1),
        ]
    return parameters, [noise((2048, 256), 1)]


INPUTS: dict[str, Callable[[], Inputs]] = {
    "chain": lambda: ([noise((1_000_000,), 1)], []),
    "gaussian": lambda: (scalars(0.3, 1.2), [noise((10_000_000,), 1)]),
    "mlp": mlp_inputs,
    "attention": lambda: ([noise((4, 2048, 64), seed) for seed in (1, 2, 3)], []),
    "cross_entropy": lambda: (
        [noise((1024, 64), 1), noise((64, 32_000), 2, 0.125)],
        [counts((1024, 1), 3, 32_000).astype(np.int64)],
    ),
    "lstm": lambda: (
        [noise((32, 512), 1, 0.1), noise((128, 512), 2, 0.1), noise((512,), 3, 0.1)],
        [noise((200, 64, 32), 4)],
    ),
    "gp": lambda: (
        [2 + uniform((8,), 1), *scalars(1.1, 0.3)],
        [noise((1500, 8), 2), noise((1500, 1), 3)],
    ),
    "n_body": lambda: ([noise((3000, 3), 1)], [uniform((3000,), 2)]),
    "sinkhorn": lambda: ([uniform((700, 2), 1)], [uniform((700, 2), 2)]),
    "k_means": lambda: ([noise((64, 16), 1)], [noise((20_000, 16), 2)]),
    "gmm": lambda: (
        [noise((32, 16), 1), noise((32, 16), 2, 0.1), noise((32,), 3)],
        [noise((20_000, 16), 4)],
    ),
    "wave_loop": lambda: ([0.1 + 0.1 * uniform((256, 256), 1)], [noise((256, 256), 2)]),
    "factor_model": lambda: (
        [noise((2000, 20), 1, 0.3), noise((20, 2000), 2, 0.3), 1 + uniform((2000,), 3)],
        [counts((2000, 2000), 4, 6)],
    ),
    "mixture": lambda: (
        [noise((8,), 1), noise((8,), 2), 1 + uniform((8,), 3)],
        [noise((1_000_000,), 4)],
    ),
    "zero_inflated": lambda: (scalars(2.5, 0.2, 0.3), [counts((1_000_000,), 1, 6)]),
    "transformed": lambda: (scalars(4.0, 0.3, 1.2), [0.1 + uniform((1_000_000,), 1)]),
}


def seconds_of(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def measure(step: Callable[[], tuple[Any, Sequence[Any]]], **more: float) -> None:
    """Prints the figures of a step that gives the value and the gradients.

    The process starts with a malloc that returns what is freed, so the resident size follows the
    live bytes. For the times it then keeps all of it, as leangrad's cache would.
    """
    step()  # It compiles, and touches its code.
    resident, (value, gradients) = memory_harness.resident_peak(step)
    norm = math.hypot(*(np.linalg.norm(np.asarray(each).ravel()) for each in gradients))
    del gradients

    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    step()
    seconds = statistics.median(seconds_of(step) for _ in range(REPETITIONS))
    memory_harness.report(resident, seconds=seconds, value=float(value), gradient_norm=norm, **more)

"""The workloads that are timed beside the peers, with their targets.

To add one, add a row to WORKLOADS and a function to each program that the row names.
"""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    name: str
    count: int  # Units of work in one call.
    unit: str
    target: float  # The least acceptable ratio of the fastest peer's time to leangrad's.
    programs: tuple[str, ...]
    group: str = ""  # The target of a group is for the geometric mean of its ratios.
    binary: str = "speed_benchmark"
    drops_constants: bool = False  # Whether the peers' values differ from ours by a constant.
    floor: float = 0  # The least acceptable ratio for a member of a group.
    bytes_read: int = 0  # If memory limits it, the time to read these judges it, and no peer does.

    @property
    def reading(self) -> str:
        """The name under which that time is measured."""
        return f"{self.name}/reading"


READING_LIMIT = 1.25  # Of such a workload's time over the time to read its bytes.
SINGLE_PRECISION = ("perceptron",)
SIZES = (10**4, 10**6, 10**7)
ARRAY_PEERS = ("jax", "torch", "stan")
SCALAR_PEERS = ("stan_scalar", "adept", "cppad", "adolc")
POSTERIORS = (
    "eight_schools",
    "gp_regr",
    "garch11",
    "hmm",
    "diamonds",
    "gauss_mix",
    "wells",
    "radon",
)
SOLVES = ("solve", "solve_triangular", "cholesky_solve", "lu_solve")
WORKLOADS = (
    *(Workload(f"masked_normal/{n}", n, "point", 4, ARRAY_PEERS) for n in SIZES[:-1]),
    Workload(f"masked_normal/{10**7}", 10**7, "point", 0, ARRAY_PEERS, bytes_read=9 * 10**7),
    *(Workload(f"bernoulli_logit/{n}", n, "point", 1.8, ARRAY_PEERS) for n in SIZES),
    *(
        Workload(f"{family}/{10**6}", 10**6, "point", 2, ARRAY_PEERS, "a parameter per point")
        for family in ("student_t", "gamma_rates", "poisson")
    ),
    Workload("small_ops", 2000, "operation", 20, ("libtorch",)),
    Workload("row_slices", 1000, "row", 10, ("libtorch",)),
    *(
        Workload(f"{solver}/{matrices}", sides, "column", 1.5, ("jax", "torch"), "broadcast solves")
        for solver in SOLVES
        for matrices, sides in ((1, 1000), (8, 4000))
    ),
    Workload("tiny_cholesky_solves", 10**4, "matrix", 2, ("jax", "torch")),
    Workload("perceptron", 256, "image", 1, ("jax", "torch")),
    Workload("gaussian_mixture", 1000, "point", 1, ("jax", "torch")),
    Workload("tall_jacobian/10000", 10**4, "row", 1, ("torch",), binary="batching_benchmark"),
    Workload(
        "per_example_gradients/256", 256, "example", 1, ("torch",), binary="batching_benchmark"
    ),
    *(
        Workload(name, operations, "operation", 1.5, SCALAR_PEERS, binary="scalar_benchmark")
        for name, operations in (("recurrence", 20_000), ("rk4", 50_000), ("lu", 19_345))
    ),
    Workload("solve_rule", 19_345, "operation", 1.5, ("stan_scalar",), binary="scalar_benchmark"),
    Workload("svi_new_batch_size", 1, "step", 50, ("numpyro",), binary="svi_benchmark"),
    *(
        Workload(
            name,
            1,
            "gradient",
            2.5,
            ("jax_posteriors", "stan_posteriors"),
            "posteriors, compiled",
            "posteriors_benchmark",
            drops_constants=True,
            floor=1,
        )
        for name in POSTERIORS
    ),
)

# Those whose time goes to special functions or matrices, not to memory or the tape.
COMPUTE_BOUND = (
    *(f"{family}/{10**6}" for family in ("bernoulli_logit", "student_t", "gamma_rates", "poisson")),
    *(f"{solver}/{matrices}" for solver in SOLVES for matrices in (1, 8)),
    *("tiny_cholesky_solves", "perceptron", "gaussian_mixture"),
)
TWO_THREAD_TARGET = 1.7


def is_runnable(workload: Workload) -> bool:
    return workload.name not in POSTERIORS or "LEANGRAD_POSTERIORS" in os.environ

"""The rows of the two tables of memory: the cases of each, and the most bytes that it may take."""

from dataclasses import dataclass

from speed_workloads import SOLVES

MB = 1e6
MOST_CLOSURE_BYTES = 79  # For an operation that saves nothing.


@dataclass(frozen=True)
class MemoryTarget:
    label: str
    cases: tuple[str, ...]
    most_bytes: float

    def allows(self, size: float) -> bool:
        """A target that is stated in MB has 1% of slack."""
        return size <= self.most_bytes * (1.01 if self.most_bytes > 1000 else 1)


VIEWS = ("transpose", "reshape", "expand", "slice", "diagonal")
SAVED = (
    MemoryTarget(
        "`chunk`, `x + y`, `sum`, `mean`, `cumsum`, `cat`, any view",
        ("chunk", "add", "sum", "mean", "cumsum", "cat", *VIEWS),
        0,
    ),
    MemoryTarget(
        "`x * constant`, `exp`, `sigmoid`, `tanh`, `logsumexp`, `log_softmax`",
        ("mul_by_constant", "exp", "sigmoid", "tanh", "logsumexp", "log_softmax"),
        4 * MB,
    ),
    MemoryTarget("`x * y`, `x / y`", ("mul", "div"), 8 * MB),
    MemoryTarget("`relu`, `clamp`, `where`", ("relu", "clamp", "where"), 0.0625 * MB),
    MemoryTarget("`abs`, `maximum`", ("abs", "maximum"), 0.125 * MB),
    MemoryTarget("`amax` along the last axis", ("amax",), 0.0705 * MB),
    MemoryTarget("`sort` along the last axis", ("sort",), 1 * MB),
    MemoryTarget("`square` of a 10-row slice", ("square_of_ten_rows",), 0.04 * MB),
    MemoryTarget("`matmul(x, W)`, `W` a constant 500 x 500", ("matmul_by_constant",), 2 * MB),
    MemoryTarget("ten pointwise operations in one `fuse`", ("ten_fused",), 4 * MB),
    MemoryTarget(
        "masked Normal, StudentT, Gamma, summed; scalar parameters, constant data",
        ("masked_normal", "masked_student_t", "masked_gamma"),
        64,
    ),
    MemoryTarget(
        "Bernoulli and Categorical with logits `x`, summed",
        ("bernoulli_logit", "categorical_logit"),
        4 * MB,
    ),
    MemoryTarget(
        "MultivariateNormal, one 500 x 500 factor, 1000 constant points, summed",
        ("multivariate_normal",),
        2.01 * MB,
    ),
    MemoryTarget("four solves, 200 x 200 over `B` of 50 x 20 x 200 x 1", SOLVES, 1.93 * MB),
    MemoryTarget(
        "the same with a constant matrix", tuple(f"{s}_by_constant" for s in SOLVES), 0.33 * MB
    ),
)
PEAK = (
    MemoryTarget(
        "four solves, 200 x 200 over `B` of 50 x 20 x 200 x 1",
        tuple(f"{s}/1" for s in SOLVES),
        6 * MB,
    ),
    MemoryTarget(
        "the same with `A` 8 x 1 x 200 x 200 and `B` 8 x 500 x 200 x 1",
        tuple(f"{s}/8" for s in SOLVES),
        24 * MB,
    ),
    MemoryTarget("masked Normal over 10^7 observations, summed", ("masked_normal",), 1 * MB),
    MemoryTarget(
        "65,536 draws from Categorical with probabilities 2 x 65,536",
        ("categorical_draws",),
        2.5 * MB,
    ),
    MemoryTarget(
        "MultivariateNormal, one 500 x 500 factor, 1000 points", ("multivariate_normal",), 10 * MB
    ),
)

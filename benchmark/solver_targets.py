"""The workloads of sparse derivatives, sparse solves and ODEs, with their targets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SolverCase:
    name: str
    binary: str
    beside: str  # The program of a peer, or else "by_hand" for a twin in the same binary.
    limit: float  # The most for leangrad's time over the other's.
    tolerance: float = 1e-9  # To which their answers must agree.


CART_POLE = (("jacobian", 3), ("jacobian_set_up", 1), ("hessian", 1.5), ("hessian_set_up", 1))
ODES = (
    *(f"lotka_volterra/{times}" for times in (5, 20, 200, 2000)),
    *(f"lotka_volterra_digits/{digits}" for digits in (8, 10)),
    *(f"ring/{species}" for species in (4, 64)),
)

SOLVER_CASES = (
    *(
        SolverCase(f"cart_pole_{what}/{knots}", "sparse_benchmark", "cppad", limit)
        for what, limit in CART_POLE
        for knots in (200, 2000, 20_000)
        if (what, knots) != ("hessian_set_up", 20_000)  # CppAD takes ten seconds for each.
    ),
    *(
        SolverCase(f"poisson/{solver}/{side}", "poisson_benchmark", "by_hand", 1.5, 1e-7)
        for solver in ("ldlt", "lu", "cg")
        for side in (32, 100, 316)
    ),
    *(SolverCase(name, "ode_benchmark", "stan_ode", 2, 1e-3) for name in ODES),
)

POISSON_BYTES = 400  # For each entry of the matrix, beyond what the adjoint by hand holds.

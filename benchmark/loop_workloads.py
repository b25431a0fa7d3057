"""The programs of loop_programs.hpp and other_models.hpp, with their targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Loop:
    name: str
    sizes: Sequence[int]  # More than one make a sweep.
    target: float = 0  # The least acceptable ratio of JAX's time to leangrad's, at every size.
    twin: str = ""  # Its name in the peer, if that differs.
    unit: str = ""
    count: Callable[[int], int] = lambda _: 1  # Units of work in one call, at a size.

    @property
    def is_sweep(self) -> bool:
        return len(self.sizes) > 1


LOOPS = (
    Loop("hmm_scan", range(2, 17), 2, "hmm", "transition", lambda states: 499 * states**2),
    Loop("hmm_loop", range(2, 17), 1, "hmm", "transition", lambda states: 499 * states**2),
    Loop("mixture", range(2, 33), 3, unit="point and component", count=lambda n: 1700 * n),
    Loop("topics", range(2, 17), 1.5, unit="word and topic", count=lambda n: 5000 * n),
    Loop("icar", [2000], 2),
    Loop("arma_scan", [20_000], 2, "arma"),
    Loop("arma_loop", [20_000], twin="arma"),
    Loop("wave_scan", [256], 1.5, "wave"),
    Loop("covariances", [100], 1.2),
)
RISE_LIMIT = 1.3  # Of the time for a unit of work, from one size to the next.
SINGLE_PRECISION_LIMIT = 1  # Of the time in f32 over that in f64.

COMPILED_ITERATIONS = (10**4, 10**5)
ITERATION_MICROSECONDS, ITERATION_BYTES = 30, 2000

MODELS = (
    Loop("item_response", [300]),
    Loop("poisson_glm", [4000]),
    Loop("ordered_logistic", [1500]),
    Loop("robust_regression", [3000]),
    Loop("autoregression", [1000]),
    Loop("stochastic_volatility", [2500]),
    Loop("local_level", [500]),
    Loop("recurrent_network", [200]),
    Loop("capture_recapture", [300]),
    Loop("lotka_volterra", [50]),
)
MODELS_TARGET, MODELS_FLOOR = 2.5, 1  # For the geometric mean of the ratios, and for the least.

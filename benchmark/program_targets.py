"""The whole programs of whole_programs.hpp that scripts/bench measures, with their targets."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from processes import Figures

LEAST_THREAD_RATIO = 1.7
TOLERANCE = 1e-9
Forms = Mapping[str, Figures]  # By peer, and leangrad's "eager", "compiled" and "two threads".


def differing_forms(forms: Forms) -> list[str]:
    """Those whose value or gradient is not that of eager leangrad."""
    return [
        form
        for form, figures in forms.items()
        if "failure" not in figures
        and not all(
            math.isclose(figures[key], forms["eager"].get(key, math.nan), rel_tol=TOLERANCE)
            for key in ("value", "gradient_norm")
        )
    ]


@dataclass(frozen=True)
class Program:
    """Targets are the most MB above the inputs."""

    name: str
    compiled_peak: float
    eager: float
    eager_counter: str = "saved_bytes"  # Which figure the eager target is for.
    is_tiled: bool = True  # Then two threads have a target too.
    has_budget: bool = False  # Of its compiled target.

    @property
    def label(self) -> str:
        return f"`{self.name}`" + (", with a budget" if self.has_budget else "")


PROGRAMS = (
    Program("chain", 8.1, 25, is_tiled=False),
    Program("gaussian", 0.1, 81, is_tiled=False),
    Program("mlp", 16, 70),
    Program("attention", 28, 139),
    Program("cross_entropy", 45, 263),
    Program("gp", 75, 60, is_tiled=False),
    Program("n_body", 2, 150),
    Program("k_means", 2, 2),
    Program("gmm", 2, 12),
    Program("factor_model", 4, 33),
    Program("mixture", 2, 2, "peak_bytes"),
    Program("transformed", 1, 1, "peak_bytes"),
    Program("zero_inflated", 0.1, 1, "peak_bytes", is_tiled=False),
    Program("sinkhorn", 25, 12, is_tiled=False, has_budget=True),
    Program("lstm", 12, 75, is_tiled=False, has_budget=True),
    Program("wave_loop", 40, 263, is_tiled=False, has_budget=True),
)

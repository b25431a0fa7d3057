"""The programs of peers/scalar_programs.h, with their targets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScalarProgram:
    name: str
    speed_up: float  # The least acceptable ratio of the last release's time to today's.
    megabytes: float = 0  # The most at the peak, which is CoDiPack's, if there is a target.
    peers: tuple[str, ...] = ("adept", "cppad")
    twin: str = ""  # Its name in the release and the peers, if that differs.


SCALAR_PROGRAMS = (
    ScalarProgram("burgers", 2.2, 209),
    # Adept 2.0.5 gives zero for the derivative of its last division, by an integer.
    ScalarProgram("libor", 2.1, 61, ("cppad",)),
    ScalarProgram("cells", 4, 41),
    ScalarProgram("clusters", 3.2, 134, ("cppad",)),
    ScalarProgram("skin", 6),
    ScalarProgram("skin_forward", 14, twin="skin"),
)

SCAN_FORMS = ("burgers_scan", "burgers_long")
SCAN_MEGABYTES, SCAN_SLOWDOWN = 10, 1.5

# Each of leangrad's is followed by the form of Ceres that it is to be no slower than.
REPROJECTION_FORMS = ("forward_jacobian", "ceres_fixed", "cost_function", "ceres_dynamic")

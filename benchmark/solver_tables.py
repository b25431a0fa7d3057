"""The table of sparse derivatives, sparse solves and ODEs."""

from collections.abc import Mapping

from processes import Figures
from scalar_tables import add_limited
from solver_targets import POISSON_BYTES, SOLVER_CASES
from tables import Table


def solver_table(measured: Mapping[str, list[Figures]]) -> Table:
    table = Table(
        "H. Solvers",
        "A time is the best of three medians, on one core. The number is that of the knots, the "
        "cells along a side, the times, the digits of the tolerance or the species. A set-up "
        "includes the first evaluation. Bytes are the peak resident size beyond that of the "
        "adjoint by hand, which has the same factor, for each entry of the matrix.",
        ["Workload", "Unit", "Beside", "leangrad", "The other", "Ratio", "Limit", "Result"],
        "leangrad's figure over the other. Less is better.",
        text_columns=(0, 1, 2, -1),
    )
    for case in (each for each in SOLVER_CASES if each.name in measured):
        ours, theirs = measured[case.name]
        times = ours["seconds"] * 1e3, theirs["seconds"] * 1e3
        add_limited(table, [case.name, "ms", theirs["peer"]], *times, case.limit)
        if "entries" in ours:
            extra = max(ours["resident_bytes"] - theirs["resident_bytes"], 0) / ours["entries"]
            add_limited(table, [case.name, "B", "the bound"], extra, POISSON_BYTES, 1)
    return table

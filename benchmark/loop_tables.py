"""The tables of loops, short axes and other models."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from statistics import geometric_mean

from loop_workloads import (
    COMPILED_ITERATIONS,
    ITERATION_BYTES,
    ITERATION_MICROSECONDS,
    LOOPS,
    MODELS,
    MODELS_FLOOR,
    MODELS_TARGET,
    RISE_LIMIT,
    SINGLE_PRECISION_LIMIT,
)
from processes import Figures
from speed_tables import add_mean, add_ratio
from tables import Bar, BarGroup, Table, rounded, verdict

Sweeps = Mapping[str, list[Figures]]  # Each program has the figures of each of its sizes.

NOISE = 1.05  # A ratio of two times that is this close to its limit may fall on either side.
METHOD = (
    "A compiled value and gradient on one core, in `f64`. A time is the least of seven batches. "
    "JAX is shown in its fastest form, with its calls looped inside one program and with "
    "XLA's limit raised on the loops that it compiles whole. The ratio is its time over "
    "leangrad's, so below 1 is a loss."
)
AXIS = "JAX's time over leangrad's. A bar to the left of 1 is a loss."


def span(numbers: Iterable[float]) -> str:
    """The first and the last, or the only one."""
    first, *rest = map(rounded, numbers)
    return f"{first} to {rest[-1]}" if rest else first


def time_cells(name: str, sizes: list[Figures]) -> list[str]:
    times = (span(each[side] * 1e6 for each in sizes) for side in ("f64", "JAX"))
    forms = " or ".join(dict.fromkeys(each["form"] for each in sizes))
    return [name, span(each["size"] for each in sizes), *times, forms]


def loops_table(measured: Sweeps) -> Table:
    header = ["Program", "Size", "leangrad, µs", "JAX, µs", "JAX's form"]
    table = Table(
        "F. Loops and short axes",
        f"{METHOD} A sweep takes every size in its range. It shows the times of the first and the "
        "last, and is judged by its least ratio.",
        [*header, "Geometric mean", "Least ratio", "Target", "Result"],
        AXIS,
        log_origin=1,
        text_columns=(0, 4, -1),
    )
    for loop in (each for each in LOOPS if each.name in measured):
        sizes = measured[loop.name]
        ratios = [each["JAX"] / each["f64"] for each in sizes]
        mean = f"{geometric_mean(ratios):.2f}" if loop.is_sweep else ""
        result = verdict(min(ratios) >= loop.target) if loop.target else ""
        add_ratio(table, [*time_cells(loop.name, sizes), mean], min(ratios), loop.target, result)
    return table


def add_largest(table: Table, cells: list[str], ratios: Mapping[str, float], limit: float) -> None:
    """The keys say where in the sweep each ratio is."""
    where, ratio = max(ratios.items(), key=lambda each: each[1])
    result = verdict(ratio <= limit) + (", marginal" if 1 / NOISE < ratio / limit < NOISE else "")
    table.rows.append([*cells, where, f"{ratio:.2f}", f"{limit:g}", result])
    bar = Bar(ratio, f"{ratio:.2f}, limit {limit:g}")
    table.groups.append(BarGroup(f"{cells[0]}, {cells[1]}", [bar], limit, result))


def sweeps_table(measured: Sweeps) -> Table:
    header = ["Program", "Ratio", "ns per", "First size", "Last size", "Least", "Most"]
    table = Table(
        "F. Sweeps in steps of one",
        "leangrad against itself. A rise is the time for a unit of work over that at the size "
        f"before. A result within {NOISE - 1:.0%} of its limit is marginal: noise alone can put "
        "it on either side.",
        [*header, "Largest at", "Largest ratio", "Limit", "Result"],
        "The largest ratio over the sizes of a sweep. Less is better.",
        text_columns=(0, 1, 2, -1),
    )
    for loop in (each for each in LOOPS if each.is_sweep and each.name in measured):
        sizes = measured[loop.name]
        for dtype in ("f64", "f32"):
            costs = {each["size"]: each[dtype] * 1e9 / loop.count(each["size"]) for each in sizes}
            rises = {f"{a} to {b}": costs[b] / costs[a] for a, b in pairwise(costs)}
            times = list(costs.values())
            shown = map(rounded, (times[0], times[-1], min(times), max(times)))
            add_largest(
                table, [loop.name, f"rise in {dtype}", loop.unit, *shown], rises, RISE_LIMIT
            )
        ratios = {str(each["size"]): each["f32"] / each["f64"] for each in sizes}
        add_largest(table, [loop.name, "f32 over f64", *[""] * 5], ratios, SINGLE_PRECISION_LIMIT)
    return table


def compiling_table(measured: Mapping[str, Figures]) -> Table:
    table = Table(
        "F. Compiling a plain loop",
        "The first call of a compiled value and gradient, for each iteration of a loop of four "
        "scalar operations. The bytes are the plan's `record_bytes`.",
        ["Iterations", "µs", "Target", "Bytes", "Target", "Result"],
        "The cost of an iteration over its target. Less is better.",
        text_columns=(-1,),
    )
    for count in COMPILED_ITERATIONS:
        if figures := measured.get(f"first_call/{count}"):
            time, size = figures["seconds"] * 1e6 / count, figures["bytes"] / count
            result = verdict(time <= ITERATION_MICROSECONDS and size <= ITERATION_BYTES)
            numbers = (count, time, ITERATION_MICROSECONDS, size, ITERATION_BYTES)
            table.rows.append([*map(rounded, numbers), result])
            bars = [
                Bar(time / ITERATION_MICROSECONDS, f"{rounded(time)} µs", "time"),
                Bar(size / ITERATION_BYTES, f"{rounded(size)} B", "memory"),
            ]
            table.groups.append(BarGroup(f"{count:,} iterations", bars, 1, result))
    return table


def models_table(measured: Sweeps) -> Table:
    table = Table(
        "F. Other models",
        f"{METHOD} The data are synthetic.",
        ["Model", "Size", "leangrad, µs", "JAX, µs", "JAX's form", "Ratio", "Target", "Result"],
        AXIS,
        log_origin=1,
        text_columns=(0, 4, -1),
    )
    ratios = []
    for name, [figures] in measured.items():
        ratios.append(figures["JAX"] / figures["f64"])
        add_ratio(table, time_cells(name, [figures]), ratios[-1], 0, "")
    add_mean(table, "all models", ratios, len(MODELS), MODELS_TARGET, MODELS_FLOOR)
    return table

"""The tables of growth: with a workload's size, and over the steps of a long fit."""

from collections.abc import Mapping

from memory_tables import size_text
from memory_targets import MB
from processes import Figures
from tables import Bar, BarGroup, Table, rounded, verdict

SCALE = 10
# Time may grow by more than the size, since a larger problem falls out of the caches.
MOST_GROWTH = 15
MOST_DRIFT = 0.1 * MB


def scaling_table(measured: Mapping[str, list[Figures]]) -> Table:
    """Each case has its seconds and bytes at one size, and at ten times that."""
    table = Table(
        "D. Ten times the size",
        f"In proportion is {SCALE} times, and up to {MOST_GROWTH} passes. A workload has ten times "
        "its points, columns, rows or steps, and its memory is the allocator's peak. A tape has "
        "ten times the entries in its name, and its memory is resident.",
        ["Case", "ms", "ms at 10x", "Growth", "MB", "MB at 10x", "Growth", "Result"],
        f"How many times time and peak memory grow. In proportion is {SCALE}.",
    )
    for name, (usual, large) in measured.items():
        time = large["seconds"] / usual["seconds"]
        memory = large["bytes"] / max(usual["bytes"], 1)
        result = verdict(max(time, memory) <= MOST_GROWTH)
        times = [rounded(each["seconds"] * 1e3) for each in (usual, large)]
        sizes = [size_text(each["bytes"]) for each in (usual, large)]
        table.rows.append([name, *times, f"{time:.1f}", *sizes, f"{memory:.1f}", result])
        bars = [Bar(time, f"{time:.1f}", "time"), Bar(memory, f"{memory:.1f}", "memory")]
        table.groups.append(BarGroup(name, bars, MOST_GROWTH, result))
    return table


def long_fit_table(measured: Mapping[str, Figures]) -> Table:
    """Each fit has its seconds for a step, and pairs of a step and the resident size after it."""
    table = Table(
        "D. Resident memory over a long fit",
        "SVI on batches of two sizes. The resident size is sampled after a hundredth of the "
        f"steps and after each tenth. Flat is a rise of at most {MOST_DRIFT / MB:g} MB.",
        ["Fit", "Steps", "µs a step", "First MB", "Last MB", "Greatest MB", "Result"],
        "Resident MB after each number of SVI steps.",
    )
    for name, fit in measured.items():
        steps, sizes = zip(*fit["resident"], strict=True)
        most = sizes[0] + MOST_DRIFT
        cells = [f"{size / MB:.2f}" for size in (sizes[0], sizes[-1], max(sizes))]
        time = rounded(fit["seconds"] * 1e6)
        table.rows.append([name, f"{steps[-1]:,}", time, *cells, verdict(max(sizes) <= most)])
        for step, size in fit["resident"]:
            bars = [Bar(size / MB, f"{size / MB:.2f}")]
            table.groups.append(
                BarGroup(f"{name}, {step:,}", bars, most / MB, verdict(size <= most))
            )
    return table

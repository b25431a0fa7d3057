"""The tables of speed: beside the peers, and on two threads."""

from collections.abc import Mapping
from statistics import geometric_mean

from speed_workloads import READING_LIMIT, TWO_THREAD_TARGET, WORKLOADS, Workload
from tables import MISSED, PARTIAL, Bar, BarGroup, Table, rounded, verdict
from timing import Result, unit_time


def add_ratio(table: Table, cells: list[str], ratio: float, target: float, result: str) -> None:
    """A target of zero is none."""
    padding = [""] * (len(table.header) - len(cells) - 3)
    goal = f"{target:g}" if target else ""
    figure = f"{ratio:.2f}" if ratio < 100 else rounded(ratio)
    table.rows.append([*cells, *padding, figure, goal, result])
    label = figure + (f", target {goal}" if target else "")
    # A loss to a peer is drawn as one, even where only the group has a target.
    bar = Bar(ratio, label, MISSED if ratio < 1 and not result else "")
    table.groups.append(BarGroup(cells[0], [bar], target or None, result))


def add_mean(
    table: Table, group: str, ratios: list[float], members: int, target: float, floor: float
) -> None:
    """The geometric mean of a group's ratios, and the least unless the floor is zero."""
    is_whole = len(ratios) == members
    part = "" if is_whole else f" ({len(ratios)} of {members})"
    mean = geometric_mean(ratios)
    result = verdict(mean >= target) if is_whole else PARTIAL
    add_ratio(table, [f"{group}, geometric mean{part}"], mean, target, result)
    if floor:
        is_met = min(ratios) >= floor
        result = verdict(is_met) if is_whole or not is_met else PARTIAL
        add_ratio(table, [f"{group}, the least{part}"], min(ratios), floor, result)


def add_group(table: Table, members: list[Workload], ratios: Mapping[str, float]) -> None:
    first = members[0]
    found = [ratios[each.name] for each in members if each.name in ratios]
    add_mean(table, first.group, found, len(members), first.target, first.floor)


def add_reading(table: Table, workload: Workload, ours: Result, reading: Result) -> None:
    cells = [f"{workload.name}, against reading its bytes", workload.unit]
    ratio, target = reading.seconds / ours.seconds, 1 / READING_LIMIT
    add_ratio(table, [*cells, unit_time(ours, workload)], ratio, target, verdict(ratio >= target))


def speed_table(measured: Mapping[str, list[Result]]) -> Table:
    """Each workload has leangrad's result, and then the peers'."""
    peers = list(dict.fromkeys(r.peer for results in measured.values() for r in results[1:]))
    table = Table(
        "C. Speed",
        "A value and its gradient on one core. The ratio is the fastest peer's time over "
        "leangrad's, so below 1 is a loss. Each peer is shown in its fastest form.",
        ["Workload", "ns per", "leangrad", *peers, "Fastest peer", "Ratio", "Target", "Result"],
        "The fastest peer's time over leangrad's. A bar to the left of 1 is a loss.",
        log_origin=1,
        text_columns=(0, 1, -4, -1),
    )
    workloads = [each for each in WORKLOADS if each.name in measured]
    ratios = {}
    for workload in workloads:
        ours, *results = measured[workload.name]
        slowest_first = sorted(results, key=lambda r: r.seconds, reverse=True)
        best = {r.peer: unit_time(r, workload) for r in slowest_first}
        fastest = slowest_first[-1]
        ratio = ratios[workload.name] = fastest.seconds / ours.seconds
        cells = [workload.name, workload.unit, unit_time(ours, workload)]
        cells += [*(best.get(peer, "") for peer in peers), f"{fastest.peer} ({fastest.form})"]
        if workload.bytes_read:
            add_ratio(table, cells, ratio, 0, "")
            for reading in measured.get(workload.reading, []):
                add_reading(table, workload, ours, reading)
            continue
        if not workload.group:
            add_ratio(table, cells, ratio, workload.target, verdict(ratio >= workload.target))
            continue
        add_ratio(table, cells, ratio, 0, "")
        if workload is [each for each in workloads if each.group == workload.group][-1]:
            add_group(table, [each for each in WORKLOADS if each.group == workload.group], ratios)
    return table


def threads_table(measured: Mapping[str, list[float]]) -> Table:
    """Each workload has its seconds on one thread and on two."""
    table = Table(
        "C. Two threads against one",
        "leangrad against itself on two cores, for the compute-bound rows.",
        ["Workload", "ms on one", "ms on two", "Ratio", "Target", "Result"],
        "leangrad's time on one thread over its time on two.",
    )
    for name, (one, two) in measured.items():
        cells, ratio = [name, f"{one * 1e3:.2f}", f"{two * 1e3:.2f}"], one / two
        add_ratio(table, cells, ratio, TWO_THREAD_TARGET, verdict(ratio >= TWO_THREAD_TARGET))
    return table

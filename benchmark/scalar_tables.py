"""The tables of scalar programs."""

from collections.abc import Mapping

from peer_builds import RELEASE
from processes import Figures
from scalar_targets import (
    REPROJECTION_FORMS,
    SCALAR_PROGRAMS,
    SCAN_FORMS,
    SCAN_MEGABYTES,
    SCAN_SLOWDOWN,
)
from speed_tables import add_ratio
from tables import Bar, BarGroup, Table, rounded, verdict

METHOD = (
    "All is built with `-O3 -march=native`, and recording is included. A time is the best of three "
    "medians of seven batches, on one core."
)


def scalar_table(measured: Mapping[str, Figures]) -> Table:
    columns = ("leangrad", "release", "Adept", "CppAD")
    times = [f"{RELEASE if each == 'release' else each}, ms" for each in columns]
    table = Table(
        "G. Scalar programs",
        f"{METHOD} The speed-up is over leangrad at commit {RELEASE}, and its target is what would "
        "put leangrad a fifth ahead of CoDiPack 3.1.1, which has no package. The most MB allowed "
        "is CoDiPack's. A peak is the allocator's, and includes the adjoints.",
        ["Program", *times, "Peak MB", f"At {RELEASE}", "At most", "Speed-up", "Target", "Result"],
        f"The time at {RELEASE} over today's.",
        log_origin=1,
    )
    for program in (each for each in SCALAR_PROGRAMS if each.name in measured):
        forms = measured[program.name]
        cells = [rounded(forms[c]["seconds"] * 1e3) if c in forms else "" for c in columns]
        peak, old_peak = (forms[c]["peak_bytes"] / 1e6 for c in columns[:2])
        cells += [rounded(peak), rounded(old_peak), f"{program.megabytes or ''}"]
        ratio = forms["release"]["seconds"] / forms["leangrad"]["seconds"]
        is_lean = not program.megabytes or peak <= program.megabytes
        result = verdict(ratio >= program.speed_up and is_lean)
        add_ratio(table, [program.name, *cells], ratio, program.speed_up, result)
    return table


def add_limited(table: Table, cells: list[str], ours: float, theirs: float, limit: float) -> None:
    ratio = ours / theirs
    result = verdict(ratio <= limit)
    numbers = [rounded(ours), rounded(theirs), f"{ratio:.2f}", f"{limit:g}"]
    table.rows.append([*cells, *numbers, result])
    bar = Bar(ratio, f"{ratio:.2f}, limit {limit:g}")
    table.groups.append(BarGroup(", ".join(cells[:2]), [bar], limit, result))


def forms_table(measured: Mapping[str, Figures]) -> Table:
    table = Table(
        "G. A budget, and small Jacobians",
        f"{METHOD} `burgers_scan` is `burgers` over 10,000 steps by `scan`, and `burgers_long` is "
        "the same as a plain loop. The others give the 2 x 12 Jacobian of a camera's reprojection "
        "error. Those of Ceres are its cost functions on Jets, of fixed and of dynamic size.",
        ["Form", "Unit", "Beside", "leangrad", "The other", "Ratio", "Limit", "Result"],
        "leangrad's figure over the other. Less is better.",
        text_columns=(0, 1, 2, -1),
    )
    if forms := measured.get("scan"):
        name, plain = SCAN_FORMS
        seconds = [forms[each]["seconds"] * 1e3 for each in SCAN_FORMS]
        add_limited(table, [name, "ms", plain], seconds[0], seconds[1], SCAN_SLOWDOWN)
        peak = forms[name]["peak_bytes"] / 1e6
        add_limited(table, [name, "MB", "its budget"], peak, SCAN_MEGABYTES, 1)
    if forms := measured.get("reprojection"):
        for ours, theirs in zip(REPROJECTION_FORMS[::2], REPROJECTION_FORMS[1::2], strict=True):
            times = [forms[each]["seconds"] * 1e9 for each in (ours, theirs)]
            add_limited(table, [ours, "ns", theirs], times[0], times[1], 1)
    return table

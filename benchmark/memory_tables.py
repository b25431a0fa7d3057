"""The tables of memory: what operations save, and the peaks of larger problems."""

from collections.abc import Iterator, Mapping

from memory_targets import MB, MOST_CLOSURE_BYTES, PEAK, SAVED, MemoryTarget
from processes import Figures
from tables import MET, PARTIAL, Bar, BarGroup, Table, rounded, verdict

PEERS = ("PyTorch", "JAX")
Case = Mapping[str, Figures]  # By library.


def size_text(size: float) -> str:
    return f"{size:.0f} B" if 0 < size < 1000 else rounded(size / MB)


def span(sizes: list[float]) -> str:
    """Up to three are listed, in the order of the row's cases."""
    texts = [size_text(size) for size in sizes]
    if len(set(texts)) == 1:
        return texts[0]
    if len(texts) <= 3:
        return ", ".join(texts)
    return f"{size_text(min(sizes))} to {size_text(max(sizes))}"


def measured_rows(
    targets: tuple[MemoryTarget, ...], measured: Mapping[str, Case]
) -> Iterator[tuple[MemoryTarget, list[Case]]]:
    for target in targets:
        if cases := [measured[name] for name in target.cases if name in measured]:
            yield target, cases


def peer_bar(peer: str, cases: list[Case]) -> Bar:
    sizes = [case[peer]["bytes"] for case in cases]
    prefix = "asks for " if any(case[peer].get("is_only_planned") for case in cases) else ""
    return Bar(min(sizes) / MB, prefix + span(sizes), peer)


def our_bar(series: str, counter: str, cases: list[Case]) -> Bar:
    sizes = [case["leangrad"][counter] for case in cases]
    return Bar(max(sizes) / MB, span(sizes), series)


def add_row(
    table: Table, target: MemoryTarget, cases: list[Case], ours: list[Bar], result: str
) -> list[str]:
    label = target.label
    if len(cases) < len(target.cases):
        label += f" ({len(cases)} of its {len(target.cases)} cases)"
        result = PARTIAL if result == MET else result
    bars = [*(peer_bar(peer, cases) for peer in PEERS), *ours]
    table.rows.append([label, *(bar.text for bar in bars), size_text(target.most_bytes), result])
    table.groups.append(BarGroup(label, bars, target.most_bytes / MB, result))
    return table.rows[-1]


def saved_table(measured: Mapping[str, Case]) -> Table:
    table = Table(
        "A. Storage saved for the backward pass",
        "In MB of 10^6 bytes. `x` and `y` are 1000 x 500 (4 MB each) and differentiable. "
        "A target in MB has 1% of slack.",
        ["Case", *PEERS, "leangrad", "At most", "Result"],
        "MB, so shorter is better. Of a row's cases, a bar is a peer's best but leangrad's worst.",
    )
    for target, cases in measured_rows(SAVED, measured):
        is_met = all(target.allows(case["leangrad"]["saved_bytes"]) for case in cases)
        closure = max(case["leangrad"]["closure_bytes"] for case in cases)
        is_met &= target.most_bytes > 0 or closure <= MOST_CLOSURE_BYTES
        ours = our_bar("leangrad", "saved_bytes", cases)
        row = add_row(table, target, cases, [ours], verdict(is_met))
        if target.most_bytes == 0:
            row[-3] += f", and a closure of {closure:.0f} B"
            row[-2] += f", and {MOST_CLOSURE_BYTES} B"
    return table


def peak_table(measured: Mapping[str, Case]) -> Table:
    table = Table(
        "B. Peak memory above the inputs, forward and backward",
        "In MB. The peers' figures are resident sizes, with JAX under `jit`. leangrad's is its "
        "allocator's peak, and then its resident size, which includes Eigen's temporaries. "
        "Every library returns the blocks that it frees.",
        ["Case", *PEERS, "leangrad", "leangrad, resident", "At most", "Result"],
        "MB, on a logarithmic axis. Of a row's cases, a bar is a peer's best but leangrad's worst.",
        log_origin=0.1,
    )
    for target, cases in measured_rows(PEAK, measured):
        counted = our_bar("leangrad", "peak_bytes", cases)
        resident = our_bar("leangrad, resident", "resident_bytes", cases)
        result = verdict(target.allows(counted.value * MB))
        if result == MET and not target.allows(resident.value * MB):
            result = "missed, if resident"
        add_row(table, target, cases, [counted, resident], result)
    return table

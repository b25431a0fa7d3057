"""The tables of whole programs: their compiled peaks, their eager memory, and their times.

A form that gave no figures has only a "failure", which its cells show.
"""

import math
from collections.abc import Iterator, Mapping

from memory_tables import size_text
from memory_targets import MB
from processes import Figures
from program_targets import LEAST_THREAD_RATIO, PROGRAMS, TOLERANCE, Forms, Program, differing_forms
from tables import MET, MISSED, Bar, BarGroup, Table, rounded, verdict

PEERS = ("PyTorch", "torch.compile", "JAX")


def measured_programs(measured: Mapping[str, Forms]) -> Iterator[tuple[Program, Forms]]:
    return ((each, measured[each.name]) for each in PROGRAMS if each.name in measured)


def size_cell(figures: Figures, counter: str) -> str:
    return str(figures["failure"]) if "failure" in figures else size_text(figures[counter])


def size_bar(series: str, figures: Figures, counter: str) -> Bar:
    return Bar(figures.get(counter, 0) / MB, size_cell(figures, counter), series)


def is_within(figures: Figures, counter: str, megabytes: float) -> bool:
    return bool(figures.get(counter, math.inf) <= megabytes * MB)


def checked(result: str, forms: Forms) -> str:
    differing = differing_forms(forms)
    return f"{MISSED}, as the answer differs in {' and '.join(differing)}" if differing else result


def compiled_table(measured: Mapping[str, Forms]) -> Table:
    table = Table(
        "E. Whole programs, compiled: peak memory",
        "In MB above the inputs, for a value and its gradient on one thread. The peers' figures "
        "are resident sizes, with JAX under `jit`. leangrad's is its allocator's peak, and then "
        "its resident size. Its plan holds the constants between calls, apart from both. "
        f"All values and gradient norms agree to {TOLERANCE:.0e}, unless a result says otherwise.",
        ["Program", *PEERS, "leangrad", "leangrad, resident", "Constants", "At most", "Result"],
        "MB, on a logarithmic axis, so shorter is better.",
        log_origin=0.01,
    )
    for program, forms in measured_programs(measured):
        ours, most = forms["compiled"], program.compiled_peak
        bars = [size_bar(peer, forms[peer], "bytes") for peer in PEERS]
        bars.append(size_bar("leangrad", ours, "peak_bytes"))
        bars.append(size_bar("leangrad, resident", ours, "resident_bytes"))
        result = verdict(is_within(ours, "peak_bytes", most))
        if result == MET and not is_within(ours, "resident_bytes", most):
            result = f"{MISSED}, if resident"
        result = checked(result, forms)
        cells = [*(bar.text for bar in bars), size_cell(ours, "constant_bytes")]
        table.rows.append([program.label, *cells, rounded(most), result])
        table.groups.append(BarGroup(program.label, bars, most, result))
    return table


def eager_table(measured: Mapping[str, Forms]) -> Table:
    saved = [f"{library} saves" for library in ("PyTorch", "JAX", "leangrad")]
    peaks = ["PyTorch's peak", "leangrad's peak", "leangrad's, resident"]
    table = Table(
        "E. Whole programs, eager: saved bytes and peak memory",
        "In MB above the inputs. What is saved is the storage that only the backward pass needs, "
        "when the forward pass ends. A target is for that, unless it says otherwise.",
        ["Program", *saved, *peaks, "At most", "Result"],
        "MB saved, or at the peak where the label says so, on a logarithmic axis.",
        log_origin=0.01,
    )
    for program, forms in measured_programs(measured):
        ours, torch = forms["eager"], forms["PyTorch"]
        bars = [size_bar(peer, forms[peer], "saved_bytes") for peer in ("PyTorch", "JAX")]
        bars.append(size_bar("leangrad", ours, "saved_bytes"))
        peak_bars = [size_bar("PyTorch", torch, "bytes"), size_bar("leangrad", ours, "peak_bytes")]
        cells = [*(bar.text for bar in bars + peak_bars), size_cell(ours, "resident_bytes")]
        label, most = f"`{program.name}`", rounded(program.eager)
        result = checked(verdict(is_within(ours, program.eager_counter, program.eager)), forms)
        is_for_peak = program.eager_counter == "peak_bytes"
        table.rows.append([label, *cells, f"a peak of {most}" if is_for_peak else most, result])
        if is_for_peak:
            label, bars = f"{label}, at the peak", peak_bars
        table.groups.append(BarGroup(label, bars, program.eager, result))
    return table


def time_bar(series: str, figures: Figures) -> Bar:
    if "failure" in figures:
        return Bar(0, figures["failure"], series)
    return Bar(1e3 * figures["seconds"], rounded(1e3 * figures["seconds"]), series)


def ratio_cell(slower: float, faster: float) -> str:
    return f"{slower / faster:.2f}" if slower and faster else ""


def time_table(measured: Mapping[str, Forms]) -> Table:
    series = {peer: peer for peer in PEERS} | {"eager": "leangrad, eager", "compiled": "leangrad"}
    table = Table(
        "E. Whole programs: time",
        "In ms for a value and its gradient on one core, after any compiling. The ratio is the "
        "fastest peer's time over compiled leangrad's, so below 1 is a loss. The result is for the "
        f"speed-up on two threads, which should be {LEAST_THREAD_RATIO} for a tiled program.",
        ["Program", *series.values(), "Ratio", "On two threads", "Speed-up", "Result"],
        "ms on one core, on a logarithmic axis. The results are for two threads.",
        log_origin=0.1,
    )
    for program, forms in measured_programs(measured):
        bars = [time_bar(name, forms[form]) for form, name in series.items()]
        one, two = bars[-1].value, time_bar("", forms["two threads"])
        fastest = min((bar.value for bar in bars[: len(PEERS)] if bar.value), default=0)
        is_judged = program.is_tiled and two.value > 0
        result = checked(verdict(one >= LEAST_THREAD_RATIO * two.value) if is_judged else "", forms)
        cells = [ratio_cell(fastest, one), two.text, ratio_cell(one, two.value)]
        table.rows.append([program.label, *(bar.text for bar in bars), *cells, result])
        table.groups.append(BarGroup(program.label, bars, None, result))
    return table

"""Times a workload in leangrad and in its peers, and checks that their answers agree.

A peer program prints one JSON line for each form of a workload, and its fastest form counts.
"""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from processes import Peer, log, run_benchmark
from speed_workloads import SINGLE_PRECISION, Workload

REPETITIONS = 7
BATCHES = (f"--benchmark_repetitions={REPETITIONS}", "--benchmark_min_time=0.05")  # As the peers'.


@dataclass(frozen=True)
class Result:
    workload: str
    peer: str
    form: str
    seconds: float
    value: float
    gradient_sum: float
    tape_bytes: float = 0  # Only the scalar programs count them.


def time_leangrad(binary: Path, name: str, *more: str, **environment: str) -> Result:
    rows = run_benchmark(binary, name, *BATCHES, *more, **environment)
    figures = (rows[0]["value"], rows[0]["gradient_sum"], rows[0].get("tape_bytes", 0))
    return Result(name, "leangrad", "", median(row["seconds"] for row in rows), *figures)


def check_agreement(ours: Result, theirs: Result, drops_constants: bool) -> None:
    # A gradient's entries may cancel, so the floor follows the value, which grows with their count.
    tolerance = 1e-3 if ours.workload in SINGLE_PRECISION else 1e-9
    floor = tolerance / 1000 * abs(theirs.value)
    for field in ("gradient_sum",) if drops_constants else ("value", "gradient_sum"):
        a, b = getattr(ours, field), getattr(theirs, field)
        if not (math.isfinite(b) and math.isclose(a, b, rel_tol=tolerance, abs_tol=floor)):
            other = f"{theirs.peer} ({theirs.form})"
            sys.exit(f"{ours.workload}: {field} is {a!r} in leangrad but {b!r} in {other}")


def unit_time(result: Result, workload: Workload) -> str:
    nanoseconds = result.seconds / workload.count * 1e9
    return f"{nanoseconds:,.0f}" if nanoseconds >= 100 else f"{nanoseconds:.3g}"


def time_beside_peers(workload: Workload, binary: Path, peers: Mapping[str, Peer]) -> list[Result]:
    """leangrad's result comes first. A shared machine has slow spells, and a peer's best form
    escapes them, so leangrad runs before each peer and its best counts too.
    """
    log(f"{workload.name}, ns per {workload.unit}")
    turns, results = [], []
    for program in workload.programs:
        turns.append(time_leangrad(binary, workload.name))
        results += [Result(**line) for line in peers[program].measure(workload.name)]
    ours = min(turns, key=lambda each: each.seconds)
    for result in results:
        check_agreement(ours, result, workload.drops_constants)
    for result in (ours, *results):
        tape = f" ({result.tape_bytes / workload.count:.1f} B)" if result.tape_bytes else ""
        log(f"{unit_time(result, workload):>11}  {result.peer:<17} {result.form}{tape}")
    return [ours, *results]

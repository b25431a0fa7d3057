"""Times a solver's derivative beside a peer or an adjoint by hand, which must agree with it."""

import math
import sys
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from processes import Figures, Peer, log, run_benchmark
from scalar_timing import TURNS
from solver_targets import SolverCase

BATCHES = ("--benchmark_repetitions=3", "--benchmark_min_time=0.05")
COUNTERS = ("value", "gradient_sum", "resident_bytes", "entries")


def time_once(binary: Path, name: str) -> Figures:
    rows = run_benchmark(binary, name, *BATCHES)
    figures = {key: rows[0][key] for key in COUNTERS if key in rows[0]}
    if "resident_bytes" in figures:  # Only a first call finds a heap with nothing to reuse.
        [first] = run_benchmark(binary, name, "--benchmark_min_time=1e-9")
        figures["resident_bytes"] = first["resident_bytes"]
    return figures | {"seconds": median(row["seconds"] for row in rows)}


def time_other(case: SolverCase, binary: Path, peers: Mapping[str, Peer]) -> Figures:
    if case.beside in peers:
        return peers[case.beside].measure(case.name)[0]
    workload, _, size = case.name.rpartition("/")
    return time_once(binary, f"{workload}_by_hand/{size}") | {"peer": "by hand"}


def time_case(case: SolverCase, binary: Path, peers: Mapping[str, Peer]) -> list[Figures]:
    turns = [(time_once(binary, case.name), time_other(case, binary, peers)) for _ in range(TURNS)]
    ours, theirs = (min(each, key=lambda f: f["seconds"]) for each in zip(*turns, strict=True))
    floor = case.tolerance * abs(theirs["value"])  # A gradient's entries may cancel.
    for key in ("value", "gradient_sum"):
        if not math.isclose(ours[key], theirs[key], rel_tol=case.tolerance, abs_tol=floor):
            sys.exit(
                f"{case.name}: {key} is {ours[key]!r}, but {theirs[key]!r} in {theirs['peer']}"
            )
    log(f"{ours['seconds'] * 1e3:12,.3f} ms, and {theirs['seconds'] * 1e3:,.3f} {theirs['peer']}")
    return [ours, theirs]

"""Times a program at each of its sizes, in leangrad and in JAX, and checks that they agree."""

import math
import sys
from pathlib import Path

from loop_workloads import Loop
from processes import Figures, Peer, log, run_benchmarks
from timing import REPETITIONS

# A shared machine has slow spells, which would pass for a rise from one size to the next. So the
# batches of all sizes are shuffled together, and the fastest of each size counts, as in the peer.
BATCHES = (
    f"--benchmark_repetitions={REPETITIONS}",
    "--benchmark_min_time=0.01",
    "--benchmark_enable_random_interleaving=true",
)
TOLERANCES = {"f64": 1e-9, "f32": 1e-3}


def check_answer(name: str, ours: Figures, theirs: Figures, tolerance: float) -> None:
    for key in ("value", "gradient_norm"):
        a, b = ours[key], theirs[key]
        if not (math.isfinite(b) and math.isclose(a, b, rel_tol=tolerance)):
            sys.exit(f"{name}: {key} is {a!r} in leangrad but {b!r} in JAX ({theirs['form']})")


def time_sizes(loop: Loop, binary: Path, peer: Peer) -> list[Figures]:
    """For each size, the seconds of each dtype and those of JAX's fastest form."""
    dtypes = ("f64", "f32") if loop.is_sweep else ("f64",)
    pattern = f"^{loop.name}/({'|'.join(map(str, loop.sizes))})/({'|'.join(dtypes)})$"
    rows = run_benchmarks(binary, pattern, *BATCHES)
    results = []
    for size in loop.sizes:
        forms = peer.measure(f"{loop.twin or loop.name}/{size}")
        fastest = min(forms, key=lambda each: each["seconds"])
        figures = {"size": size, "JAX": fastest["seconds"], "form": fastest["form"]}
        for dtype in dtypes:
            name = f"{loop.name}/{size}/{dtype}"
            if not (batches := [row for row in rows if row["name"] == name]):
                sys.exit(f"{binary} has no benchmark named {name}")
            for form in forms:
                check_answer(name, batches[0], form, TOLERANCES[dtype])
            figures[dtype] = min(row["seconds"] for row in batches)
        times = [f"{dtype} {figures[dtype] * 1e6:,.1f}" for dtype in dtypes]
        times += [f"JAX ({each['form']}) {each['seconds'] * 1e6:,.1f}" for each in forms]
        log(f"{size:>7}, µs: {'; '.join(times)}")
        results.append(figures)
    return results

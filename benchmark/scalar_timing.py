"""Times a scalar program today, at the last release and in its peers, which must all agree."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from statistics import median

from peer_builds import build_on_release
from processes import SOURCES, Figures, Peer, log, run_benchmark
from scalar_targets import ScalarProgram
from timing import BATCHES, Result, check_agreement

TURNS = 3  # A shared machine has slow spells, so the forms take turns and the best of each counts.


@cache
def release_binary() -> Path:
    return build_on_release(SOURCES.parent / "scalar_programs_benchmark.cpp")


def answer(form: str, figures: Figures) -> Result:
    return Result("scalar", form, "", 0, figures["value"], figures["gradient_sum"])


def time_forms(forms: Mapping[str, tuple[Path, str]]) -> Figures:
    """Each form is a binary and the name of one of its benchmarks."""
    best: Figures = {}
    for _ in range(TURNS):
        for form, (binary, name) in forms.items():
            rows = run_benchmark(binary, name, *BATCHES)
            figures = {key: rows[0].get(key, 0) for key in ("value", "gradient_sum", "peak_bytes")}
            figures["seconds"] = median(row["seconds"] for row in rows)
            if form not in best or figures["seconds"] < best[form]["seconds"]:
                best[form] = figures
    first = answer(*next(iter(best.items())))
    for form, figures in best.items():
        check_agreement(first, answer(form, figures), drops_constants=False)
        log(f"{figures['seconds'] * 1e6:14,.3f} µs  {form}")
    return best


def time_program(program: ScalarProgram, binary: Path, peers: Sequence[Peer]) -> Figures:
    twin = program.twin or program.name
    forms = time_forms({"leangrad": (binary, program.name), "release": (release_binary(), twin)})
    for peer in peers:
        figures = min((peer.measure(twin)[0] for _ in range(TURNS)), key=lambda f: f["seconds"])
        ours = answer("leangrad", forms["leangrad"])
        check_agreement(ours, answer(figures["peer"], figures), drops_constants=False)
        forms[figures["peer"]] = figures
    return forms

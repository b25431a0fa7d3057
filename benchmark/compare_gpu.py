#!/usr/bin/env python3
"""Time value and gradient on a GPU, beside a copy and PyTorch.

Usage: compare_gpu.py BINARIES [workloads | programs]

Each call is timed on the host until the device is idle, so launches and waits count. The bytes of
a workload are the fewest that it could move: each input read once, each gradient written once.
"""

import importlib.util
import json
import os
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from processes import SOURCES, Figures, Peer, run, run_benchmarks
from program_targets import PROGRAMS, differing_forms
from timing import Result, check_agreement, time_leangrad

BANDWIDTH_TARGET = 0.7
SPEED_TARGET = 3
COMPILE_SECONDS = 120
BYTES = {
    **{f"masked_normal/{10**k}": 9 * 10**k for k in (6, 7, 8)},
    f"bernoulli_logit/{10**7}": 17 * 10**7,
    **{f"{family}/{10**6}": 24 * 10**6 for family in ("student_t", "gamma_rates", "poisson")},
}
SOLVES = ("solve", "solve_triangular", "cholesky_solve", "lu_solve")
WORKLOADS = (
    *BYTES,
    *(f"{solver}/{matrices}" for solver in SOLVES for matrices in (1, 8)),
    *("tiny_cholesky_solves", "perceptron", "gaussian_mixture"),
)


def is_installed(module: str) -> bool:
    has_gpu = "import torch; print(torch.cuda.is_available())"
    if importlib.util.find_spec(module) and "True" in run([sys.executable, "-c", has_gpu]):
        return True
    print(f"The module {module} is not installed for CUDA, so PyTorch's columns are empty.\n")
    return False


def ask_peer(script: str, requests: Iterable[str]) -> list[Figures]:
    lines = run([sys.executable, SOURCES / script, *requests]).splitlines()
    return [json.loads(line) for line in lines]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row("---", *["--:"] * (len(cells) - 1))


def against(figure: float, text: str, target: float, name: str) -> str:
    if not name.startswith("masked_normal"):
        return text
    return f"{text} ({'met' if figure >= target else 'missed'})"


def row_for(ours: Result, peers: list[Result], copy: float) -> list[str]:
    name = ours.workload
    row = [name, f"{ours.seconds * 1e6:,.0f}", "", "", "", ""]
    if name in BYTES:
        rate = BYTES[name] / ours.seconds
        row[2:4] = (
            f"{rate / 1e9:,.0f}",
            against(rate / copy, f"{rate / copy:.0%}", BANDWIDTH_TARGET, name),
        )
    forms = [each for each in peers if each.workload == name]
    for form in forms:
        check_agreement(ours, form, drops_constants=False)
    if forms:
        best = min(each.seconds for each in forms)
        ratio = best / ours.seconds
        row[4:] = f"{best * 1e6:,.0f}", against(ratio, f"{ratio:.2f}", SPEED_TARGET, name)
    return row


def compare_workloads(binaries: Path) -> None:
    copy = float(run([binaries / "device_copy"]))
    print(f"A copy within the device reads and writes {copy / 1e9:,.0f} GB/s.\n")
    lines = ask_peer("torch_peer.py", WORKLOADS) if is_installed("torch") else []
    peers = [Result(**line) for line in lines]
    print_heading("Workload", "µs", "GB/s", "Of the copy", "PyTorch eager, µs", "Ratio")
    for name in WORKLOADS:
        print_row(*row_for(time_leangrad(binaries / "speed_benchmark", name), peers, copy))


def programs_in_pytorch() -> dict[str, Figures]:
    """torch.compile would unroll the long loops, which takes it many minutes."""
    script = "torch_programs_peer.py"
    compiled = [f"compiled/{each.name}" for each in PROGRAMS if not each.has_budget]
    with TemporaryDirectory() as cache, ThreadPoolExecutor(os.cpu_count()) as pool:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        # These compile side by side. Only the later run has the GPU to itself, so it tunes again.
        peer = Peer([sys.executable, SOURCES / script], {"TORCHINDUCTOR_COMPILE_THREADS": "1"})
        trials = pool.map(lambda request: peer.measure_alone(request, COMPILE_SECONDS), compiled)
        requests = [f"eager/{each.name}" for each in PROGRAMS]
        for request, trial in zip(compiled, trials, strict=True):
            if "failure" in trial:
                print(f"PyTorch has no figures for {request}: {trial['failure']}\n")
            else:
                requests.append(request)
        for tuning in Path(cache).rglob("*.best_config"):
            tuning.unlink()
        return dict(zip(requests, ask_peer(script, requests), strict=True))


def programs_in_leangrad(binary: Path) -> dict[str, Figures]:
    names = "|".join(each.name for each in PROGRAMS)
    batches = "--benchmark_repetitions=5", "--benchmark_min_time=0.02"
    times = run_benchmarks(binary, f"^(eager|compiled)/({names})/", *batches)
    found = {}
    for row in run_benchmarks(binary, f"_peak/({names})/", "--benchmark_min_time=0"):
        name = row["name"].replace("_peak", "")
        seconds = median(each["seconds"] for each in times if each["name"] == name)
        found[name.removesuffix("/real_time")] = row | {
            "seconds": seconds,
            "bytes": row["peak_bytes"],
        }
    return found


def compare_programs(binaries: Path) -> None:
    ours = programs_in_leangrad(binaries / "whole_programs_benchmark")
    theirs = programs_in_pytorch() if is_installed("pyro") else {}
    forms = {
        "Eager": (ours, "eager"),
        "Compiled": (ours, "compiled"),
        "PyTorch": (theirs, "eager"),
        "torch.compile": (theirs, "compiled"),
    }
    print_heading("Program", *(f"{form}, {unit}" for unit in ("ms", "MB") for form in forms))
    differing = []
    for program in PROGRAMS:
        found = [side.get(f"{mode}/{program.name}") for side, mode in forms.values()]
        times = (f"{each['seconds'] * 1e3:.3g}" if each else "" for each in found)
        peaks = (f"{each['bytes'] / 1e6:,.1f}" if each else "" for each in found)
        print_row(program.label, *times, *peaks)
        answers = {form.lower(): each for form, each in zip(forms, found, strict=True) if each}
        differing += [f"{program.name} ({form})" for form in differing_forms(answers)]
    if differing:
        sys.exit(f"These differ from eager leangrad: {', '.join(differing)}")


def main() -> None:
    os.environ["LEANGRAD_BENCHMARK_ON_GPU"] = "1"
    tables = {"workloads": compare_workloads, "programs": compare_programs}
    for name in sys.argv[2:] or tables:
        tables[name](Path(sys.argv[1]))
        print()


if __name__ == "__main__":
    main()

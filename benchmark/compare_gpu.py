#!/usr/bin/env python3
"""Time value and gradient on a GPU, beside a copy and PyTorch. Usage: compare_gpu.py BINARIES

Each call is timed on the host until the device is idle, so launches and waits count. The bytes of
a workload are the fewest that it could move: each input read once, each gradient written once.
"""

import importlib.util
import json
import os
import sys
from pathlib import Path

from processes import SOURCES, run
from timing import Result, check_agreement, time_leangrad

BANDWIDTH_TARGET = 0.7
SPEED_TARGET = 3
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


def time_pytorch() -> list[Result]:
    has_gpu = "import torch; print(torch.cuda.is_available())"
    if not importlib.util.find_spec("torch") or "True" not in run([sys.executable, "-c", has_gpu]):
        print("PyTorch for CUDA is not installed, so its columns are empty.\n")
        return []
    lines = run([sys.executable, SOURCES / "torch_peer.py", *WORKLOADS]).splitlines()
    return [Result(**json.loads(line)) for line in lines]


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


def main() -> None:
    binaries = Path(sys.argv[1])
    os.environ["LEANGRAD_BENCHMARK_ON_GPU"] = "1"
    copy = float(run([binaries / "device_copy"]))
    print(f"A copy within the device reads and writes {copy / 1e9:,.0f} GB/s.\n")
    peers = time_pytorch()
    print("| Workload | µs | GB/s | Of the copy | PyTorch eager, µs | Ratio |")
    print("| --- | --: | --: | --: | --: | --: |")
    for name in WORKLOADS:
        ours = time_leangrad(binaries / "speed_benchmark", name, "--benchmark_min_time=0.05")
        print(f"| {' | '.join(row_for(ours, peers, copy))} |", flush=True)


if __name__ == "__main__":
    main()

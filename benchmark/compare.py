#!/usr/bin/env python3
"""Time value and gradient in leangrad and its peers on one core, and print a Markdown table.

A peer program prints one JSON line for each form of a workload, and its fastest form counts.
To add a workload, add a row to WORKLOADS and a function to each program that the row names.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

SOURCES = Path(__file__).resolve().parent / "peers"
BUILD = SOURCES.parents[1] / "build" / "peers"
REPETITIONS = 7
SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
PEER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    # leangrad's allocator reuses freed blocks. These make glibc do so for the peers, which would
    # otherwise pay page faults for every large temporary.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
}

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Workload:
    name: str
    count: int  # Units of work in one call.
    unit: str
    target: float  # The least acceptable ratio of the fastest peer's time to leangrad's.
    programs: tuple[str, ...]
    group: str = ""  # The target of a group is for the geometric mean of its ratios.
    binary: str = "speed_benchmark"
    drops_constants: bool = False  # Whether the peers' values differ from ours by a constant.


SINGLE_PRECISION = ("perceptron",)
SIZES = (10**4, 10**6, 10**7)
ARRAY_PEERS = ("jax", "torch", "stan")
SCALAR_PEERS = ("stan_scalar", "adept", "cppad", "adolc")
POSTERIORS = (
    "eight_schools",
    "gp_regr",
    "garch11",
    "hmm",
    "diamonds",
    "gauss_mix",
    "wells",
    "radon",
)
WORKLOADS = (
    *(Workload(f"masked_normal/{n}", n, "point", 4, ARRAY_PEERS) for n in SIZES),
    *(Workload(f"bernoulli_logit/{n}", n, "point", 1.8, ARRAY_PEERS) for n in SIZES),
    *(
        Workload(f"{family}/{10**6}", 10**6, "point", 2, ARRAY_PEERS, "a parameter per point")
        for family in ("student_t", "gamma_rates", "poisson")
    ),
    Workload("small_ops", 2000, "operation", 20, ("libtorch",)),
    Workload("row_slices", 1000, "row", 20, ("libtorch",)),
    *(
        Workload(f"{solver}/{matrices}", sides, "column", 1.5, ("jax", "torch"), "broadcast solves")
        for solver in ("solve", "solve_triangular", "cholesky_solve", "lu_solve")
        for matrices, sides in ((1, 1000), (8, 4000))
    ),
    Workload("tiny_cholesky_solves", 10**4, "matrix", 2, ("jax", "torch")),
    *(
        Workload(name, operations, "operation", 1.5, SCALAR_PEERS, binary="scalar_benchmark")
        for name, operations in (("recurrence", 20_000), ("rk4", 50_000), ("lu", 19_345))
    ),
    Workload("solve_rule", 19_345, "operation", 1.5, ("stan_scalar",), binary="scalar_benchmark"),
    *(
        Workload(
            name,
            1,
            "gradient",
            1.5,
            ("jax_posteriors", "stan_posteriors"),
            "posteriors, compiled",
            "posteriors_benchmark",
            True,
        )
        for name in POSTERIORS
        if "LEANGRAD_POSTERIORS" in os.environ
    ),
)


@dataclass(frozen=True)
class Result:
    workload: str
    peer: str
    form: str
    seconds: float
    value: float
    gradient_sum: float
    tape_bytes: float = 0  # Only the scalar programs count them.


def log(message: str) -> None:
    print(message, file=sys.stderr)


def run(command: Command, environment: dict[str, str] | None = None) -> str:
    """Returns the output; the peers' chatter on stderr is shown only on failure."""
    done = subprocess.run(
        command, env=os.environ | (environment or {}), capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stderr}{command[0]} failed with status {done.returncode}")
    return done.stdout


def build(name: str, prefix: Path, flags: list[str]) -> Path:
    """Compiles a C++ peer, unless its sources, flags and installed packages are unchanged."""
    source, binary, stamp = SOURCES / f"{name}.cpp", BUILD / name, BUILD / f"{name}.command"
    command = ["g++", "-O3", "-march=native", "-DNDEBUG", str(source), "-o", str(binary)]
    command += [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", *flags]
    inputs = (source, *sorted(SOURCES.glob("*.h")), prefix / "conda-meta")
    recipe = json.dumps([command, [path.stat().st_mtime for path in inputs]])
    if not (binary.exists() and stamp.exists() and stamp.read_text() == recipe):
        log(f"building {name}")
        BUILD.mkdir(parents=True, exist_ok=True)
        run(command)
        stamp.write_text(recipe)
    return binary


def build_libtorch(prefix: Path) -> Path:
    includes = [f"-I{prefix}/include", f"-I{prefix}/include/torch/csrc/api/include"]
    return build("libtorch_peer", prefix, ["-std=c++20", *includes, "-ltorch_cpu", "-lc10"])


def build_stan(name: str, prefix: Path, *more: str) -> Path:
    root = prefix / "bin/cmdstan/stan/lib/stan_math"
    vendored = ("lib/eigen_*", "lib/boost_*", "lib/sundials_*/include")
    includes = [root, *(path for glob in vendored for path in root.glob(glob)), prefix / "include"]
    flags = [
        "-std=c++17",
        "-w",
        "-D_REENTRANT",
        "-DTBB_INTERFACE_NEW",
        "-DSTAN_NO_RANGE_CHECKS",
        *more,
    ]
    return build(f"{name}_peer", prefix, [*flags, *(f"-I{path}" for path in includes), "-ltbb"])


def build_stan_posteriors(peers: Path) -> Path:
    cmdstan = peers / "stan/bin/cmdstan"
    BUILD.mkdir(parents=True, exist_ok=True)
    for name in POSTERIORS:
        run(
            [
                cmdstan / "bin/stanc",
                "--O1",
                f"--o={BUILD / name}.hpp",
                SOURCES / f"stan/{name}.stan",
            ]
        )
    # Each header gives its model the same alias.
    parts = (
        f'#define stan_model {m}_alias\n#include "{m}.hpp"\n#undef stan_model\n' for m in POSTERIORS
    )
    (BUILD / "stan_models.hpp").write_text("".join(parts))
    run([peers / "jax/bin/python", SOURCES / "posterior_data.py", BUILD])
    folders = (BUILD, cmdstan / "stan/src", *cmdstan.glob("stan/lib/rapidjson_*"))
    flags = [f'-DDATA_FOLDER="{BUILD}"', *(f"-I{folder}" for folder in folders)]
    return build_stan("stan_posteriors", peers / "stan", *flags)


def build_scalar(name: str, prefix: Path) -> Path:
    library = "-lcppad_lib" if name == "cppad" else f"-l{name}"
    eigen = run(["pkg-config", "--cflags", "eigen3"]).split()
    return build(f"{name}_peer", prefix, ["-std=c++17", f"-I{prefix}/include", *eigen, library])


def prepare(program: str, peers: Path) -> Command:
    environments = {"libtorch": "torch", "adept": "scalar", "cppad": "scalar", "adolc": "scalar"}
    prefix = peers / environments.get(program, program.partition("_")[0])
    if not prefix.is_dir():
        sys.exit(f"{prefix} is missing; scripts/compare installs the peers")
    if program == "libtorch":
        return [build_libtorch(prefix)]
    if program == "stan_posteriors":
        return [build_stan_posteriors(peers)]
    if program.startswith("stan"):
        return [build_stan(program, prefix)]
    if program in SCALAR_PEERS:
        return [build_scalar(program, prefix)]
    return [prefix / "bin/python", SOURCES / f"{program}_peer.py"]


def time_leangrad(binary: Path, name: str, *more: str) -> Result:
    # Google Benchmark appends options such as /real_time to a name.
    flags = [f"--benchmark_filter=^{name}(/|$)", f"--benchmark_repetitions={REPETITIONS}"]
    output = run([binary, *flags, *more, "--benchmark_format=json"])
    rows = json.loads(output)["benchmarks"] if output.strip() else []
    medians = [row for row in rows if row.get("aggregate_name") == "median"]
    if len(medians) != 1:
        sys.exit(f"{binary} gave {len(medians)} timings for {name}, not one")
    row = medians[0]
    seconds = row["real_time"] * SECONDS_PER_UNIT[row["time_unit"]]
    figures = (row["value"], row["gradient_sum"], row.get("tape_bytes", 0))
    return Result(name, "leangrad", "", seconds, *figures)


def time_peer(command: Command, name: str) -> list[Result]:
    lines = run([*command, name], PEER_ENVIRONMENT).splitlines()
    if not lines:
        sys.exit(f"{command[-1]} gave no timings for {name}")
    return [Result(**json.loads(line)) for line in lines]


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


def verdict(ratio: float, target: float) -> list[str]:
    return [f"{ratio:.2f}", f"{target:g}", "met" if ratio >= target else "missed"]


def table(measured: list[tuple[Workload, Result, list[Result]]]) -> str:
    peers = list(dict.fromkeys(r.peer for _, _, results in measured for r in results))
    rows = [
        ["Workload", "ns per", "leangrad", *peers, "Fastest peer", "Ratio", "Target", "Result"],
        ["---", "---", "--:", *("--:" for _ in peers), "---", "--:", "--:", "---"],
    ]
    groups: dict[tuple[str, float], list[float]] = {}
    for workload, ours, results in measured:
        slowest_first = sorted(results, key=lambda r: r.seconds, reverse=True)
        best = {r.peer: unit_time(r, workload) for r in slowest_first}
        fastest = slowest_first[-1]
        ratio = fastest.seconds / ours.seconds
        rows.append(
            [
                workload.name,
                workload.unit,
                unit_time(ours, workload),
                *(best.get(peer, "") for peer in peers),
                f"{fastest.peer} ({fastest.form})",
                *([f"{ratio:.2f}", "", ""] if workload.group else verdict(ratio, workload.target)),
            ]
        )
        if workload.group:
            groups.setdefault((workload.group, workload.target), []).append(ratio)
    for (group, target), ratios in groups.items():
        blanks = [""] * (len(peers) + 3)
        rows.append([f"{group}, geometric mean", *blanks, *verdict(geometric_mean(ratios), target)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="holds their environments")
    parser.add_argument("--leangrad", type=Path, required=True, help="the speed_benchmark binary")
    parser.add_argument("--filter", default="", help="a regular expression for workload names")
    args = parser.parse_args()
    try:
        workloads = [w for w in WORKLOADS if re.search(args.filter, w.name)]
    except re.error as error:
        parser.error(f"bad filter: {error}")
    if not workloads:
        parser.error(f"no workload matches {args.filter}")
    if not args.leangrad.is_file():
        parser.error(f"{args.leangrad} is missing")

    programs = dict.fromkeys(program for w in workloads for program in w.programs)
    commands = {program: prepare(program, args.peers.resolve()) for program in programs}
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # Every child inherits this one core.
    measured = []
    for workload in workloads:
        log(f"{workload.name}, ns per {workload.unit}")
        ours = time_leangrad(args.leangrad.resolve().with_name(workload.binary), workload.name)
        results = [r for p in workload.programs for r in time_peer(commands[p], workload.name)]
        for result in results:
            check_agreement(ours, result, workload.drops_constants)
        for result in (ours, *results):
            tape = f" ({result.tape_bytes / workload.count:.1f} B)" if result.tape_bytes else ""
            log(f"{unit_time(result, workload):>11}  {result.peer:<17} {result.form}{tape}")
        measured.append((workload, ours, results))
    print(table(measured))


if __name__ == "__main__":
    main()

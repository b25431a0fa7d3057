"""Run NUTS beside CmdStan, and SVI beside Pyro, on one core, and print Markdown tables."""

import argparse
import csv
import os
import re
import shutil
import sys
from pathlib import Path

from processes import BUILD, PEER_ENVIRONMENT, SOURCES, log, pin_to_one_core, run
from speed_workloads import POSTERIORS

CHAINS = 4
MOST_ERRORS = 4.5  # Of the 391 means of radon, one in 400 runs would pass this by chance.
DENSE = ("diamonds",)  # With a diagonal mass matrix, its trajectories all reach the limit.
DERIVED = {"eight_schools": "theta[", "radon": "alpha["}  # Sites that the Stan programs lack.


def build_cmdstan(name: str, prefix: Path) -> Path:
    program, source = BUILD / "cmdstan" / name, SOURCES / f"stan/{name}.stan"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        log(f"building {name} for CmdStan")
        program.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, program.parent)
        flags = ["STANCFLAGS=--O1", "CXXFLAGS_OPTIM=-march=native -DSTAN_NO_RANGE_CHECKS"]
        # Eigen allocates differently with these flags, so CmdStan's own part is built again too.
        make = ["make", "-C", str(prefix / "bin/cmdstan"), "STAN_FLAGS=_native", *flags]
        run(["micromamba", "run", "-p", prefix, *make, program])
    return program


def efficiency(stem: Path, name: str, prefix: Path) -> tuple[float, float]:
    """The least bulk ESS of any parameter, and the seconds of all chains with their warm-up."""
    files = [Path(f"{stem}_{chain + 1}.csv") for chain in range(CHAINS)]
    table = stem.with_suffix(".summary")
    table.unlink(missing_ok=True)
    run([prefix / "bin/cmdstan/bin/stansummary", "--sig_figs=6", f"--csv_filename={table}", *files])
    rows = csv.DictReader(line for line in table.read_text().splitlines() if line[0] != "#")
    sizes = [
        float(row["ESS_bulk"])
        for row in rows
        if not row["name"].endswith("__") and not row["name"].startswith(DERIVED.get(name, "#"))
    ]
    times = (re.findall(r" (\S+) seconds \(Total\)", file.read_text())[0] for file in files)
    return min(sizes), sum(map(float, times))


def compare_nuts(names: list[str], peers: Path, examples: Path) -> None:
    prefix = peers / "stan"
    programs = {name: build_cmdstan(name, prefix) for name in names}
    run([peers / "jax/bin/python", SOURCES / "posterior_data.py", BUILD])
    print("| Posterior | Worst mean | Worst sd | ESS | CmdStan's | ESS/s | CmdStan's | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, program in programs.items():
        metric = "dense_e" if name in DENSE else "diag_e"
        ours, theirs = (program.with_name(f"{name}_{who}") for who in ("leangrad", "stan"))
        folder = os.environ["LEANGRAD_POSTERIORS"]
        report = run([examples / "sample_posterior", folder, name, metric, f"{ours}.csv"])
        errors = [float(word) for word in report.split()[-2:]]
        if not all(error < MOST_ERRORS for error in errors):
            sys.exit(f"{report}{name} does not match its reference")
        method = ["sample", f"num_chains={CHAINS}", "algorithm=hmc", f"metric={metric}"]
        files = ["data", f"file={BUILD / name}.json", "output", f"file={theirs}.csv"]
        run([program, *method, "random", "seed=1", *files])
        (size, seconds), (their_size, their_seconds) = (
            efficiency(stem, name, prefix) for stem in (ours, theirs)
        )
        rate, their_rate = size / seconds, their_size / their_seconds
        cells = [f"{x:.1f}" for x in errors] + [
            f"{x:,.0f}" for x in (size, their_size, rate, their_rate)
        ]
        print(f"| {name} | {' | '.join(cells)} | {rate / their_rate:.2f} |", flush=True)


def compare_svi(peers: Path, examples: Path) -> None:
    BUILD.mkdir(parents=True, exist_ok=True)
    counts = BUILD / "counts.npy"
    run([examples / "single_cell", "20000", "2000", counts])
    pyro = [peers / "torch/bin/python", SOURCES / "pyro_single_cell.py", counts]
    reports = {
        "leangrad": run([examples / "single_cell", counts]),
        "Pyro, eager": run([*pyro, "eager"], PEER_ENVIRONMENT),
        "Pyro, traced": run([*pyro, "traced"], PEER_ENVIRONMENT),
    }
    counts.unlink()
    print("\n| Factor model | First loss | Last loss | ms a step | Peak resident MB |")
    print("|---|--:|--:|--:|--:|")
    for name, report in reports.items():
        patterns = (r"(\S+) at first", r"(\S+) at last", r"step: ([\d.]+)", r"(\S+) resident")
        first, last, time, peak = (float(re.findall(each, report)[0]) for each in patterns)
        print(f"| {name} | {first:.3f} | {last:.3f} | {time:.1f} | {peak:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="holds their environments")
    parser.add_argument("--examples", type=Path, required=True, help="holds leangrad's programs")
    parser.add_argument("--filter", default="", help="a regular expression for the models' names")
    args = parser.parse_args()
    pin_to_one_core()
    names = [name for name in POSTERIORS if re.search(args.filter, name)]
    if names and "LEANGRAD_POSTERIORS" in os.environ:
        compare_nuts(names, args.peers.resolve(), args.examples)
    if re.search(args.filter, "single_cell"):
        compare_svi(args.peers.resolve(), args.examples)


if __name__ == "__main__":
    main()

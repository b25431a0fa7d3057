"""Measure leangrad's memory and speed beside its peers, and write tables, charts and raw results.

The peers are in $LEANGRAD_PEERS (default: build/peers/envs). The posteriors are skipped unless
$LEANGRAD_POSTERIORS (default: ../shared/data/posteriors) has their data. It needs 8 GB of memory.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

from bench_report import SECTIONS, publish, write_report
from measurements import Bench, Measurement, all_measurements, environment_of
from peer_builds import prepare
from processes import SOURCES, Command, Figures, Peer, log, pin_to_one_core

ROOT = SOURCES.parents[1]
PEER_PACKAGES = ("pytorch", "pyro-ppl", "jax", "numpyro", "cmdstan", "adept", "cppad")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("--install", action="store_true", help="install the missing peers first, with micromamba")
    add(
        "--filter",
        default="",
        metavar="REGEX",
        help=f"for names such as speed/solve/8, whose first part is one of {', '.join(SECTIONS)}",
    )
    add("--list", action="store_true", help="only print the names that match")
    add(
        "--out", type=Path, default=ROOT / "build/bench", metavar="DIR", help="default: build/bench"
    )
    add("--binaries", type=Path, metavar="DIR", help="use these benchmarks, and build none")
    add("--rewrite", action="store_true", help="only redo the tables from results.json in --out")
    add("--publish", action="store_true", help="also replace the measured tables in docs/results")
    add(
        "--peer-seconds",
        type=float,
        default=180,
        metavar="S",
        help="the most for one peer on one whole program, compiling included; default: 180",
    )
    return parser.parse_args()


def set_up(command: Command) -> None:
    # Standard output is kept for the tables.
    if status := subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit(f"{command[0]} failed with status {status}")


def find_binaries(given: Path | None, names: set[str]) -> Path:
    if given is None and names:
        set_up([ROOT / "scripts/setup", "test"])
        set_up(["cmake", "--preset", "release"])
        set_up(["cmake", "--build", "--preset", "release", "--target", *sorted(names)])
    folder = (given or ROOT / "build/release/benchmark").resolve()
    if missing := sorted(name for name in names if not (folder / name).is_file()):
        sys.exit(f"{folder} lacks {', '.join(missing)}")
    return folder


def describe_processor() -> str:
    """A virtual machine may give only the maker, so the family and the vectors are named too."""
    text = Path("/proc/cpuinfo").read_text()
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
    if "model name" not in facts:
        return platform.machine()
    vectors = "AVX-512" if " avx512f" in text else "AVX2" if " avx2" in text else "SSE"
    return f"{facts['model name']}, family {facts['cpu family']} model {facts['model']}, {vectors}"


def describe_run(peers: Path, pattern: str) -> dict[str, str]:
    packages = (path.name.rsplit("-", 2) for path in peers.glob("*/conda-meta/*-*-*.json"))
    versions = {f"{name} {version}" for name, version, _ in packages if name in PEER_PACKAGES}
    facts = {
        "Date": time.strftime("%Y-%m-%d"),
        "Processor": describe_processor(),
        "Peers": ", ".join(sorted(versions)),
        "Filter": pattern and f"`{pattern}`",
    }
    return {name: value for name, value in facts.items() if value}


def take_all(measurements: list[Measurement], bench: Bench, results: Figures) -> None:
    for index, each in enumerate(measurements):
        log(f"[{index + 1}/{len(measurements)}] {each.name}")
        results["measured"][each.name] = each.take(bench, bench.binaries / each.binary)
        del results["skipped"][each.name]
        still_needed = {
            program for later in measurements[index + 1 :] for program in later.programs
        }
        for program in set(each.programs) - still_needed:
            bench.peers[program].close()


def measure(args: argparse.Namespace, selected: list[Measurement]) -> Figures:
    folder = Path(os.environ["LEANGRAD_PEERS"])
    possible = [each for each in selected if not each.obstacle]
    if args.install:
        set_up([SOURCES / "install.sh", folder])
    programs = dict.fromkeys(program for each in possible for program in each.programs)
    peers = {p: Peer(prepare(p, folder), environment_of(p)) for p in programs}
    binaries = find_binaries(args.binaries, {each.binary for each in possible})
    args.out.mkdir(parents=True, exist_ok=True)
    results: Figures = {
        "run": describe_run(folder, args.filter),
        "skipped": {each.name: each.obstacle or "the run stopped early" for each in selected},
        "measured": {},
    }
    try:
        take_all(possible, Bench(binaries, peers, pin_to_one_core(), args.peer_seconds), results)
    finally:  # A failure late in a long run must not lose what came before it.
        (args.out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
        print(write_report(results, args.out))
        log(f"wrote {args.out}/results.md")
    return results


def main() -> None:
    args = parse_arguments()
    if args.rewrite:
        results = json.loads((args.out / "results.json").read_text())
        print(write_report(results, args.out))
    else:
        selected = [each for each in all_measurements() if re.search(args.filter, each.name)]
        if not selected:
            sys.exit(f"nothing matches {args.filter}; --list prints the names")
        if args.list:
            print("\n".join(each.name for each in selected))
            return
        results = measure(args, selected)
    if args.publish:
        publish(results, ROOT / "docs/results")


if __name__ == "__main__":
    try:
        main()
    except re.error as error:
        sys.exit(f"bad filter: {error}")
    except (OSError, json.JSONDecodeError) as error:
        sys.exit(str(error))

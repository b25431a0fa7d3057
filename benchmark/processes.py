"""Runs the programs that measure: leangrad's, through Google Benchmark, and the peers'."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

SOURCES = Path(__file__).resolve().parent / "peers"
BUILD = SOURCES.parents[1] / "build" / "peers"
SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}
COMPILER_CACHE = {"TORCHINDUCTOR_CACHE_DIR": str(BUILD / "inductor")}
PEER_ENVIRONMENT = {
    **ONE_THREAD,
    **COMPILER_CACHE,
    # leangrad's allocator reuses freed blocks. These make glibc do so for the peers, which would
    # otherwise pay page faults for every large temporary.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
}

Command = Sequence[str | Path]
Figures = dict[str, Any]


class BenchmarkError(SystemExit):
    """A benchmark could not do its work. Unless it is caught, the script ends with its message."""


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


def pin_to_one_core() -> list[int]:
    """Every child inherits the one core. Returns those that were allowed, with that one last."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[-1:])
    return cores


def run_benchmarks(binary: Path, pattern: str, *flags: str, **environment: str) -> list[Figures]:
    """The counters of each repetition of each match, with its time as "seconds"."""
    selection = f"--benchmark_filter={pattern}"
    output = run([binary, selection, *flags, "--benchmark_format=json"], environment)
    rows = json.loads(output)["benchmarks"] if output.strip() else []
    rows = [row for row in rows if row["run_type"] == "iteration"]
    for row in rows:
        if row.get("error_occurred"):
            raise BenchmarkError(f"{row['name']}: {row['error_message']}")
    return [r | {"seconds": r["real_time"] * SECONDS_PER_UNIT[r["time_unit"]]} for r in rows]


def run_benchmark(binary: Path, name: str, *flags: str, **environment: str) -> list[Figures]:
    # Google Benchmark appends options such as /real_time to a name.
    rows = run_benchmarks(binary, f"^{name}(/|$)", *flags, **environment)
    if (count := len({row["name"] for row in rows})) != 1:
        sys.exit(f"{binary} has {count} benchmarks named {name}, not one")
    return rows


class Peer:
    """A program that prints JSON lines about a workload. Python is slow to start, so a script stays
    alive and idle between workloads, and each can still be measured right after leangrad's."""

    def __init__(self, command: Command, environment: dict[str, str]) -> None:
        self.command = command
        self.environment = environment
        self.process: subprocess.Popen[str] | None = None
        self.chatter = tempfile.TemporaryFile("w+")  # noqa: SIM115, since close() closes it.

    def measure(self, name: str) -> list[Figures]:
        if Path(self.command[-1]).suffix == ".py":
            lines = self.ask(name)
        else:
            lines = run([*self.command, name], self.environment).splitlines()
        if not lines:
            sys.exit(f"{self.command[-1]} gave no figures for {name}")
        return [json.loads(line) for line in lines]

    def measure_alone(self, name: str, seconds: float) -> Figures:
        """In a new process, with a heap of its own. The figures are only a "failure" if it fails or
        passes the time limit."""
        with subprocess.Popen(
            [*self.command, name],
            env=os.environ | self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # So that any compilers that it has started end with it.
        ) as process:
            try:
                output, chatter = process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                log(f"{self.command[-1]} passed the limit of {seconds:g} s for {name}")
                return {"failure": f"over {seconds:g} s"}
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            log(f"{chatter}{self.command[-1]} failed with status {process.returncode} for {name}")
            return {"failure": "failed"}
        return dict(json.loads(output.splitlines()[-1]))

    def ask(self, name: str) -> list[str]:
        self.process = self.process or subprocess.Popen(
            self.command,
            env=os.environ | self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.chatter,
            text=True,
        )
        assert self.process.stdin and self.process.stdout
        print(name, file=self.process.stdin, flush=True)
        lines: list[str] = []
        for line in self.process.stdout:
            if line == "\n":
                return lines
            lines.append(line)
        status = self.process.wait()
        self.chatter.seek(0)
        sys.exit(f"{self.chatter.read()}{self.command[-1]} failed with status {status}")

    def close(self) -> None:
        if self.process:
            self.process.communicate()
        self.chatter.close()

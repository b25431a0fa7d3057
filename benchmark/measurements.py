"""Every measurement of scripts/bench. Each is named SECTION/CASE, and gives figures for JSON."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import median

from discrete_tables import DISCRETE_CASES, HMM_PEERS, time_discrete
from loop_timing import time_sizes
from loop_workloads import COMPILED_ITERATIONS, LOOPS, MODELS, Loop
from memory_targets import PEAK, SAVED
from processes import (
    COMPILER_CACHE,
    ONE_THREAD,
    PEER_ENVIRONMENT,
    BenchmarkError,
    Figures,
    Peer,
    log,
    run_benchmark,
)
from program_targets import PROGRAMS, differing_forms
from scalar_targets import REPROJECTION_FORMS, SCALAR_PROGRAMS, SCAN_FORMS, ScalarProgram
from scalar_timing import time_forms, time_program
from scaling_tables import SCALE
from solver_targets import SOLVER_CASES, SolverCase
from solver_timing import time_case
from speed_workloads import COMPUTE_BOUND, WORKLOADS, Workload, is_runnable
from timing import BATCHES, Result, check_agreement, time_beside_peers, time_leangrad

MEMORY_PEERS = {"PyTorch": "torch_memory", "JAX": "jax_memory"}
PROGRAM_PEERS = {
    "PyTorch": ("torch_programs", "eager"),
    "torch.compile": ("torch_programs", "compiled"),
    "JAX": ("jax_programs", "jit"),
}
# A fixed threshold returns freed arrays to the kernel, so the resident size follows live bytes.
RETURN_FREED = {"MALLOC_MMAP_THRESHOLD_": "65536"}
# XLA makes one kernel of a loop only if a step touches few bytes, and otherwise starts each of its
# operations by itself. With its default limit, some of these loops take tens of times as long.
WHOLE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=65536"
ONCE = "--benchmark_min_time=1e-9"
THRICE = ("--benchmark_repetitions=3", "--benchmark_min_time=0.05")
LARGEST_SCALED = 10**6  # Points. The next size would take gigabytes.


@dataclass(frozen=True)
class Bench:
    binaries: Path
    peers: Mapping[str, Peer]
    cores: list[int]  # This process is pinned to the last.
    peer_seconds: float  # The most for one peer on one whole program.


@dataclass(frozen=True)
class Measurement:
    name: str
    binary: str
    take: Callable[[Bench, Path], object]
    programs: tuple[str, ...] = ()
    obstacle: str = ""  # Why it cannot be taken here.


def environment_of(program: str) -> dict[str, str]:
    if program.endswith("_programs"):  # These change malloc's other settings before they time.
        return ONE_THREAD | RETURN_FREED | COMPILER_CACHE | {"MALLOC_ARENA_MAX": "1"}
    if program in ("jax_loops", "jax_models", "jax_hmm"):
        return PEER_ENVIRONMENT | {"XLA_FLAGS": f"{ONE_THREAD['XLA_FLAGS']} {WHOLE_LOOPS}"}
    return ONE_THREAD | RETURN_FREED if program in MEMORY_PEERS.values() else PEER_ENVIRONMENT


def beside_memory_peers(bench: Bench, name: str, ours: Figures, *counters: str) -> Figures:
    peers = {peer: bench.peers[p].measure(name)[0] for peer, p in MEMORY_PEERS.items()}

    def answer(peer: str, figures: Figures) -> Result:
        return Result(name, peer, "memory", 0, figures["value"], figures["gradient_sum"])

    if "value" in ours:
        for peer, figures in peers.items():
            check_agreement(answer("leangrad", ours), answer(peer, figures), drops_constants=False)
    return {"leangrad": {counter: ours[counter] for counter in counters}} | peers


def saved(case: str, bench: Bench, binary: Path) -> Figures:
    [ours] = run_benchmark(binary, case, ONCE)
    return beside_memory_peers(bench, f"saved/{case}", ours, "saved_bytes", "closure_bytes")


def peak(case: str, bench: Bench, binary: Path) -> Figures:
    [ours] = run_benchmark(binary, f"peak/{case}", ONCE, **RETURN_FREED)
    return beside_memory_peers(bench, f"peak/{case}", ours, "peak_bytes", "resident_bytes")


def speed(workload: Workload, bench: Bench, binary: Path) -> list[Figures]:
    return [asdict(result) for result in time_beside_peers(workload, binary, bench.peers)]


def reading(workload: Workload, _: Bench, binary: Path) -> list[Figures]:
    """At the rate for 100 MB, which no cache holds."""
    size = 10**8
    rows = run_benchmark(binary, f"read_bytes/{size}", *BATCHES)
    seconds = median(row["seconds"] for row in rows) * workload.bytes_read / size
    return [asdict(Result(workload.name, "reading", "", seconds, 0, 0))]


def threads(name: str, bench: Bench, binary: Path) -> list[float]:
    os.sched_setaffinity(0, bench.cores[-2:])
    runs = [time_leangrad(binary, name, LEANGRAD_BENCHMARK_THREADS=count) for count in "1212"]
    os.sched_setaffinity(0, bench.cores[-1:])
    check_agreement(runs[0], runs[1], drops_constants=False)
    return [min(each.seconds for each in runs[first::2]) for first in (0, 1)]


def cost(rows: list[Figures], counter: str) -> Figures:
    return {"seconds": median(r["seconds"] for r in rows), "bytes": max(r[counter] for r in rows)}


def ten_times(name: str, _: Bench, binary: Path) -> list[Figures]:
    runs = (
        run_benchmark(binary, name, *THRICE, LEANGRAD_BENCHMARK_SCALE=str(k)) for k in (1, SCALE)
    )
    return [cost(rows, "peak_bytes") for rows in runs]


def longer_tape(tape: str, length: int, _: Bench, binary: Path) -> list[Figures]:
    runs = (run_benchmark(binary, f"{tape}/{n}", *THRICE) for n in (length, SCALE * length))
    return [cost(rows, "resident_bytes") for rows in runs]


def long_fit(name: str, _: Bench, binary: Path) -> Figures:
    [row] = run_benchmark(binary, name)
    prefix = "resident_at_"
    samples = [(int(key.removeprefix(prefix)), row[key]) for key in row if key.startswith(prefix)]
    return {"seconds": row["seconds"], "resident": sorted(samples)}


def program_form(binary: Path, form: str, name: str, threads: int = 1) -> Figures:
    """The time and the answer, and on one thread the bytes."""
    try:
        count = str(threads)
        rows = run_benchmark(binary, f"{form}/{name}", *THRICE, LEANGRAD_BENCHMARK_THREADS=count)
        figures = {key: rows[0][key] for key in ("value", "gradient_norm")}
        if threads == 1:
            [row] = run_benchmark(binary, f"{form}_peak/{name}", ONCE, **RETURN_FREED)
            figures |= {key: row[key] for key in row if key.endswith("_bytes")}
    except BenchmarkError as error:
        log(str(error))
        return {"failure": "out of memory"}
    return figures | {"seconds": median(row["seconds"] for row in rows)}


def whole_program(name: str, bench: Bench, binary: Path) -> Figures:
    forms = {form: program_form(binary, form, name) for form in ("eager", "compiled")}
    forms["two threads"] = {"failure": "one core"}
    if len(bench.cores) > 1:
        os.sched_setaffinity(0, bench.cores[-2:])
        forms["two threads"] = program_form(binary, "compiled", name, threads=2)
        os.sched_setaffinity(0, bench.cores[-1:])
    for peer, (program, form) in PROGRAM_PEERS.items():
        forms[peer] = bench.peers[program].measure_alone(f"{form}/{name}", bench.peer_seconds)
    for form in differing_forms(forms):
        log(f"{name}: the answers differ: {forms['eager']} eagerly, but {forms[form]} in {form}")
    return forms


def beside_jax(loop: Loop, program: str, bench: Bench, binary: Path) -> list[Figures]:
    return time_sizes(loop, binary, bench.peers[program])


def first_call(name: str, _: Bench, binary: Path) -> Figures:
    return cost(run_benchmark(binary, name), "record_bytes")


def loop_measurements() -> Iterator[Measurement]:
    for section, loops in (("loops", LOOPS), ("models", MODELS)):
        program = f"jax_{section}"
        for loop in loops:
            take = partial(beside_jax, loop, program)
            yield Measurement(f"{section}/{loop.name}", "loops_benchmark", take, (program,))
    for name in (f"first_call/{count}" for count in COMPILED_ITERATIONS):
        yield Measurement(f"loops/{name}", "loops_benchmark", partial(first_call, name))


def scalar_program(program: ScalarProgram, bench: Bench, binary: Path) -> Figures:
    return time_program(program, binary, [bench.peers[peer] for peer in program.peers])


def in_forms(forms: tuple[str, ...], _: Bench, binary: Path) -> Figures:
    return time_forms({form: (binary, form) for form in forms})


def scalar_measurements() -> Iterator[Measurement]:
    binary = "scalar_programs_benchmark"
    for each in SCALAR_PROGRAMS:
        yield Measurement(f"scalar/{each.name}", binary, partial(scalar_program, each), each.peers)
    yield Measurement("scalar/scan", binary, partial(in_forms, SCAN_FORMS))
    take = partial(in_forms, REPROJECTION_FORMS)
    yield Measurement("scalar/reprojection", "reprojection_benchmark", take)


def solver_case(case: SolverCase, bench: Bench, binary: Path) -> list[Figures]:
    return time_case(case, binary, bench.peers)


def discrete_case(name: str, bench: Bench, binary: Path) -> list[Figures]:
    return time_discrete(name, binary, bench.peers)


def all_measurements() -> Iterator[Measurement]:
    programs = tuple(MEMORY_PEERS.values())
    for take, targets in ((saved, SAVED), (peak, PEAK)):
        for case in (case for target in targets for case in target.cases):
            name = f"{take.__name__}/{case}"
            yield Measurement(name, "memory_benchmark", partial(take, case), programs)
    for w in WORKLOADS:
        obstacle = "" if is_runnable(w) else "LEANGRAD_POSTERIORS names no folder of data"
        yield Measurement(f"speed/{w.name}", w.binary, partial(speed, w), w.programs, obstacle)
        if w.bytes_read:
            yield Measurement(f"speed/{w.reading}", "machine_benchmark", partial(reading, w))
    obstacle = "" if len(os.sched_getaffinity(0)) > 1 else "there is only one core"
    for name in COMPUTE_BOUND:
        yield Measurement(
            f"threads/{name}", "speed_benchmark", partial(threads, name), (), obstacle
        )
    for w in WORKLOADS:
        if w.binary == "speed_benchmark" and w.count <= LARGEST_SCALED:
            yield Measurement(f"scaling/{w.name}", w.binary, partial(ten_times, w.name))
    for tape in ("tensor_tape", "real_tape"):
        for length in (10**5, 10**6):
            name = f"scaling/{tape}/{length}"
            yield Measurement(name, "tape_length_benchmark", partial(longer_tape, tape, length))
    for name in ("svi_compiled", "svi_eager"):
        yield Measurement(f"long_fit/{name}", "svi_benchmark", partial(long_fit, name))
    programs = tuple(dict.fromkeys(program for program, _ in PROGRAM_PEERS.values()))
    for name in (each.name for each in PROGRAMS):
        take_one = partial(whole_program, name)
        yield Measurement(f"programs/{name}", "whole_programs_benchmark", take_one, programs)
    yield from loop_measurements()
    yield from scalar_measurements()
    for each in SOLVER_CASES:
        peers = () if each.beside == "by_hand" else (each.beside,)
        yield Measurement(f"solvers/{each.name}", each.binary, partial(solver_case, each), peers)
    for name in DISCRETE_CASES:
        programs = HMM_PEERS if name.startswith("hmm") else ()
        take_case = partial(discrete_case, name)
        yield Measurement(f"discrete/{name}", "discrete_benchmark", take_case, programs)

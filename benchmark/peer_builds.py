"""Compiles the C++ peers, and gives the command that starts any peer."""

import json
import sys
from pathlib import Path

from processes import BUILD, SOURCES, Command, log, run
from speed_workloads import POSTERIORS, SCALAR_PEERS

RELEASE = "d64c371"
ENVIRONMENTS = {"libtorch": "torch", "numpyro": "jax"} | dict.fromkeys(
    ("adept", "cppad", "adolc"), "scalar"
)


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


def build_on_release(source: Path) -> Path:
    """Compiles one of leangrad's benchmarks against the library as it was at the last release."""
    folder = BUILD / f"leangrad_{RELEASE}"
    library, binary = folder / "build/src/libleangrad.a", folder / source.stem
    if not library.exists():
        log(f"building leangrad at {RELEASE}")
        folder.mkdir(parents=True, exist_ok=True)
        run(["git", "-C", SOURCES.parents[1], "archive", f"--output={folder}.tar", RELEASE])
        run(["tar", "--extract", f"--file={folder}.tar", f"--directory={folder}"])
        options = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_UNITY_BUILD=ON", "-DLEANGRAD_CUDA=OFF"]
        run(["cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", *options])
        run(["cmake", "--build", folder / "build", "--target", "leangrad"])
    flags = ["-std=c++20", "-O3", "-march=native", "-DNDEBUG", f"-I{folder}/include"]
    libraries = ["-lbenchmark_main", "-lbenchmark", "-lsleef", "-lgomp"]
    run(["g++", *flags, source, library, *libraries, "-o", binary])
    return binary


def prepare(program: str, peers: Path) -> Command:
    prefix = peers / ENVIRONMENTS.get(program, program.partition("_")[0])
    if not prefix.is_dir():
        sys.exit(f"{prefix} is missing; scripts/bench --install installs the peers")
    if program == "libtorch":
        return [build_libtorch(prefix)]
    if program == "stan_posteriors":
        return [build_stan_posteriors(peers)]
    if program.startswith("stan"):
        return [build_stan(program, prefix)]
    if program in SCALAR_PEERS:
        return [build_scalar(program, prefix)]
    return [prefix / "bin/python", SOURCES / f"{program}_peer.py"]

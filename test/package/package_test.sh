#!/usr/bin/env bash
# Builds and runs a program outside the checkout. Usage: package_test.sh installed|fetched CMAKE BUILD
#   installed: against BUILD as it is, by find_package and by pkg-config with clang.
#   fetched: against a shared library that clang builds, without CUDA, from a git URL, then against that installed.
set -euo pipefail

cmake=$2
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$root"/test/package/{CMakeLists.txt,app.cpp} "$scratch"

for program in clang++ git pkg-config; do
  command -v "$program" >/dev/null || { echo "Skipped: $program is missing" && exit 77; }
done

configure() { "$cmake" -S "$scratch" -B "$scratch/$1" -G Ninja --log-level=WARNING "${@:2}"; }

build_and_run() {
  configure "$@"
  "$cmake" --build "$scratch/$1" --parallel 2 -- --quiet
  "$scratch/$1/app"
}

# The package is moved after it is installed, so it cannot depend on its prefix.
use_installed() {
  "$cmake" --install "$1" --prefix "$scratch/first" >/dev/null
  mv "$scratch/first" "$scratch/prefix"
  build_and_run found -DCMAKE_PREFIX_PATH="$scratch/prefix"

  PKG_CONFIG_PATH=$(find "$scratch/prefix" -name pkgconfig)
  export PKG_CONFIG_PATH
  read -ra flags < <(pkg-config --cflags --libs leangrad)
  clang++ -march=native "$scratch/app.cpp" "${flags[@]}" -o "$scratch/app"
  LD_LIBRARY_PATH=$(pkg-config --variable=libdir leangrad) "$scratch/app"
}

if [[ $1 == installed ]]; then
  configure added -DFOLDER="$root"
  use_installed "$3"
else
  mkdir "$scratch/origin"
  cp -r "$root"/{CMakeLists.txt,cmake,include,src} "$scratch/origin"
  git -C "$scratch/origin" init --quiet --initial-branch=main
  git -C "$scratch/origin" add .
  git -C "$scratch/origin" -c user.name=test -c user.email=test@example.org commit --quiet -m Snapshot
  build_and_run fetched -DGIT_URL="file://$scratch/origin" -DCMAKE_CXX_COMPILER=clang++ \
    -DBUILD_SHARED_LIBS=ON -DCMAKE_CXX_VISIBILITY_PRESET=hidden -DLEANGRAD_WIDE_KERNELS=OFF \
    -DLEANGRAD_CUDA=OFF -DLEANGRAD_INSTALL=ON -DCMAKE_UNITY_BUILD=ON
  use_installed "$scratch/fetched"
fi

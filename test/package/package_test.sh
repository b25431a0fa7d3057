#!/usr/bin/env bash
# Installs a build, then builds and runs a program against it. Usage: package_test.sh CMAKE BUILD
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$1" --install "$2" --prefix "$scratch/prefix" >/dev/null
"$1" -S "$(dirname "${BASH_SOURCE[0]}")" -B "$scratch/build" -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix"
"$1" --build "$scratch/build"
"$scratch/build/app"

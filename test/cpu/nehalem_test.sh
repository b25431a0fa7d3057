#!/usr/bin/env bash
# Runs the kernels' tests on an emulated processor that has no AVX. Usage: nehalem_test.sh PROGRAM
set -euo pipefail

if ! command -v qemu-x86_64 >/dev/null; then
  echo "Skipped: qemu-x86_64 is not installed"
  exit 77
fi
exec env -u LEANGRAD_ISA qemu-x86_64 -cpu Nehalem "$1" \
  --run_test=cpu_dispatch,ops_matmul,random_generator,linalg_factor

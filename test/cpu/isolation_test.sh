#!/usr/bin/env bash
# Each build of the kernels must export its table and nothing else, or a program could link code
# for an instruction set that its machine lacks. Usage: isolation_test.sh NM OBJECT...
set -euo pipefail

for object in "${@:2}"; do
  diff <("$1" --defined-only --extern-only "$object" | awk '{ print $3 }') <(basename "$object" .o)
done

#!/usr/bin/env bash
# The demo fits the same on a GPU as on the CPU, and says what is missing. Usage: demo_test.sh PROGRAM
set -euo pipefail

estimates() { "$1" --device "$2" | sed -n '/coefficient/,/^$/p'; }

on_cpu=$(estimates "$1" cpu)
[[ $on_cpu == *intercept* ]]
on_gpu=$(estimates "$1" cuda)
diff <(echo "$on_cpu") <(echo "$on_gpu")
"$1" --device=cuda:0 | grep -F 'on cuda:0' >/dev/null

# Usage: fails_with TEXT COMMAND...
fails_with() {
  local output
  if output=$("${@:2}" 2>&1); then return 1; fi
  [[ $output == *"$1"* ]] || { echo "$output" && return 1; }
}
fails_with 'there is no device cuda:0: the NVIDIA driver finds 0 GPUs' \
  env SIMULATED_GPUS=0 CUDA_VISIBLE_DEVICES= "$1" --device cuda
fails_with 'there is no device cuda:200' "$1" --device cuda:200
fails_with '--device needs cpu, cuda or cuda:N' "$1" --device tpu
if ! ldconfig -p | grep -F libcuda.so.1 >/dev/null && [[ ! -e /dev/nvidiactl ]]; then
  fails_with 'there is no NVIDIA driver' env -u LD_LIBRARY_PATH "$1" --device cuda
fi

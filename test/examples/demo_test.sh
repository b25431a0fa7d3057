#!/usr/bin/env bash
# Runs the example as a user would. Usage: demo_test.sh PROGRAM
set -euo pipefail

program=$1
file=$(mktemp)
trap 'rm -f "$file"' EXIT

# Usage: expect STATUS TEXT ARGUMENT...
expect() {
  local status=0 output
  output=$("$program" "${@:3}" 2>&1 | tr -s ' ') || status=$?
  if [[ $status != "$1" || $output != *"$2"* ]]; then
    printf 'Expected status %s and "%s", got status %s and:\n%s\n' "$1" "$2" "$status" "$output"
    exit 1
  fi
}

# Usage: expect_for CONTENTS STATUS TEXT
expect_for() {
  printf '%b' "$1" >"$file"
  expect "$2" "$3" "$file" --response y
}

expect 0 "Instruction set: "
expect 0 "storage B"
expect 1 "a file and --response go together" data.csv

# For a 2 x 2 table the slope is the log odds ratio, log 6, with variance 1/2 + 1/1 + 1/1 + 1/3.
table='y,x\n0,0\n0,0\n1,0\n0,1\n1,1\n1,1\n1,1\nNA,5\n,7\n1,\n'
expect_for "$table" 0 $'intercept -0.693147 1.22474\nx 1.79176 1.68325'
expect_for "$table" 0 "a predictor is missing: 1."
expect_for "$table" 0 "the response is missing: 2."
expect_for "${table}NA,9999999999\n" 0 "x 1.79176 1.68325"
expect_for "${table}1,9999\n" 0 "x 1.79176 1.68325"
expect_for 'y\n0\n1\n1\n1\n' 0 "intercept 1.09861 1.15470"

expect_for 'y,x\n0,1\n0,2\n1,3\n1,4\n' 1 "did not converge"
expect_for 'y,x\n0,1\n0,2\n1,2\n1,4\n' 1 "did not converge"
expect_for 'y,x\n1,1\n1,2\n1,3\n' 1 "did not converge"
expect_for 'y,x\n0,1\n2,2\n1,3\n' 1 "line 3, column y: a response must be 0, 1 or missing, got 2"
expect_for 'y,x\n0,1\n1,1\n1,1\n' 1 "x is constant"
expect_for 'y,a,b\n0,1,2\n1,2,4\n0,3,6\n1,5,10\n' 1 "b is a linear combination"

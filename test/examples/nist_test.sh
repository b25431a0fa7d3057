#!/usr/bin/env bash
# Wherever Ceres reaches six certified digits with its own Jacobians, it must with leangrad's. Beyond
# that, rounding decides when it stops, so only the means are compared. Usage: nist_test.sh PROGRAM FOLDER
set -euo pipefail

if [[ ! -d $2 ]]; then
  echo "Skipped: $2 is not there"
  exit 77
fi
"$1" "$2" | awk '
  { print }
  NR > 1 { runs++; ours += $3; theirs += $4; solved += $3 >= 6; lost += $3 < 6 && $4 >= 6 }
  END { exit !(runs == 54 && solved >= 53 && lost == 0 && ours / runs > theirs / runs - 0.5) }'

#!/usr/bin/env bash
# The fit of the wells data, to all six digits. Usage: wells_test.sh PROGRAM FILE
set -euo pipefail

if [[ ! -f $2 ]]; then
  echo "Skipped: $2 is not there"
  exit 77
fi
diff <("$1" "$2" --response switched | grep -A 4 '^intercept' | tr -s ' ') - <<'END'
intercept -0.156712 0.0996009
dist -0.00896110 0.00104576
arsenic 0.467022 0.0416023
assoc -0.124300 0.0769661
educ 0.0424466 0.00958765
END

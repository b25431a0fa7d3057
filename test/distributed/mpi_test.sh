#!/usr/bin/env bash
# Usage: mpi_test.sh MPIEXEC RANKS PROGRAM CASE FOLDER, where the case radon needs that folder.
set -euo pipefail

if [[ $4 == radon && ! -d $5 ]]; then
  echo "Skipped: $5 is not there"
  exit 77
fi
# Open MPI is to run as any user, on more ranks than cores, through shared memory alone.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
  OMPI_MCA_plm_rsh_agent=false OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader \
  OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_mpi_yield_when_idle=1
LEANGRAD_POSTERIORS=$5 timeout 120 "$1" -n "$2" "$3" "--run_test=on_mpi/$4"

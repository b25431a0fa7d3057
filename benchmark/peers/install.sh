#!/usr/bin/env bash
# Installs whichever peers are missing. Usage: install.sh FOLDER
set -euo pipefail

peers=${1:?usage: install.sh FOLDER}

# Usage: install_peer NAME FILE PACKAGE..., where FILE shows that it is installed.
install_peer() {
  local prefix=$peers/$1 file=$2
  shift 2
  [[ -e $prefix/$file ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to install $prefix" >&2
    exit 1
  fi
  micromamba create -y -p "$prefix" -c conda-forge "$@"
}

# In one environment with JAX, the solver picks an older PyTorch.
install_peer torch bin/python "pytorch-cpu>=2.14" pyro-ppl scipy
install_peer jax bin/python python=3.12 jax "jaxlib=*=cpu*" numpyro scipy mpmath
install_peer stan bin/cmdstan cmdstan
install_peer scalar include/adept.h adept cppad
"$(dirname "${BASH_SOURCE[0]}")/../../scripts/setup" compare

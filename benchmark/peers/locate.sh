# shellcheck shell=bash
# Source it to export where the peers are, and where the posteriors' data are if they exist.
# The caller sets $root to the repository.
LEANGRAD_PEERS=$(realpath -m "${LEANGRAD_PEERS:-${root:?}/build/peers/envs}")
LEANGRAD_POSTERIORS=$(realpath -m "${LEANGRAD_POSTERIORS:-$root/../shared/data/posteriors}")
export LEANGRAD_PEERS LEANGRAD_POSTERIORS
[[ -d $LEANGRAD_POSTERIORS ]] || unset LEANGRAD_POSTERIORS

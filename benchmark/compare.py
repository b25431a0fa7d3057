#!/usr/bin/env python3
"""Time value and gradient in leangrad and its peers on one core, and print a Markdown table."""

import argparse
import re
from pathlib import Path

from peer_builds import prepare
from processes import PEER_ENVIRONMENT, Peer, pin_to_one_core
from speed_tables import speed_table
from speed_workloads import WORKLOADS, is_runnable
from timing import time_beside_peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="holds their environments")
    parser.add_argument("--leangrad", type=Path, required=True, help="the speed_benchmark binary")
    parser.add_argument("--filter", default="", help="a regular expression for workload names")
    args = parser.parse_args()
    try:
        workloads = [w for w in WORKLOADS if re.search(args.filter, w.name) and is_runnable(w)]
    except re.error as error:
        parser.error(f"bad filter: {error}")
    if not workloads:
        parser.error(f"no workload matches {args.filter}")
    if not args.leangrad.is_file():
        parser.error(f"{args.leangrad} is missing")

    programs = dict.fromkeys(program for w in workloads for program in w.programs)
    peers = {p: Peer(prepare(p, args.peers.resolve()), PEER_ENVIRONMENT) for p in programs}
    pin_to_one_core()
    binary = args.leangrad.resolve().with_name
    measured = {w.name: time_beside_peers(w, binary(w.binary), peers) for w in workloads}
    print(speed_table(measured).grid())


if __name__ == "__main__":
    main()

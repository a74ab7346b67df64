#!/usr/bin/env python3
"""Measures the engine and its peers in turns, through a harness that drives them all with one client."""

import argparse
import json
import os
import statistics
import subprocess
from pathlib import Path

from bench import ROUNDS

# The first of each workload is the peer that the others are set against.
WORKLOADS = {
    "w1": (["steps_per_s"], ["restate-1p", "shadow", "shadow-http"]),
    "w2": (["p50_ms", "p99_ms"], ["restate-1p", "shadow"]),
    "w3": (["seconds"], ["langgraph", "shadow"]),
    "w5": (["parked", "rss_after_mib", "restart_s"], ["langgraph", "shadow"]),
}


def measure(harness: Path, engine: Path, *args: str) -> dict[str, float]:
    environment = os.environ | {"ENGINE_BIN": str(engine), "REPEAT": "1"}
    figures: dict[str, float] = json.loads(subprocess.check_output([harness, *args], env=environment))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=Path, help="a release build")
    parser.add_argument("--harness", type=Path, default=Path("../shared/peers/run"), help="after its `install`")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    args = parser.parse_args()
    harness, engine = args.harness.resolve(), args.engine.resolve()
    print(f"4 KiB appends with fdatasync, a second: {measure(harness, engine, 'disk')['append_syncs_per_s']:,.0f}")
    for workload in args.only:
        names, peers = WORKLOADS[workload]
        rounds = [{peer: measure(harness, engine, peer, workload) for peer in peers} for _ in range(ROUNDS)]
        for name in names:
            samples = {peer: [figures[peer][name] for figures in rounds] for peer in peers}
            for peer, values in samples.items():
                median = statistics.median(values)
                ratio = median / statistics.median(samples[peers[0]])
                print(f"{workload} {name}, {peer}: {median:g}, {ratio:.3f} times {peers[0]}; the rounds: {values}")


if __name__ == "__main__":
    main()

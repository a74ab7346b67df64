#!/usr/bin/env python3
"""Measures throughput.py's runs on a journal of millions of events against a new one, and the bytes stored."""

import argparse
import asyncio
import statistics
import subprocess
import tempfile
from pathlib import Path

from bench import ROUNDS
from server import Server
from throughput import STEPS, serving_ten_steps, steps_per_second

EVENTS_OF_A_RUN = 2 * STEPS + 2
WARM_UP_RUNS = 5_000


def round_on(server: Server, runs: int) -> float:
    with server:
        asyncio.run(steps_per_second(server, WARM_UP_RUNS, []))
        return asyncio.run(steps_per_second(server, runs, []))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=Path, help="a release build")
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=20_000, help="in each round")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:

        def new_server() -> Server:
            return serving_ten_steps(args.engine.resolve(), Path(tempfile.mkdtemp(dir=folder)))

        grown, runs = new_server(), args.events // EVENTS_OF_A_RUN + 1
        round_on(grown, runs)
        subprocess.check_output([*grown.engine, "audit", "checkpoint"])
        size = (grown.scratch / "home/journal.db").stat().st_size
        print(f"{size / 1e9:.2f} GB, or {size / ((runs + WARM_UP_RUNS) * STEPS):.0f} bytes a step")
        rounds = [(round_on(new_server(), args.runs), round_on(grown, args.runs)) for _ in range(ROUNDS)]
        new, old = (statistics.median(rates) for rates in zip(*rounds, strict=True))
        print(f"steps/s: {new:,.0f} on a new journal, {old:,.0f} on the grown one, {old / new:.2f} times as many")
        print("the rounds:", ", ".join(f"{new:,.0f} and {old:,.0f}" for new, old in rounds))


if __name__ == "__main__":
    main()

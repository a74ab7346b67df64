#!/usr/bin/env python3
"""Measures the figures of docs/performance.md, with the binary that it is given."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROUNDS = 5
LATENCY_SAMPLES = 100
PARKED = 3


@dataclass
class Sample:
    seconds: float
    megabytes: float


@dataclass
class Bench:
    engine: Path
    dags: Path
    scratch: Path

    def measure(self, *argv: str | Path, code: int = 0) -> Sample:
        """From starting the process until it has exited, with its peak resident memory."""
        started = time.perf_counter()
        process = subprocess.Popen(argv, cwd=self.scratch, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != code:
            raise SystemExit(f"{argv} exited with {process.returncode}, not {code}")
        return Sample(seconds, usage.ru_maxrss * 1024 / 1e6)

    def home(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch)) / "home"

    def recipe(self, name: str, *steps: dict[str, Any]) -> Path:
        path = self.scratch / f"{name}.yaml"
        path.write_text(json.dumps({"name": name, "steps": steps}, indent=1))
        return path

    def run(self, recipe: Path, *flags: str, home: Path | None = None, code: int = 0) -> Sample:
        return self.measure(self.engine, "run", recipe, "--home", home or self.home(), *flags, code=code)


def median(samples: list[Sample]) -> float:
    return statistics.median(sample.seconds for sample in samples)


def peak(samples: list[Sample]) -> str:
    return f"{max(sample.megabytes for sample in samples):.0f} MB"


def latency(seconds: list[float]) -> str:
    p99 = statistics.quantiles(seconds, n=100, method="inclusive")[98]
    return f"{statistics.median(seconds) * 1000:.2f} ms, p99 {p99 * 1000:.2f} ms"


def disk(bench: Bench) -> None:
    with open(bench.scratch / "synced", "wb", buffering=0) as file:
        seconds = []
        for _ in range(1000):
            started = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            seconds.append(time.perf_counter() - started)
    print(f"4 KiB append and fsync: {latency(seconds)}")


def one_step(bench: Bench) -> None:
    steps: dict[str, dict[str, Any]] = {"set": {"action": "set", "value": 1}, "shell": {"run": ":"}}
    for name, step in steps.items():
        recipe = bench.recipe(name, step)
        for label, home in {"a new home": None, "a home in use": bench.home()}.items():
            seconds = [bench.run(recipe, home=home).seconds for _ in range(LATENCY_SAMPLES)]
            print(f"one {name} step, {label}: {latency(seconds)}")


def chain(bench: Bench) -> None:
    links = [{"id": f"s{n}", "action": "set", "value": f"{{{{ steps.s{n - 1}.output + 1 }}}}"} for n in range(1, 1000)]
    recipe = bench.recipe("chain", {"id": "s0", "action": "set", "value": 0}, *links)
    print(f"a chain of 1,000 set steps: {median([bench.run(recipe) for _ in range(ROUNDS)]):.3f} s")


def for_each(bench: Bench) -> None:
    recipes = [
        bench.recipe(f"each{count}", {"for_each": list(range(count)), "action": "set", "value": "{{ item }}"})
        for count in (10_000, 100_000)
    ]
    rounds = [[bench.run(recipe) for recipe in recipes] for _ in range(ROUNDS)]
    few, many = ([samples[index] for samples in rounds] for index in (0, 1))
    print(f"for_each of 10,000 set items: {median(few):.3f} s, {peak(few)}")
    print(f"for_each of 100,000: {median(many):.3f} s, {peak(many)}, {median(many) / median(few):.1f} times as long")


def graph(bench: Bench) -> None:
    tasks = json.loads((bench.dags / "montage-2122.json").read_text())["tasks"]
    recipe = bench.recipe("montage", *({"id": task["id"], "needs": task["parents"], "run": "true"} for task in tasks))
    # The semicolon makes `make` start the shell, as it would for a real script.
    rules = "".join(f"{task['id']}: {' '.join(task['parents'])}\n\t@true;\n" for task in tasks)
    targets = " ".join(task["id"] for task in tasks)
    shell = "SHELL := bash\n.SHELLFLAGS := -eo pipefail -c\n"
    (bench.scratch / "Makefile").write_text(f"{shell}.PHONY: all {targets}\nall: {targets}\n{rules}")
    rounds = [(bench.run(recipe, "--jobs", "4"), bench.measure("make", "-j4")) for _ in range(ROUNDS)]
    ours, makes = (median([samples[index] for samples in rounds]) for index in (0, 1))
    print(f"{len(tasks):,} empty scripts: {ours:.2f} s, make -j4 {makes:.2f} s, {ours / makes:.2f} times as long")


def approval(bench: Bench) -> None:
    steps = [{"id": "sign", "action": "human", "title": "Pay {{ item }}"}, {"action": "set", "value": "{{ item }}"}]
    recipe, home = bench.recipe("parked", {"for_each": list(range(10_000)), "steps": steps}), bench.home()
    bench.run(recipe, home=home, code=PARKED)
    tasks = json.loads(subprocess.check_output([bench.engine, "task", "list", "--json", "--home", home]))
    approvals = [
        bench.measure(bench.engine, "task", "approve", task["id"], "--home", home)
        for task in tasks[:: len(tasks) // LATENCY_SAMPLES]
    ]
    print(f"an approval among 10,000 parked items: {latency([sample.seconds for sample in approvals])}")


def refusal(bench: Bench) -> None:
    levels = "".join(f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    inputs = {
        "an alias bomb": f"x-0: &a0 [ha]\n{levels}steps: [{{action: set, value: *a11}}]\n",
        "a recipe of 17 MiB": "steps: [{run: a}]\n" + "# padding\n" * 1_800_000,
        "100,001 steps": "steps:\n" + "".join(f"- {{id: s{n}, action: set, value: 1}}\n" for n in range(100_001)),
        "10,000 levels of nesting": f"steps: [{{action: set, value: {'[' * 10_000}{']' * 10_000}}}]\n",
        "3,000,000 items": f"steps: [{{action: set, value: 1, for_each: [{'1,' * 3_000_000}]}}]\n",
    }
    for name in list(inputs):
        recipe = bench.scratch / "refused.yaml"
        recipe.write_text(inputs.pop(name))
        samples = [bench.run(recipe, code=2) for _ in range(ROUNDS)]
        print(f"refusing {name}: {median(samples):.3f} s, {peak(samples)}")


BENCHMARKS: list[Callable[[Bench], None]] = [disk, one_step, chain, for_each, graph, approval, refusal]


def main() -> None:
    by_name = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=Path, help="a release build")
    parser.add_argument("--dags", type=Path, default=Path("../shared/dags"), help="the folder of montage-2122.json")
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    args = parser.parse_args()
    for name in args.only:
        with tempfile.TemporaryDirectory() as scratch:
            by_name[name](Bench(args.engine.resolve(), args.dags.resolve(), Path(scratch)))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Counts how often the 95% intervals of simulated runs cover the value of one very long run.

Flags that it does not know go to `reprise simulate`:

    tools/bench/interval_coverage.py --window 1800 --input-file made.rpz --concurrency 16
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from typing import Any


def headline(program: str, flags: list[str], seed: int, window_s: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        run = ["--random-seed", str(seed), "--benchmark-duration", str(window_s), "-o", folder]
        done = subprocess.run(
            [program, "simulate", "--json", *flags, *run], capture_output=True, check=True
        )
    figures: dict[str, Any] = json.loads(done.stdout)["reprise"]["headline"]
    return figures


def covering(figures: list[Any], value: float) -> int:
    return sum(f["interval"][0] <= value <= f["interval"][1] for f in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--program", default="build/reprise")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--window", type=int, default=3600, help="of each run, in seconds")
    parser.add_argument("--long", type=int, default=50, help="windows in the long run")
    args, flags = parser.parse_known_args()

    long_run = headline(args.program, flags, 0, args.window * args.long)
    runs = [headline(args.program, flags, seed + 1, args.window) for seed in range(args.seeds)]
    print(f"{'':22}{'long run':>11}{'mean':>11}{'width':>7}{'intervals':>10}  cover long run, mean")
    for name, figure in long_run.items():
        mean = statistics.mean(run[name]["value"] for run in runs)
        given = [run[name] for run in runs if run[name]["interval"]]
        widths = [(f["interval"][1] - f["interval"][0]) / f["value"] for f in given if f["value"]]
        print(
            f"{name:22}{figure['value']:11.5g}{mean:11.5g}{statistics.median(widths or [0]):7.0%}"
            f"{len(given):10}{covering(given, figure['value']):16}{covering(given, mean):6}"
        )


if __name__ == "__main__":
    main()

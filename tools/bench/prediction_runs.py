#!/usr/bin/env python3
"""Calibrates on some saved runs of a real server, and predicts others from their traces alone.

Other flags go to the calibration, such as --kv-slots 12. Prints a Markdown table. A server that
evicts is chaotic, so each prediction is the median of several that differ only in their jitter.
Runs named NAME.1, NAME.2 and so on are repeats of one load, and their mean is the truth.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

FIGURES = {
    "total_tokens_per_s": "Total tokens/s",
    "interactivity_p90": "P90 interactivity",
    "ttft_p90_ms": "TTFT P90, ms",
    "cache_hit": "Hits, %",
}
SEEDS = 7


def reprise(program: Path, *flags: object) -> str:
    """A verdict against a baseline may end with status 1."""
    done = subprocess.run([program, *map(str, flags)], capture_output=True, text=True)
    if done.returncode > 1 or not done.stdout:
        raise SystemExit(done.stderr)
    return done.stdout


def headline(program: Path, run: Path) -> dict[str, float]:
    figures = json.loads(reprise(program, "report", run, "--json"))["reprise"]["headline"]
    return {name: figures[name]["value"] for name in FIGURES}


def repeats_by_name(runs: Sequence[Path]) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for run in runs:
        groups.setdefault(re.sub(r"\.\d+$", "", run.name), []).append(run)
    return groups


@dataclass(frozen=True)
class Prediction:
    repeats: list[dict[str, float]]
    seeds: list[dict[str, float]]

    def measured(self, name: str) -> float:
        return statistics.mean(repeat[name] for repeat in self.repeats)

    def predicted(self, name: str) -> float:
        return statistics.median(seed[name] for seed in self.seeds)

    def spread(self, name: str) -> float:
        return max(r[name] for r in self.repeats) - min(r[name] for r in self.repeats)

    def cell(self, name: str) -> str:
        measured, predicted = self.measured(name), self.predicted(name)
        if name == "cache_hit":
            text = f"{100 * measured:.1f}: {100 * (predicted - measured):+.1f}"
            apart = f"{100 * self.spread(name):.1f}"
        else:
            text = f"{measured:,.1f}: {predicted / measured - 1:+.0%}"
            apart = f"{self.spread(name) / measured:.0%}"
        return text + f" ({apart})" * (len(self.repeats) > 1)

    def print_row(self, label: str) -> None:
        print(f"| {label} | {' | '.join(map(self.cell, FIGURES))} |", flush=True)


def predict(program: Path, traces: Path, repeats: list[Path], *engine: object) -> Prediction:
    seeds = []
    with tempfile.TemporaryDirectory() as result:
        load = ["--baseline", repeats[0], "--no-stop-early", "-i", traces, "-o", result]
        for seed in range(SEEDS):
            reprise(program, "simulate", *engine, "--jitter-seed", seed, *load)
            seeds.append(headline(program, Path(result)))
    return Prediction([headline(program, run) for run in repeats], seeds)


def print_heading(fitted: Sequence[Path]) -> None:
    names = " and ".join(run.name for run in fitted)
    print(f"\nMeasured: error of the prediction from {names} (how far the repeats differ)\n")
    print(f"| Load | {' | '.join(FIGURES.values())} |\n|---|" + "--:|" * len(FIGURES))


def hold_out(
    program: Path, traces: Path, fitted: Sequence[Path], runs: Sequence[Path], flags: Sequence[str]
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        profile = Path(scratch) / "engine.yaml"
        reprise(program, "simulate", "--calibrate", *fitted, *flags, "--save-profile", profile)
        print_heading(fitted)
        for name, repeats in repeats_by_name(runs).items():
            predict(program, traces, repeats, "--engine-profile", profile).print_row(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--program", type=Path, default=Path("build/reprise"))
    parser.add_argument("--traces", type=Path, required=True, help="those that the runs replayed")
    parser.add_argument("--fit", type=Path, nargs="+", required=True)
    parser.add_argument("--predict", type=Path, nargs="+", required=True)
    args, flags = parser.parse_known_args()
    if set(args.fit) & set(args.predict):
        parser.error("a run that was fitted is no prediction")
    hold_out(args.program, args.traces, args.fit, args.predict, flags)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Calibrates on two short runs of the real vLLM of the tests, and predicts longer ones.

The heavier ones evict. The calibration gets no flags, and runs that are in the folder are kept.

source tools/test-environment.sh
tests/real_engines/isolated tools/bench/prediction_vllm.py --traces sessions.rpz -o runs
"""

import argparse
import importlib
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from prediction_runs import hold_out, reprise

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/real_engines"))
launch = importlib.import_module("launch")

LAYOUTS = {
    "full": {"kv_tokens": 98_304},
    "sliding-window": {"kv_tokens": 131_072, "sliding_window": 128},
    "wide-windows": {"kv_tokens": 229_376, "sliding_window": 1024, "window_layers": 3},
    "recurrent": {"kv_tokens": 131_072, "recurrent_layers": 3},
}
FITTED_LANES, FITTED_WINDOW = (6, 13), "60s"
# Long steps, so that the front end's share of a busy machine matters little.
COSTS = {"step_ms": 40, "token_us": 80}
LOAD = "--trace-idle-gap-cap-seconds 2 --warmup-requests-per-lane 2"


@dataclass(frozen=True)
class Run:
    folder: Path
    lanes: int
    window: str


def measure(args: argparse.Namespace, layout: str, runs: list[Run]) -> None:
    settings = launch.Settings(**LAYOUTS[layout], **COSTS)
    with launch.vllm(args.output / f"{layout}.log", settings) as server:
        for run in runs:
            urllib.request.urlopen(f"{server.url}/reset_prefix_cache", b"").close()
            target = ["--url", server.url, "--tokenizer", launch.MODEL]
            load = ["-i", args.traces, "-c", run.lanes, "--random-seed", args.seed, *LOAD.split()]
            window = ["--benchmark-duration", run.window]
            reprise(args.program, "profile", *target, *load, *window, "-o", run.folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/reprise"))
    parser.add_argument("--traces", type=Path, required=True, help="of up to 30,000 tokens")
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--lanes", type=int, nargs="+", default=[11, 16, 20], help="to predict")
    parser.add_argument("--window", default="5m", help="of those runs")
    parser.add_argument("--repeats", type=int, default=2, help="of each")
    parser.add_argument("--seed", type=int, default=29)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    for layout in args.layouts:
        stem = args.output / f"vllm-{layout}"
        fitted = [Run(Path(f"{stem}-c{n}"), n, FITTED_WINDOW) for n in FITTED_LANES]
        predicted = [
            Run(Path(f"{stem}-c{n}.{repeat + 1}"), n, args.window)
            for repeat in range(args.repeats)
            for n in args.lanes
        ]
        if missing := [run for run in fitted + predicted if not run.folder.exists()]:
            measure(args, layout, missing)
        seen, unseen = ([run.folder for run in runs] for runs in (fitted, predicted))
        hold_out(args.program, args.traces, seen, unseen, [])


if __name__ == "__main__":
    main()

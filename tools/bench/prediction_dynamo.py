#!/usr/bin/env python3
"""Calibrates on one deployment of real Dynamo with four workers, and predicts the others.

Runs that are in the folder, as dynamo-NAME.REPEAT, are kept. Others are measured, which needs:

source tools/test-environment.sh
tests/real_engines/isolated tools/bench/prediction_dynamo.py --traces sessions.rpz -o runs
"""

import argparse
import importlib
import itertools
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from prediction_runs import predict, print_heading, reprise

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/real_engines"))
launch = importlib.import_module("launch")


@dataclass(frozen=True)
class Deployment:
    routing: str
    affinity_s: int = 0
    prefill_workers: int = 0

    @property
    def workers(self) -> int:
        return 4 - self.prefill_workers

    def flags(self) -> list[object]:
        sizes = ["--workers", self.workers, "--prefill-workers", self.prefill_workers]
        routing = ["--routing", self.routing, "--session-affinity-s", self.affinity_s]
        # Unlike real workers, the mock ones do not relay the prefill worker's count.
        return [*sizes, *routing, "--decode-reports-hits", 1]


DEPLOYMENTS = {
    "round-robin": Deployment("round-robin"),
    "least-loaded": Deployment("least-loaded"),
    "kv": Deployment("kv"),
    "round-robin-affinity": Deployment("round-robin", affinity_s=300),
    "kv-affinity": Deployment("kv", affinity_s=300),
    "kv-2p2d": Deployment("kv", prefill_workers=2),
    "kv-1p3d": Deployment("kv", prefill_workers=1),
}
# Slow prefill, so that hits decide the throughput, and the machine's own speed does not.
MOCK = ["--speedup-ratio", "0.33", "--decode-speedup-ratio", "3"]
LOAD = """--trace-idle-gap-cap-seconds 3 --inter-turn-delay-cap-seconds 3 --token-ids
    --endpoint-type completions --warmup-requests-per-lane 2"""


def measure(args: argparse.Namespace, deployment: Deployment, run: Path) -> None:
    front = ["--router-mode", deployment.routing]
    load = [*LOAD.split(), "-i", args.traces, "-c", args.lanes, "--random-seed", args.seed]
    if deployment.affinity_s:
        front += ["--router-session-affinity-ttl-secs", str(deployment.affinity_s)]
        load.append("--use-dynamo-conv-aware-routing")
    with launch.dynamo(
        run.with_suffix(".log"),
        launch.Settings(kv_tokens=args.kv_tokens),
        *front,
        workers=deployment.workers,
        prefill_workers=deployment.prefill_workers,
        worker_flags=MOCK,
    ) as server:
        target = ["--url", server.url, "--tokenizer", launch.MODEL]
        target += [f"--server-metrics={url}/metrics" for url in server.worker_urls]
        window = ["--benchmark-duration", args.window]
        reprise(args.program, "profile", *target, *load, *window, "-o", run)


def hold_out(args: argparse.Namespace, fitted: str, runs: dict[str, list[Path]]) -> None:
    predictions = {}
    with tempfile.TemporaryDirectory() as scratch:
        profile = Path(scratch) / "engine.yaml"
        fit = ["--calibrate", runs[fitted][0], *DEPLOYMENTS[fitted].flags()]
        reprise(args.program, "simulate", *fit, "--save-profile", profile)
        print_heading(runs[fitted][:1])
        for name, repeats in runs.items():
            engine = ["--engine-profile", profile, *DEPLOYMENTS[name].flags()]
            predictions[name] = predict(args.program, args.traces, repeats, *engine)
            predictions[name].print_row(name + ", fitted" * (name == fitted))
    key = "total_tokens_per_s"
    swapped = [
        f"{a} and {b}, measured {abs(one.measured(key) / other.measured(key) - 1):.1%} apart"
        for (a, one), (b, other) in itertools.combinations(predictions.items(), 2)
        if (one.measured(key) < other.measured(key)) != (one.predicted(key) < other.predicted(key))
    ]
    print(f"\nPairs in the wrong order of throughput: {'; '.join(swapped) or 'none'}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/reprise"))
    parser.add_argument("--traces", type=Path, required=True, help="of up to 30,000 tokens")
    parser.add_argument("--deployments", nargs="+", choices=DEPLOYMENTS, default=list(DEPLOYMENTS))
    parser.add_argument("--fit", nargs="*", choices=DEPLOYMENTS, default=["round-robin", "kv"])
    parser.add_argument("--lanes", type=int, default=40)
    parser.add_argument("--kv-tokens", type=int, default=115_200, help="of each worker")
    parser.add_argument("--seed", type=int, default=13)
    parser.add_argument("--window", default="3m")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    args.program = args.program.resolve()
    if not set(args.fit) <= set(args.deployments):
        parser.error("--fit must be among --deployments")
    args.output.mkdir(parents=True, exist_ok=True)
    runs: dict[str, list[Path]] = {name: [] for name in args.deployments}
    for repeat, name in itertools.product(range(args.repeats), runs):
        runs[name].append(run := args.output / f"dynamo-{name}.{repeat + 1}")
        if not run.exists():
            measure(args, DEPLOYMENTS[name], run)
    for fitted in args.fit:
        hold_out(args, fitted, runs)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times `reprise simulate` on a large cluster, on one ten times its size, and beside AISimulate.

Prints Markdown tables. The largest run writes some gigabytes to the temporary folder.
"""

import argparse
import itertools
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from processes import Cost, cost_of

TOP = Path(__file__).resolve().parents[2]
KV_TOKENS, BLOCK = 16_000_000, 64


def row(name: str, requests: float, cost: Cost) -> None:
    print(f"| {name} | {requests:,.0f} | {cost.cpu_s:.2f} | {cost.peak_mb:,.0f} |", flush=True)


def print_ratio(ratios: list[float]) -> None:
    spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
    print(f"| Times the CPU | | {statistics.median(ratios):.1f} ({spread}) | |", flush=True)


def simulate(program: Path, traces: Path, flags: str) -> Cost:
    with tempfile.TemporaryDirectory() as result:
        sizes = f"--kv-capacity {KV_TOKENS} --block-size {BLOCK}"
        command = [program, "simulate", "-i", traces, *sizes.split(), *flags.split()]
        cost = cost_of(*command, "--json", "-o", result)
    row(f"`{flags}`", json.loads(cost.output)["request_count"]["avg"], cost)
    return cost


def large(args: argparse.Namespace) -> None:
    for routing in args.routing:
        simulate(args.program, args.traces, f"-c 2000 --workers 32 --routing {routing}")


def growth(args: argparse.Namespace) -> None:
    for routing in args.routing:
        rest = f"--routing {routing} --benchmark-duration {args.window}"
        ratios = []
        for _ in range(args.rounds):
            small, big = (
                simulate(args.program, args.traces, f"-c {n * 125 // 2} --workers {n} {rest}")
                for n in (args.workers, 10 * args.workers)
            )
            ratios.append(big.cpu_s / small.cpu_s)
        print_ratio(ratios)


def with_one_model(entry: dict[str, Any]) -> dict[str, Any]:
    """AISimulate refuses a trace whose subagents use a model that it does not declare."""
    if "requests" not in entry:
        return entry | {"model": "m"}
    return entry | {"models": ["m"], "requests": list(map(with_one_model, entry["requests"]))}


def beside_aisimulate(args: argparse.Namespace) -> None:
    lanes, workers, seconds = 125, 2, 3600
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        traces, config = scratch / "traces.jsonl", scratch / "config.yaml"
        cost_of(args.program, "export", args.traces, "-o", scratch / "all.jsonl")
        with (scratch / "all.jsonl").open() as lines, traces.open("w") as out:
            for line in itertools.islice(lines, args.peer_traces):
                print(json.dumps(with_one_model(json.loads(line))), file=out)
        load = {
            "type": "trace_timestamps",
            "agentic_lanes": lanes,
            "agentic_snapshot": {"seed": 42},
            "agentic_warmup": True,
            "agentic_profile": {"duration_seconds": seconds},
        }
        capacity = {"type": "fixed", "blocks": KV_TOKENS // BLOCK}
        worker = {
            "parallelism": {"replicas": workers, "tensor": 4, "moe_tensor": 4},
            "kv_cache": {"block_size": BLOCK, "capacity": capacity},
        }
        engine = {
            "model": "Qwen/Qwen3-30B-A3B",
            "hardware": "h200_sxm",
            "context_length": 1 << 20,
            "workers": {"aggregated": worker},
        }
        source = {"type": "trace", "format": "weka", "paths": [str(traces)]}
        config.write_text(
            json.dumps({"traffic": {"source": source, "load": load}, "engine": engine})
        )
        flags = f"-c {lanes} --workers {workers} --benchmark-duration {seconds}"
        ratios = []
        for turn in range(args.rounds):
            ours = simulate(args.program, traces, flags)
            folder = scratch / f"out-{turn}"
            theirs = cost_of(args.aisimulate, "predict", "-c", config, "--output-dir", folder)
            report = json.loads((folder / "prediction.json").read_text())
            row("AISimulate, the same", report["completed_requests"], theirs)
            ratios.append(theirs.cpu_s / ours.cpu_s)
    print_ratio(ratios)


def main() -> None:
    parts = {"large": large, "growth": growth, "peer": beside_aisimulate}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="a compiled corpus")
    parser.add_argument("--program", type=Path, default=TOP / "build/reprise")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--routing", nargs="+", default=["kv"])
    parser.add_argument("--workers", type=int, default=32, help="before the growth")
    parser.add_argument("--window", default="10m", help="of the growth")
    parser.add_argument("--rounds", type=int, default=3, help="of alternating runs, for a ratio")
    parser.add_argument("--aisimulate", default="aisimulate", help="its program")
    parser.add_argument("--peer-traces", type=int, default=40, help="the first so many")
    args = parser.parse_args()
    args.program = args.program.resolve()
    print("| Run | Requests | CPU, s | Peak MB |\n|---|--:|--:|--:|")
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()

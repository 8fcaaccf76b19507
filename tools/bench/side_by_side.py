#!/usr/bin/env python3
"""One short run of the reference harness and one of Reprise, each against a fresh server.

    side_by_side.py -- llama-server -m model.gguf -a tiny --port 18100 -t 1 -np 4 -c 32768

The server must use SmolLM2's tokenizer. It gets the last core and the client the one before it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from peers import HARNESS, TOKENIZER, TOP, call, python_environment

SESSIONS = """--sessions 12 --turns 24 --system-tokens 512 --first-prompt 800 --growth 100
    --output-tokens 40 --max-context 7000 --think-time 1s --spawn-chance 0.1 --subagent-turns 3"""
FIGURES = {
    "Requests": ("request_count", "avg"),
    "Prompt tokens": ("total_isl", "avg"),
    "Output tokens": ("total_osl", "avg"),
    "Ideal hit rate, %": ("theoretical_prefix_cache_hit", "avg"),
    "Observed hit rate, %": ("overall_usage_prompt_cache_read_pct", "avg"),
    "TTFT P50, ms": ("time_to_first_token", "p50"),
    "TTFT P90, ms": ("time_to_first_token", "p90"),
    "ITL P50, ms": ("inter_token_latency", "p50"),
    "ITL P90, ms": ("inter_token_latency", "p90"),
}


def replay(program: Path, args: argparse.Namespace, traces: Path, out: Path, *more: str) -> None:
    client_core, server_core = sorted(os.sched_getaffinity(0))[-2:]
    line = f"""taskset -c {client_core} {program} profile --scenario agentx --unsafe-override
        --url {args.url} --model {args.model} --tokenizer {TOKENIZER} --wait-for-model-timeout 60
        --input-file {traces} --custom-dataset-type weka_trace --concurrency 4
        --trace-idle-gap-cap-seconds 2 --benchmark-duration {args.seconds} --no-server-metrics
        --output-artifact-dir {out}"""
    command = ["taskset", "-c", str(server_core), *args.server]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            call(*line.split(), *more)
        finally:
            server.terminate()


def turns_sent(out: Path, phase: str) -> Counter[tuple[str, int]]:
    lines = (out / "profile_export.jsonl").read_text().splitlines()
    rows = [json.loads(line)["metadata"] for line in lines]
    return Counter(
        (row["conversation_id"], row["turn_index"])
        for row in rows
        if row["benchmark_phase"] == phase
    )


def print_comparison(theirs: Path, ours: Path) -> None:
    summaries: list[Any] = [
        json.loads((out / "profile_export_aiperf.json").read_text()) for out in (theirs, ours)
    ]
    print("| | Reference harness | Reprise |\n|---|--:|--:|")
    for label, (metric, statistic) in FIGURES.items():
        cells = (f"{round(summary[metric][statistic], 2):,.10g}" for summary in summaries)
        print(f"| {label} | {' | '.join(cells)} |")
    for phase in ("warmup", "profiling"):
        first, second = turns_sent(theirs, phase), turns_sent(ours, phase)
        both = (first & second).total()
        print(f"\n{phase}: {first.total()} and {second.total()} requests, {both} of the same turns")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=TOP / "build/reprise")
    parser.add_argument("--url", default="http://127.0.0.1:18100")
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--seconds", type=int, default=45)
    parser.add_argument("server", nargs="+", help="the command that starts the server")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        traces, theirs, ours = (Path(folder) / name for name in ("traces", "theirs", "ours"))
        call(args.program, "generate", "-o", f"{traces}.rpz", *SESSIONS.split())
        call(args.program, "export", f"{traces}.rpz", "-o", traces)
        harness = python_environment("harness", HARNESS) / "aiperf"
        # llama.cpp closes a connection after each stream, which aborts the harness's warmup.
        replay(harness, args, traces, theirs, "--connection-reuse-strategy", "never")
        replay(args.program, args, traces, ours)
        sys.stderr.flush()
        print_comparison(theirs, ours)


if __name__ == "__main__":
    main()

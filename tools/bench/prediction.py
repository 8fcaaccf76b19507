#!/usr/bin/env python3
"""Hold the predictions of `reprise simulate` and `reprise cache` against a real llama.cpp server.

Prints Markdown tables after about five minutes. The server gets the last core and Reprise the
one before it. Run nothing else meanwhile.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TOP = Path(__file__).resolve().parents[2]
CORES = sorted(os.sched_getaffinity(0))

# Small enough that one core answers several requests a second.
SESSIONS = """-n 60 --turns 12 --system-tokens 0 --first-prompt 1500 --growth 150
    --output-tokens 50 --think-time 0.5 --max-context 8000 --spawn-chance 0"""
LOAD = "-i sessions.rpz --warmup-requests-per-lane 1 --trace-idle-gap-cap-seconds 2"
SERVER = "--host 127.0.0.1 -t 1 -fa off -ctk f32 -ctv f32 -b 2048 -ub 64"
SLOT_TOKENS = 10_240
SLOTS = 8
CALIBRATED_LANES, PREDICTED_LANES = (2, 8), 4


@dataclass(frozen=True)
class Bench:
    args: argparse.Namespace
    scratch: Path

    def reprise(self, line: str) -> str:
        command = [self.args.program, *line.split()]
        return subprocess.check_output(command, cwd=self.scratch, text=True)

    def replay(self, name: str, load: str, slots: int, cache_mib: int) -> Any:
        """The summary of a run against a server of its own."""
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        flags = f"{SERVER} --port {port} -np {slots} -c {slots * SLOT_TOKENS} -cram {cache_mib}"
        pinned = ["taskset", "-c", str(CORES[-1]), self.args.server, "-m", self.args.model]
        with (self.scratch / f"{name}.log").open("w") as log:
            environment = os.environ | {"MKL_NUM_THREADS": "1"}
            server = subprocess.Popen(
                pinned + flags.split(), stdout=log, stderr=log, env=environment
            )
        try:
            target = (
                f"--url 127.0.0.1:{port} --wait-for-server 60 --tokenizer {self.args.tokenizer}"
            )
            return json.loads(self.reprise(f"profile {target} {load} -o {name} --json"))
        finally:
            server.terminate()
            server.wait()

    def engine(self) -> None:
        def load(lanes: int) -> str:
            return f"{LOAD} -c {lanes} --benchmark-duration {self.args.seconds}"

        all_lanes = sorted([*CALIBRATED_LANES, PREDICTED_LANES])
        real = {lanes: self.replay(f"c{lanes}", load(lanes), SLOTS, 4096) for lanes in all_lanes}
        runs = " ".join(f"c{lanes}" for lanes in CALIBRATED_LANES)
        known = f"--max-num-seqs {SLOTS} --max-num-batched-tokens 2048 --block-size 1"
        fit = self.reprise(f"simulate --calibrate {runs} {known} --save-profile engine.yaml")
        print(f"```yaml\n{fit}```\n")
        print("| Lanes | Figure | Measured | Predicted | Error |\n|---|---|--:|--:|--:|")
        for lanes in all_lanes:
            line = f"simulate --engine-profile engine.yaml {load(lanes)} -o s{lanes} --json"
            predicted = headline(json.loads(self.reprise(line)))
            role = "predicted" if lanes == PREDICTED_LANES else "calibrated"
            for name, measured in headline(real[lanes]).items():
                cells = f"{measured:,.1f} | {predicted[name]:,.1f}"
                error = predicted[name] / measured - 1
                print(f"| {lanes}, {role} | {name} | {cells} | {error:+.1%} |", flush=True)

    def cache(self) -> None:
        """With one slot, every other prompt is in the host cache, whose size is a flag."""
        print("\n| Host cache | Tokens | Measured hits | Predicted | Size estimated from the run |")
        print("|---|--:|--:|--:|---|")
        load = f"{LOAD} -c 8 --benchmark-duration {self.args.seconds * 0.7}"
        for mib in self.args.cache_mib:
            summary = self.replay(f"m{mib}", load, 1, mib)
            in_slot = summary["input_sequence_length"]["avg"]
            tokens = round(mib * 2**20 / self.args.bytes_per_token + in_slot)
            line = f"cache m{mib} sessions.rpz --block-size 1 --capacity {tokens} --json"
            study = json.loads(self.reprise(line))
            low, high = (study["run"][f"capacity_tokens_{end}"] for end in ("low", "high"))
            size = f"at least {low:,}" if high is None else f"{low:,} to {high:,}"
            rates = (
                f"{study['run']['observed_hit_rate']:.1%} | {study['points'][0]['hit_rate']:.1%}"
            )
            print(f"| {mib} MiB | {tokens:,} | {rates} | {size} |", flush=True)


def headline(summary: Any) -> dict[str, float]:
    figures = summary["reprise"]["headline"]
    return {
        "Total tokens/s": figures["total_tokens_per_s"]["value"],
        "Output tokens/s": figures["output_tokens_per_s"]["value"],
        "P90 interactivity": figures["interactivity_p90"]["value"],
        "TTFT P50, ms": figures["ttft_p50_ms"]["value"],
        "Cache hits, %": 100 * figures["cache_hit"]["value"],
    }


def main() -> None:
    def absolute(typed: str) -> Path:
        return Path(typed).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", type=absolute, required=True, help="llama-server")
    parser.add_argument("--model", type=absolute, required=True, help="a very small .gguf")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--bytes-per-token", type=int, default=512, help="of the model's f32 KV")
    parser.add_argument("--cache-mib", type=int, nargs="+", default=[1024, 10])
    parser.add_argument("--seconds", type=float, default=55, help="of each window")
    parser.add_argument("--program", type=absolute, default=TOP / "build/reprise")
    parser.add_argument("-o", "--output", type=absolute, help="keep the runs in this folder")
    args = parser.parse_args()
    if len(CORES) < 2:
        sys.exit("This benchmark needs two cores.")
    os.sched_setaffinity(0, {CORES[-2]})
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args, args.output or Path(scratch))
        bench.scratch.mkdir(parents=True, exist_ok=True)
        bench.reprise(f"generate {SESSIONS} -o sessions.rpz")
        bench.engine()
        bench.cache()


if __name__ == "__main__":
    main()

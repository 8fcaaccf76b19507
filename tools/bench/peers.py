#!/usr/bin/env python3
"""Runs Reprise and its peers against an outside clock, one after another, and prints ratios.

The referee is a server that streams tokens at a fixed pace and logs when each byte moved. Its
folder holds referee.cpp, measure.py and floor.lua. It gets the last core, and the client the one
before it. Peers are installed from their packages on first use. Run nothing else meanwhile.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TOP = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "reprise-dev"
PORT = 18001
URL = f"http://127.0.0.1:{PORT}"
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
HARNESS = "agentx-harness==1.0.12"
VLLM = "vllm==0.35.0"

Figures = dict[str, Any]


def call(*command: object, **options: Any) -> None:
    subprocess.run([str(word) for word in command], check=True, stdout=sys.stderr, **options)


def python_environment(name: str, package: str) -> Path:
    folder = CACHE / name
    if not (folder / "complete").exists():
        call(sys.executable, "-m", "venv", "--clear", folder)
        call(folder / "bin/pip", "install", "-q", package)
        (folder / "complete").touch()
    return folder / "bin"


def vllm_rs() -> Path:
    program = CACHE / "vllm-rs"
    if not program.exists():
        with tempfile.TemporaryDirectory() as folder:
            pip = python_environment("measure", "psutil") / "pip"
            call(pip, "download", "-q", "--no-deps", "--only-binary=:all:", "-d", folder, VLLM)
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                program.write_bytes(wheel.read("vllm/vllm-rs"))
        program.chmod(0o755)
    return program


@dataclass
class Bench:
    args: argparse.Namespace
    scratch: Path

    def measure(self, name: str, command: Sequence[object], records: bool = False) -> Figures:
        python = python_environment("measure", "psutil") / "python"
        options: list[object] = ["--referee", self.scratch / "referee", "--port", PORT]
        shutil.rmtree(self.scratch / "out", ignore_errors=True)
        if records:
            options += ["--records", self.scratch / "out/profile_export.jsonl"]
        patience = {
            "AIPERF_DATASET_CONFIGURATION_TIMEOUT": "1800",
            "AIPERF_SERVICE_PROFILE_CONFIGURE_TIMEOUT": "1800",
            "AIPERF_DATASET_MMAP_CACHE_ENABLED": "false",
        }
        done = subprocess.run(
            list(map(str, [python, self.args.referee / "measure.py", *options, "--", *command])),
            cwd=self.scratch,
            env=os.environ | patience,
            capture_output=True,
            text=True,
            check=True,
        )
        figures: Figures = json.loads(done.stdout)
        print(name, done.stdout.strip(), file=sys.stderr)
        if figures["exit"] != 0:
            sys.exit(f"{name} failed:\n{done.stderr[-3000:]}")
        return figures

    def replay(self, client: str, traces: Path, lanes: int, *flags: object) -> Figures:
        ours = client == "reprise"
        program = self.args.program if ours else python_environment("harness", HARNESS) / "aiperf"
        line = f"""profile --scenario inferencex-agentx-mvp --unsafe-override --url {URL}
            --endpoint-type chat --streaming --model referee --tokenizer {TOKENIZER}
            --use-server-token-count --no-gpu-telemetry --no-server-metrics
            --custom-dataset-type weka_trace --random-seed 42 --warmup-requests-per-lane 1
            --trajectory-start-min-ratio 0.25 --trajectory-start-max-ratio 0.75
            --concurrency {lanes} --output-artifact-dir out"""
        return self.measure(client, [program, *line.split(), "--input-file", traces, *flags], True)

    def busy(self, client: str, lanes: int, seconds: int) -> Figures:
        if client == "wrk":
            (self.scratch / "packages").write_text("wrk\n")
            call(TOP / "tools/install-packages", self.scratch / "packages")
            line = f"wrk -t1 -c{lanes} -d{seconds}s --timeout 60s {URL}/v1/chat/completions -s"
            return self.measure(client, [*line.split(), self.args.referee / "floor.lua"])
        if client == "vllm-rs":
            # A request of 350 tokens takes the referee three quarters of a second.
            line = f"""bench serve --backend openai-chat --base-url {URL} --model referee
                --endpoint /v1/chat/completions --tokenizer {TOKENIZER} --dataset-name random
                --random-input-len 128 --random-output-len 350 --ignore-eos
                --max-concurrency {lanes} --num-prompts {min(lanes, 400) * seconds * 4 // 3}"""
            return self.measure(client, [vllm_rs(), *line.split()])
        flags = f"""--max-context-length 262144 --trace-idle-gap-cap-seconds 0.5
            --benchmark-duration {seconds}"""
        return self.replay(client, self.args.traces / "samples", lanes, *flags.split())


def print_table(title: str, columns: dict[str, str], rows: dict[str, Figures], base: str) -> None:
    """The first column is also given as a ratio to the row `base`."""
    first = next(iter(columns))
    print(f"\n{title}\n\n| | {' | '.join(columns.values())} | Ratio to {base} |")
    print("|---" + "|--:" * (len(columns) + 1) + "|")
    for name, figures in rows.items():
        cells = [f"{figures[key]:,}" if key in figures else "" for key in columns]
        ratio = f"{figures[first] / rows[base][first]:.3g}" if base in rows else ""
        print(f"| {name} | {' | '.join(cells)} | {ratio} |", flush=True)


def busy_runs(bench: Bench) -> None:
    columns = {
        "cpu_us_per_token": "CPU µs/token",
        "tokens_per_s": "Tokens/s",
        "peak_mb": "Peak MB",
        "ttft_error_ms_p50": "TTFT error p50, ms",
        "ttft_error_ms_p99": "p99",
        "p90_interactivity_reported": "P90 interactivity",
        "p90_interactivity_true": "True",
    }
    for lanes in bench.args.lanes:
        clients = ["reprise", *bench.args.peers]
        rows = {client: bench.busy(client, lanes, bench.args.seconds) for client in clients}
        print_table(f"Busy run, {lanes} lanes", columns, rows, "wrk")


def start_up(bench: Bench) -> None:
    packed = bench.args.traces / "corpus-393.jsonl.zst"
    brief = ["--benchmark-duration", 5, "--benchmark-grace-period", 5]
    own_cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    os.environ.setdefault("HF_HOME", f"{own_cache}/huggingface")
    os.environ["XDG_CACHE_HOME"] = str(bench.scratch / "cache")
    rows = {"reprise, new tokenizer": bench.replay("reprise", packed, 64, *brief)}
    call(bench.args.program, "compile", packed, "-o", bench.scratch / "corpus.rpz")
    compiled = bench.replay("reprise", bench.scratch / "corpus.rpz", 64, *brief)
    rows["reprise, compiled corpus, tokenizer seen before"] = compiled
    os.environ["XDG_CACHE_HOME"] = own_cache
    if "harness" in bench.args.peers:
        # It reads only a folder of files.
        call(bench.args.program, "export", packed, "-o", bench.scratch / "folder")
        rows["harness"] = bench.replay("harness", bench.scratch / "folder", 64, *brief)
    columns = {"first_request_after_s": "First request, s", "peak_mb": "Peak MB"}
    print_table("Start-up on 393 traces, 64 lanes", columns, rows, "harness")


def cpu_seconds(figures: Figures, summary: Figures) -> Figures:
    return {"cpu_s": round(figures["cpu_us_per_token"] * summary["total_osl"]["avg"] / 1e6, 1)}


def scale(bench: Bench) -> None:
    rows = {}
    for lanes in (1_000, 10_000):
        corpus = bench.args.traces / "corpus-393.jsonl.zst"
        flags = ["--benchmark-duration", 2 * bench.args.seconds]
        figures = bench.replay("reprise", corpus, lanes, *flags)
        summary = json.loads((bench.scratch / "out/profile_export_aiperf.json").read_text())
        figures |= {rank: round(summary["send_lateness"][rank], 2) for rank in ("p50", "p99")}
        rows[f"{lanes:,} lanes"] = figures | cpu_seconds(figures, summary)
    columns = {
        "cpu_s": "CPU s",
        "requests": "Requests",
        "sent_mb": "Sent MB",
        "peak_mb": "Peak MB",
        "p50": "Send lateness p50, ms",
        "p99": "p99",
    }
    print_table("Recorded think times on 393 traces", columns, rows, "1,000 lanes")


def duration(bench: Bench) -> None:
    rows = {}
    for seconds in (4, 40):
        line = f"""profile --url {URL} --tokenizer {TOKENIZER} --no-server-metrics -o out
            --isl 60000 --osl 350 --concurrency 128 --benchmark-duration {seconds}"""
        figures = bench.measure("reprise", [bench.args.program, *line.split()])
        summary = json.loads((bench.scratch / "out/profile_export_aiperf.json").read_text())
        rows[f"{seconds} s"] = figures | cpu_seconds(figures, summary)
    columns = {"cpu_s": "CPU s", "cpu_us_per_token": "CPU µs/token", "tokens_per_s": "Tokens/s"}
    print_table("Fixed lengths, 128 lanes", columns, rows, "4 s")


def main() -> None:
    parts = {"busy": busy_runs, "start-up": start_up, "scale": scale, "duration": duration}
    peers = ["wrk", "vllm-rs", "harness"]
    parser = argparse.ArgumentParser(description=__doc__)
    shared = TOP.parent / "shared"

    def absolute(typed: str) -> Path:
        return Path(typed).resolve()

    parser.add_argument("--referee", type=absolute, default=shared / "referee")
    parser.add_argument(
        "--traces",
        type=absolute,
        default=shared / "data/traces",
        help="holds samples/ and corpus-393.jsonl.zst",
    )
    parser.add_argument("--program", type=absolute, default=TOP / "build/reprise")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--lanes", nargs="+", type=int, default=[128, 512])
    parser.add_argument("--seconds", type=int, default=30)
    args = parser.parse_args()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-2:])
    with tempfile.TemporaryDirectory() as scratch:
        call("g++", "-O2", "-std=c++20", args.referee / "referee.cpp", "-o", f"{scratch}/referee")
        for part in args.parts:
            parts[part](Bench(args, Path(scratch)))


if __name__ == "__main__":
    main()

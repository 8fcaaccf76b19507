#!/usr/bin/env python3
"""Time `reprise cache` and `reprise simulate` on one core, beside a plain LRU cache in Python.

Prints a Markdown table. Without --traces it generates 393 sessions.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]

# One point of the curve, block by block, with the sessions one after another.
PLAIN_LRU = """
import collections, json, sys

def requests(entries):
    for entry in entries:
        yield from requests(entry["requests"]) if entry["type"] == "subagent" else [entry]

cache, capacity, hits = collections.OrderedDict(), 3_000_000 // 64, 0
for number, line in enumerate(open(sys.argv[1])):
    for request in requests(json.loads(line)["requests"]):
        blocks = [number << 32 | block for block in request["hash_ids"]]
        hits += next((i for i, block in enumerate(blocks) if block not in cache), len(blocks))
        for block in reversed(blocks):
            cache[block] = None
            cache.move_to_end(block)
        while len(cache) > capacity:
            cache.popitem(last=False)
"""


def measure(name: str, *command: object) -> None:
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{name} failed")
    peak_mb = usage.ru_maxrss * 1024 / 1e6
    print(f"| {name} | {usage.ru_utime:.2f} | {usage.ru_stime:.2f} | {peak_mb:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=TOP / "build/reprise")
    parser.add_argument("--traces", type=Path, help="in any format that reprise reads")
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as scratch:
        plain = Path(scratch) / "traces.jsonl"
        make = ["export", args.traces] if args.traces else ["generate", "-n", "393"]
        subprocess.run([args.program, *make, "-o", plain], check=True, stdout=sys.stderr)
        traces = args.traces or plain

        print("| | User CPU, s | System CPU, s | Peak MB |\n|---|--:|--:|--:|")
        measure("Plain LRU in Python, one capacity, 1 lane", sys.executable, "-c", PLAIN_LRU, plain)
        for lanes in (1, 256):
            name = f"`cache -c {lanes}`, the whole LRU curve"
            measure(name, args.program, "cache", traces, "-c", lanes)
        # The first engine thrashes. The second keeps up, and so has the more tokens to record.
        for flags in ("-c 256", "-c 256 --kv-capacity 100M"):
            command = [
                "simulate",
                "-i",
                traces,
                *flags.split(),
                "-o",
                tempfile.mkdtemp(dir=scratch),
            ]
            measure(f"`simulate {flags}`, one hour", args.program, *command)


if __name__ == "__main__":
    main()

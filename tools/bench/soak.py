#!/usr/bin/env python3
"""A long run against `reprise serve`, which is killed and started again midway.

Fails if the run hangs or ends early, if a request has no record or two, or if the client's
memory grows by more than 200 bytes for each finished request.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

MOST_BYTES_PER_REQUEST = 200
OUTAGE_S = 5


def serve(program: Path, port: str) -> tuple[subprocess.Popen[str], str]:
    command = [str(program), "serve", "--port", port, "--kv-capacity", "8M"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert server.stdout
    return server, server.stdout.readline().strip()


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def count_lines(file: Path) -> int:
    with file.open("rb") as lines:
        return sum(1 for _ in lines)


def outcomes(file: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    numbers = []
    with file.open() as lines:
        for line in lines:
            found = re.search(r'"session_num":(\d+).*"outcome":"(\w+)"', line)
            assert found, line
            numbers.append(int(found[1]))
            counts[found[2]] += 1
    if sorted(numbers) != list(range(len(numbers))):
        sys.exit("a request has no record, or two")
    return counts


def soak(program: Path, lanes: int, seconds: float, scratch: Path) -> dict[str, object]:
    shape = """--sessions 300 --turns 20 --system-tokens 512 --first-prompt 500 --growth 60
        --output-tokens 12 --max-context 8000 --think-time 4s --spawn-chance 0.05"""
    subprocess.run([program, "generate", "-o", scratch / "c.rpz", *shape.split()], check=True)
    server, url = serve(program, "0")
    line = f"""profile --url {url} -i c.rpz -o out -c {lanes} --benchmark-duration {seconds}
        --warmup-requests-per-lane 1 --trace-idle-gap-cap-seconds 10
        --failed-request-threshold none"""
    client = subprocess.Popen([program, *line.split()], cwd=scratch, stdout=sys.stderr)
    records = scratch / "out/profile_export.jsonl"
    try:
        time.sleep(0.2 * seconds)
        early_bytes, early_requests = resident_bytes(client.pid), count_lines(records)
        time.sleep(0.3 * seconds)
        server.kill()
        server.wait()
        time.sleep(OUTAGE_S)
        server, _ = serve(program, url.rsplit(":", 1)[1])
        time.sleep(0.5 * seconds - OUTAGE_S)
        late_bytes, late_requests = resident_bytes(client.pid), count_lines(records)
        if client.wait(timeout=600) != 0:
            sys.exit("the run did not complete")
    finally:
        client.kill()
        server.kill()
    growth = (late_bytes - early_bytes) / (late_requests - early_requests)
    if growth > MOST_BYTES_PER_REQUEST:
        sys.exit(f"memory grew by {growth:.0f} bytes for each request")
    return {
        "outcomes": outcomes(records),
        "resident_mb": [round(size / 1e6, 1) for size in (early_bytes, late_bytes)],
        "growth_bytes_per_request": round(growth, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[2] / "build/reprise")
    parser.add_argument("--lanes", type=int, default=1000)
    parser.add_argument("--minutes", type=float, default=20)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        figures = soak(args.program.resolve(), args.lanes, 60 * args.minutes, Path(scratch))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

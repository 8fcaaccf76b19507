#!/usr/bin/env python3
"""Compiles each changed source file by itself, as a batch hides a missing include."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
BUILD = TOP / "build-apart"


def compiles(entry: dict[str, str]) -> bool:
    # Without code generation it takes half the time, and finds the same faults.
    command = ["ccache", *shlex.split(entry["command"]), "-fsyntax-only"]
    return subprocess.run(command, cwd=entry["directory"], check=False).returncode == 0


def main() -> None:
    options = ["--log-level=WARNING", "-DCMAKE_UNITY_BUILD=OFF", "-DREPRISE_WERROR=ON"]
    subprocess.run(["cmake", "-S", TOP, "-B", BUILD, *options], check=True)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    changed = subprocess.check_output([TOP / "tools/changed-files"], text=True).splitlines()
    entries = [entry for entry in entries if os.path.relpath(entry["file"], TOP) in changed]
    os.environ |= {"CCACHE_BASEDIR": str(TOP), "CCACHE_NOHASHDIR": "1"}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failed = list(pool.map(compiles, entries)).count(False)
    print(f"{len(entries) - failed} of {len(entries)} files compile by themselves")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()

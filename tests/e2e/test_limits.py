"""Absurd numbers, a full disk and signals end in a message, and leave nothing behind."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from servers import running, summary

TOP = Path(__file__).resolve().parents[2]
FIXED = "simulate --isl 10 --osl 10"
TRACES = "simulate -i TRACES"
TINY = "--isl 10 --osl 10 -c 1 --benchmark-duration 1"


@pytest.fixture
def words(small_corpus):
    named = {"TRACES": small_corpus, "CURVES": TOP / "examples/curves.csv"}
    return lambda line: [str(named.get(word, word)) for word in line.split()]


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        (f"{FIXED} --request-rate 1e18", "--request-rate"),
        (f"{FIXED} --request-rate 1e-12 --request-count 5", "--request-rate"),
        (f"{FIXED} --request-rate 0.001 --request-count 1M", "--request-rate"),
        (f"{FIXED} --request-rate 1e6", "--benchmark-duration"),
        (f"{FIXED} --request-rate inf --request-count 1M", "--request-count"),
        (f"{FIXED} --request-count 100M", "--request-count"),
        (f"{FIXED} --benchmark-duration 1e9", "--benchmark-duration"),
        (f"{FIXED} --benchmark-grace-period {'277777h' * 10}", "--benchmark-grace-period"),
        (f"{FIXED} --slice-duration 1e-12", "--slice-duration"),
        (f"{TRACES} --fixed-schedule --speedup 1e-9", "--speedup"),
        (f"{TRACES} --warmup-requests-per-lane 1G", "--warmup-requests-per-lane"),
        (f"{TRACES} --warmup-requests-per-lane 1k -c 1M", "--concurrency"),
        (f"profile --dry-run -u localhost:1 {TINY} --num-profile-runs 1G", "--num-profile-runs"),
        (f"sweep --simulate -c 1 --isl {'9,' * 20}9 --osl {'9,' * 20}9", "--isl"),
        ("generate -n 1G", "--sessions"),
        ("generate -n 1 --turns 10k --spawn-chance 1 --fan-out 10k", "--fan-out"),
    ],
)
def test_an_absurd_number_is_refused_by_name(reprise, words, tmp_path, line, flag):
    assert flag in reprise(*words(line), "-o", "out", status=2).stderr
    assert not list(tmp_path.iterdir())


def test_a_simulation_that_is_absurdly_fast_gives_up(reprise, tmp_path):
    flags = "--isl 10 --osl 1 --step-ms 0 --benchmark-duration 1000h -o out"
    reprise("simulate", *flags.split(), status=1)
    run = summary(tmp_path / "out")["reprise"]["run"]
    assert "10,000,000 requests" in run["ending_reason"]
    assert run["abort_cause"] == "request_limit"


def test_a_simulation_that_is_absurdly_slow_gives_up(reprise, tmp_path):
    reprise("generate", "-n", 2, "--first-prompt", "200k", "--growth", "100k", "-o", "t.rpz")
    flags = "-i t.rpz -c 100 --prefill-ns-per-pair 1e5 --warmup-grace-period none -o out"
    reprise("simulate", *flags.split(), status=1)
    assert "ten years" in summary(tmp_path / "out")["reprise"]["run"]["ending_reason"]


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(
    "line",
    [
        "--help",
        "compare CURVES",
        "compare CURVES --csv",
        "inspect TRACES --plan",
        "export TRACES -o -",
        "cache TRACES",
        "generate -n 1 -o t.rpz",
        "serve --port 0",
        f"simulate {TINY}",
        f"sweep --simulate {TINY} --json",
    ],
)
def test_output_that_cannot_be_written_is_a_failure(program, words, tmp_path, line, closed):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [program, *words(line)],
            cwd=tmp_path,
            stdout=full,
            stderr=subprocess.PIPE,
            preexec_fn=(lambda: os.close(1)) if closed else None,
            timeout=60,
            check=False,
        )
    assert done.returncode == 1
    assert b"cannot write" in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "export TRACES -o out.jsonl",
        "export TRACES -o out/",
        "compare CURVES -o out",
        "cache TRACES -o out",
        f"simulate {TINY} -o out",
        f"sweep --simulate {TINY} -o out",
    ],
)
def test_a_file_size_limit_gives_a_message_and_leaves_no_draft(program, words, tmp_path, line):
    done = subprocess.run(
        [program, *words(line)],
        cwd=tmp_path,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)),
        timeout=60,
        check=False,
    )
    assert done.returncode == 1
    assert b"File too large" in done.stdout + done.stderr
    assert not list(tmp_path.rglob("*.tmp"))


@pytest.mark.parametrize("output", ["out.jsonl", "out/"])
def test_a_signal_leaves_no_draft(program, tmp_path, output):
    with running([program, "generate", "-n", "100k", "-o", output], cwd=tmp_path) as process:
        while process.poll() is None and not list(tmp_path.glob("*.tmp")):
            time.sleep(0.01)
    assert process.returncode == -signal.SIGTERM
    assert not list(tmp_path.iterdir())

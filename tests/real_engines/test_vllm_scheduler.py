"""The simulated engine beside vLLM's scheduler in virtual time, request by request."""

import json
import subprocess

import launch
import pytest
from conftest import PROGRAM

# The stand-in's layers, and flags that both engines have.
CASES = {
    "full": ({}, ""),
    "full, in short chunks": ({}, "--long-prefill-token-threshold 1024"),
    "full, preempting": ({"kv_tokens": 40_960}, "--long-prefill-token-threshold 512"),
    "recurrent, preempting": ({"recurrent_layers": 7, "kv_tokens": 40_960}, ""),
    "narrow window": ({"sliding_window": 128}, ""),
    "wide windows": ({"sliding_window": 1024, "window_layers": 5, "kv_tokens": 262_144}, ""),
    "window with an interval": ({"sliding_window": 128}, "--prefix-cache-retention-interval 1024"),
    "one recurrent layer": ({"recurrent_layers": 1}, ""),
    "recurrent layers": ({"recurrent_layers": 3}, ""),
    "recurrent, in short chunks": ({"recurrent_layers": 3}, "--max-num-batched-tokens 2048"),
    "recurrent with an interval": (
        {"recurrent_layers": 3},
        "--prefix-cache-retention-interval 1024",
    ),
    "window and recurrent": ({"sliding_window": 512, "recurrent_layers": 1}, ""),
}
# Without subagents, the request that a record names has all that its prompt shares.
SESSIONS = """--sessions 60 --turns 20 --system-tokens 1024 --first-prompt 3000 --growth 300
    --output-tokens 60 --max-context 12000 --spawn-chance 0 --think-time 2s"""
LOAD = "-c 14 --benchmark-duration 40 --warmup-requests-per-lane 2 --trace-idle-gap-cap-seconds 3"
COSTS = """--step-ms 10 --prefill-us-per-token 20 --decode-us-per-token 20 --prefill-ns-per-pair 0
    --decode-ns-per-pair 0 --request-ms 0 --request-us-per-token 0 --async-scheduling 1"""


def lines(path):
    return list(map(json.loads, path.read_text().splitlines()))


def simulate(folder, sessions, settings, flags):
    attention = 1 + (settings.window_layers if settings.sliding_window else 0)
    sizes = {
        "--block-size": settings.vllm_block,
        "--kv-capacity": settings.kv_tokens // attention + 1,
        "--sliding-window": settings.sliding_window,
        "--window-share": 1 - 1 / attention,
        "--state-size": settings.recurrent_layers * settings.vllm_block // attention,
    }
    command = [PROGRAM, "simulate", "-i", sessions, "-o", folder, "--truth", folder / "truth.jsonl"]
    command += [*f"{LOAD} {COSTS} {flags}".split(), *(f"{k}={v}" for k, v in sizes.items())]
    subprocess.run(command, check=True)
    seen = {line["request"]: line["seen_here"] for line in lines(folder / "truth.jsonl")}
    records = sorted(
        lines(folder / "profile_export.jsonl"), key=lambda r: r["metadata"]["session_num"]
    )
    return [
        {
            "at": record["headers_ns"] / 1e9,
            "prompt": record["prompt_tokens"],
            "output": record["completion_tokens"],
            "source": record.get("reused_from"),
            "shared": seen[number],
            "simulated": [record["cached_tokens"], record["first_token_ns"] / 1e9],
        }
        for number, record in enumerate(line["reprise"] for line in records)
    ]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    top = tmp_path_factory.mktemp("scheduler")
    sessions = top / "sessions.jsonl"
    subprocess.run([PROGRAM, "generate", "-o", sessions, *SESSIONS.split()], check=True)
    jobs = {name: top / f"{i}.json" for i, name in enumerate(CASES)}
    for name, (layers, flags) in CASES.items():
        settings = launch.Settings(**{"kv_tokens": 98_304, "context": 16_384} | layers)
        requests = simulate(jobs[name].with_suffix(""), sessions, settings, flags)
        job = {"flags": launch.vllm_flags(settings) + flags.split(), "requests": requests}
        jobs[name].write_text(json.dumps(job))
    launch.vllm_in_virtual_time(top / "vllm.log", list(jobs.values()))
    return {name: json.loads(job.read_text())["requests"] for name, job in jobs.items()}


@pytest.mark.parametrize("case", CASES)
def test_each_request_has_the_hit_and_first_token_that_vllm_gives_it(served, case):
    requests = served[case]
    reusable = sum(request["shared"] for request in requests)
    hits = sum(request["cached"] for request in requests) / reusable
    assert hits < 0.98
    assert sum(r["simulated"][0] for r in requests) / reusable == pytest.approx(hits, abs=0.015)
    # An interval leaves many copies of one page, and those are evicted in nearly the same order.
    if "interval" in case:
        return
    for request in requests:
        real = [request["cached"], request["first_token"]]
        assert request["simulated"] == pytest.approx(real, abs=1e-4), request

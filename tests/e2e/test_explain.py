import json
import re
import shutil
from pathlib import Path

import pytest

WAITS = {"client", "front_end", "queued", "new_prompt", "recomputed", "transfer", "unexplained"}
LOAD = "-i s.jsonl --benchmark-duration 2m --inter-turn-delay-cap-seconds 2"
LOAD += " --warmup-requests-per-lane 3"
SLOW = "--prefill-us-per-token 100"
CLUSTER = f"-c 24 --workers 3 {SLOW} --routing"


@pytest.fixture
def simulate(reprise):
    shape = "--sessions 48 --turns 30 --system-tokens 256 --first-prompt 6000 --growth 200"
    shape += " --output-tokens 100 --max-context 20000 --spawn-chance 0"
    reprise("generate", "-o", "s.jsonl", *shape.split())
    return lambda flags: reprise("simulate", *LOAD.split(), *flags.split(), "-o", "run")


@pytest.fixture
def explain(reprise):
    return lambda *args: json.loads(reprise("explain", *args, "--json").stdout)


def without(fields, tmp_path):
    """A copy of the run from a server that does not report these."""
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    records = copy / "profile_export.jsonl"
    records.write_text(re.sub(f',"({fields})":[^,}}]*', "", records.read_text()))
    return copy


def blind(tmp_path):
    return without(r"server_\w+|\w*worker", tmp_path)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"-c 2 {SLOW}", "new_prompt"),
        ("-c 24 --max-num-seqs 2", "queued"),
        ("-c 8 --request-us-per-token 40", "front_end"),
        (f"-c 12 --kv-capacity 70k {SLOW}", "eviction"),
        (f"-c 12 --kv-slots 8 {SLOW}", "eviction"),
        (f"-c 8 --block-size 4096 {SLOW}", "alignment"),
        ("-c 16 --kv-capacity 70k --cpu-capacity 9M --cpu-us-per-token 60", "transfer"),
        (f"{CLUSTER} round-robin", "routing"),
        (f"{CLUSTER} sticky --kv-capacity 60k", "eviction"),
    ],
)
def test_the_first_cause_is_the_one_that_was_set_up(simulate, explain, tmp_path, flags, cause):
    screen = simulate(flags).stdout
    for run in ("run", blind(tmp_path)):
        told = explain(run)
        assert told["findings"][0]["cause"] == cause
        for shares in (told["ttft"], told["ttft_tail"]):
            assert set(shares) == WAITS
            assert sum(shares.values()) == pytest.approx(1)
    first = explain("run")["findings"][0]
    assert f"{first['text']} Try {first['advice']}" in " ".join(screen.split())
    assert first["text"][:14] in (tmp_path / "run/report.html").read_text()


def test_waiting_for_a_slow_step_is_no_lack_of_room(simulate, explain):
    simulate("-c 4 --step-ms 100 --prefill-us-per-token 1")
    findings = explain("run")["findings"]
    assert "the step under way" in [finding["title"] for finding in findings]
    assert all("shorter steps" in finding["advice"] for finding in findings)
    behind = explain("run")["queued_behind"]
    assert behind["step"] > 10 * behind["replies"]
    simulate("-c 24 --max-num-seqs 2")
    assert "made room" in explain("run")["findings"][0]["text"]


def test_a_short_run_whose_queue_never_empties_does_not_blame_new_tokens(explain):
    """29 requests to an overloaded real vLLM, which recomputed four of five tokens."""
    told = explain(Path(__file__).parents[1] / "fixtures/evicting-vllm.tar.gz")
    assert told["findings"][0]["cause"] == "eviction"
    assert told["ttft"]["recomputed"] > told["ttft"]["new_prompt"]
    assert told["queued_behind"]["pause"] == 0


def test_a_queued_real_servers_cache_is_found(reprise):
    run = Path(__file__).parents[1] / "fixtures/evicting-vllm.tar.gz"
    study = json.loads(reprise("cache", run, "--json").stdout)["run"]
    assert study["fit"] == "lru"
    assert study["capacity_tokens_low"] == pytest.approx(24_576, rel=0.1)


def test_eviction_and_routing_are_told_apart_without_names(simulate, explain, tmp_path):
    engine = f"--workers 3 --routing least-loaded --kv-capacity 100k --step-ms 20 {SLOW}"
    simulate(f"-c 30 --trace-idle-gap-cap-seconds 2 {engine} --truth truth")
    truths = {t["request"]: t for t in map(json.loads, (tmp_path / "truth").open())}
    lost = routed = 0
    for record in map(json.loads, (tmp_path / "run/profile_export.jsonl").open()):
        if (
            record["metadata"]["benchmark_phase"] == "profiling"
            and "cached_tokens" in record["reprise"]
        ):
            truth = truths[record["metadata"]["session_num"]]
            missed = max(record["reprise"]["reusable_tokens"] - truth["cached"], 0)
            lost += missed
            routed += min(max(truth["held_elsewhere"] - truth["cached"], 0), missed)
    assert 0.1 < routed / lost < 0.9
    told = explain(blind(tmp_path))
    assert told["lost_tokens"]["routing"] == pytest.approx(routed, abs=0.05 * lost)
    assert told["lost_tokens"]["eviction"] == pytest.approx(lost - routed, abs=0.05 * lost)
    assert "told 3 apart" in told["notes"][0]


def test_without_cached_counts_lost_tokens_are_unknown(simulate, explain, reprise, tmp_path):
    simulate(f"-c 12 --kv-capacity 70k {SLOW}")
    run = without(r"cached_tokens|server_\w+", tmp_path)
    told = explain(run)
    assert told["lost_tokens"] is None
    assert "eviction" not in [finding["cause"] for finding in told["findings"]]
    assert re.search("Recomputed +unknown", reprise("explain", run).stdout)


def test_the_lists_name_requests_of_the_run(simulate, explain, reprise, tmp_path):
    simulate(f"-c 24 --kv-capacity 150k {SLOW}")
    records = map(json.loads, (tmp_path / "run/profile_export.jsonl").open())
    ttfts = {
        r["metadata"]["x_request_id"]: r["metrics"]["time_to_first_token"]["value"]
        for r in records
        if r["reprise"]["outcome"] == "ok" and r["metadata"]["benchmark_phase"] == "profiling"
    }
    told = explain("run", "--slowest", "1M")
    assert {r["request_id"]: r["ttft_ms"] for r in told["slowest"]} == pytest.approx(ttfts)
    assert told["slowest"][:10] == explain("run")["slowest"]
    assert told["slowest"][0]["ttft_ms"] == pytest.approx(max(ttfts.values()))
    evicted = sum(r["lost_tokens"]["eviction"] for r in told["slowest"])
    assert evicted == pytest.approx(told["lost_tokens"]["eviction"], rel=1e-3)

    page = (tmp_path / "run/report.html").read_text()
    screen = reprise("explain", "run", "-o", "run").stdout
    assert (tmp_path / "run/report.html").read_text() == page
    for text in (screen, page, (tmp_path / "run/explain.html").read_text()):
        assert told["slowest"][0]["request_id"] in text
        assert told["blockers"][0]["request_id"] in text


def test_what_is_not_one_run_is_refused(simulate, reprise):
    assert "s.jsonl" in reprise("explain", "s.jsonl", status=2).stderr
    simulate("-c 2 --num-profile-runs 2 --vary-seed-per-trial")
    assert "Name one" in reprise("explain", "run", status=2).stderr


@pytest.mark.parametrize(
    ("name", "title", "fit"),
    [
        ("gpu-s12-c4", "the server's front end", "lru"),
        ("gpu-s12-c4-spec", "the server's front end", "lru"),
        ("gpu-s12-c8", "the server's front end", "lru"),
        ("gpu-s12-c12", "cache eviction", "conversations"),
        ("gpu-s12-c12-ram", "pauses of the engine", "lru"),
        ("dynamo-round-robin", "routing", "none"),
        ("dynamo-kv", "routing", "none"),
        ("dynamo-round-robin-affinity", "cache eviction", "lru"),
        ("dynamo-kv-2p2d", "cache eviction", "none"),
    ],
)
def test_measured_runs_get_their_known_cause(shared, explain, reprise, name, title, fit):
    run = shared / f"data/runs/{name}.tar.zst"
    assert explain(run)["findings"][0]["title"] == title
    study = json.loads(reprise("cache", run, "--json").stdout)["run"]
    assert study["fit"] == fit
    if fit == "none":
        assert study["capacity_tokens_low"] is study["predicted_hit_rate"] is None
    if fit == "conversations":
        assert study["slots"] == 12
    if name.endswith("affinity"):
        assert study["workers"] == 4
        assert study["capacity_tokens_low"] == pytest.approx(96_000, rel=0.1)


def test_workers_are_inferred_across_a_moment_when_several_were_idle(
    reprise, explain, shared, tmp_path
):
    load = "-c 80 --benchmark-duration 8m --max-context-length 130000 --seed 303"
    load += " --trace-idle-gap-cap-seconds 25 --workers 7 --routing least-loaded --kv-capacity 800k"
    reprise(
        "simulate", "-i", shared / "data/traces/corpus-393.jsonl.zst", *load.split(), "-o", "run"
    )
    named, told = explain("run"), explain(blind(tmp_path))
    assert "told 7 apart" in told["notes"][0]
    assert told["lost_tokens"]["routing"] == pytest.approx(
        named["lost_tokens"]["routing"], rel=0.05
    )

"""The simulated cluster, behind `simulate`, `serve`, `cache` and studies."""

import json
import re
import urllib.request
from collections import defaultdict

import pytest
from servers import records, summary
from sessions import successes, usage_hit_rate, write_sessions

ROUTERS = ["round-robin", "sticky", "prefix", "least-loaded", "kv"]
LOAD = ["-i", "t.jsonl", "-c", 8, "--benchmark-duration", "5m", "--warmup-requests-per-lane", 1]


@pytest.fixture
def simulate(reprise, tmp_path):
    """Returns the result's folder."""
    write_sessions(tmp_path / "t.jsonl")

    def run(*flags):
        folder = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        reprise("simulate", *LOAD, *flags, "-o", folder)
        return folder

    return run


def figure(folder, name):
    return summary(folder)["reprise"]["headline"][name]["value"]


def workers(rows, key="worker"):
    return {row["reprise"][key] for row in rows}


def test_routers_that_follow_a_conversation_keep_its_hits(simulate):
    one = figure(simulate(), "cache_hit")
    hits = {r: figure(simulate("--workers", 4, "--routing", r), "cache_hit") for r in ROUTERS}
    hits["affinity"] = figure(simulate("--workers", 4, "--session-affinity-s", 300), "cache_hit")
    kept = {name for name, rate in hits.items() if rate > one - 0.1}
    assert kept == {"sticky", "prefix", "kv", "affinity"}, hits


def test_jitter_reorders_a_burst_at_one_worker_by_a_few_places(simulate):
    def places(seed):
        flags = ["--frontend-threads", 1, "--step-jitter", 0.01, "--jitter-seed", seed]
        rows = records(simulate("--ignore-trace-delays", *flags), "warmup")
        rows.sort(key=lambda row: row["reprise"]["headers_ns"])
        return [abs(row["metadata"]["session_num"] - i) for i, row in enumerate(rows)]

    assert max(places(0)) == 0 < max(places(1)) < 8


def test_jitter_varies_which_sessions_share_a_worker(simulate):
    def deal(*flags):
        rows = records(
            simulate("--workers", 4, "--routing", "sticky", "--ignore-trace-delays", *flags),
            "warmup",
        )
        return {row["reprise"]["lane"]: row["reprise"]["worker"] for row in rows}

    assert deal("--jitter-seed", 1) == deal()
    assert deal("--jitter-seed", 1, "--step-jitter", 0.01) != deal("--step-jitter", 0.01)


def test_more_workers_relieve_an_overloaded_one(simulate):
    slow = ["--prefill-us-per-token", 3000, "--routing", "kv"]
    one, four = (figure(simulate(*slow, "--workers", n), "ttft_p50_ms") for n in (1, 4))
    assert four < 0.8 * one


def test_a_prefill_pool_smooths_decoding_and_its_transfer_delays_the_first_token(simulate):
    slow = ["--prefill-us-per-token", 1000, "--routing", "sticky"]
    together = simulate(*slow, "--workers", 2)
    apart = simulate(*slow, "--prefill-workers", 1)
    far = simulate(*slow, "--prefill-workers", 1, "--transfer-ms", 5000)
    assert figure(apart, "interactivity_p90") > 1.5 * figure(together, "interactivity_p90")
    assert figure(apart, "ttft_p50_ms") < 5000 < figure(far, "ttft_p50_ms")


def test_workers_that_step_together_wait_for_each_others_prefill(simulate):
    slow = ["--prefill-us-per-token", 1000, "--workers", 4, "--routing", "sticky"]
    alone, together = (simulate(*slow, "--data-parallel-size", n) for n in (1, 4))
    assert figure(together, "interactivity_p90") < 0.8 * figure(alone, "interactivity_p90")


@pytest.mark.parametrize("routing", ROUTERS)
def test_every_feature_at_once_adds_up(simulate, routing):
    flags = """--workers 4 --prefill-workers 2 --data-parallel-size 2 --bytes-per-token 1MB
        --kv-capacity 9GB --cpu-capacity 12GB --disk-capacity 1TB --cpu-write-us-per-token 5
        --draft-length 3 --acceptance-length 2.5 --batch-ms 1 --frontend-threads 1
        --long-prefill-token-threshold 512"""
    run = simulate(*flags.split(), "--routing", routing)
    rows, result = successes(run), summary(run)["reprise"]
    assert workers(rows) == {f"worker-{n}" for n in range(4)}
    assert workers(rows, "prefill_worker") == {"prefill-0", "prefill-1"}
    assert set(result["workers"]["by_role"]) == {"prefill", "decode"}
    server = result["server"]
    assert server["cache_hit"] == pytest.approx(usage_hit_rate(rows), abs=0.005)
    assert [share > 0.01 for share in server["cache_hit_by_tier"].values()] == [True] * 3
    assert server["acceptance_length"] == pytest.approx(2.5, abs=0.05)


def test_slots_lose_whole_conversations_where_blocks_do_not(simulate):
    def hits(*flags):
        return figure(simulate("--kv-capacity", "200k", *flags), "cache_hit")

    assert hits("--kv-slots", 4) < hits() - 0.2
    assert hits("--kv-slots", 4, "--cpu-capacity", "1M") > hits() - 0.1


@pytest.mark.parametrize(
    "layers", ["--sliding-window 128 --window-share 0.5", "--state-size 200"], ids=str.split
)
def test_hybrid_layers_resume_only_at_checkpoints(simulate, layers):
    full = figure(simulate(), "cache_hit")
    sparse = figure(simulate(*layers.split()), "cache_hit")
    # A state is kept only where a step ends, so each step takes one block.
    everywhere = "--prefix-cache-retention-interval 64 --max-num-batched-tokens 100"
    dense = figure(simulate(*layers.split(), *everywhere.split()), "cache_hit")
    assert 0.5 < sparse < full - 0.02
    assert dense == pytest.approx(full, abs=0.005)


def test_capacities_take_bytes_and_a_flag_sizes_those_of_a_file(reprise, tmp_path):
    def saved(*flags):
        printed = reprise("simulate", *flags, "--save-profile", "saved.yaml").stdout
        return dict(re.findall(r"^(\w+_capacity): (\d+)", printed, re.MULTILINE))

    (tmp_path / "engine.yaml").write_text("kv_capacity: 40GB\nbytes_per_token: 40k\n")
    flags = ["--engine-profile", "engine.yaml", "--cpu-capacity", "80GB", "--disk-capacity", "1TB"]
    assert list(saved(*flags).values()) == ["1000000", "2000000", "25000000"]
    assert list(saved(*flags, "--bytes-per-token", "80k").values())[:2] == ["500000", "1000000"]


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--kv-capacity 40GB", "--bytes-per-token"),
        ("--bytes-per-token 1k --max-model-len 1GB", "Give a count"),
        ("--routing random", "least-loaded"),
        ("--workers 5000", "4,096"),
        ("--workers 3 --data-parallel-size 2", "multiple"),
        ("--kv-capacity 8000 --kv-slots 8", "--kv-slots"),
        ("-c 1000000", "100,000 lanes"),
    ],
)
def test_an_impossible_cluster_is_refused_with_a_remedy(reprise, tmp_path, flags, remedy):
    write_sessions(tmp_path / "t.jsonl")
    refusal = reprise("simulate", "-i", "t.jsonl", *flags.split(), "-o", "run", status=2)
    assert remedy in refusal.stderr
    assert not (tmp_path / "run").exists()


def test_cache_studies_and_simulations_route_alike(reprise, simulate):
    study = ["cache", "t.jsonl", "-c", 8, "--benchmark-duration", "5m", "--capacity", "1M"]
    answer = reprise(*study, "--workers", 4, "--routing", ",".join(ROUTERS), "--json").stdout
    hits = {point["routing"]: point["hit_rate"] for point in json.loads(answer)["points"]}
    assert list(hits) == ROUTERS
    for routing, rate in hits.items():
        run = simulate("--workers", 4, "--routing", routing)
        assert rate == pytest.approx(figure(run, "cache_hit"), abs=0.08), routing


def test_a_study_takes_the_clusters_keys(reprise, tmp_path):
    write_sessions(tmp_path / "t.jsonl")
    engine = {"workers": 2, "prefill_workers": 3, "routing": "kv"}
    engine |= {"kv_capacity": "40GB", "bytes_per_token": "40k"}
    study = {"configurations": [{"name": "apart", "simulate": engine, "chips_per_worker": 8}]}
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    reprise("sweep", "study.yaml", *LOAD, "-o", "out")
    (run,) = (tmp_path / "out").rglob("run.json")
    assert json.loads(run.read_text())["chips"] == 40
    assert len(summary(run.parent)["reprise"]["workers"]["by_name"]) == 5


def test_calibration_finds_both_pools_of_a_simulated_cluster(reprise, simulate):
    run = simulate("--workers", 3, "--prefill-workers", 2)
    printed = reprise("simulate", "--calibrate", run).stdout
    assert "\nworkers: 3 " in printed
    assert "\nprefill_workers: 2 " in printed


def post(url, headers):
    body = json.dumps({"prompt": "Hi", "max_tokens": 1}).encode()
    with urllib.request.urlopen(
        urllib.request.Request(f"{url}/v1/completions", body, headers)
    ) as r:
        return json.load(r)["nvext"]["worker_id"]


def test_a_served_cluster_names_its_workers_in_replies_and_metrics(serve):
    url = serve("--workers", 2, "--prefill-workers", 1)
    assert [post(url, {}) for _ in range(2)] == [
        {"prefill_worker_id": "prefill-0", "decode_worker_id": f"worker-{n}"} for n in range(2)
    ]
    with urllib.request.urlopen(f"{url}/metrics") as answer:
        metrics = answer.read().decode()
    for gauge in ("num_requests_running", "num_requests_waiting", "kv_cache_usage_perc"):
        named = re.findall(rf'{gauge}{{.*worker_id="(.*?)"', metrics)
        assert named == ["worker-0", "worker-1", "prefill-0"]


def test_a_served_session_keeps_its_subagents_at_any_depth(serve):
    url = serve("--workers", 4, "--routing", "sticky")
    agents = [("root", ""), ("other", ""), ("child", "root"), ("grandchild", "child")]
    replies = [post(url, {"X-Correlation-ID": a, "X-Parent-Correlation-ID": p}) for a, p in agents]
    assert [reply["decode_worker_id"][-1] for reply in replies] == ["0", "1", "0", "0"]


@pytest.mark.parametrize("routing", ["round-robin", "sticky", "prefix"])
def test_sockets_and_virtual_time_route_alike(reprise, serve, small_corpus, tmp_path, routing):
    # One request at a time in a fixed order, so that the speed of this machine decides nothing.
    load = f"-i {small_corpus} --fixed-schedule --speedup 1e6 -c 1 --synthesis-max-osl 2".split()
    engine = f"--workers 3 --routing {routing} --step-ms 0.1 --prefill-us-per-token 0.1".split()
    reprise("profile", "--url", serve(*engine), *load, "-o", "live")
    reprise("simulate", *engine, *load, "-o", "virtual")

    def shares(name):
        """Which requests share a worker. The probes before a live run shift the names."""
        served = defaultdict(set)
        for row in records(tmp_path / name):
            served[row["reprise"]["worker"]].add(row["metadata"]["session_num"])
        return sorted(map(sorted, served.values()))

    assert len(shares("live")) == 3
    if routing != "prefix":  # It also counts the probes' blocks.
        assert shares("live") == shares("virtual")
    live, virtual = (usage_hit_rate(successes(tmp_path / name)) for name in ("live", "virtual"))
    assert live == pytest.approx(virtual, abs=0.03)

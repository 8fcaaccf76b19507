import csv
import json
import random
from collections import OrderedDict

import pytest
from sessions import successes, usage_hit_rate, write_sessions


@pytest.fixture
def study(reprise, tmp_path):
    write_sessions(tmp_path / "t.jsonl")
    return lambda *args: json.loads(reprise("cache", *args, "--json").stdout)


def rates(answer):
    return [point["hit_rate"] for point in answer["points"]]


def plain_lru(rows, capacity):
    cache, hits = OrderedDict(), 0
    for row in rows:
        ids = row["hash_ids"]
        leading = next((i for i, block in enumerate(ids) if block not in cache), len(ids))
        hits += min(512 * leading, row["input_length"])
        for block in reversed(ids):
            cache[block] = None
            cache.move_to_end(block)
        while len(cache) > capacity // 512:
            cache.popitem(last=False)
    return hits / sum(row["input_length"] for row in rows)


@pytest.mark.parametrize(("name", "ideal"), [("conversation", 0.320), ("synthetic", 0.504)])
def test_mooncake_equals_a_plain_lru_cache(study, shared, name, ideal):
    path = shared / f"data/logs/mooncake/{name}_trace.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    capacities = [50_000, 700_000, 3_000_000, 10**9]
    found = rates(study(path, "--capacity", ",".join(map(str, capacities))))
    assert found == [pytest.approx(plain_lru(rows, c), abs=1e-12) for c in capacities]
    assert round(found[-1], 3) == ideal


def test_timed_rows_share_blocks_and_a_partial_block_counts_its_tokens(study, tmp_path):
    rows = [(0, 700, [1, 2]), (10, 600, [1, 3]), (400_000, 700, [1, 2])]
    (tmp_path / "m.jsonl").write_text(
        "".join(
            json.dumps({"timestamp": t, "input_length": n, "output_length": 1, "hash_ids": ids})
            + "\n"
            for t, n, ids in rows
        )
    )
    answer = study("m.jsonl", "--capacity", "1024,1M", "--policy", "lru,ttl")
    assert [round(2000 * rate) for rate in rates(answer)] == [1024, 1212, 512, 512]


def test_more_lanes_need_more_cache_for_the_same_ideal(study):
    few, many = study("t.jsonl", "-c", "2,30")["curves"]
    assert few["ideal_hit_rate"] == many["ideal_hit_rate"]
    assert many["needed"][0]["capacity_tokens"] > 8 * few["needed"][0]["capacity_tokens"]


def test_no_policy_beats_the_optimum(study):
    *others, best = rates(
        study("t.jsonl", "-c", 8, "--capacity", "20k", "--policy", "lru,fifo,ttl,optimal")
    )
    assert 0 < max(others) < best


def test_round_robin_loses_hits_that_sticky_routing_keeps(study):
    answer = study("t.jsonl", "-c", 8, "--workers", 4, "--capacity", "1M")
    lost = {point["routing"]: point["routing_tokens"] for point in answer["points"]}
    assert lost["round-robin"] > lost["sticky"] == 0


def test_bytes_need_the_size_of_a_token(study, reprise):
    assert "--model-config" in reprise("cache", "t.jsonl", "--capacity", "2GB", status=2).stderr
    point = study("t.jsonl", "--capacity", "2GB", "--bytes-per-token", "100k")["points"][0]
    assert (point["capacity_tokens"], point["capacity_bytes"]) == (20_000, 2 * 10**9)


def test_the_screen_the_csv_and_the_page_give_the_same_answer(study, reprise, tmp_path):
    screen = reprise("cache", "t.jsonl", "-c", 8, "--capacity", "30k", "-o", "out").stdout
    (row,) = csv.DictReader((tmp_path / "out/cache.csv").open())
    assert f"{float(row['hit_rate']):.1%}" in screen
    assert f"{float(row['hit_rate']):.1%}" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("traces", [[], ["t.jsonl"]])
def test_a_run_reveals_the_size_of_its_servers_cache(study, reprise, tmp_path, traces):
    load = ["-i", "t.jsonl", "-c", 8, "--benchmark-duration", "10m"]
    reprise("simulate", *load, "--kv-capacity", "40k", "-o", "small")
    reprise("simulate", *load, "-o", "roomy")
    run = study("small", *traces)["run"]
    assert run["observed_hit_rate"] == pytest.approx(
        usage_hit_rate(successes(tmp_path / "small")), abs=1e-3
    )
    assert run["predicted_hit_rate"] == pytest.approx(run["observed_hit_rate"], abs=0.02)
    assert 36_000 < run["capacity_tokens_low"] <= run["capacity_tokens_high"] < 42_000
    assert study("roomy", *traces)["run"]["capacity_tokens_high"] is None


def test_a_server_with_slots_is_a_cache_of_whole_conversations(study, reprise):
    load = "-i t.jsonl -c 8 --benchmark-duration 10m --kv-slots 6 -o run"
    reprise("simulate", *load.split())
    run = study("run")["run"]
    assert (run["fit"], run["slots"], run["capacity_tokens_low"]) == ("conversations", 6, None)


def test_hits_that_follow_no_cache_get_no_size(study, reprise, tmp_path):
    reprise("simulate", *"-i t.jsonl -c 8 --benchmark-duration 10m -o run".split())
    file, dice = tmp_path / "run/profile_export.jsonl", random.Random(1)
    records = [json.loads(line) for line in file.open()]
    for record in records:
        if dice.random() < 0.5:
            record["reprise"]["cached_tokens"] = 0
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    run = study("run")["run"]
    assert (run["fit"], run["capacity_tokens_low"]) == ("none", None)
    assert "its size is unknown" in reprise("cache", "run").stdout


def test_think_times_set_how_many_requests_a_window_holds(study, reprise):
    def requests(*flags):
        return study("t.jsonl", "-c", 4, "--benchmark-duration", "2m", *flags)["curves"][0][
            "requests"
        ]

    capped = requests("--inter-turn-delay-cap-seconds", 0.5)
    assert requests() < capped < requests("--ignore-trace-delays")
    reprise("simulate", "-i", "t.jsonl", "--benchmark-duration", "1m", "-o", "run")
    assert "think times" in reprise("cache", "run", "--ignore-trace-delays", status=2).stderr


def test_a_run_that_hides_its_workers_says_that_the_tables_are_for_one_cache(reprise, shared):
    run = shared / "data/runs/dynamo-kv.tar.zst"
    done = reprise("cache", run)
    assert "Add --workers 4" in " ".join((done.stdout + done.stderr).split())
    done = reprise("cache", run, "--workers", 4)
    assert "Add --workers" not in done.stdout + done.stderr

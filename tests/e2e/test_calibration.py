"""Profiles from runs, from published points and from a model alone."""

import json
import re
import tarfile
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MODEL = ["--model-config", EXAMPLES / "model.json"]
HEADER = "isl,osl,concurrency,ttft_ms,tpot_ms\n"
TRUTH = "--step-ms 9 --batch-ms 1.5 --decode-us-per-token 100 --prefill-us-per-token 60".split()
SHAPE = "-n 30 --turns 12 --system-tokens 0 --first-prompt 3000 --growth 300 --output-tokens 40"
SHAPE += " --think-time 1s --max-context 12k --spawn-chance 0"


@pytest.fixture
def fitted(reprise):
    """The profile that `simulate` prints, and its notes."""

    def run(*flags):
        printed = reprise("simulate", *flags, "--save-profile", "fit.yaml").stdout
        entries = re.findall(r"^(\w+): (\S+)", printed, re.MULTILINE)
        profile = {key: text if key == "routing" else float(text) for key, text in entries}
        return profile, "\n".join(re.findall(r"^# (.*)", printed, re.MULTILINE))

    return run


@pytest.fixture
def run(reprise):
    reprise("generate", *SHAPE.split(), "-o", "t.rpz")

    def simulate(name, lanes, *engine):
        load = ["-i", "t.rpz", "-c", lanes, "--benchmark-duration", 60, "-o", name, "--json"]
        load += ["--warmup-requests-per-lane", 1]
        return json.loads(reprise("simulate", *load, *engine).stdout)["reprise"]

    return simulate


def scrape(folder, *gauges):
    """Makes a run look as if its server had these gauges, and no others."""
    lines = [
        {"series": i, "url": "http://server/metrics", "name": name, "kind": "gauge", "labels": tags}
        for i, (name, tags, _) in enumerate(gauges)
    ]
    start = json.loads((folder / "run.json").read_text())["profiling_start_ns"]
    values = [[i, gauge[2]] for i, gauge in enumerate(gauges)]
    lines += [{"ns": start + n, "url": "http://server/metrics", "values": values} for n in (0, 9)]
    (folder / "server_metrics.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))


def cache_config(blocks, block, per_request):
    labels = {"num_gpu_blocks": blocks, "block_size": block, "sliding_window": None}
    labels["kv_cache_max_concurrency"] = blocks / per_request
    labels["kv_cache_size_tokens"] = int(blocks / per_request * 32768)
    return "vllm:cache_config_info", {key: str(value) for key, value in labels.items()}, 1


def assert_predicted(real, predicted, rel=0.1):
    for name in ("total_tokens_per_s", "interactivity_p90", "ttft_p50_ms", "cache_hit"):
        expected = pytest.approx(real["headline"][name]["value"], rel=rel)
        assert predicted["headline"][name]["value"] == expected, name


def test_runs_give_the_costs_and_the_front_end_and_are_replayed(run, fitted):
    truth = [*TRUTH, "--request-ms", 20, "--request-us-per-token", 8, "--frontend-threads", 1]
    run("a", 3, *truth), run("b", 12, *truth)
    profile, notes = fitted("--calibrate", "a", "b")
    assert profile["frontend_threads"] == 1
    assert profile["request_us_per_token"] == pytest.approx(8, rel=0.1)
    assert profile["batch_ms"] == pytest.approx(1.5, rel=0.3)
    assert re.search(r"measured +simulated", notes) and "Warning" not in notes
    assert_predicted(run("real", 7, *truth), run("fit", 7, "--engine-profile", "fit.yaml"))

    _, notes = fitted("--calibrate", "a", "b", "--step-ms", 30)
    assert re.search("Warning: the profile does not reproduce a: .*interactivity", notes)


def test_the_chat_template_is_taken_from_a_live_or_a_simulated_run(reprise, serve, run, fitted):
    template = ["--template-tokens", 2000, "--message-tokens", 7]
    load = ["-i", "t.rpz", "-c", 2, "--benchmark-duration", 1, "--warmup-requests-per-lane", 2]
    reprise("profile", "-u", serve(*template), *load, "--ignore-trace-delays", "-o", "live")
    real = run("simulated", 4, *TRUTH, *template)
    for name in ("live", "simulated"):
        profile, notes = fitted("--calibrate", name)
        assert profile["message_tokens"] == 7
        assert profile["template_tokens"] == pytest.approx(2000, abs=10)
    assert "Warning" not in notes
    assert_predicted(real, run("fit", 4, "--engine-profile", "fit.yaml"), rel=0.03)


def test_the_replay_shows_whether_the_engine_plans_ahead(run, fitted):
    for ahead in (0, 1):
        run("a", 12, *TRUTH, "--async-scheduling", ahead)
        assert fitted("--calibrate", "a")[0].get("async_scheduling", 0) == ahead


def test_a_prediction_far_outside_the_fit_says_so(run, fitted, reprise):
    run("a", 2, *TRUTH)
    fitted("--calibrate", "a")
    assert "far outside" not in str(run("near", 2, "--engine-profile", "fit.yaml")["warnings"])
    assert "ran at once" in str(run("far", 24, "--engine-profile", "fit.yaml")["warnings"])
    long = ["--isl", "100k", "--osl", 4, "--request-count", 3, "-o", "long"]
    assert "far outside" in reprise("simulate", "--engine-profile", "fit.yaml", *long).stdout


@pytest.mark.parametrize(
    ("gauges", "expected"),
    [
        ([cache_config(6145, 16, 2048)], {"kv_capacity": 98304, "max_model_len": 32768}),
        (
            [cache_config(8193, 16, 2048 + 1033)],
            {"kv_capacity": 65536, "sliding_window": 128, "window_share": 0.5},
        ),
        ([cache_config(513, 256, 128 + 6)], {"kv_capacity": 131072, "state_size": 768}),
        (
            [("sglang:max_total_num_tokens", {}, 70000), ("sglang:page_size", {}, 1)],
            {"kv_capacity": 70000, "block_size": 1},
        ),
        (
            [("vllm:num_requests_running", {"engine": str(n)}, 1) for n in range(3)],
            {"workers": 3},
        ),
        (
            [("llamacpp:requests_processing", {}, 2), ("llamacpp:requests_deferred", {}, 1)],
            {"kv_slots": 2, "block_size": 1, "max_num_batched_tokens": 2048},
        ),
    ],
)
def test_sizes_come_from_what_the_run_scraped(run, fitted, tmp_path, gauges, expected):
    run("a", 1)
    scrape(tmp_path / "a", *gauges)
    profile, _ = fitted("--calibrate", "a")
    assert {key: profile.get(key) for key in expected} == expected


def test_a_flag_may_describe_another_server_than_the_one_that_is_checked(run, fitted, tmp_path):
    run("a", 8, "--block-size", 16, "--kv-capacity", 98304)
    scrape(tmp_path / "a", cache_config(6145, 16, 2048))
    profile, notes = fitted("--calibrate", "a", "--kv-capacity", "20k")
    assert profile["kv_capacity"] == 20000 and "Warning" not in notes


def test_a_profile_never_refuses_its_own_traces(run, fitted, reprise, tmp_path):
    run("a", 2)
    scrape(tmp_path / "a", cache_config(101, 16, 2048))
    fitted("--calibrate", "a")
    run("again", 1, "--engine-profile", "fit.yaml")
    small = ["--kv-capacity", "2k", "--save-profile", "no.yaml"]
    assert "Raise --kv-capacity" in reprise("simulate", "--calibrate", "a", *small, status=2).stderr
    assert not (tmp_path / "no.yaml").exists()


@pytest.mark.parametrize("routing", ["round-robin", "sticky"])
def test_named_workers_are_counted_and_fitted_apart(run, fitted, routing):
    truth = [*TRUTH, "--workers", 3, "--routing", routing]
    run("a", 6, *truth), run("b", 20, *truth)
    profile, _ = fitted("--calibrate", "a", "b")
    assert profile["workers"] == 3
    assert_predicted(run("real", 14, *truth), run("fit", 14, "--engine-profile", "fit.yaml"), 0.15)


def test_a_real_run_of_llama_cpp_shows_its_front_end(shared, fitted):
    runs = shared / "data/runs"
    profile, _ = fitted("--calibrate", runs / "gpu-s12-c8.tar.zst", "--kv-slots", 12)
    assert 3 < profile["request_us_per_token"] < 6 and "frontend_threads" not in profile
    assert profile["kv_capacity"] >= 12 * 130_000


def test_a_run_of_the_first_release_is_repeated_with_its_lanes_released_together(
    shared, reprise, tmp_path
):
    load = ["--baseline", shared / "data/runs/gpu-s12-c8.tar.zst", "--no-stop-early"]
    reprise("simulate", *load, "-i", shared / "data/traces/corpus-393.jsonl.zst", "-o", "again")
    start = json.loads((tmp_path / "again/run.json").read_text())["profiling_start_ns"]
    lines = (tmp_path / "again/profile_export.jsonl").read_text().splitlines()
    assert sum(json.loads(line)["reprise"]["due_ns"] == start + 10**10 for line in lines) >= 4


def fixed(reprise, isl, lanes, *engine):
    load = ["--isl", isl, "--osl", 100, "-c", lanes, "--request-count", 10 * lanes, "--json"]
    result = json.loads(reprise("simulate", *load, "--spread", "10%", "-o", "p", *engine).stdout)
    return result["time_to_first_token"]["avg"], result["inter_token_latency"]["avg"]


def test_four_points_predict_a_fifth(reprise, fitted, tmp_path):
    loads = [(500, 8), (2000, 2), (2000, 8), (2000, 32)]
    rows = ["{},100,{},{},{}\n".format(*load, *fixed(reprise, *load, *TRUTH)) for load in loads]
    (tmp_path / "points.csv").write_text(HEADER + "".join(rows))
    _, notes = fitted("--calibrate", "points.csv")
    assert "Fitted to 4 published points" in notes and "kv_capacity is not fitted" in notes
    _, predicted = fixed(reprise, 500, 24, "--engine-profile", "fit.yaml")
    assert predicted == pytest.approx(fixed(reprise, 500, 24, *TRUTH)[1], rel=0.07)


def test_a_queue_at_the_largest_load_gives_the_capacity(fitted, tmp_path):
    rows = "1000,100,4,50,10\n1000,100,16,70,14\n1000,100,64,1800,18\n"
    (tmp_path / "points.csv").write_text(HEADER + rows)
    assert fitted("--calibrate", "points.csv")[0]["kv_capacity"] == pytest.approx(33600, rel=0.1)


@pytest.mark.parametrize(
    "rows",
    [
        "1000,100,4,,10\n1000,100,16,400,14\n",
        "1000,1000,4,50,10\n32000,100,2,900,11\n32000,100,8,1400,60\n",
    ],
    ids=["an unknown TTFT", "a long prefill"],
)
def test_only_a_queue_is_taken_for_one(fitted, tmp_path, rows):
    (tmp_path / "points.csv").write_text(HEADER + rows)
    assert "kv_capacity is not fitted" in fitted("--calibrate", "points.csv")[1]


def test_the_result_files_of_other_tools_are_points(fitted, tmp_path):
    points = [(1000, 4, 125, 7.8125), (4000, 4, 250, 8.5), (4000, 16, 500, 15.625)]
    (tmp_path / "points.csv").write_text(
        HEADER + "".join("{},64,{},{},{}\n".format(*point) for point in points)
    )
    rows = []
    (tmp_path / "bench").mkdir()
    for i, (isl, lanes, ttft, tpot) in enumerate(points):
        bench = {"completed": 20, "total_input_tokens": 20 * isl, "total_output_tokens": 1280}
        bench |= {"max_concurrency": lanes, "mean_ttft_ms": ttft, "mean_tpot_ms": tpot}
        (tmp_path / f"bench/{i}.json").write_text(json.dumps(bench | {"request_rate": "inf"}))
        figures = {"tput_per_gpu": 1, "mean_ttft": ttft / 1000, "mean_tpot": tpot / 1000}
        rows.append({"hw": "h200", "isl": isl, "osl": 64, "conc": lanes, "metrics": figures})
    (tmp_path / "bench/9.json").write_text(json.dumps(bench | {"num_prompts": 40}))
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    with tarfile.open(tmp_path / "bench.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "bench", "bench")
    expected, _ = fitted("--calibrate", "points.csv")
    for name in ("rows.json", "bench.tar.gz", "bench"):
        profile, notes = fitted("--calibrate", name)
        assert profile == expected
    assert "9.json is left out: more than 10% of its requests failed" in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1024,1024,4,100,\n", "points.csv:2: tpot_ms is missing"),
        (HEADER + "1024,1024,0,100,9\n", "points.csv:2: concurrency"),
        (HEADER, "holds no run and no result"),
        ("model," + HEADER + "a,9,9,1,9,9\nb,9,9,2,9,9\n", "points.csv:3: model is b here and a"),
    ],
)
def test_bad_points_are_refused_by_line(reprise, tmp_path, text, message):
    (tmp_path / "points.csv").write_text(text)
    assert message in reprise("simulate", "--calibrate", "points.csv", status=2).stderr


def test_an_estimate_follows_the_model_and_the_chips_and_says_what_it_is(fitted, run):
    two, notes = fitted(*MODEL, "--hardware", "h200", "--chips", 2)
    assert "an estimate" in notes and (two["sliding_window"], two["window_share"]) == (1024, 0.5)
    # 58.3 billion weights of 2 bytes leave this much of 90% of two chips.
    assert two["kv_capacity"] == pytest.approx((0.9 * 2 * 141 * 2**30 - 118.8e9) / 32768, rel=0.01)
    assert "an estimate" in str(run("a", 2, "--engine-profile", "fit.yaml")["warnings"])
    assert fitted(*MODEL, "--hardware", "H200_SXM", "--chips", 6, "--workers", 3)[0] == two | {
        "workers": 3
    }
    fp8, _ = fitted(*MODEL, "--hardware", "h200", "--chips", 2, "--precision", "fp8")
    assert fp8["batch_ms"] == pytest.approx(two["batch_ms"] / 2, rel=0.01)
    assert "estimate_error" not in fitted("--calibrate", "a", "--engine-profile", "fit.yaml")[0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([*MODEL, "--hardware", "h100", "--chips", 1], "Give more --chips"),
        ([*MODEL, "--hardware", "h200"], "needs the number of chips"),
        ([*MODEL, "--hardware", "h200", "--chips", 4, "--workers", 3], "cannot share"),
        ([*MODEL, "--hardware", "abacus", "--chips", 1], "Name one of"),
        ([*MODEL, "--bytes-per-token", 100], "windows or states"),
        (
            [*MODEL, *"--hardware h200 --chips 3 --workers 2 --prefill-workers 1".split()]
            + ["--data-parallel-size", 2],
            "Make --prefill-workers a multiple",
        ),
        ([*MODEL, "--engine-profile", "p.yaml", "--precision", "fp8"], "only to an estimate"),
        (["--hardware", "h200", "--chips", 8], "Add --model-config"),
        (["--model-config", "absent.json"], "no such file"),
    ],
)
def test_an_estimate_that_cannot_be_made_is_refused(reprise, flags, message):
    assert message in reprise("simulate", *flags, status=2).stderr


def test_a_model_replaces_that_of_a_profile_in_the_same_memory(fitted, tmp_path):
    (tmp_path / "old.yaml").write_text("bytes_per_token: 65536\nkv_capacity: 1M\nstate_size: 900")
    profile, notes = fitted("--engine-profile", "old.yaml", *MODEL, "--kv-dtype", "fp8")
    assert (profile["bytes_per_token"], profile["kv_capacity"]) == (16384, 4e6)
    assert "state_size" not in profile and "Warning" not in notes
    assert "8,192 bytes of KV" in notes and "all layers: 16,384 bytes" in notes


@pytest.mark.parametrize(
    ("flags", "cure", "warning"),
    [
        (["--transfer-ms", 5], ["--prefill-workers", 1], "--transfer-ms does nothing without"),
        (["--cpu-write-us-per-token", 5], ["--cpu-capacity", "1M"], "without --cpu-capacity"),
        (["--routing", "kv"], ["--workers", 2], "without --workers"),
        ([*MODEL, "--kv-dtype", "fp8"], ["--kv-capacity", "9GB"], "a capacity in tokens"),
        ([*MODEL, "--kv-slots", 4], ["--kv-slots", 0], "know no windows"),
    ],
)
def test_a_flag_without_effect_is_named(fitted, flags, cure, warning):
    assert warning in fitted(*flags)[1]
    assert "Warning" not in fitted(*flags, *cure)[1]


def test_points_without_a_ttft_say_so(fitted, tmp_path):
    (tmp_path / "points.csv").write_text(HEADER + "64,16,1,20,9\n64,16,4,30,10\n")
    assert "no point has a TTFT" not in fitted("--calibrate", "points.csv")[1]
    (tmp_path / "points.csv").write_text(HEADER.replace("ttft_ms", "ttft") + "64,16,1,20,9\n")
    assert "no point has a TTFT" in fitted("--calibrate", "points.csv")[1]


@pytest.mark.parametrize(
    ("stated", "hidden"),
    [
        ("--kv-capacity 40k --cpu-capacity 1M", {"cpu_us_per_token": 20}),
        ("--kv-capacity 40k --disk-capacity 1M", {"disk_us_per_token": 30}),
        ("--cpu-capacity 20M --kv-capacity 1M --cpu-write-us-per-token 40", {}),
        ("--kv-slots 8 --cpu-capacity 1M", {"cpu_us_per_token": 9, "cpu_write_us_per_token": 9}),
        ("--workers 4 --data-parallel-size 4 --routing sticky", {}),
        ("--long-prefill-token-threshold 128", {}),
        ("--prefill-workers 1 --transfer-ms 200", {}),
    ],
)
def test_other_waits_are_not_taken_for_prefill(fitted, run, stated, hidden):
    costs = [text for key, cost in hidden.items() for text in ("--" + key.replace("_", "-"), cost)]
    for lanes in (4, 12):
        run(f"c{lanes}", lanes, *TRUTH, *stated.split(), *costs)
    profile, _ = fitted("--calibrate", "c4", "c12", *stated.split())
    assert {key: profile[key] for key in hidden} == pytest.approx(hidden, rel=0.15)
    assert profile["prefill_us_per_token"] == pytest.approx(60, rel=0.1)
    assert profile["request_ms"] + profile.get("prefill_ms", 0) < 25


def test_a_host_tier_hides_the_capacity(fitted, run):
    run("c4", 4, "--kv-capacity", "40k", "--cpu-capacity", "1M")
    assert "kv_capacity is not fitted" in fitted("--calibrate", "c4", "--cpu-capacity", "1M")[1]


def test_results_say_that_their_profile_failed_its_check(fitted, run):
    run("c4", 4, *TRUTH)
    for flags, failed in (([], False), (["--step-ms", 30], True)):
        assert ("does not reproduce" in fitted("--calibrate", "c4", *flags)[1]) == failed
        warnings = str(run("new", 4, "--engine-profile", "fit.yaml")["warnings"])
        assert ("profile missed a figure" in warnings) == failed


def test_a_study_pays_for_the_chips_that_it_estimates_for(fitted, reprise, tmp_path):
    study = tmp_path / "study.yaml"
    load = ["--isl", 64, "--osl", 8, "-c", 2, "--benchmark-duration", 2, "--hardware", "h200"]
    study.write_text("configurations: [{name: a, simulate: {workers: 2}}]")
    reprise("sweep", study, *MODEL, *load, "--chips", 2, "-o", "out")
    saved = json.loads(next((tmp_path / "out").rglob("run.json")).read_text())
    four, _ = fitted(*MODEL, "--hardware", "h200", "--chips", 4, "--workers", 2)
    assert (saved["chips"], saved["settings"]["engine"]["step_ms"]) == (4, four["step_ms"])

    study.write_text(
        "configurations: [{name: a, chips: 2, simulate: true}, {name: b, chips: 4, simulate: true}]"
    )
    dry = ["sweep", study, *load, "--chips", 2, "--dry-run"]
    assert "same simulated speed" in reprise(*dry).stderr
    assert "same simulated speed" not in reprise(*dry, *MODEL).stderr


def test_a_study_estimates_each_combination_as_its_flags_would(fitted, reprise, tmp_path):
    (tmp_path / "study.yaml").write_text(
        "configurations: [{name: a, hardware: h100, chips_per_worker: 1,"
        " simulate: {workers: 4, data_parallel_size: 4}}]"
    )
    load = ["--isl", 64, "--osl", 8, "-c", 2, "--benchmark-duration", 2]
    reprise("sweep", "study.yaml", *MODEL, *load, "-o", "out")
    saved = json.loads(next((tmp_path / "out").rglob("run.json")).read_text())["settings"]["engine"]
    flags = "--hardware h100 --chips 4 --workers 4 --data-parallel-size 4"
    assert saved == fitted(*MODEL, *flags.split())[0]


def test_a_mixed_checkpoint_has_the_precision_of_its_smallest_layers(fitted, tmp_path):
    layers = {"attention": {"quant_algo": "MXFP8"}, "experts": {"quant_algo": "NVFP4"}}
    mixed = {"quantization_config": {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}}
    (tmp_path / "mixed.json").write_text(json.dumps(json.loads(MODEL[1].read_text()) | mixed))
    chip = ["--hardware", "b200", "--chips", 1]
    expected = fitted(*MODEL, *chip, "--precision", "fp4")
    assert fitted("--model-config", "mixed.json", *chip) == expected


def test_a_hub_name_is_found_in_the_hubs_cache(fitted, reprise, tmp_path, monkeypatch):
    folder = tmp_path / "hub/models--owner--model/snapshots/main"
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(MODEL[1].read_text())
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert fitted("--model-config", "owner/model") == fitted(*MODEL)
    refusal = reprise("simulate", "--model-config", "owner/other", status=2).stderr
    assert "path of a config.json" in refusal and "tokenizer" not in refusal


def test_a_model_turns_bytes_into_tokens(fitted, run, reprise, serve):
    assert fitted(*MODEL, "--kv-capacity", "32768MB")[0]["kv_capacity"] == 10**6
    study = json.loads(reprise("cache", "t.rpz", *MODEL, "--capacity", "16384MB", "--json").stdout)
    assert study["points"][0]["capacity_tokens"] == 10**6
    assert serve(*MODEL, "--hardware", "b200", "--chips", 1).startswith("http")

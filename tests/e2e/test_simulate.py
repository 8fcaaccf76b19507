import json

import pytest
from servers import summary
from sessions import successes, usage_hit_rate, write_sessions


@pytest.fixture
def simulate(reprise, tmp_path):
    """Simulates ten minutes at eight lanes into the folder `name`, and returns its records."""
    write_sessions(tmp_path / "t.jsonl")

    def run(name, *flags, status=0):
        reprise(
            *["simulate", "-i", "t.jsonl", "-c", 8, "--benchmark-duration", "10m", "-o", name],
            *["--warmup-requests-per-lane", 1, *flags],
            status=status,
        )
        return successes(tmp_path / name)

    return run


def mean(rows, metric):
    return sum(row["metrics"][metric]["value"] for row in rows) / len(rows)


def test_the_same_seed_gives_the_same_figures(simulate):
    def figures(name, seed):
        flags = ["--random-seed", seed, "--draft-length", 2, "--acceptance-length", 2.5]
        return [row["metrics"]["request_latency"] for row in simulate(name, *flags)]

    assert figures("a", 1) == figures("b", 1) != figures("c", 2)


def test_a_simulated_result_says_so_and_is_no_submission(simulate, reprise):
    flags = [
        "-i",
        "t.jsonl",
        "--scenario",
        "agentx",
        "--unsafe-override",
        "--benchmark-duration",
        60,
    ]
    assert "simulated" in reprise("simulate", *flags).stdout.lower()
    metadata = json.loads(reprise("simulate", *flags, "--json").stdout)["metadata"]
    assert metadata["submission_valid"] is False
    assert "simulated" in metadata["submission_invalid_reasons"]


def test_a_cpu_tier_wins_back_what_a_small_cache_loses(simulate):
    roomy = simulate("roomy")
    small = simulate("small", "--kv-capacity", "20k")
    tiered = simulate("tiered", "--kv-capacity", "20k", "--cpu-capacity", "1M")
    assert usage_hit_rate(small) < usage_hit_rate(roomy) - 0.2
    assert usage_hit_rate(tiered) == pytest.approx(usage_hit_rate(roomy), abs=0.01)
    assert mean(tiered, "time_to_first_token") < mean(small, "time_to_first_token")


def test_the_engines_counters_are_in_the_result(simulate, tmp_path):
    flags = ["--kv-capacity", "20k", "--cpu-capacity", "1M"]
    rows = simulate("run", *flags, "--draft-length", 2, "--acceptance-length", 2.5)
    server = summary(tmp_path / "run")["reprise"]["server"]
    assert server["cache_hit"] == pytest.approx(usage_hit_rate(rows), abs=1e-6)
    assert server["cache_hit_by_tier"]["cpu"] > 0.2
    assert server["acceptance_length"] == pytest.approx(2.5, abs=0.05)


def test_too_short_a_context_is_refused_or_under_a_scenario_overflows(simulate, reprise, tmp_path):
    refusal = reprise("simulate", "-i", "t.jsonl", "--kv-capacity", 1000, status=2).stderr
    assert "Raise --kv-capacity" in refusal
    simulate("run", "--max-model-len", 100, "--scenario", "agentx", "--unsafe-override", status=1)
    assert "maximum context length" in (tmp_path / "run/run.json").read_text()


def test_calibration_on_two_runs_predicts_a_third(simulate, reprise):
    truth = ["--step-ms", 20, "--prefill-us-per-token", 200, "--decode-us-per-token", 3000]
    truth += ["--kv-capacity", "40k"]
    for lanes in (2, 12):
        flags = ["-i", "t.jsonl", "-c", lanes, "--benchmark-duration", "10m", "-o", f"c{lanes}"]
        reprise("simulate", *flags, *truth)
    printed = reprise("simulate", "--calibrate", "c2", "c12", "--save-profile", "fit.yaml").stdout
    assert "kv_capacity is estimated" in printed
    real, predicted = simulate("real", *truth), simulate("fit", "--engine-profile", "fit.yaml")
    for metric in ("time_to_first_token", "request_latency"):
        assert mean(predicted, metric) == pytest.approx(mean(real, metric), rel=0.15)


@pytest.mark.parametrize(("capacity", "evicts"), [("1M", False), ("30k", True)])
def test_sockets_and_virtual_time_agree_on_cache_hits(reprise, serve, tmp_path, capacity, evicts):
    # One request at a time in a fixed order, so that the speed of this machine decides nothing.
    write_sessions(tmp_path / "t.jsonl")
    load = [
        "-i",
        "t.jsonl",
        "--fixed-schedule",
        "--speedup",
        1e6,
        "-c",
        1,
        "--synthesis-max-osl",
        4,
    ]
    engine = ["--kv-capacity", capacity, "--step-ms", 0.1, "--prefill-us-per-token", 0.1]
    reprise("profile", "--url", serve(*engine), *load, "-o", "live")
    reprise("simulate", *engine, *load, "-o", "virtual")
    live, virtual = (usage_hit_rate(successes(tmp_path / name)) for name in ("live", "virtual"))
    assert virtual == pytest.approx(live, abs=0.01)
    assert 0.05 < live < 0.7 if evicts else live > 0.8

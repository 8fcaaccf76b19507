"""compile, export, inspect and generate, as a user runs them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TRACES = Path(__file__).resolve().parents[1] / "fixtures/traces/version-1.jsonl"
CHECK_PLAN = Path(__file__).resolve().parents[2] / "tools/referee/check_plan.py"


def describe(reprise, *inputs):
    return json.loads(reprise("inspect", *inputs, "--json").stdout)


def plans(reprise, path):
    return reprise("inspect", path, "--plan", "--model", "A", "--model", "B").stdout


def test_inspect_counts_sessions_tokens_and_ideal_hits(reprise):
    found = describe(reprise, TRACES)
    assert (found["sessions"], found["requests"], found["subagents"]) == (2, 8, 2)
    assert (found["input_tokens"], found["output_tokens"]) == (1774, 225)
    assert found["ideal_hit_rate"] == pytest.approx((3 + 2 + 1 + 2 + 2) / 27)
    assert found["percentiles"]["fan_out"]["max"] == 2
    assert found["sessions_that_fit"]["32k"] == 2
    assert "37.04%" in reprise("inspect", TRACES).stdout


def test_a_corpus_and_its_exports_have_the_plan_of_the_original(reprise):
    reprise("compile", TRACES, "-o", "a.rpz")
    reprise("export", "a.rpz", "-o", "a.jsonl")
    reprise("export", "a.rpz", "-o", "folder")
    expected = plans(reprise, TRACES)
    assert [json.loads(line)["peak_context"] for line in expected.splitlines()] == [530, 261]
    for form in ("a.rpz", "a.jsonl", "folder"):
        assert plans(reprise, form) == expected


def test_export_to_standard_output_prints_only_traces(reprise):
    lines = reprise("export", TRACES, "-o", "-").stdout.splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["edit", "team"]


def test_compiling_a_folder_into_itself_twice_gives_the_same_bytes(reprise, tmp_path):
    shutil.copy(TRACES, tmp_path)
    (tmp_path / "notes.txt").write_text("not a trace")
    summary = json.loads(reprise("compile", ".", "-o", "all.rpz", "--json").stdout)
    assert summary["skipped"] == {"files in no known format": 1}
    first = (tmp_path / "all.rpz").read_bytes()
    reprise("compile", ".", "-o", "all.rpz")
    assert (tmp_path / "all.rpz").read_bytes() == first


def test_merging_keeps_sessions_whose_ids_collide(reprise):
    reprise("compile", TRACES, "-o", "a.rpz")
    assert "repeated trace ids" in reprise("compile", "a.rpz", TRACES, "-o", "a.rpz").stdout
    names = [json.loads(p)["conversations"][0]["id"] for p in plans(reprise, "a.rpz").splitlines()]
    assert names == ["edit", "team", "edit~2", "team~2"]


def test_a_failed_compile_loses_nothing(reprise, tmp_path):
    text = TRACES.read_text()
    (tmp_path / "bad.jsonl").write_text(text.replace('"in":140', '"in":"many"'))
    (tmp_path / "old.jsonl").write_text(text)
    failed = reprise("export", "bad.jsonl", "-o", "old.jsonl", status=2)
    assert "bad.jsonl:2: requests[1].requests[0].in must be a whole number" in failed.stderr
    assert "both an input" in reprise("compile", "old.jsonl", "-o", "old.jsonl", status=2).stderr
    assert "not an empty folder" in reprise("export", TRACES, "-o", ".", status=2).stderr
    assert (tmp_path / "old.jsonl").read_text() == text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.jsonl", "old.jsonl"]


def test_scaling_shrinks_lengths_and_keeps_the_hit_rate(reprise):
    reprise("generate", "-n", 30, "-o", "big.rpz")
    reprise("compile", "big.rpz", "--scale", 0.1, "-o", "small.rpz")
    big, small = describe(reprise, "big.rpz"), describe(reprise, "small.rpz")
    assert small["requests"] == big["requests"]
    assert small["input_tokens"] == pytest.approx(big["input_tokens"] / 10, rel=1e-3)
    assert small["ideal_hit_rate"] == pytest.approx(big["ideal_hit_rate"], abs=0.002)


def test_filters_and_the_sample_account_for_every_session(reprise):
    reprise("generate", "-n", 30, "-o", "all.rpz")
    shaping = ["--max-context", "128Ki", "--min-turns", 10, "--sample", 5]
    summary = json.loads(reprise("compile", "all.rpz", *shaping, "-o", "f.rpz", "--json").stdout)
    assert sum(summary["left_out"].values()) == 25
    kept = describe(reprise, "f.rpz")
    assert kept["sessions"] == kept["sessions_that_fit"]["128k"] == 5
    assert kept["percentiles"]["requests_per_session"]["min"] >= 10


def test_generated_sessions_resemble_real_ones(reprise):
    reprise("generate", "-n", 400, "-o", "made.rpz")
    made = describe(reprise, "made.rpz")
    # The medians and hit rate of the 710 public kv-cache-tester traces.
    for name, real in {"input": 103_659, "output": 216, "requests_per_session": 46}.items():
        assert made["percentiles"][name]["p50"] == pytest.approx(real, rel=0.2)
    assert made["ideal_hit_rate"] == pytest.approx(0.9634, abs=0.01)


def test_plans_equal_those_of_agentx_harness(reprise, shared, tmp_path):
    data = shared / "data/traces"
    traces = [*data.glob("samples/*.json"), *data.glob("examples/*.json")]
    assert len(traces) >= 23
    for trace in traces:
        (tmp_path / "plan.json").write_text(plans(reprise, trace))
        expected = data / f"expected/{trace.stem}.plan.json"
        check = [sys.executable, CHECK_PLAN, expected, tmp_path / "plan.json"]
        assert subprocess.run(check, check=False).returncode == 0, trace


def test_393_real_traces_keep_their_plans_through_a_small_corpus(reprise, shared, tmp_path):
    original = shared / "data/traces/corpus-393.jsonl.zst"
    reprise("compile", original, "-o", "all.rpz")
    assert (tmp_path / "all.rpz").stat().st_size <= 1_000_000
    reprise("export", "all.rpz", "-o", "all.jsonl")
    before, after = (plans(reprise, path).splitlines() for path in (original, "all.jsonl"))
    (tmp_path / "all.jsonl").unlink()
    assert len(before) == 393
    assert [i for i, pair in enumerate(zip(before, after, strict=True)) if len(set(pair)) > 1] == []

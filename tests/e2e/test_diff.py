"""Verdicts: diff, runs against a baseline, studies, and compare's gate."""

import json
import re
import shutil
from pathlib import Path

import pytest
from servers import summary

LOAD = ["--isl", 512, "--osl", 32, "--spread", "50%", "-c", 8, "--benchmark-duration", 20]
EXAMPLES = Path(__file__).parents[2] / "examples"
GATE = ["--fail-if-worse", "2%"]


def verdict(done):
    return json.loads(done.stdout)["verdict"]


@pytest.fixture
def before(reprise):
    reprise("simulate", *LOAD, "--step-jitter", 0.1, "-o", "before")
    return "before"


def test_one_verdict_in_every_form(reprise, before, tmp_path):
    reprise("simulate", *LOAD, "--step-jitter", 0.1, "--step-ms", 6.6, "-o", "after")
    assert verdict(reprise("diff", before, "after", "--json")) == "worse"
    assert verdict(reprise("diff", "after", before, "--json", *GATE)) == "better"
    screen = reprise("diff", before, "after", *GATE, "-o", "out", status=1).stdout
    assert "Verdict: worse" in screen and "step_ms from 6 to 6.6" in screen
    assert "| ITL, ms |" in reprise("diff", before, "after", "--markdown").stdout
    assert json.loads((tmp_path / "out/diff.json").read_text())["verdict"] == "worse"
    reprise("diff", before, "after", "--fail-if-worse", "30%")
    assert "two sides" in reprise("diff", before, status=2).stderr


def test_packed_results_are_read_like_their_folders(reprise, before, tmp_path):
    shutil.make_archive(tmp_path / "packed", "gztar", tmp_path, before)
    assert verdict(reprise("diff", before, "packed.tar.gz", "--json")) == "same"
    for command in (["report"], ["cache"], ["simulate", "--calibrate"]):
        assert reprise(*command, "packed.tar.gz").stdout == reprise(*command, before).stdout
    assert "tokens/s per chip" in reprise("compare", "packed.tar.gz").stdout


@pytest.mark.sanitized
def test_a_run_against_a_baseline_stops_once_it_is_surely_worse(reprise, before, tmp_path):
    done = reprise("simulate", "--baseline", before, "--step-ms", 7, *GATE, "-o", "new", status=1)
    assert "Verdict: worse" in done.stdout
    result = summary(tmp_path / "new")
    assert "stopped_early" in result["metadata"]["submission_invalid_reasons"]
    assert result["reprise"]["run"]["decided_after_ns"] == 4e9
    assert verdict(reprise("diff", before, "new", "--json")) == "worse"
    reprise("simulate", "--baseline", before, "--step-ms", 3, "-o", "fast")
    assert verdict(reprise("compare", before, "fast", *GATE, "--json")) == "better"
    reprise(
        "simulate", "--baseline", before, "--jitter-seed", 1, "--no-stop-early", *GATE, "-o", "b"
    )
    assert summary(tmp_path / "b")["reprise"]["valid"]


def test_a_few_requests_stop_no_run(reprise):
    load = ["--isl", 512, "--osl", 32, "--request-rate", 2, "--benchmark-duration", 20]
    reprise("simulate", *load, "--seed", 1, "-o", "old")
    done = reprise("simulate", "--baseline", "old", "--step-ms", 20, "-o", "new", "--json")
    result = json.loads(done.stdout)
    assert (result["verdict"], result["stopped_early"]) == ("worse", False)


def test_a_live_run_takes_its_load_from_the_baseline(reprise, serve, small_corpus, tmp_path):
    load = ["-i", small_corpus, "-c", 6, "--ignore-trace-delays", "--warmup-requests-per-lane", 1]
    reprise("profile", "--url", serve(), *load, "--benchmark-duration", 4, "--seed", 7, "-o", "old")
    slow = ["profile", "--baseline", "old", "--url", serve("--step-ms", 18), *GATE]
    done = json.loads(reprise(*slow, "--json", "-o", "new", status=1).stdout)
    assert done["verdict"] == "worse" and list(done["settings"]) == ["url"]
    reprise("generate", "-n", 2, "-o", "other.jsonl")
    assert "another corpus" in reprise(*slow, "-i", "other.jsonl", status=2).stderr


def test_a_study_gives_each_configuration_a_verdict(reprise, tmp_path):
    (tmp_path / "study.yaml").write_text(
        "configurations:\n- {name: old, simulate: true}\n- {name: twin, simulate: true}\n"
        "- {name: slow, simulate: {step_ms: 7}}\n"
    )
    command = ["sweep", "study.yaml", *LOAD, *GATE, "--stop-early", "-o", "out"]
    series = json.loads(reprise(*command, "--json", status=1).stdout)["series"]
    assert [one.get("verdict") for one in series] == [None, "same", "worse"]
    assert series[2]["runs"][0]["stopped_early"]
    assert reprise(*command, status=1).stderr.count("kept from before") == 3
    assert "slow against old. Verdict: worse" in reprise("report", "out").stdout


def test_a_search_ends_a_run_that_surely_misses(reprise):
    search = ["sweep", "--simulate", "--isl", 256, "--osl", 32, "--benchmark-duration", 10]
    search += ["--slo", "p90_interactivity>=120", "--max-concurrency", 64, "--json"]
    whole = json.loads(reprise(*search, "-o", "whole").stdout)["series"][0]
    early = json.loads(reprise(*search, "--stop-early", "-o", "early").stdout)["series"][0]
    assert early["capacity"]["max_concurrency"] == whole["capacity"]["max_concurrency"]
    stopped = [run for run in early["runs"] if run["stopped_early"]]
    assert stopped and not any(run["met"] for run in stopped)


def test_the_gate_of_compare_pairs_runs_and_saves_its_verdict(reprise, before, tmp_path):
    reprise("simulate", *LOAD, "--step-jitter", 0.1, "--jitter-seed", 1, "-o", "twin")
    assert "Verdict: same" in reprise("compare", before, "twin", "--fail-if-worse", "10%").stdout
    reprise("simulate", *LOAD, "--request-ms", 10, "-o", "late")
    done = reprise("compare", before, "late", "--fail-if-worse", "10%", "-o", "out", status=1)
    assert re.search(r"TTFT is \d+% worse", done.stderr)
    assert json.loads((tmp_path / "out/comparison.json").read_text())["verdict"] == "worse"
    assert "Verdict: worse" in reprise("report", "out").stdout


def test_the_gate_of_compare_leaves_out_runs_that_were_set_aside(reprise):
    repeats = ["--num-profile-runs", 2, "--vary-seed-per-trial"]
    for step_ms in (3, 6):
        reprise("simulate", *LOAD, *repeats, "--step-ms", step_ms, "-o", "twice")
    reprise("simulate", *LOAD, *repeats, "-o", "once")
    assert verdict(reprise("compare", "twice", "once", *GATE, "--json")) == "same"


def test_a_baselines_costs_are_not_laid_over_other_hardware(reprise):
    model = ["--model-config", EXAMPLES / "model.json", "--chips", 2, "--hardware"]
    reprise("simulate", *LOAD, *model, "b200", "-o", "b200")
    done = reprise(
        "simulate", "--baseline", "b200", *model, "h100", "--slo", "p90_ttft<=1m", "--json"
    )
    assert verdict(done) == "worse"
    assert "Target: " in done.stderr


def test_other_hardware_keeps_the_baselines_deployment(reprise):
    model = ["--model-config", EXAMPLES / "model.json", "--chips", 4, "--hardware"]
    cluster = ["--workers", 2, "--routing", "sticky", "--max-num-seqs", 6]
    reprise("simulate", *LOAD, *model, "b200", *cluster, "-o", "b200")
    done = json.loads(reprise("simulate", "--baseline", "b200", *model, "h100", "--json").stdout)
    assert {"step_ms", "kv_capacity"} <= set(done["settings"])
    assert not {"workers", "routing", "max_num_seqs"} & set(done["settings"])


def test_a_typed_model_replaces_the_baselines_in_the_same_memory(reprise):
    model = ["--model-config", EXAMPLES / "model.json"]
    reprise("simulate", *LOAD, *model, "--kv-capacity", "1M", "-o", "old")
    done = reprise("simulate", "--baseline", "old", *model, "--kv-dtype", "fp8")
    text = " ".join(done.stdout.split())
    assert "bytes_per_token from 32768 to 16384" in text and "from 1000000 to 2000000" in text


def test_added_workers_add_their_chips(reprise, tmp_path):
    def again(*flags):
        done = reprise("simulate", "--baseline", "old", *flags, "-o", "new")
        return json.loads((tmp_path / "new/run.json").read_text())["chips"], done.stderr

    reprise("simulate", *LOAD, "--workers", 2, "--chips", 4, "-o", "old")
    assert again()[0] == 4
    assert again("--workers", 3, "--prefill-workers", 2)[0] == 10
    assert again("--workers", 3, "--chips", 3)[0] == 3
    estimate = ["--model-config", EXAMPLES / "model.json", "--hardware", "h200"]
    assert again("--workers", 4, *estimate)[0] == 8
    (tmp_path / "one.yaml").write_text("workers: 1")
    assert again("--engine-profile", "one.yaml")[0] == 2

    reprise("simulate", *LOAD, "--workers", 2, "--chips", 1, "-o", "old")
    chips, notes = again("--workers", 3)
    assert not chips and "Give --chips" in notes


@pytest.mark.parametrize(
    ("saved", "worse"),
    [
        ({"abort_cause": "server", "ending_reason": "rank and file"}, True),
        ({"abort_cause": "disk", "ending_reason": "no room"}, False),
        ({"abort_cause": "request_limit", "ending_reason": "too many"}, False),
        ({"ending_reason": "rank 1 failed: it is gone"}, False),  # As the first release saved it.
        ({"ending_reason": "the server is gone"}, True),
    ],
)
def test_an_abort_is_worse_only_if_the_server_caused_it(reprise, before, tmp_path, saved, worse):
    file = shutil.copytree(tmp_path / before, tmp_path / "after") / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"ending": "aborted"} | saved))
    reprise("diff", before, "after", *GATE, status=1 if worse else 2)


def test_a_baseline_gives_its_body_fields_but_no_key(reprise, serve, tmp_path):
    target = ["--url", serve(), "--no-preflight"]
    load = ["--isl", 64, "--osl", 4, "-c", 4, "--benchmark-duration", 1]
    fields = ["--extra-inputs", "temperature:0.5", "api_key:dummy"]
    reprise("profile", *target, *load, *fields, "-o", "old")
    reprise("profile", "--baseline", "old", *target, "-o", "new")
    settings = json.loads((tmp_path / "new/run.json").read_text())["settings"]
    assert settings["extra_inputs"] == {"temperature": 0.5}


def test_calibration_finds_the_jitter(reprise, before):
    fitted = re.search(r"step_jitter: (\S+)", reprise("simulate", "--calibrate", before).stdout)
    assert 0.09 <= float(fitted[1]) <= 0.14


def test_a_run_that_is_not_valid_runs_again_on_resume(reprise, tmp_path):
    command = ["sweep", "--simulate", *LOAD, "-o", "out"]
    reprise(*command)
    records = tmp_path / "out/c8/profile_export.jsonl"
    records.write_text("".join(records.read_text().splitlines(keepends=True)[:-1]))
    assert "again. The file of records is cut short" in reprise(*command).stderr
    assert "kept from before" in reprise(*command).stderr

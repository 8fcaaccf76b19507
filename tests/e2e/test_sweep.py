import json
import os
import signal
import subprocess
import time

import pytest
from conftest import TOP
from servers import BRIEF, obey, running, summary

SIMULATED = ["--simulate", "--isl", 64, "--osl", 16, "--benchmark-duration", 2]
SMALL = {"isl": 128, "osl": 16, "request-count": 8, "concurrency": [1, 2]}


def sweep(reprise, *args, **options):
    return json.loads(reprise("sweep", *args, "--json", **options).stdout)


def write_study(folder, *configurations, options=SMALL):
    path = folder / "study.yaml"
    path.write_text(json.dumps({"sweep": options, "configurations": configurations}, default=str))
    return path


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    return os.path.exists(f"/proc/{pid}")


@pytest.mark.parametrize("speed", [140, 100, 60, 25])
def test_the_search_finds_the_boundary_of_a_scan_in_eight_runs(reprise, speed):
    engine = ["--max-num-seqs", 1024, "--slo", f"p90_interactivity>={speed}"]
    (found,) = sweep(reprise, *SIMULATED, *engine, "-o", "search")["series"]
    best = found["capacity"]["max_concurrency"]
    assert len(found["runs"]) <= 8
    assert found["capacity"]["broke_first"] == "p90_interactivity"
    assert found["capacity"]["goodput"]["share"] >= 0.9

    lanes = sorted({1, best // 2, *range(best - 2, best + 4), 1024})
    (scan,) = sweep(reprise, *SIMULATED, *engine, "-c", ",".join(map(str, lanes)), "-o", "scan")[
        "series"
    ]
    assert [run["met"] for run in scan["runs"]] == [n <= best for n in lanes]


def test_a_stopped_sweep_resumes_without_repeating_a_run(program, reprise, mock, tmp_path):
    command = ["sweep", "--url", mock.url, "--isl", 64, "--osl", 8, "--request-count", 6]
    command += ["-c", "1,2", "--no-preflight", "-o", "out"]

    def interrupt_the_second_run(request):
        if len(mock.requests) == 8:
            process.send_signal(signal.SIGINT)
            time.sleep(0.5)
        return obey(request)

    mock.answer = interrupt_the_second_run
    with running([program, *command], cwd=tmp_path) as process:
        assert process.wait(60) == 1
    first = summary(tmp_path / "out/c1")["benchmark_id"]

    mock.answer, mock.requests = obey, []
    assert "c1 (kept from before)" in reprise(*command).stderr
    assert len(mock.requests) == 6
    assert summary(tmp_path / "out/c1")["benchmark_id"] == first
    assert summary(tmp_path / "out/c2")["benchmark_id"] != first
    assert "another workload" in reprise(*command, "--random-seed", 1, status=2).stderr


def test_a_cache_reset_empties_the_cache_or_says_why_not(reprise, serve, mock, small_corpus):
    load = ["--isl", 1024, "--osl", 4, "--request-count", 1, "--cache-bust", "none", "-c", "1,2"]
    url = serve()

    def hits(*flags):
        (series,) = sweep(reprise, *load, "--url", url, *flags)["series"]
        return series["runs"][1]["headline"]["cache_hit"]["value"]

    assert hits() > 0.9
    assert hits("--reset-cache") == 0
    refused = reprise(
        "sweep", "-i", small_corpus, *BRIEF, "-c", 1, "--url", mock.url, "--reset-cache", status=1
    )
    assert "VLLM_SERVER_DEV_MODE=1" in refused.stderr
    assert not mock.requests


def test_a_grid_runs_every_pair_of_lengths(reprise):
    grid = ["--simulate", "--isl", "64,128", "--osl", "8,16", "-c", "1,4", "--request-count", 8]
    series = sweep(reprise, *grid, "-o", "grid")["series"]
    assert [(s["isl"], s["osl"]) for s in series] == [(64, 8), (64, 16), (128, 8), (128, 16)]
    for one in series:
        rates = one["runs"][1]["headline"]
        ratio = rates["input_tokens_per_s"]["value"] / rates["output_tokens_per_s"]["value"]
        assert ratio == pytest.approx(one["isl"] / one["osl"], rel=0.3)


def test_the_example_study_shows_the_best_draft_length_change(reprise):
    study = sweep(reprise, TOP / "examples/speculation-study.yaml", "-o", "study")
    at = study["comparison"]["at"]
    best = [level["best_draft_lengths"][0]["draft_length"] for level in at]
    assert best == sorted(best)
    assert best[0] == 0
    assert best[-1] >= 4
    assert study["comparison"]["crossovers"]
    assert not study["comparison"]["warnings"]


def test_a_failed_configuration_loses_no_other_and_a_mismatch_is_flagged(
    program, reprise, tmp_path
):
    serve = [program, "serve", "--port", "{port}"]
    table = TOP / "examples/acceptance.yaml"
    speculation = {"table": table, "engine": "reprise", "draft_lengths": [3]}
    # The shell drops the flags that the study appends, as a wrapper script might.
    deaf = ["sh", "-c", '"$0" serve --port {port} --draft-length 3 --acceptance-length 2', program]
    study = write_study(
        tmp_path,
        {"name": "absent", "command": ["no-such-program", "{port}"]},
        {
            "name": "crash",
            "command": ["sh", "-c", "echo $WHY {port}; exit 3"],
            "env": {"WHY": "no GPU"},
        },
        {"name": "right", "command": serve, "speculation": speculation, "chips": 1},
        {"name": "wrong", "command": deaf, "speculation": speculation, "chips": 1},
        options={"isl": 64, "osl": 200, "request-count": 16, "concurrency": 16},
    )
    result = sweep(reprise, study, "-o", "out", status=1)
    absent, crash, right, _ = result["series"]
    assert "cannot run no-such-program" in absent["error"]
    assert "status 3" in crash["error"]
    assert "no GPU" in (tmp_path / "out/crash/server.log").read_text()
    assert right["runs"][0]["acceptance_length"] == pytest.approx(2.6, rel=0.03)
    (warning,) = [w for w in result["comparison"]["warnings"] if "acceptance" in w]
    assert warning.startswith("wrong draft 3: c16: acceptance length mismatch")


def test_a_server_is_stopped_even_if_the_sweep_is_killed(program, tmp_path):
    script = "sleep 600 & echo $$ $! > pids.tmp; mv pids.tmp pids; wait # {port}"
    study = write_study(tmp_path, {"name": "slow", "command": ["sh", "-c", script]})
    with running([program, "sweep", study], cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        wait_until((tmp_path / "pids").exists)
        pids = (tmp_path / "pids").read_text().split()
        assert all(map(is_running, pids))
        process.kill()
    wait_until(lambda: not any(map(is_running, pids)))


def test_a_study_does_not_measure_a_server_that_was_already_there(reprise, mock, tmp_path):
    study = write_study(tmp_path, {"name": "a", "url": mock.url, "command": ["sleep", "600"]})
    assert "another server already answers" in reprise("sweep", study, status=1).stderr
    assert not mock.requests


def test_a_study_starts_two_real_llama_cpp_configurations(reprise, llama, tmp_path):
    def configuration(name, *flags):
        command = llama.command("{port}", "--slot-save-path", tmp_path, *flags)
        return {"name": name, "command": command, "chips": 1, "price": 0.05}

    study = write_study(
        tmp_path,
        configuration("one slot", "-np", 1),
        configuration("two slots", "-np", 2),
        options=SMALL | {"reset-cache": True},
    )
    result = sweep(reprise, study, "-o", "out")
    for series, slots in zip(result["series"], (1, 2), strict=True):
        assert [(run["successes"], run["errors"]) for run in series["runs"]] == [(8, 0), (8, 0)]
        log = (tmp_path / "out" / series["folder"] / "server.log").read_text()
        assert f"n_slots = {slots}" in log
        assert "cleaning up before exit" in log
    assert [len(c["points"]) for c in result["comparison"]["configurations"]] == [2, 2]


def test_a_measured_table_gives_the_flags_that_force_its_length(reprise, serve, tmp_path):
    rows = [{"category": "coding", "turns": [f"Write program {n}."]} for n in range(8)]
    (tmp_path / "prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    measure = ["spec", "measure", "prompts.jsonl", "--max-tokens", 200, "-o", "table.yaml"]
    for drafts, length in ((1, 1.7), (3, 2.5)):
        url = serve("--draft-length", drafts, "--acceptance-length", length, "--step-ms", 1)
        reprise(*measure, "--url", url, "--draft-length", drafts)
    assert "not 2" in reprise(*measure, "--url", url, "--draft-length", 2, status=1).stderr

    table = json.loads(reprise("spec", "table.yaml", "--json").stdout)
    assert table == pytest.approx({"1": 1.7, "3": 2.5}, rel=0.05)
    flags = reprise("spec", "table.yaml", "--engine", "trtllm", "-k", 3).stdout
    assert f"export TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS={table['3'] - 1:g}\n" in flags


def test_arrivals_that_wait_for_a_lane_count_against_the_target(reprise):
    load = [*SIMULATED, "--request-rate", 30, "-c", "1,64", "--slo", "p90_ttft<=100ms"]
    (series,) = sweep(reprise, *load, "-o", "out")["series"]
    assert [point["met"] for point in series["runs"]] == [False, True]

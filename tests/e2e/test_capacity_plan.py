import csv
import json
import math

import pytest
from conftest import TOP

PLAN = TOP / "examples/capacity-plan.yaml"
FIXTURES = TOP / "tests/fixtures/logs/claude-code"
FIXED = ["--isl", 64, "--osl", 16, "--benchmark-duration", 2, "--slo", "p90_interactivity>=120"]


@pytest.mark.parametrize("source", ["fixtures", "real logs"])
def test_logs_and_one_study_give_developers_dollars_and_a_first_change(reprise, request, source):
    real = source == "real logs"
    logs = request.getfixturevalue("shared") / "data/logs/claude-code" if real else FIXTURES
    day = json.loads(reprise("inspect", logs, "--json").stdout)["working_day"]
    text = reprise("sweep", PLAN, "-i", logs, "--developers", 500, "-o", "plan").stdout
    assert reprise("report", "plan").stdout == text
    plan = json.loads(reprise("report", "plan", "--json").stdout)

    today, *best = plan["series"]
    row = today["capacity"]
    people = int(row["max_concurrency"] / day["busy_hour_sessions"] + 1e-9)
    assert row["developers"] == people > 0
    assert row["usd_per_developer_month"] == pytest.approx(2 * 2.5 * 730 / people)
    assert row["replicas"] == math.ceil(500 / people)
    assert f"{people:,} developers" in text.splitlines()[1]
    assert f"Change first: {best[0]['name']} gives" in text.splitlines()[2]
    costs = [one["capacity"]["usd_per_lane_month"] for one in best]
    assert len(costs) == 3
    assert costs == sorted(costs)
    assert costs[0] < row["usd_per_lane_month"]
    assert "unreachable" not in text
    assert "take the count of developers as a guess" in text


def test_the_best_combinations_are_confirmed_on_servers(program, reprise, tmp_path):
    design = {
        "name": "x",
        "chips_per_worker": 2,
        "simulate": {"step_ms": [20, 2, 6, 3, 4, 5], "max_model_len": [32, 4096]},
        "command": [str(program), "serve", "--port", "{port}", "--step-ms", "{step_ms}"],
    }
    (tmp_path / "study.yaml").write_text(json.dumps({"configurations": [design]}))
    keys = ["--extra-inputs", "temperature:0.5", '{"nvext":{"api_key":"hunter2"}}']
    keys += ["--server-metrics", "http://al:hunter2@127.0.0.1:1/metrics"]
    done = reprise("sweep", "study.yaml", *FIXED, *keys, "--price", 3, "--json", "-o", "search")
    confirm = (tmp_path / "search/confirm.yaml").read_text()
    assert "temperature" in confirm and "hunter2" not in confirm
    search = json.loads(done.stdout)
    names = [f"x step_ms={ms} max_model_len=4096" for ms in (2, 3, 4)]
    assert [one["name"] for one in search["series"]] == names
    combinations = search["design_space"]["combinations"]
    assert sum(one["error"] is not None for one in combinations) == 6
    assert len(list((tmp_path / "search/combinations").iterdir())) == 3

    brief = ["-c", 2, "--request-count", 4, "--json", "-o", "real"]
    real = json.loads(reprise("sweep", "search/confirm.yaml", *brief).stdout)
    assert [one["name"] for one in real["series"]] == names
    for one in real["series"]:
        assert one["runs"][0]["successes"] == 4
        assert one["capacity"]["usd_per_month"] == 2 * 3 * 730
        assert (tmp_path / "real" / one["folder"] / "server.log").exists()


def test_the_search_goes_over_session_rates(reprise, small_corpus):
    load = ["-i", small_corpus, "--simulate", "--benchmark-duration", 120, "--step-ms", 15]
    load += ["--max-num-seqs", 2, "--slo", "p90_ttft<=200ms", "--json", "-o", "out"]
    result = json.loads(reprise("sweep", *load, "--session-rate", "72/h").stdout)
    (series,) = result["series"]
    rate = series["capacity"]["max_session_rate"]
    met = {run["session_rate"]: run["met"] for run in series["runs"]}
    assert met[0.02]
    assert all(ok == (tried <= rate) for tried, ok in met.items())
    assert not all(met.values())
    assert series["capacity"]["lanes"] == pytest.approx(rate * result["session_s"])

    listed = reprise("sweep", *load, "--session-rate", "0.02,3")
    assert "r0.02 (kept from before)" in listed.stderr
    assert json.loads(listed.stdout)["series"][0]["capacity"]["broke_first"] == "server_overloaded"


def test_a_sweep_takes_prices_and_may_change_them_when_it_resumes(reprise):
    def monthly(*flags):
        done = reprise("sweep", "--simulate", *FIXED, "--chips", 4, *flags, "--json", "-o", "out")
        return json.loads(done.stdout)["series"][0]["capacity"]["usd_per_month"]

    assert monthly() is None
    assert monthly("--hardware", "H200") == pytest.approx(4 * 1.22 * 730)
    assert monthly("--hardware", "h200", "--price-basis", "rental") == pytest.approx(4 * 2.9 * 730)
    memory = ["--host-memory", "500GB", "--host-memory-price", "$0.004"]
    assert monthly("--price", 2, *memory) == pytest.approx(10 * 730)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--developers 500", "--agent-hours and --peak-factor"),
        ("--agent-hours 3 --peak-factor 0.5", "below 1"),
        ("--agent-hours 0", "cannot be 0"),
        ("--price-basis lease", "no basis"),
        ("--cpu-capacity 40M --host-memory-price 0.004", "bytes_per_token"),
    ],
)
def test_what_a_plan_lacks_is_asked_for_before_a_run(reprise, small_corpus, tmp_path, flags, words):
    search = ["sweep", "--simulate", "-i", small_corpus, "--slo", "p90_ttft<=1s", "-o", "out"]
    assert words in reprise(*search, *flags.split(), status=2).stderr
    assert not (tmp_path / "out").exists()


def test_lanes_without_pauses_do_not_pass_for_more_developers(reprise, small_corpus):
    def team(*flags):
        load = ["--simulate", "-i", small_corpus, "--benchmark-duration", 60, "-c", 8, *flags]
        load += ["--slo", "p90_ttft<=1s", "--agent-hours", 8, "--peak-factor", 1, "--json"]
        result = json.loads(reprise("sweep", *load).stdout)
        return result["team"]["lane_pace"], result["series"][0]["capacity"]["developers"]

    assert team() == (1, 8)
    pace, developers = team("--ignore-trace-delays")
    assert (pace > 1, developers) == (True, 8)


def test_a_load_meets_the_target_only_if_each_repeat_does(reprise, small_corpus, tmp_path):
    load = ["sweep", "--simulate", "-i", small_corpus, "--benchmark-duration", 30, "-c", 4]
    load += ["--num-profile-runs", 3, "--vary-seed-per-trial", "--json", "-o", "out"]
    (series,) = json.loads(reprise(*load).stdout)["series"]
    speeds = sorted(run["headline"]["interactivity_p90"]["value"] for run in series["runs"])
    assert speeds[0] < speeds[2]
    again = reprise(*load, "--slo", f"p90_interactivity>={(speeds[0] + speeds[2]) / 2}")
    assert again.stderr.count("kept from before") == 3
    assert json.loads(again.stdout)["series"][0]["capacity"]["lanes"] is None
    assert "another workload" in reprise(*load, "--step-ms", 3, status=2).stderr


def test_a_study_takes_the_flags_of_compare(reprise, tmp_path):
    both = [{"name": f"={ms}", "simulate": {"step_ms": ms}} for ms in (6, 3)]
    (tmp_path / "study.yaml").write_text(json.dumps({"configurations": both}))
    study = ["sweep", "study.yaml", "--chips", 2, "--hardware", "h200", "-c", "1,64", "-o", "out"]
    rows = list(csv.DictReader(reprise(*study, *FIXED, "--csv").stdout.splitlines()))
    assert [row["config"] for row in rows] == ["'=6", "'=3"]
    assert float(rows[0]["usd_per_month"]) == pytest.approx(2 * 1.22 * 730)

    study += FIXED[:-2]
    (tmp_path / "runs.csv").write_text(reprise(*study, "--csv").stdout)
    assert len(json.loads(reprise("compare", "runs.csv", "--json").stdout)["configurations"]) == 2
    assert "| Configuration |" in reprise(*study, "--markdown").stdout
    reprise(*study, "--axis", "e2e", "--baseline", "=3")
    saved = json.loads(reprise("report", "out", "--json").stdout)["comparison"]
    assert (saved["axis"], saved["baseline"]) == ("p90_e2e_interactivity", "=3")
    assert "no configuration" in reprise(*study, "--baseline", "other", status=2).stderr


def test_a_dry_run_starts_and_writes_nothing(reprise, tmp_path):
    study = {"configurations": [{"name": "a", "command": ["touch", "started-{port}"]}]}
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    text = reprise("sweep", "study.yaml", *FIXED, "--dry-run", "-o", "out").stdout
    assert "a: up to 8 runs, after starting touch started-{port}" in text
    assert "POST " in text
    assert [path.name for path in tmp_path.iterdir()] == ["study.yaml"]

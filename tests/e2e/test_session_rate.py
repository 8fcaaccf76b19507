"""Sessions that arrive, checked against the records of their requests."""

import collections
import json
import shutil
import statistics
import subprocess

import pytest
from servers import records, summary
from test_endings import MPIRUN


@pytest.fixture
def simulate(reprise, tmp_path):
    """Four short sessions with subagents, on an engine that can serve one every 2 s."""
    shape = "--sessions 4 --turns 2 --system-tokens 64 --first-prompt 200 --growth 80"
    shape += " --output-tokens 12 --spawn-chance 0.25 --subagent-turns 1 --think-time 1s"
    reprise("generate", "-o", "t.jsonl", *shape.split(), "--max-context", 3500)

    def run(rate, duration, *flags, status=0):
        load = ["--session-rate", rate, "--benchmark-duration", duration, "-o", "out"]
        load += ["--step-ms", 50, "--max-num-seqs", 2]
        done = reprise("simulate", "-i", "t.jsonl", *load, *flags, status=status)
        return summary(tmp_path / "out")["reprise"], " ".join(done.stdout.split())

    return run


def task_seconds(folder):
    """By trace, of the sessions that began in the window's first nine tenths."""
    plays = collections.defaultdict(list)
    for row in records(folder, "profiling"):
        plays[row["metadata"]["root_correlation_id"]].append(row["metadata"])
    last = max(rows[-1]["request_end_ns"] for rows in plays.values())
    first = min(rows[0]["request_start_ns"] for rows in plays.values())
    tasks = collections.defaultdict(list)
    for rows in plays.values():
        start = min(row["request_start_ns"] for row in rows)
        whole = rows[0]["turn_index"] == 0 and rows[0]["agent_depth"] == 0
        if whole and start < last - (last - first) / 10:
            end = max(row["request_end_ns"] for row in rows)
            tasks[rows[0]["conversation_id"]].append((end - start) / 1e9)
    return tasks


def test_littles_law_holds_and_the_slowdown_is_against_lone_sessions(simulate, tmp_path):
    def mean_task():
        return statistics.mean(map(statistics.mean, task_seconds(tmp_path / "out").values()))

    idle, _ = simulate("1/min", "20m")
    alone = mean_task()
    assert idle["sessions"]["slowdown"] == pytest.approx(1, abs=0.01)

    busy, screen = simulate("20/min", "40m")
    sessions = busy["sessions"]
    assert sessions["mean_under_way"] == pytest.approx(
        sessions["arrivals_per_s"] * mean_task(), rel=0.05
    )
    assert sessions["task_mean_s"] == pytest.approx(mean_task(), rel=0.05)
    assert sessions["slowdown"] == pytest.approx(mean_task() / alone, rel=0.05)
    assert sessions["slowdown"] > 1.1 and busy["valid"] and not sessions["overloaded"]
    assert "as long as on an idle server" in screen


def test_an_overloaded_server_is_named(simulate):
    result, screen = simulate(0.8, "5m", "--slo", "ttft_p90<1h")
    assert result["sessions"]["overloaded"] and not result["usable"]
    assert not result["target"]["met"]
    assert "The server is overloaded at 2,880 sessions/h" in screen


def test_sessions_do_not_pile_up_without_end(simulate):
    result, _ = simulate(5, "24h", status=1)
    assert next(iter(result["invalid_reasons"])) == "server_overloaded"
    assert result["sessions"]["peak_under_way"] < 1500


def test_a_run_can_be_repeated_as_a_baseline(simulate, reprise, tmp_path):
    first, _ = simulate("10/min", "5m")
    reprise("simulate", "--baseline", "out", "--no-stop-early", "-o", "again")
    assert summary(tmp_path / "again")["reprise"]["sessions"] == first["sessions"]


def test_sweeps_are_compared_rate_by_rate(simulate, reprise, tmp_path):
    for side, flags in (("before", []), ("after", ["--request-ms", 100])):
        for rate in (5, 10):
            simulate(f"{rate}/min", "10m", *flags)
            (tmp_path / side).mkdir(exist_ok=True)
            (tmp_path / "out").rename(tmp_path / side / str(rate))
    points = json.loads(reprise("diff", "before", "after", "--json").stdout)["points"]
    assert [(p["label"], p["concurrency"], p["verdict"]) for p in points] == [
        ("300.0 sessions/h", None, "worse"),
        ("600.0 sessions/h", None, "worse"),
    ]


def test_a_study_of_rates_gets_verdicts(simulate, reprise, tmp_path):
    (tmp_path / "study.yaml").write_text(
        "configurations:\n- {name: old, simulate: true}\n- {name: twin, simulate: true}\n"
        "- {name: slow, simulate: {request_ms: 100}}\n"
    )
    load = "-i t.jsonl --session-rate 5/min,10/min --benchmark-duration 10m --fail-if-worse 2%"
    done = reprise("sweep", "study.yaml", *load.split(), "--json", status=1)
    series = json.loads(done.stdout)["series"]
    assert [one.get("verdict") for one in series] == [None, "same", "worse"]


def test_overload_is_worse_only_if_the_figures_are(simulate, reprise, tmp_path):
    simulate("20/min", "5m")
    (tmp_path / "out").rename(tmp_path / "before")
    result, _ = simulate("20/min", "5m", "--request-ms", 0, "--max-num-seqs", 1)
    assert result["sessions"]["overloaded"]
    assert "worse. The run after" in reprise("diff", "before", "out").stdout

    # The same requests, in a run that is just past the line.
    simulate(0.8, "5m")
    shutil.copytree(tmp_path / "out", tmp_path / "twin")
    (tmp_path / "twin/profile_export_sessions.jsonl").unlink()
    assert "Verdict: unclear" in reprise("diff", "twin", "out").stdout
    reprise("diff", "twin", "out", "--fail-if-worse", "2%", status=2)


@pytest.mark.parametrize("launcher", [[], MPIRUN], ids=["threads", "ranks"])
def test_sessions_arrive_at_a_server(launcher, program, reprise, serve, small_corpus, tmp_path):
    if launcher and not shutil.which(launcher[0]):
        pytest.skip("mpirun is not installed")
    load = ["-i", small_corpus, "--session-rate", 10, "--ignore-trace-delays"]
    load += ["--benchmark-duration", 2]
    command = [program, "profile", "--url", serve("--step-ms", 1), "--threads", 2, *load]
    subprocess.run(list(map(str, [*launcher, *command, "-o", tmp_path / "live"])), check=True)
    live = summary(tmp_path / "live")["reprise"]["sessions"]
    reprise("simulate", *load, "-o", "out")
    assert live["arrived"] == summary(tmp_path / "out")["reprise"]["sessions"]["arrived"] > 0
    assert live["finished"] > 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--session-rate", 0], "30/min"),
        (["--session-rate", "3/day"], "30/min"),
        (["--session-rate", "1,2"], "reprise sweep"),
        (["--session-rate", 1, "-c", 4], "--concurrency applies only"),
        (["--session-rate", 1, "--fixed-schedule"], "--session-rate applies only"),
        (["--session-rate", 9000, "--benchmark-duration", 9], "above the limit"),
    ],
)
def test_what_cannot_be_run_is_refused(flags, words, reprise, small_corpus):
    assert words in reprise("simulate", "-i", small_corpus, *flags, status=2).stderr


def test_logs_give_a_working_day_and_their_corpus_does_not(reprise, pytestconfig):
    logs = pytestconfig.rootpath.parent / "fixtures/logs/claude-code"
    day = json.loads(reprise("compile", logs, "-o", "c.rpz", "--json").stdout)["working_day"]
    assert (day["days"], day["peak_sessions"]) == (1, 1)
    assert json.loads(reprise("inspect", logs, "--json").stdout)["working_day"] == day
    assert json.loads(reprise("inspect", "c.rpz", "--json").stdout)["working_day"] is None


def test_a_gateways_log_gives_a_working_day(reprise, tmp_path):
    """Two sessions at once, each with a request a minute for half an hour."""
    rows = [
        {
            "startTime": 1_767_600_000 + 60 * minute,
            "endTime": 1_767_600_000 + 60 * minute + 60,
            "session_id": session,
            "messages": [{"role": "user", "content": f"{session} {n}"} for n in range(minute + 1)],
            "completion_tokens": 5,
        }
        for minute in range(30)
        for session in "ab"
    ]
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    day = json.loads(reprise("inspect", "log.jsonl", "--json").stdout)["working_day"]
    assert (day["agent_hours"], day["peak_sessions"]) == (pytest.approx(1), 2)

"""However a run ends, what was measured is kept and every request is accounted for."""

import itertools
import os
import resource
import signal
import subprocess
import threading
import time

import psutil
import pytest
from servers import BRIEF, obey, records, running, summary

MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none -n 2".split()


@pytest.fixture
def command(program, mock, small_corpus, tmp_path):
    where = ["--url", mock.url, "-i", small_corpus, "-o", tmp_path / "out", "-c", 4]
    return list(map(str, [program, "profile", *where, *BRIEF]))


def wait_for_records(file):
    for _ in range(1200):
        if file.exists() and file.read_text().count('"benchmark_phase":"profiling"') > 20:
            return
        time.sleep(0.05)
    pytest.fail(f"nothing was written to {file}")


def long_run(command, **options):
    return running([*command, "--benchmark-duration", 600], stdout=subprocess.PIPE, **options)


def assert_each_request_has_one_record(folder):
    numbers = sorted(row["metadata"]["session_num"] for row in records(folder))
    assert numbers == list(range(len(numbers)))


@pytest.mark.sanitized
@pytest.mark.parametrize("which", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_a_full_result_marked_partial(command, tmp_path, which):
    with long_run(command) as run:
        wait_for_records(tmp_path / "out/profile_export.jsonl")
        run.send_signal(which)
        assert b"Partial result" in run.communicate(timeout=60)[0]
    assert run.returncode == 1
    assert "run_cancelled" in summary(tmp_path / "out")["metadata"]["submission_invalid_reasons"]
    assert_each_request_has_one_record(tmp_path / "out")


def test_the_result_is_written_when_the_reader_of_the_output_is_gone(command, tmp_path):
    with long_run(command, stderr=subprocess.STDOUT) as run:
        wait_for_records(tmp_path / "out/profile_export.jsonl")
        run.stdout.close()
        run.send_signal(signal.SIGINT)
        run.wait(60)
    assert summary(tmp_path / "out")["was_cancelled"]


def test_a_folder_that_another_run_is_writing_is_refused(command, tmp_path):
    with long_run(command):
        wait_for_records(tmp_path / "out/profile_export.jsonl")
        second = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert "still writing" in second.stderr
    assert not (tmp_path / "out/earlier").exists()


@pytest.fixture
def stall():
    release = threading.Event()
    yield lambda request: release.wait() and obey(request)
    release.set()


def test_a_second_signal_exits_at_once(command, mock, stall, tmp_path):
    with long_run(command, stderr=subprocess.PIPE) as run:
        wait_for_records(tmp_path / "out/profile_export.jsonl")
        mock.answer = stall
        answered = len(mock.requests)
        while len(mock.requests) == answered:
            time.sleep(0.01)
        run.send_signal(signal.SIGINT)
        assert any(b"Interrupt again" in line for line in run.stderr)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == -signal.SIGINT


def test_a_killed_run_is_rebuilt_and_marked_not_valid(command, reprise, tmp_path):
    with long_run(command) as run:
        wait_for_records(tmp_path / "out/profile_export.jsonl")
        run.kill()
    assert "NOT VALID" in reprise("report", "out").stdout
    assert summary(tmp_path / "out")["request_count"]["avg"] > 20


def test_a_request_that_never_ends_is_cancelled_after_the_grace(command, mock, stall, tmp_path):
    count = itertools.count()
    mock.answer = lambda request: (stall if next(count) == 30 else obey)(request)
    subprocess.run([*command, "--benchmark-grace-period", "1"], check=True, timeout=60)
    assert summary(tmp_path / "out")["reprise"]["counts"]["cancelled"] == 1
    assert_each_request_has_one_record(tmp_path / "out")


@pytest.mark.sanitized
def test_a_dead_server_ends_the_run(program, small_corpus, tmp_path):
    with running([program, "serve", "--port", 0], stdout=subprocess.PIPE, text=True) as server:
        url = server.stdout.readline().strip()
        flags = ["--url", url, "-i", small_corpus, "-o", tmp_path / "out", "-c", 8, *BRIEF]
        flags += ["--failed-request-threshold", "none", "--outage-limit", 0.2]
        with long_run([program, "profile", *flags]) as run:
            wait_for_records(tmp_path / "out/profile_export.jsonl")
            server.kill()
            assert b"answered nothing" in b" ".join(run.communicate(timeout=60)[0].split())
    assert run.returncode == 1
    assert summary(tmp_path / "out")["request_count"]["avg"] > 20
    assert_each_request_has_one_record(tmp_path / "out")


def limited(kind, value):
    def apply():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(kind, (value, value))

    return {"preexec_fn": apply, "stderr": subprocess.STDOUT, "text": True}


def test_a_full_disk_ends_the_run_and_keeps_whole_records(command, tmp_path):
    with long_run(command, **limited(resource.RLIMIT_FSIZE, 200_000)) as run:
        assert "File too large" in run.communicate(timeout=60)[0]
    assert run.returncode == 1
    assert len(records(tmp_path / "out")) > 20
    assert summary(tmp_path / "out")["reprise"]["run"]["abort_cause"] == "disk"


def test_too_few_descriptors_are_refused_with_the_number_needed(command, mock):
    with long_run(
        [*command[: command.index("-c")], "-c", 1024], **limited(resource.RLIMIT_NOFILE, 1024)
    ) as run:
        assert "ulimit -n 2112" in run.communicate(timeout=60)[0]
    assert not mock.requests


def first_turns(folder):
    rows = sorted(records(folder), key=lambda row: row["metadata"]["session_num"])
    return [(row["metadata"]["conversation_id"], row["metadata"]["turn_index"]) for row in rows[:4]]


def test_two_ranks_give_one_result_with_the_start_points_of_one(command, mock, tmp_path):
    subprocess.run(command, check=True, timeout=60)
    alone = first_turns(tmp_path / "out")
    mock.requests.clear()
    subprocess.run([*MPIRUN, *command, "--no-preflight"], check=True, timeout=120)

    assert first_turns(tmp_path / "out") == alone
    recorded = [row["metadata"]["x_request_id"] for row in records(tmp_path / "out")]
    assert sorted(recorded) == sorted(r["headers"]["X-Request-ID"] for r in mock.requests)
    own = (tmp_path / "out/profile_export.rank1.jsonl").read_text().splitlines()
    assert 0 < len(own) < len(recorded)
    assert summary(tmp_path / "out")["reprise"]["run"]["client"]["threads"] == 2


def test_when_a_rank_dies_the_run_ends_and_its_records_remain(command, reprise, tmp_path):
    with long_run([*MPIRUN, *command]) as launcher:
        wait_for_records(tmp_path / "out/profile_export.rank1.jsonl")
        ranks = psutil.Process(launcher.pid).children(recursive=True)
        second = next(rank for rank in ranks if rank.environ().get("OMPI_COMM_WORLD_RANK") == "1")
        os.kill(second.pid, signal.SIGKILL)
        launcher.communicate(timeout=60)
    assert launcher.returncode != 0
    assert "NOT VALID" in reprise("report", "out").stdout
    assert summary(tmp_path / "out")["request_count"]["avg"] > 40

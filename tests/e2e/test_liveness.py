"""A run gives up on a server by its tokens, and never for the client's own pauses."""

import itertools
import json
import signal
import subprocess
import time

import pytest
from servers import MockHandler, obey, records, running, stream, summary

MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none -n 2".split()
FIXED = ["--isl", 100, "--tokenizer", "builtin"]
PING = ": ping\n\n"


class StreamingHandler(MockHandler):
    """Sends one event every `server.gap` seconds. A reply that is a ping repeats for ever."""

    def reply(self, status, text):
        if not text.endswith("\n\n"):
            return super().reply(status, text)
        self.send_response(status)
        self.send_header("Connection", "close")
        self.end_headers()
        events = [event + "\n\n" for event in text.split("\n\n")[:-1]]
        for event in itertools.repeat(PING) if text == PING else events:
            time.sleep(self.server.gap)
            self.wfile.write(event.encode())


@pytest.fixture
def command(program, mock, tmp_path):
    mock.RequestHandlerClass, mock.gap = StreamingHandler, 0.02
    return [program, "profile", "--url", mock.url, "-o", tmp_path / "out", "--no-preflight"]


def finish(command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)
    return done.returncode, " ".join(done.stdout.split())


@pytest.mark.parametrize("launcher", [[], MPIRUN])
def test_a_server_that_only_pings_in_warmup_ends_the_run(command, mock, small_corpus, launcher):
    mock.answer = lambda request: (200, PING)
    flags = ["-i", small_corpus, "-c", 4, "--ignore-trace-delays", "--warmup-grace-period", 1]
    status, screen = finish([*launcher, *command, *flags, "--threads", 2, "--batch-reads"])
    assert status == 1
    assert "no token and no reply for 1 s" in screen


@pytest.mark.parametrize(("launcher", "threads"), [([], 1), ([], 2), (MPIRUN, 1)])
def test_refusals_are_no_outage_while_a_stream_flows(command, mock, tmp_path, launcher, threads):
    """The second lane's stream outlasts the limit, and so does the first lane's late refusal."""
    arrivals = itertools.count()

    def answer(request):
        arrival = next(arrivals)
        if arrival == 0:
            time.sleep(2)
        return stream(150) if arrival == 1 else (503, "full")

    mock.answer = answer
    flags = [*FIXED, "--osl", 150, "--request-rate", 20, "--request-count", 30, "-c", 3]
    flags += ["--outage-limit", 1, "--failed-request-threshold", "none", "--batch-reads"]
    _, screen = finish([*launcher, *command, *flags, "--threads", threads])
    assert "answered nothing" not in screen
    assert summary(tmp_path / "out")["reprise"]["counts"]["errors"] == 29


def test_a_client_that_was_stopped_does_not_blame_the_server(command, mock, tmp_path):
    flags = [*FIXED, "--osl", 100, "-c", 4, "--request-count", 4, "--idle-timeout", 1]
    with running([*command, *flags]) as run:
        while len(mock.requests) < 4:
            assert run.poll() is None
            time.sleep(0.01)
        run.send_signal(signal.SIGSTOP)
        time.sleep(1.5)
        run.send_signal(signal.SIGCONT)
        run.wait(60)
    assert summary(tmp_path / "out")["reprise"]["counts"]["errors"] == 0
    assert len(records(tmp_path / "out")) == 4


@pytest.mark.sanitized
def test_batch_reads_keep_every_token_and_a_sample_of_the_gaps(command, mock, tmp_path):
    mock.answer, mock.gap = obey, 0.002
    flags = [*FIXED, "--osl", 100, "-c", 8, "--request-count", 32, "--batch-reads"]
    assert finish([*command, *flags])[0] == 0
    assert summary(tmp_path / "out")["total_osl"]["avg"] == 3200
    lines = [json.dumps(row) for row in records(tmp_path / "out")]
    assert sum('"batched": true' in line for line in lines) == 30

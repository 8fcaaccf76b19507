"""Servers whose answers would give plausible wrong figures."""

import itertools
import json

import pytest
from servers import obey, stream, summary

WORD = {"choices": [{"delta": {"content": " a"}}]}
LENGTHS = ["--isl", 100, "--osl", 16, "--tokenizer", "builtin", "-o", "out"]


@pytest.fixture
def profile(reprise, mock, tmp_path):
    def run(*flags, **options):
        reprise("profile", "--url", mock.url, *LENGTHS, *flags, **options)
        return summary(tmp_path / "out")

    return run


def events(*payloads):
    return 200, "".join(f"data: {json.dumps(p)}\n\n" for p in payloads) + "data: [DONE]\n\n"


@pytest.mark.parametrize(
    "error",
    [
        {"detail": "out of memory"},
        {"message": "out of memory", "code": 500},
        {"text": "out of memory", "error_code": 50001},
    ],
)
def test_an_error_under_another_key_fails_the_stream(profile, mock, error):
    mock.answer = lambda request: events(WORD, WORD, error)
    result = profile("--request-count", 2, status=1)
    assert result["reprise"]["counts"]["errors"] == 2
    assert "out of memory" in json.dumps(result["error_summary"])


def test_a_count_of_one_beside_many_events_is_not_believed(profile, mock):
    mock.answer = lambda request: stream(16, completion_tokens=1)
    assert "estimates" in " ".join(profile("--request-count", 2)["reprise"]["warnings"])


def test_hidden_reasoning_is_warned_of(profile, mock):
    details = {"reasoning_tokens": 14}
    mock.answer = lambda request: stream(2, completion_tokens=16, completion_tokens_details=details)
    assert "streamed none" in " ".join(profile("--request-count", 2)["reprise"]["warnings"])


def test_a_gateway_without_an_engine_is_an_outage(profile, mock):
    count = itertools.count()
    mock.answer = lambda request: obey(request) if next(count) < 10 else (502, "no upstream")
    result = profile("--outage-limit", 0.2, "--failed-request-threshold", "none", status=1)
    assert "answered nothing" in json.dumps(result["reprise"])


def test_a_model_that_is_still_loading_is_waited_for(profile, mock):
    count = itertools.count()
    mock.answer = lambda request: (503, "loading") if next(count) < 3 else obey(request)
    result = profile("--wait-for-server", 60, "--request-count", 3)
    assert result["reprise"]["counts"]["errors"] == 0


@pytest.mark.parametrize("padding", [0, 990])
def test_an_echoed_secret_of_the_body_is_masked_even_where_it_is_cut(
    profile, mock, tmp_path, padding
):
    mock.answer = lambda request: (500, "x" * padding + request["body"]["api_key"])
    profile("--extra-inputs", "api_key:hunter2hunter2", "--request-count", 1, status=1)
    saved = "".join(file.read_text() for file in (tmp_path / "out").iterdir() if file.is_file())
    assert "***" in saved
    assert "hunter" not in saved


def test_the_simulated_engine_is_known_without_a_preflight_and_counted_from_the_start(
    reprise, serve, tmp_path
):
    flags = ["--no-preflight", "-m", "any", "--request-count", 20, "--request-rate", "inf"]
    assert "simulated" in reprise("profile", "--url", serve(), *LENGTHS, *flags).stdout
    counters = json.loads((tmp_path / "out/server_metrics_export.json").read_text())["metrics"]
    counted = counters["vllm:prompt_tokens"]["series"][0]["stats"]["total"]
    assert counted == summary(tmp_path / "out")["total_isl"]["avg"]

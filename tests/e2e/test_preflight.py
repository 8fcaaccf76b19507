"""What the checks before the load learn of a server, and what they advise for its engine."""

import json

import pytest
from servers import MockHandler, records, stream

LOAD = ["--tokenizer", "builtin", "--isl", 100, "--osl", 4, "--request-count", 2, "-o", "out"]


class WithRoutes(MockHandler):
    """Also answers the paths in `server.routes`, each a function that returns JSON."""

    def routed(self):
        route = self.server.routes.get(self.path.partition("?")[0])
        if route:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.reply(200, json.dumps(route()))
        return route

    def do_GET(self):
        if not self.routed():
            super().do_GET()

    def do_POST(self):
        if not self.routed():
            super().do_POST()


@pytest.fixture
def server(mock):
    mock.RequestHandlerClass = WithRoutes
    mock.routes = {}
    return mock


@pytest.fixture
def run(reprise, server, tmp_path):
    def profile(*flags):
        reprise("profile", "--url", server.url, *LOAD, *flags)
        return json.loads((tmp_path / "out/run.json").read_text())

    return profile


@pytest.mark.parametrize(
    "stated",
    [{"context_window": 8192}, {"context_window": 0, "max_input_tokens": 8192}],
)
def test_dynamos_context_refuses_fixed_lengths_in_their_own_words(reprise, server, stated):
    server.models = [{"id": "m", "owned_by": "nvidia"} | stated]
    flags = ["--url", server.url, "--isl", 40000, "--osl", 10, "--request-count", 2]
    message = reprise("profile", *flags, status=2).stderr
    assert "8192 tokens is too short for a prompt and reply of up to 40010" in message
    assert "--isl" in message and "trace" not in message
    assert not server.requests


def test_ollama_states_its_context_once_the_model_is_loaded(reprise, server):
    loaded = []
    server.models = [{"id": "m:latest", "owned_by": "library"}, {"id": "other:latest"}]
    server.routes["/api/generate"] = lambda: loaded.append(
        {"name": "m:latest", "context_length": 64}
    )
    server.routes["/api/ps"] = lambda: {"models": loaded}
    message = reprise("profile", "--url", server.url, "--model", "m", *LOAD, status=2).stderr
    assert "context of 64 tokens" in message and "OLLAMA_CONTEXT_LENGTH" in message


@pytest.mark.parametrize(
    "owner, expected",
    [
        ("vllm", {"--enable-prompt-tokens-details"}),
        ("sglang", {"--enable-cache-report"}),
        ("nvidia", {"nvext"}),
        ("library", {"Ollama"}),
        ("a gateway", {"--enable-prompt-tokens-details", "--enable-cache-report"}),
    ],
)
def test_advice_fits_the_engine(run, server, owner, expected):
    server.models = [{"id": "m", "owned_by": owner}]
    server.answer = lambda _: stream(1)
    notes = " ".join(run()["notes"])
    words = ["--enable-prompt-tokens-details", "--enable-cache-report", "nvext", "Ollama"]
    assert {word for word in words if word in notes} == expected
    assert notes.count("no cached tokens") == 1


@pytest.mark.parametrize("bytes_per_token", [2, 5])
def test_the_template_is_measured_whatever_the_tokenizer(run, server, bytes_per_token):
    def answer(request):
        messages = request["body"]["messages"]
        text = sum(len(message["content"]) for message in messages) // bytes_per_token
        prompt = 200 + 5 * (len(messages) - 1) + text
        return stream(request["body"]["max_completion_tokens"], prompt_tokens=prompt)

    server.answer = answer
    marked, plain = run()["chat_template"], run("--cache-bust", "none")["chat_template"]
    assert plain == {"per_request": pytest.approx(200, abs=3), "per_message": 5}
    marker = len("[rid:0123456789ab]\n\n") / bytes_per_token
    assert marked["per_request"] - plain["per_request"] == pytest.approx(marker, abs=1)


def test_counts_that_ignore_the_prompt_measure_no_template(run):
    assert run().get("chat_template") is None


@pytest.mark.parametrize(
    "wording",
    [
        "Request prompt exceeds the KV memory budget: input_len=9000.",
        "Request r1 exceeds the maximum number of tokens: 9000 > 8000",
        "The engine prompt length 9000 exceeds the max_model_len 8192.",
        "max_tokens=9000 cannot be greater than max_model_len=8192.",
    ],
)
def test_each_engines_overflow_is_recognised(reprise, server, tmp_path, wording):
    server.answer = lambda _: (400, json.dumps({"error": {"message": wording}}))
    reprise("profile", "--url", server.url, "--no-preflight", *LOAD, status=1)
    assert {row["reprise"]["outcome"] for row in records(tmp_path / "out")} == {"overflow"}


@pytest.mark.parametrize(
    "reports, empties, status, words",
    [(True, True, 0, None), (True, False, 1, "still cached"), (False, True, 0, "cannot be known")],
)
def test_a_reset_is_believed_only_if_a_probe_then_misses(
    reprise, server, reports, empties, status, words
):
    cache = set()

    def answer(request):
        prompt = json.dumps(request["body"]["messages"])
        details = {"cached_tokens": 96} if reports and prompt in cache else None
        cache.add(prompt)
        return stream(request["body"]["max_completion_tokens"], prompt_tokens_details=details)

    def reset():
        if empties:
            cache.clear()
        return {"success": True}

    server.answer = answer
    server.routes["/reset_prefix_cache"] = reset
    done = reprise("sweep", "--url", server.url, "--reset-cache", *LOAD, "-c", "1,2", status=status)
    found = [text for text in ("still cached", "cannot be known") if text in done.stderr]
    assert found == ([words] if words else [])
    assert done.stderr.count("cannot be known") <= 1


def test_dflash_gets_a_block_and_no_steps(reprise, tmp_path):
    (tmp_path / "table.yaml").write_text("m:\n  thinking_on:\n    7: 3.5\n")
    flags = ["--engine", "sglang", "--method", "DFLASH", "-k", 7, "--draft-model", "d", "--json"]
    assert " ".join(json.loads(reprise("spec", "table.yaml", *flags).stdout)["arguments"]) == (
        "--speculative-algorithm DFLASH --speculative-num-draft-tokens 8"
        " --speculative-draft-model-path d"
    )


def test_a_gateways_input_limit_holds_for_the_prompt_alone(reprise, run, server):
    server.models = [{"id": "m", "owned_by": "a gateway", "max_input_tokens": 102}]
    run()
    flags = ["--url", server.url, "--isl", 103, "--osl", 4, "--request-count", 2]
    message = reprise("profile", *flags, status=2).stderr
    assert "102 input tokens is too short for a prompt of up to 103" in message


def test_short_replies_are_put_down_to_an_api_without_ignore_eos(run, server):
    server.models = [{"id": "m", "owned_by": "vllm"}]
    events = [
        {"type": "content_block_delta", "delta": {"text": "OK"}},
        {"type": "message_delta", "usage": {"input_tokens": 100, "output_tokens": 1}},
        {"type": "message_stop"},
    ]

    class Messages(WithRoutes):
        def do_POST(self):
            body = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server.RequestHandlerClass = Messages
    notes = " ".join(run("--endpoint-type", "messages")["notes"])
    assert "vLLM has no ignore_eos under messages" in notes

import http.client
import json
import socket
import time

import pytest

CHAT = "/v1/chat/completions"
LONG = " word" * 640


def call(url, path, body=None):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
    data = body if isinstance(body, str | None) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, data)
    answer = connection.getresponse()
    return answer.status, answer.read().decode()


def chat(text, **fields):
    return {"messages": [{"role": "user", "content": text}], "max_tokens": 5} | fields


def cached(url, body):
    usage = json.loads(call(url, CHAT, body)[1])["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"]


def metric(url, name):
    lines = call(url, "/metrics")[1].splitlines()
    return sum(float(x.split()[-1]) for x in lines if x.startswith(f"vllm:{name}{{"))


def test_a_stream_has_role_tokens_usage_and_done(serve):
    url = serve()
    status, text = call(url, CHAT, chat("Hi", stream=True, stream_options={"include_usage": True}))
    *events, done = [event.removeprefix("data: ") for event in text.strip().split("\n\n")]
    role, *tokens, usage = map(json.loads, events)
    assert (status, done) == (200, "[DONE]")
    assert role["choices"][0]["delta"]["role"] == "assistant"
    assert [t["choices"][0]["finish_reason"] for t in tokens] == [None] * 4 + ["length"]
    assert usage["usage"]["completion_tokens"] == 5


def test_an_answer_encodes_back_to_its_token_count(serve):
    url = serve()
    answer = json.loads(call(url, "/v1/completions", {"prompt": [1, 2, 3]})[1])
    assert answer["usage"]["total_tokens"] == 3 + 16
    tokens = json.loads(call(url, "/tokenize", {"prompt": answer["choices"][0]["text"]})[1])
    assert tokens["count"] == 16


def test_the_cache_follows_the_text_until_it_is_reset(serve):
    url = serve()
    assert cached(url, chat(LONG)) == 0
    assert cached(url, chat(LONG + " more")) == 640
    assert cached(url, chat("x" + LONG)) == 0
    assert cached(url, chat(LONG, cache_salt="other")) == 0
    assert metric(url, "prefix_cache_hits_total") == 640
    assert json.loads(call(url, "/reset_prefix_cache", {})[1]) == {"success": True}
    assert cached(url, chat(LONG)) == 0


def test_models_give_the_context_limit_and_a_longer_prompt_is_refused(serve):
    url = serve("--max-model-len", 500)
    model = json.loads(call(url, "/v1/models")[1])["data"][0]
    assert (model["owned_by"], model["max_model_len"]) == ("reprise-simulated", 500)
    status, text = call(url, CHAT, chat(LONG, stream=True))
    assert status == 400
    assert "maximum context length is 500" in json.loads(text)["error"]["message"]


def test_bad_requests_get_an_error_that_names_the_field(serve):
    url = serve()
    for body, param in [("{", None), ({}, "messages"), (chat("Hi", max_tokens=0), "max_tokens")]:
        status, text = call(url, CHAT, body)
        assert (status, json.loads(text)["error"]["param"]) == (400, param)
    assert call(url, "/nothing")[0] == 404
    assert call(url, CHAT)[0] == 405


def test_speculation_shows_in_the_counters(serve):
    url = serve("--draft-length", 3, "--acceptance-length", 3)
    call(url, CHAT, chat("Hi", max_tokens=13))
    assert metric(url, "spec_decode_num_drafts_total") == 4
    assert metric(url, "spec_decode_num_accepted_tokens_total") == 8


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_frees_its_request(serve, stream):
    url = serve()

    def wait_for_running(count):
        deadline = time.monotonic() + 20
        while metric(url, "num_requests_running") != count:
            assert time.monotonic() < deadline

    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", CHAT, json.dumps(chat("Hi", max_tokens=100_000, stream=stream)))
    wait_for_running(1)
    connection.close()
    wait_for_running(0)
    assert metric(url, "kv_cache_usage_perc") == 0


def test_pipelined_requests_are_answered_in_order(serve):
    host, port = serve().removeprefix("http://").split(":")
    body = json.dumps(chat("Hi"))
    with socket.create_connection((host, int(port)), timeout=30) as client:
        client.sendall(
            f"POST {CHAT} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}"
            "GET /v1/models HTTP/1.1\r\nConnection: close\r\n\r\n".encode()
        )
        text = client.makefile().read()
    assert text.index("chat.completion") < text.index("max_model_len")


def test_a_port_in_use_is_named(serve, reprise):
    port = serve().rsplit(":", 1)[1]
    assert f"port {port}" in reprise("serve", "--port", port, status=1).stderr

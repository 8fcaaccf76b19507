"""Against vLLM's own API server, scheduler, prefix cache and metrics."""

import checks
import launch
import pytest
from checks import CONTEXT, TOKEN_IDS, TOKENIZER, Result

APIS = ["chat", "completions", "responses", "messages"]
KV_TOKENS = 24576
COUNTERS = {
    "requests": "vllm:request_success_total",
    "prompt": "vllm:prompt_tokens_total",
    "cached": "vllm:prompt_tokens_cached_total",
    "out": "vllm:generation_tokens_total",
}


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    settings = launch.Settings(context=CONTEXT, kv_tokens=KV_TOKENS, step_ms=10, token_us=20)
    with launch.vllm(tmp_path_factory.mktemp("vllm") / "server.log", settings) as server:
        yield server


@pytest.mark.parametrize("api", APIS)
def test_our_token_counts_are_the_engines(vllm, profile, lanes, api):
    flags = (*lanes, *TOKENIZER, "--endpoint-type", api)
    result = checks.assert_counts_are_the_servers(profile, vllm, "vLLM", COUNTERS, *flags)
    checks.assert_ceiling_is_reached(result)


def test_hits_on_the_chat_template_stay_under_the_ceiling(vllm, profile):
    # These prompts share nothing, but the template puts a long system message before each.
    # Without --tokenizer, the text is made through the server's /tokenize.
    result = profile(vllm, *"--isl 500 --osl 8 -c 4 --request-count 24".split())
    checks.assert_healthy(result, "vLLM")
    checks.assert_ceiling_is_reached(result)
    assert result.headline("cache_hit") > 0.2


@pytest.mark.parametrize("api", APIS)
def test_an_overflow_is_no_error(vllm, profile, api):
    checks.assert_overflows_are_told_apart(profile, vllm, *TOKENIZER, "--endpoint-type", api)


def test_traces_beyond_the_context_are_refused(vllm, reprise):
    checks.assert_long_traces_are_refused(reprise, vllm, *TOKENIZER)


def test_reset_cache_empties_the_cache(vllm, reprise, tmp_path):
    checks.assert_reset_empties_the_cache(reprise, vllm, tmp_path)


def test_simulate_predicts_the_hits_of_an_evicting_run(vllm, reprise, profile, tmp_path):
    shape = "--sessions 40 --turns 5 --system-tokens 256 --first-prompt 2400 --growth 100"
    shape += " --output-tokens 3 --max-context 6000 --spawn-chance 0 --think-time 4s"
    reprise("generate", "-o", "sessions.jsonl", *shape.split())
    # One at a time in the recorded order, so that the machine's speed does not change evictions.
    load = "-i sessions.jsonl --fixed-schedule --speedup 1000 -c 1 --request-count 150".split()
    real = profile(vllm, *load, *TOKEN_IDS)
    checks.assert_healthy(real, "vLLM")

    engine = f"--kv-capacity {KV_TOKENS} --block-size 16 --max-model-len {CONTEXT} --step-ms 10"
    engine += " --prefill-us-per-token 20 --decode-us-per-token 20"
    engine += " --prefill-ns-per-pair 0 --decode-ns-per-pair 0"
    reprise("simulate", *load, *engine.split(), "-o", "simulated")
    predicted = Result(tmp_path / "simulated").headline("cache_hit")

    assert 0.3 < real.headline("cache_hit") < real.headline("cache_hit_ceiling") - 0.15
    assert real.headline("cache_hit") == pytest.approx(predicted, abs=0.03)

"""Against SGLang's own API server, scheduler, radix cache and metrics."""

import checks
import launch
import pytest
from checks import CONTEXT, TOKEN_IDS, TOKENIZER

COUNTERS = {
    "requests": "sglang:num_requests_total",
    "prompt": "sglang:prompt_tokens_total",
    "cached": "sglang:cached_tokens_total",
    "out": "sglang:generation_tokens_total",
}


@pytest.fixture(scope="module")
def sglang(tmp_path_factory):
    settings = launch.Settings(port=8200, context=CONTEXT, kv_tokens=65536)
    with launch.sglang(tmp_path_factory.mktemp("sglang") / "server.log", settings) as server:
        yield server


def test_our_token_counts_are_the_engines(sglang, profile, lanes):
    flags = (*lanes, *TOKENIZER)
    result = checks.assert_counts_are_the_servers(profile, sglang, "SGLang", COUNTERS, *flags)
    checks.assert_ceiling_is_reached(result)


def test_a_miss_counts_in_the_hit_rate(sglang, profile):
    # Of four prompts that share their first half, the first finds nothing in the cache.
    load = "--isl 1024 --shared-prefix 512 --osl 4 --request-count 4 --no-preflight"
    result = profile(sglang, *load.split(), *TOKEN_IDS)
    checks.assert_healthy(result, "SGLang")
    assert result.headline("cache_hit") == pytest.approx(3 * 512 / (4 * 1024), abs=0.02)


def test_an_overflow_is_no_error(sglang, profile):
    checks.assert_overflows_are_told_apart(profile, sglang, *TOKENIZER)


def test_traces_beyond_the_context_are_refused(sglang, reprise):
    checks.assert_long_traces_are_refused(reprise, sglang, *TOKENIZER)


def test_reset_cache_empties_the_cache(sglang, reprise, tmp_path):
    checks.assert_reset_empties_the_cache(reprise, sglang, tmp_path)

"""The scraper's period, and the export as InferenceX's plot script reads it."""

import json

from servers import records

LOAD = ["--isl", 200, "--osl", 20, "--benchmark-duration", 1.5, "-o", "out"]
INTERVAL = "AIPERF_SERVER_METRICS_COLLECTION_INTERVAL"


def exported(tmp_path):
    return json.loads((tmp_path / "out/server_metrics_export.json").read_text())


def test_the_export_has_what_the_server_panels_are_drawn_from(reprise, serve, tmp_path):
    reprise("profile", "--url", serve(), *LOAD)
    export = exported(tmp_path)
    zero = min(info["first_update_ns"] for info in export["summary"]["endpoint_info"].values())
    rows = records(tmp_path / "out", "profiling")
    assert zero <= min(row["metadata"]["request_start_ns"] for row in rows)

    def points(name, field):
        series = export["metrics"]["vllm:" + name]["series"][0]
        return {piece["start_ns"] - zero: piece[field] for piece in series["timeslices"]}

    for gauge in ("kv_cache_usage_perc", "num_requests_running", "num_requests_waiting"):
        assert min(points(gauge, "avg")) >= 0
    # The script drops a panel whose two counters have different slices.
    assert (
        points("prefix_cache_hits", "total").keys()
        == points("prefix_cache_queries", "total").keys()
    )
    assert points("prompt_tokens", "rate").keys() == points("generation_tokens", "rate").keys()
    assert sum(points("generation_tokens", "total").values()) > 0
    assert set(points("num_preemptions", "total").values()) == {0}


def test_the_reference_harnesss_variable_sets_the_period(reprise, serve, tmp_path):
    url = serve()
    reprise("profile", "--url", url, *LOAD, env={INTERVAL: "300"})
    (info,) = exported(tmp_path)["summary"]["endpoint_info"].values()
    assert info["total_fetches"] <= 3  # Before the load, as the window opens, and at the end.
    assert INTERVAL in reprise("profile", "--url", url, *LOAD, env={INTERVAL: "0"}, status=2).stderr
    assert exported(tmp_path)["metrics"]

#!/usr/bin/env python3
"""Rewrites what the reference harness makes of the traces in tests/fixtures/parity.

    python3 -m venv harness && harness/bin/pip install agentx-harness==1.0.12
    harness/bin/python tools/parity_fixtures.py build/reprise

The plans come from the harness's own loader. The warmup turns come from a run of the harness, in
which Reprise is only the server. The traces named trace_* were made with

    reprise generate -o traces/ --seed 7 -n 5 --turns 9 --system-tokens 256 --first-prompt 400
        --growth 80 --output-tokens 40 --max-context 2500 --spawn-chance 0.25 --subagent-turns 3
        --compaction 0.08 --rewrite 0.15 --think-time 20s

and the others by hand.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from aiperf.config.flags import CLIConfig
from aiperf.config.flags.resolver import resolve_config
from aiperf.config.resolution.plan import BenchmarkRun
from aiperf.dataset.loader import weka_trace

FIXTURES = Path(__file__).resolve().parents[1] / "tests/fixtures/parity"
MODELS = ["A", "B"]
BLOCK = 64
# tests/run/parity_test.cpp repeats these.
LOAD = "--scenario agentx --concurrency 42 --warmup-requests-per-lane 1"

Json = dict[str, Any]


def load_conversations(trace: Path) -> tuple[int, list[Any]]:
    """The trace's peak context and its conversations. In the text of a message, each token of a
    block is a "b" and each of a tail a "t"."""
    config = resolve_config(CLIConfig(model_names=MODELS), None).benchmark
    run = BenchmarkRun(benchmark_id="parity", cfg=config, artifact_dir=Path())
    with mock.patch.multiple(
        weka_trace.WekaTraceLoader,
        _decode_block_tokens=lambda _, ids: ["b"] * BLOCK * len(ids),
        sample_partial_tail_tokens=lambda _, count, seed: ["t"] * count,
        _decode_tokens_to_text=lambda _, tokens: "".join(tokens),
        bpe_stable_terminator_tokens=[],
    ):
        loader = weka_trace.WekaTraceLoader(
            filename=str(trace), run=run, prompt_generator=mock.Mock()
        )
        data = loader.load_dataset()
        [[parsed]] = data.values()
        return weka_trace._trace_peak_context_length(parsed), loader.convert_to_conversations(data)


def in_short(message: dict[str, str]) -> str:
    blocks, tail = message["content"].count("b") / BLOCK, message["content"].count("t")
    return f"{message['role'][0].upper()}{blocks:g}" + (f"+{tail}" if tail else "")


def turns_of(conversation: Any) -> list[Json]:
    turns = []
    history: list[str] = []
    for turn in conversation.turns:
        history = ([] if turn.reset_context else history) + list(map(in_short, turn.raw_messages))
        source = [turn.source_outer_idx, turn.source_inner_idx]
        turns.append(
            {
                "source": [index for index in source if index is not None],
                "t_ms": turn.timestamp,
                "delay_ms": turn.delay,
                "model": turn.model,
                "max_tokens": turn.max_tokens,
                "hit_blocks": turn.theoretical_prefix_cache_hit_blocks,
                "total_blocks": turn.theoretical_prefix_cache_total_blocks,
                "waits_for": [[t.conversation_id, t.turn_index] for t in turn.replay_predecessors],
                "messages": " ".join(history),
            }
        )
    return turns


def group_of(root: Any, branch: Any) -> Json:
    turns = list(enumerate(root.turns))
    joins = (i for i, t in turns if any(p.branch_id == branch.branch_id for p in t.prerequisites))
    return {
        "children": branch.child_conversation_ids,
        "spawn_turn": next(i for i, turn in turns if branch.branch_id in turn.branch_ids),
        "join_turn": next(joins, None),
        "start_ms": branch.start_timestamp_ms,
    }


def plan_of(trace: Path) -> Json:
    """In the form of `reprise inspect --plan`."""
    peak, conversations = load_conversations(trace)
    return {
        "served_models": MODELS,
        "peak_context": peak,
        "conversations": [{"id": c.session_id, "turns": turns_of(c)} for c in conversations],
        "groups": [group_of(conversations[0], branch) for branch in conversations[0].branches],
    }


def warmup_turns(reprise: str) -> list[tuple[str, int]]:
    serve = [reprise, "serve", "--port", "0"]
    with (
        tempfile.TemporaryDirectory() as out,
        subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            assert server.stdout
            flags = f"""profile {LOAD} --unsafe-override --benchmark-duration 2 --model simulated
                --url {server.stdout.readline()} --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct
                --custom-dataset-type weka_trace --no-gpu-telemetry --no-server-metrics --ui none"""
            paths = ["--input-file", str(FIXTURES / "traces"), "--output-artifact-dir", out]
            subprocess.run(
                [Path(sys.executable).with_name("aiperf"), *flags.split(), *paths], check=True
            )
        finally:
            server.terminate()
        lines = Path(out, "profile_export.jsonl").read_text().splitlines()
    rows = [json.loads(line)["metadata"] for line in lines]
    warmup = [row for row in rows if row["benchmark_phase"] == "warmup"]
    return sorted((row["conversation_id"], row["turn_index"]) for row in warmup)


def main(reprise: str) -> None:
    for trace in sorted(FIXTURES.glob("traces/*.json")):
        (FIXTURES / "plans" / trace.name).write_text(json.dumps(plan_of(trace)) + "\n")
    (FIXTURES / "warmup.json").write_text(json.dumps(warmup_turns(reprise)) + "\n")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)

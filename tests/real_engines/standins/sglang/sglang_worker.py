"""An SGLang plug-in that replaces the forward pass: it takes a known time, and yields " the"."""

import os
import time
from typing import Any

import torch
from sglang.srt.plugins.hook_registry import HookRegistry, HookType

STEP_S = float(os.environ["STANDIN_STEP_MS"]) / 1e3
TOKEN_S = float(os.environ["STANDIN_TOKEN_US"]) / 1e6


def register() -> None:
    target = "sglang.srt.managers.tp_worker.TpModelWorker.forward_batch_generation"
    HookRegistry.register(target, forward, HookType.REPLACE)


def forward(worker: Any, batch: Any, *args: Any, **kwargs: Any) -> Any:
    # Plug-ins load before SGLang is ready for these imports.
    from sglang.srt.layers.logits_processor import LogitsProcessorOutput
    from sglang.srt.managers.utils import GenerationBatchResult

    time.sleep(STEP_S + TOKEN_S * len(batch.input_ids))
    (word,) = worker.tokenizer.encode(" the", add_special_tokens=False)
    return GenerationBatchResult(
        logits_output=LogitsProcessorOutput(next_token_logits=None),
        next_token_ids=torch.full((len(batch.reqs),), word),
        can_run_cuda_graph=False,
    )

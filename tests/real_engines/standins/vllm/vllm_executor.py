"""A vLLM executor without a model: each step takes a known time, and every token is " the"."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from transformers import AutoTokenizer
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.core.single_type_kv_cache_manager import (
    FullAttentionManager,
    MambaManager,
    SlidingWindowManager,
)
from vllm.v1.executor.abstract import Executor
from vllm.v1.kv_cache_interface import AttentionSpec, MambaSpec
from vllm.v1.outputs import ModelRunnerOutput

ANSWERS: dict[str, list[Any]] = {
    "get_supported_tasks": [("generate",)],
    "get_supported_kv_cache_layouts": [["LBHNC"]],
    "determine_available_memory": [1 << 40],  # --num-gpu-blocks-override sets the size.
    "extensible_kv_cache_unsupported_reason": ["there is no memory"],
    "compile_or_warm_up_model": [],
}


def deliver(output: ModelRunnerOutput, deadline: float) -> ModelRunnerOutput:
    time.sleep(max(0, deadline - time.monotonic()))
    return output


class StandIn(Executor):
    def _init_executor(self) -> None:
        tokenizer = AutoTokenizer.from_pretrained(self.model_config.tokenizer)
        (self.word,) = tokenizer.encode(" the", add_special_tokens=False)
        self.prefill_length: dict[str, int] = {}
        self.device = ThreadPoolExecutor(1)  # One step at a time, while the scheduler goes on.
        self.free_at = 0.0

    @classmethod
    def supports_async_scheduling(cls) -> bool:
        return True

    def check_health(self) -> None:
        pass

    def collective_rpc(self, method: str, *args: Any, **kwargs: Any) -> list[Any]:
        if method != "get_kv_cache_layer_configs":
            return ANSWERS.get(method, [None])
        size = self.cache_config.block_size
        spec = AttentionSpec(block_size=size, num_kv_heads=1, head_size=64, dtype=torch.float16)
        layers = [FullAttentionManager.layer_config(spec)]
        others = self.vllm_config.additional_config
        if window := others["sliding_window"]:
            sliding = SlidingWindowManager.layer_config(spec, sliding_window=window)
            layers += [sliding] * others["window_layers"]
        # As in a real hybrid model, a state fills one page.
        state = MambaSpec(size, shapes=((spec.page_size_bytes,),), dtypes=(torch.uint8,))
        recurrent = MambaManager.layer_config(state, enable_prefix_caching=True)
        layers += [recurrent] * others["recurrent_layers"]
        return [{f"model.layers.{i}.attn": layer for i, layer in enumerate(layers)}]

    def compute(self, step: SchedulerOutput) -> tuple[ModelRunnerOutput, float]:
        """The step's tokens, and the seconds that it takes."""
        for request in step.finished_req_ids:
            self.prefill_length.pop(request, None)
        old = step.scheduled_cached_reqs
        computed = dict(zip(old.req_ids, old.num_computed_tokens, strict=True))
        for new in step.scheduled_new_reqs:  # Preempted requests come back this way too.
            self.prefill_length[new.req_id] = len(new.prefill_token_ids)
            computed[new.req_id] = new.num_computed_tokens
        tokens = [
            [self.word] if computed[request] + count >= self.prefill_length[request] else []
            for request, count in step.num_scheduled_tokens.items()
        ]
        requests = list(step.num_scheduled_tokens)
        output = ModelRunnerOutput(req_ids=requests, sampled_token_ids=tokens)
        settings = self.vllm_config.additional_config
        cost = (
            settings["step_ms"] / 1e3 + settings["token_us"] / 1e6 * step.total_num_scheduled_tokens
        )
        return output, cost if requests else 0

    def execute_model(
        self, step: SchedulerOutput, non_block: bool = False
    ) -> ModelRunnerOutput | Future[ModelRunnerOutput]:
        output, cost = self.compute(step)
        self.free_at = max(self.free_at, time.monotonic()) + cost
        self.last = self.device.submit(deliver, output, self.free_at)
        return self.sample_tokens(None, non_block)

    def sample_tokens(
        self, grammar_output: object, non_block: bool = False
    ) -> ModelRunnerOutput | Future[ModelRunnerOutput]:
        return self.last if non_block else self.last.result()

"""Runs vLLM's scheduler and prefix cache in virtual time: vllm_virtual.py MODEL JOB.json...

A job has the engine's `flags`, and `requests` in order of arrival. Each has `at` in seconds, the
lengths `prompt` and `output`, and `shared` leading tokens of the earlier request `source`. The file
is written back with each request's `cached` tokens and the time of its `first_token`.
"""

import json
import sys
from collections import deque
from pathlib import Path
from typing import Any

from vllm.engine.arg_utils import EngineArgs
from vllm.sampling_params import SamplingParams
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine.core import EngineCore
from vllm.v1.request import Request
from vllm_executor import StandIn


def serve(core: EngineCore, requests: list[dict[str, Any]]) -> None:
    scheduler = core.scheduler
    depth = 2 if core.vllm_config.scheduler_config.async_scheduling else 1
    prompts: list[list[int]] = []
    steps: deque[tuple[float, Any, Any]] = deque()  # Each with its end.
    now = 0.0
    while len(prompts) < len(requests) or steps or scheduler.get_num_unfinished_requests():
        while (index := len(prompts)) < len(requests) and requests[index]["at"] <= now:
            request = requests[index]
            head = prompts[request["source"]][: request["shared"]] if request["shared"] else []
            prompts.append(head + [1000 + index] * (request["prompt"] - len(head)))
            sampling = SamplingParams(max_tokens=request["output"], ignore_eos=True)
            hasher = core.request_block_hasher
            scheduler.add_request(
                Request(str(index), prompts[-1], sampling, None, block_hasher=hasher)
            )
        step = scheduler.schedule()
        for new in step.scheduled_new_reqs:
            requests[int(new.req_id)].setdefault("cached", new.num_computed_tokens)
        output, seconds = core.model_executor.compute(step)
        if seconds > 0:
            steps.append(((steps[-1][0] if steps else now) + seconds, step, output))
            if len(steps) < depth:
                continue
        else:
            scheduler.update_from_output(step, output)
        if steps:
            now, step, output = steps.popleft()
            for batch in scheduler.update_from_output(step, output).values():
                for reply in batch.outputs:
                    requests[int(reply.request_id)].setdefault("first_token", now)
        elif not scheduler.get_num_unfinished_requests() and len(prompts) < len(requests):
            now = requests[len(prompts)]["at"]


def main() -> None:
    parser = EngineArgs.add_cli_args(FlexibleArgumentParser())
    for path in map(Path, sys.argv[2:]):
        job = json.loads(path.read_text())
        args = EngineArgs.from_cli_args(parser.parse_args(["--model", sys.argv[1], *job["flags"]]))
        serve(EngineCore(args.create_engine_config(), StandIn, False), job["requests"])
        path.write_text(json.dumps(job))


if __name__ == "__main__":
    main()

"""A model without weights. SGLang loads it, and sglang_worker.py keeps it from being run."""

import torch


class StandIn(torch.nn.Module):
    def __init__(self, **settings: object) -> None:
        super().__init__()


EntryClass = StandIn

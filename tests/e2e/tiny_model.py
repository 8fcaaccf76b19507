"""A one-layer Llama with random weights and SmolLM2's real tokenizer and chat template."""

import json
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
WIDTH = 32


def published(name):
    return json.loads(Path(hf_hub_download(TOKENIZER, name)).read_bytes())


def add_tokenizer(writer):
    spec, config = published("tokenizer.json"), published("tokenizer_config.json")
    ids = spec["model"]["vocab"]
    words = sorted(ids, key=ids.__getitem__)
    kinds = [gguf.TokenType.NORMAL] * len(words)
    for added in spec["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(words)
    writer.add_token_types(kinds)
    writer.add_token_merges(spec["model"]["merges"])
    writer.add_bos_token_id(ids[config["bos_token"]])
    writer.add_eos_token_id(ids[config["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(config["chat_template"])
    return words


def add_weights(writer, words):
    random = np.random.default_rng(1)

    def weights(rows):
        return random.normal(size=(rows, WIDTH)).astype(np.float32)

    # Only whole ASCII words get a score: llama.cpp fails a stream that is not valid UTF-8.
    whole = [word[0] == "Ġ" and word[1:].isascii() and word[1:].isalpha() for word in words]
    writer.add_tensor("token_embd.weight", weights(len(words)))
    writer.add_tensor("output.weight", weights(len(words)) * np.float32(whole)[:, None])
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", weights(WIDTH) / WIDTH)


def write_tiny_model(path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(131072)
    writer.add_block_count(1)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    add_weights(writer, add_tokenizer(writer))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

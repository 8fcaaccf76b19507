"""Real tokenizer files. Each function gives what --tokenizer takes, and another's encoder of it."""

import importlib.util
import json
import runpy
import sys
from pathlib import Path
from unittest import mock

import huggingface_hub
import sentencepiece
import tiktoken
import tokenizers

WORD_RULES = r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
KIMI_PATTERN = (
    rf"[\p{{Han}}]+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+{CONTRACTION}?"
    rf"|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*{CONTRACTION}?{WORD_RULES}"
)


def packaged(package, path):
    return Path(importlib.util.find_spec(package).origin).parent / path


def json_encoder(tokenizer):
    compiled = tokenizer.compile()
    return lambda text: list(compiled.encode(text, add_special_tokens=False).ids)


def on_hub(name):
    return name, json_encoder(tokenizers.Tokenizer.from_pretrained(name))


def written(folder, config):
    (folder / "tokenizer.json").write_text(json.dumps(config))
    return folder, json_encoder(tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")))


def llama(generation):
    module = importlib.import_module(f"llama_models.llama{generation}.tokenizer")
    path = packaged("llama_models", f"llama{generation}/tokenizer.model")
    # The wrapper's own encode cuts a text every 400,000 characters, even inside a word.
    return path, module.Tokenizer(path).model.encode


def qwen(_folder):
    path = packaged("qwen_agent", "utils/tokenization_qwen.py")
    with mock.patch.dict(sys.modules, {"qwen_agent.log": mock.Mock()}):
        return path.parent, runpy.run_path(path)["tokenizer"].encode


def kimi_layout(folder):
    """Kimi's file name, size and split pattern, with ranks from Llama 4."""
    from llama_models.tokenizer_utils import load_bpe_file

    lines = packaged("llama_models", "llama4/tokenizer.model").read_text().splitlines()
    (folder / "tiktoken.model").write_text("\n".join(lines[:163_584]))
    ranks = load_bpe_file(folder / "tiktoken.model")
    kimi = tiktoken.Encoding("kimi", pat_str=KIMI_PATTERN, mergeable_ranks=ranks, special_tokens={})
    return folder, kimi.encode


def tekken(_folder):
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    path = packaged("mistral_common", "data/tekken_240718.json")
    tokenizer = Tekkenizer.from_file(path)
    return path, lambda text: tokenizer.encode(text, bos=False, eos=False)


def mistral_model():
    path = packaged("mistral_common", "data/tokenizer.model.v1")
    return path, sentencepiece.SentencePieceProcessor(model_file=str(path))


def mistral_sentencepiece(_folder):
    path, processor = mistral_model()
    return path, processor.encode


def byte_fallback(folder, added=(), **stages):
    """Mistral's SentencePiece vocabulary as a tokenizer.json."""
    model = mistral_model()[1]
    vocab = {model.id_to_piece(i): i for i in range(model.vocab_size())}
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(vocab, key=lambda piece: -model.get_score(vocab[piece]))
        for cut in range(1, len(piece))
        if piece[:cut] in vocab and piece[cut:] in vocab
    ]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    tokens = [{"id": vocab.setdefault(t, len(vocab)), "content": t} | flags for t in added]
    bpe = {"type": "BPE", "vocab": vocab, "merges": merges, "unk_token": "<unk>"}
    bpe |= {"byte_fallback": True, "fuse_unk": True}
    return written(folder, {"version": "1.0", "added_tokens": tokens, "model": bpe} | stages)


SPACE_TO_MARK = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}


def split(pattern, behavior="Isolated"):
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": False}


def llama2_layout(folder):
    stages = [{"type": "Prepend", "prepend": "▁"}, SPACE_TO_MARK]
    return byte_fallback(folder, normalizer={"type": "Sequence", "normalizers": stages})


def mistral_layout(folder):
    stage = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    return byte_fallback(folder, pre_tokenizer=stage)


def gemma_layout(folder):
    added = ["\n", "\n\n", "\n\n\n", "\t", "\t\t", "<table>", "<code>"]
    stage = split({"String": " "}, "MergedWithPrevious")
    return byte_fallback(folder, added, normalizer=SPACE_TO_MARK, pre_tokenizer=stage)


def byte_level(folder, patterns, normalizer):
    """SmolLM2's vocabulary behind other split patterns."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    config = json.loads(Path(huggingface_hub.hf_hub_download(name, "tokenizer.json")).read_text())
    last = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    stages = [split({"Regex": pattern}) for pattern in patterns] + [last | {"use_regex": False}]
    config["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": stages}
    return written(folder, config | {"normalizer": normalizer})


def qwen_layout(folder):
    pattern = CONTRACTION + r"|[^\r\n\p{L}\p{N}]?\p{L}+" + WORD_RULES.replace("{1,3}", "")
    return byte_level(folder, [pattern], {"type": "NFC"})


def deepseek_layout(folder):
    words = (
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    )
    words += r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    patterns = [r"\p{N}{1,3}", "[一-龥぀-ゟ゠-ヿ]+", words]
    return byte_level(folder, patterns, {"type": "Sequence", "normalizers": []})


def saved_again(folder, family):
    """In version 2.0 of the format, which the library now writes."""
    encode = family(folder)[1]
    path = str(folder / "tokenizer.json")
    tokenizers.Tokenizer.from_file(path).save(path)
    return folder, encode


FAMILIES = {
    "byte_level_2.0": lambda folder: saved_again(folder, qwen_layout),
    "byte_fallback_2.0": lambda folder: saved_again(folder, mistral_layout),
    "smollm2": lambda _: on_hub("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "smollm3": lambda _: on_hub("HuggingFaceTB/SmolLM3-3B"),
    "gpt2": lambda _: on_hub("openai-community/gpt2"),
    "llama3": lambda _: llama(3),
    "llama4": lambda _: llama(4),
} | {
    family.__name__: family
    for family in [
        *(qwen, kimi_layout, tekken, mistral_sentencepiece),
        *(llama2_layout, mistral_layout, gemma_layout, qwen_layout, deepseek_layout),
    ]
}

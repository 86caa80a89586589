"""DeepSeek-V4.1 against llama.cpp, on a small model in which every parameter is random."""

import json
from contextlib import closing

import numpy as np
import pytest
import tiny_deepseek as tiny
from logits import relative_errors, run_with_logits


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.write(tmp_path_factory.mktemp("deepseek") / "model.gguf")


def open_in_llama_cpp(path):
    llama_cpp = pytest.importorskip("llama_cpp")
    keys = tiny.metadata()
    return llama_cpp.Llama(
        str(path),
        n_ctx=256,
        logits_all=True,
        verbose=False,
        n_threads=1,
        n_threads_batch=1,
        flash_attn=False,
        type_k=llama_cpp.GGML_TYPE_F32,
        type_v=llama_cpp.GGML_TYPE_F32,
        yarn_beta_fast=keys["rope.scaling.yarn_beta_fast"],  # Or the binding would put its own in their place.
        yarn_beta_slow=keys["rope.scaling.yarn_beta_slow"],
    )


def llama_cpp_logits(path, tokens):
    with closing(open_in_llama_cpp(path)) as peer:
        peer.eval(tokens)
        return peer.scores[: len(tokens)].copy()


def group_axis():
    """`attn_output_a` in its other published shape."""
    weights = tiny.tensors()
    for name in [name for name in weights if "attn_output_a" in name]:
        weights[name] = weights[name].reshape(tiny.GROUPS, tiny.GROUP_RANK, -1)
    return weights


VARIANTS = {
    "whole": lambda: {},
    "without-candidates": lambda: dict(changed_keys={"attention.indexer.candidate_source_layer": None}),
    "later-candidates": lambda: dict(changed_keys={"attention.indexer.candidate_source_layer": 8}),
    "long-lists": lambda: dict(
        changed_keys={
            "attention.sliding_window": 70,
            "attention.indexer.top_k": 66,
            "attention.indexer.candidate_top_k_blocks": 20,
        },
        weights=group_axis(),
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_matches_llama_cpp(moraine, gpus, variant, tmp_path):
    path = tiny.write(tmp_path / "model.gguf", **VARIANTS[variant]())
    tokens, logits = run_with_logits(moraine, path, tiny.VOCABULARY, tmp_path, "--gpus", gpus, "--kv", "f32")
    errors = relative_errors(logits, llama_cpp_logits(path, tokens))
    print(f"largest relative error {errors.max():.1e}")
    assert errors.max() < 1e-3, f"at position {errors.argmax()}"


def test_a_cache_of_halves_is_close_until_a_choice_flips(moraine, gpus, model, tmp_path):
    tokens, logits = run_with_logits(moraine, model, tiny.VOCABULARY, tmp_path, "--gpus", gpus, "--kv", "f16")
    assert np.median(relative_errors(logits, llama_cpp_logits(model, tokens))) < 2e-3


def test_the_shortcut_and_the_chunks_change_no_bit(moraine, gpus, model, tmp_path):
    prompt = ",".join(map(str, np.random.default_rng(3).integers(tiny.VOCABULARY, size=301)))

    def logits_hash(*options):
        result = moraine("run", model, "--ids", prompt, "-n", 12, "--temp", 0, "--json", "--gpus", gpus, *options)
        return json.loads(result.stdout)["logits_hash"]

    every_row = logits_hash("--logits", tmp_path / "logits.f32")  # This leaves nothing to cut short.
    assert logits_hash() == every_row
    assert logits_hash("--prefill-chunk", 64) == every_row


@pytest.mark.parametrize(
    "key, value, message",
    [
        ("engram.file", "table.gguf", "early layout (deepseek41.engram.file)"),
        ("engram.layer_ids", [1, 4], "early layout (deepseek41.engram.layer_ids)"),
        ("attention.compress_ratios", [0, 0, 2], "leaves none for layer 3"),
        ("attention.compress_ratios", [0, 0, 2, 2, 2, 2, 1, 1, 1, 2], "is 2 for layer 9, but"),
        ("attention.compress_ratios", [0, 2, 2, 2, 2, 2, 1, 1, 1, 1], "is 2 for layer 1, but"),
        ("attention.compress_ratios", [0, 0, 3, 3, 2, 2, 1, 1, 1, 1], "one latent for every 3 tokens"),
        ("attention.kv_source_layers", [1, 2, 4, 6], "kv_source_layers names layer 1"),
        ("attention.indexer.source_layers", [2, 4, 6, 10], "source_layers names layer 10"),
        ("attention.indexer.source_layers", [2, 5, 6, 8], "Layer 4 is in"),
        ("attention.indexer.candidate_source_layer", 7, "candidate_source_layer is 7, but must be one of"),
        ("attention.indexer.candidate_source_layer", 4, "candidates for the latents of a later layer"),
        ("attention.indexer.candidate_block_size", 0, "candidate_block_size is 0"),
        ("attention.indexer.top_k", 0, "top_k is 0"),
        ("attention.indexer.key_length", 8, "less than deepseek41.rope.dimension_count"),
        ("attention.compress_rope_freq_base", None, "compress_rope_freq_base"),
        ("attention.output_group_count", 3, "must be a multiple of 3"),
        ("hyper_connection.count", 2, "2 residual streams"),
        ("expert_gating_func", 2, "expert_gating_func"),
        ("hash_layer_count", 3, "chosen by token"),
        ("engram.token_map", [0, 1, 2], "for each of the 301 tokens"),
        ("engram.pad_token_id", 301, "pad_token_id is missing or outside"),
        ("ple.head_offsets", tiny.PRIMES.cumsum(), "per_layer_token_embd.weight has"),
    ],
)
def test_a_file_that_cannot_run_is_refused_by_name(moraine, key, value, message, tmp_path):
    path = tiny.write(tmp_path / "model.gguf", {key: value})
    assert message in moraine("run", path, "--ids", "1", "--gpus", "none", status=1).stderr

"""A small DeepSeek-V4.1 file in which every parameter is random. Its window, its budget of selected rows and its
candidate blocks are all so small that a short prompt goes far past them."""

import gguf
import numpy as np

VOCABULARY = 301
WIDTH, STREAMS = 64, 4
HEADS, HEAD_SIZE, QUERY_RANK, GROUPS, GROUP_RANK = 4, 64, 32, 2, 32
INDEX_HEADS, INDEX_SIZE = 24, 32  # With many heads, no two scores tie at zero.
EXPERTS, HIDDEN = 7, 32
RATIOS = [0, 0, 2, 2, 2, 2, 1, 1, 1, 1]
KV_SOURCES, INDEX_SOURCES, ENGRAM_LAYERS = [2, 4, 6], [2, 4, 5, 6, 8], [1, 4]
NGRAM, NGRAM_HEADS, TABLE_WIDTH = 4, 2, 32
PRIMES = np.array([101, 103, 107, 109, 113, 127, 131, 137, 139, 149, 151, 157], np.uint64)
TAPS, GUESSES, MASK = [7, 8, 9], 5, 11  # Of the drafter.


def metadata():
    """Without the architecture's prefix."""
    random = np.random.default_rng(1)
    return {
        "block_count": len(RATIOS),
        "embedding_length": WIDTH,
        "context_length": 1024,
        "vocab_size": VOCABULARY,
        "attention.head_count": HEADS,
        "attention.head_count_kv": 1,
        "attention.key_length": HEAD_SIZE,
        "attention.value_length": HEAD_SIZE,
        "attention.q_lora_rank": QUERY_RANK,
        "attention.output_group_count": GROUPS,
        "attention.output_lora_rank": GROUP_RANK,
        "attention.sliding_window": 8,
        "attention.layer_norm_rms_epsilon": 1e-3,  # Large enough to matter.
        "attention.compress_ratios": RATIOS + [0],  # As in the published files, which list their drafter's too.
        "attention.compress_rope_freq_base": 3000.0,
        "attention.kv_source_layers": KV_SOURCES,
        "attention.indexer.source_layers": INDEX_SOURCES,
        "attention.indexer.head_count": INDEX_HEADS,
        "attention.indexer.key_length": INDEX_SIZE,
        "attention.indexer.top_k": 5,
        "attention.indexer.candidate_source_layer": 6,
        "attention.indexer.candidate_top_k_blocks": 3,
        "attention.indexer.candidate_block_size": 4,
        "rope.dimension_count": 16,
        "rope.freq_base": 500.0,
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": 4.0,
        "rope.scaling.original_context_length": 256,
        "rope.scaling.yarn_beta_fast": 12.0,
        "rope.scaling.yarn_beta_slow": 2.0,
        "expert_count": EXPERTS,
        "expert_used_count": 3,
        "expert_shared_count": 1,
        "expert_feed_forward_length": HIDDEN,
        "expert_gating_func": 4,
        "expert_weights_norm": True,
        "expert_weights_scale": 1.5,
        "swiglu_clamp_exp": random.uniform(0.8, 1.5, len(RATIOS)).tolist(),  # Low enough to act.
        "swiglu_clamp_shexp": random.uniform(0.8, 1.5, len(RATIOS)).tolist(),
        "hash_layer_count": 0,
        "hyper_connection.count": STREAMS,
        "hyper_connection.sinkhorn_iterations": 3,  # Too few to converge, so that each one shows.
        "hyper_connection.epsilon": 0.01,
        "ple.layers": ENGRAM_LAYERS,
        "ple.ngram_size": NGRAM,
        "ple.heads_per_ngram": NGRAM_HEADS,
        "embedding_length_per_layer_input": TABLE_WIDTH,
        "ple.layer_multipliers": random.integers(1 << 46, size=2 * NGRAM, dtype=np.uint64) | 1,
        "ple.head_vocab_sizes": PRIMES,
        "ple.head_offsets": PRIMES.cumsum() - PRIMES,
        "engram.token_map": random.integers(200, size=VOCABULARY).tolist(),
        "engram.pad_token_id": 2,
    }


class Weights(dict):
    """Random tensors by name."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def add(self, name, *dims, mean=0.0, deviation=None):
        """`dims` are in the file's order, the input first."""
        values = self.random.normal(mean, deviation or dims[0] ** -0.5, dims[::-1])
        self[name if name.endswith(".bias") else name + ".weight"] = values.astype(np.float32)

    def add_norm(self, name, size):
        self.add(name, size, mean=1, deviation=0.2)

    def add_layer(self, block, experts):
        """What every layer has."""
        for part in ("attn", "ffn"):
            self.add_norm(f"{block}{part}_norm", WIDTH)
            self.add(f"{block}hc_{part}_fn", STREAMS * WIDTH, STREAMS * (STREAMS + 2))
            self.add(f"{block}hc_{part}_base", STREAMS * (STREAMS + 2), deviation=1)
            self.add(f"{block}hc_{part}_scale", 3, mean=1, deviation=0.3)
        self.add(block + "attn_q_a", WIDTH, QUERY_RANK)
        self.add_norm(block + "attn_q_a_norm", QUERY_RANK)
        self.add(block + "attn_q_b", QUERY_RANK, HEADS * HEAD_SIZE)
        self.add(block + "attn_kv", WIDTH, HEAD_SIZE)
        self.add_norm(block + "attn_kv_a_norm", HEAD_SIZE)
        self.add(block + "attn_sinks", HEADS, mean=1, deviation=1)
        self.add(block + "attn_output_a", HEADS * HEAD_SIZE // GROUPS, GROUPS * GROUP_RANK, deviation=0.2)
        self.add(block + "attn_output_b", GROUPS * GROUP_RANK, WIDTH)
        self.add(block + "ffn_gate_inp", WIDTH, experts)
        self.add(block + "exp_probs_b.bias", experts, deviation=0.2)
        for kind, count in (("exps", [experts]), ("shexp", [])):
            self.add(f"{block}ffn_gate_{kind}", WIDTH, HIDDEN, *count)
            self.add(f"{block}ffn_up_{kind}", WIDTH, HIDDEN, *count)
            self.add(f"{block}ffn_down_{kind}", HIDDEN, WIDTH, *count)


def tensors():
    weights = Weights(2)
    weights.add("token_embd", WIDTH, VOCABULARY, deviation=1)
    weights.add("per_layer_token_embd", TABLE_WIDTH, int(PRIMES.sum()), deviation=1)
    weights.add_norm("output_norm", WIDTH)
    weights.add("output", WIDTH, VOCABULARY)
    for layer, ratio in enumerate(RATIOS):
        block = f"blk.{layer}."
        weights.add_layer(block, EXPERTS)
        weights.add(block + "exp_probs_b_vl.bias", EXPERTS, deviation=0.2)
        if layer in KV_SOURCES:
            weights.add(block + "attn_compressor_kv", WIDTH, HEAD_SIZE)
            if ratio > 1:
                weights.add(block + "attn_compressor_gate", WIDTH, HEAD_SIZE)
            weights.add_norm(block + "attn_compressor_norm", HEAD_SIZE)
            weights.add(block + "indexer.attn_k", HEAD_SIZE, INDEX_SIZE)
            weights.add_norm(block + "indexer.k_norm", INDEX_SIZE)
        if layer in INDEX_SOURCES:
            weights.add(block + "indexer.attn_q_b", QUERY_RANK, INDEX_HEADS * INDEX_SIZE)
            weights.add(block + "indexer.proj", WIDTH, INDEX_HEADS)
        if layer in ENGRAM_LAYERS:
            weights.add(block + "engram_kv", (NGRAM - 1) * NGRAM_HEADS * TABLE_WIDTH, (STREAMS + 1) * WIDTH)
            weights.add(block + "engram_gate", WIDTH, STREAMS, deviation=1)
    return weights


def write(path, changed_keys=None, weights=None):
    """A key that is changed to None is left out."""
    return save(gguf.GGUFWriter(path, "deepseek41"), metadata() | (changed_keys or {}), weights or tensors(), path)


def write_drafter(path, changed_keys=None, bigram_type="F32"):
    """DSpark, for that model."""
    layers, experts, rank = 2, 5, 32
    weights = Weights(3)
    weights.add("fc", len(TAPS) * WIDTH, WIDTH)
    weights.add_norm("enc.output_norm", WIDTH)
    weights.add_norm("output_norm", WIDTH)
    weights.add("markov_w1", rank, VOCABULARY, deviation=1)
    weights.add("markov_w2", rank, VOCABULARY)
    weights.add("conf_proj", WIDTH + rank, 1)
    for layer in range(layers):
        weights.add_layer(f"blk.{layer}.", experts)

    models_own = ("ple.", "engram.", "attention.indexer.", "attention.kv_source", "rope.scaling.", "embedding_length_")
    keys = {key: value for key, value in metadata().items() if not key.startswith(models_own)} | {
        "block_count": layers,
        "block_size": GUESSES,
        "target_layers": TAPS,
        "expert_count": experts,
        "expert_used_count": 2,
        "attention.compress_ratios": [0] * layers,
        "swiglu_clamp_exp": [0.9, 1.2],
        "swiglu_clamp_shexp": [1.3, 0.8],
        "hyper_connection.single_pass": True,
        "sample_from_anchor": True,
        "has_confidence_head": True,
    }
    writer = gguf.GGUFWriter(path, "dflash")
    writer.add_mask_token_id(MASK)
    kind = gguf.GGMLQuantizationType[bigram_type]
    writer.add_tensor("markov_w1.weight", gguf.quantize(weights.pop("markov_w1.weight"), kind), raw_dtype=kind)
    return save(writer, keys | (changed_keys or {}), weights, path)


def save(writer, keys, weights, path):
    kinds = gguf.GGUFValueType
    scalars = {bool: kinds.BOOL, int: kinds.UINT32, float: kinds.FLOAT32, str: kinds.STRING}
    writer.add_tokenizer_model("none")
    for key, value in keys.items():
        name = f"{writer.arch}.{key}"
        if isinstance(value, np.ndarray):
            writer.add_key_value(name, value.tolist(), kinds.ARRAY, kinds.UINT64)
        elif isinstance(value, list):
            writer.add_array(name, value)
        elif value is not None:
            writer.add_key_value(name, value, kinds.INT32 if "candidate_source" in key else scalars[type(value)])
    for name, values in weights.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path

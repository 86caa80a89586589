"""Writes transformers' models in the layouts of their published GGUF files, for the families that `convert` lacks."""

import re

import numpy as np

# From transformers' names to GGUF's. A name that is not listed as a whole is looked up without `.weight` or `.bias`.
COMMON = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "self_attn.o_proj": "attn_output",
    "mlp.gate": "ffn_gate_inp",
    "mlp.gate.e_score_correction_bias": "exp_probs_b.bias",
    "mlp.experts.gate_up_proj": "ffn_gate_up_exps",
    "mlp.experts.down_proj": "ffn_down_exps",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"},
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
}
GPT_OSS = {
    "post_attention_layernorm": "post_attention_norm",
    "self_attn.sinks": "attn_sinks",
    "mlp.router": "ffn_gate_inp",
    "mlp.experts.gate_up_proj": lambda w: {"ffn_gate_exps": w[..., ::2].mT, "ffn_up_exps": w[..., 1::2].mT},
    "mlp.experts.gate_up_proj_bias": lambda w: {"ffn_gate_exps.bias": w[:, ::2], "ffn_up_exps.bias": w[:, 1::2]},
    "mlp.experts.down_proj": lambda w: {"ffn_down_exps": w.mT},
    "mlp.experts.down_proj_bias": "ffn_down_exps.bias",
}
GEMMA = {
    "lm_head": lambda w: {},
    "embed_tokens_per_layer": "per_layer_token_embd",
    "per_layer_model_projection": "per_layer_model_proj",
    "per_layer_projection_norm": "per_layer_proj_norm",
    "layer_scalar": "layer_output_scale",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "post_attention_layernorm": "post_attention_norm",
    "pre_feedforward_layernorm": "ffn_norm",
    "pre_feedforward_layernorm_2": "pre_ffw_norm_2",
    **{f"post_feedforward_layernorm{end}": f"post_ffw_norm{end}" for end in ("", "_1", "_2")},
    "per_layer_input_gate": "inp_gate",
    "per_layer_projection": "proj",
    "post_per_layer_input_norm": "post_norm",
    "router.proj": "ffn_gate_inp",
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
    "experts.gate_up_proj": "ffn_gate_up_exps",
    "experts.down_proj": "ffn_down_exps",
}
GLM5 = {
    "post_attention_layernorm": "ffn_norm",
    **{f"{block}_hc.{part}": f"hc_{block}_{part}" for block in ("attn", "ffn") for part in ("fn", "base", "scale")},
    "self_attn.conv1d": lambda w: {f"ssm_conv1d_{part}": taps for part, taps in zip("qkv", w.chunk(3), strict=True)},
    "self_attn.forget_gate.dt_bias": "ssm_dt.bias",
    "self_attn.forget_gate.A_log": lambda w: {"ssm_a.": -w.exp()},
    **{f"self_attn.forget_gate.f_{part}_proj": f"ssm_f_{part}" for part in "ab"},
    **{f"self_attn.g_{part}_proj": f"ssm_g_{part}" for part in "ab"},
    **{f"self_attn.q_{part}_proj": f"attn_q_{part}" for part in "ab"},
    **{f"self_attn.{part}_a_layernorm": f"attn_{part}_a_norm" for part in ("q", "kv")},
    "self_attn.b_proj": "ssm_beta",
    "self_attn.o_norm": "ssm_norm",
    "self_attn.kv_a_proj_with_mqa": "attn_kv_a_mqa",
    "self_attn.indexer.index_kpool_compress_ape": "indexer_compressor_ape",
    "self_attn.indexer.index_kpool_compress_gate": "indexer_compressor_gate",
    "self_attn.indexer.wq_b": "indexer.attn_q_b",
    "self_attn.indexer.wk": "indexer.attn_k",
    "self_attn.indexer.k_norm": "indexer.k_norm",
    "self_attn.indexer.weights_proj": "indexer.proj",
    "mlp.experts.gate_up_proj": lambda w: dict(zip(("ffn_gate_exps", "ffn_up_exps"), w.chunk(2, 1), strict=True)),
    **{f"mlp.shared_experts.{part}_proj": f"ffn_{part}_shexp" for part in ("gate", "up", "down")},
}
INKLING = {
    "embed_tokens.embed_norm": "token_embd_norm",
    "final_input.query": "output_res_query",
    "attention_input.query": "attn_res_query",
    "mlp_input.query": "ffn_res_query",
    "post_attention_layernorm": "ffn_norm",
    **{f"{part}_input_layernorm": f"attn_{part}_inp_norm" for part in "qkv"},
    **{f"self_attn.{part}_proj.linear": f"attn_{part}" for part in "qkv"},
    **{f"self_attn.{p}_proj.sconv.conv1d": lambda w, p=p: {f"attn_{p}_conv": w[:, 0]} for p in "kv"},
    **{f"self_attn.{p}_proj.sconv.static_weight": lambda w, p=p: {f"attn_{p}_conv": w.flip(0).T} for p in "kv"},
    **{f"self_attn.{part}_proj.sconv.weight_proj": f"attn_{part}_conv_proj" for part in "kv"},
    "self_attn.q_proj.norm.scale": "attn_q_clip",
    "self_attn.o_proj.gate_proj": "attn_gate",
    "self_attn.o_proj.linear": "attn_output",
    "self_attn.sink_proj": "attn_sink_proj",
    "self_attn.relative_position_bias.proj": lambda w: {"attn_rel_bias": w.T},
    "self_attn.relative_position_bias.linear": "attn_rel",
    "self_attn.relative_position_bias.norm.scale": "attn_rel_clip",
    "post_attention_convolution.conv1d": lambda w: {"attn_post_conv": w[:, 0]},
    "post_mlp_convolution.conv1d": lambda w: {"ffn_post_conv": w[:, 0]},
    **{
        f"{theirs}_message_gate.{matrix}_proj": f"loop_{ours}_ctrl_{name}"
        for theirs, ours in (("q", "q"), ("k", "k"), ("v", "v"), ("mlp", "ffn"))
        for matrix, name in (("down", "down"), ("forget_gate", "forget"), ("message_gate", "gain"))
    },
}


def windows(config):
    return ["sliding" in kind for kind in config.layer_types]


def gpt_oss(config):
    rope = config.rope_parameters
    keys = {
        "expert_count": config.num_local_experts,
        "expert_used_count": config.num_experts_per_tok,
        "expert_feed_forward_length": config.intermediate_size,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": config.head_dim,
        "attention.value_length": config.head_dim,
        "attention.sliding_window": config.sliding_window,
        "rope.freq_base": rope["rope_theta"],
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": rope["factor"],
        "rope.scaling.original_context_length": rope["original_max_position_embeddings"],
        "rope.scaling.yarn_beta_fast": rope["beta_fast"],
        "rope.scaling.yarn_beta_slow": rope["beta_slow"],
    }
    return "gpt-oss", keys, GPT_OSS, {}


def gemma(config):
    layers = [config.per_layer_config[index] for index in range(config.num_hidden_layers)]
    own_layers = config.num_hidden_layers - config.num_kv_shared_layers
    rope = config.rope_parameters
    keys = {
        "feed_forward_length": [
            config.intermediate_size * (2 if config.use_double_wide_mlp and index >= own_layers else 1)
            for index in range(len(layers))
        ],
        "attention.head_count_kv": [layer.num_key_value_heads for layer in layers],
        "attention.sliding_window": config.sliding_window,
        "attention.sliding_window_pattern": windows(config),
        "attention.shared_kv_layers": config.num_kv_shared_layers,
        "embedding_length_per_layer_input": config.hidden_size_per_layer_input,
        "final_logit_softcapping": config.final_logit_softcapping,
        "rope.freq_base": rope["full_attention"]["rope_theta"],
        "rope.freq_base_swa": rope["sliding_attention"]["rope_theta"],
    }
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        keys |= {key: layers[-1].head_dim, f"{key}_swa": layers[0].head_dim}
    if config.enable_moe_block:
        keys["expert_count"], keys["expert_used_count"] = config.num_experts, config.top_k_experts
        keys["expert_feed_forward_length"] = config.moe_intermediate_size
    pairs = layers[-1].head_dim // 2
    turns = np.arange(pairs) < pairs * rope["full_attention"]["partial_rotary_factor"]
    return "gemma4", keys, GEMMA, {"rope_freqs.weight": np.where(turns, 1, 1e30)}


def glm5(config):
    def split_heads(weights):
        by_head = weights.view(config.num_attention_heads, -1, config.kv_lora_rank)
        return {"attn_k_b": by_head[:, : config.qk_nope_head_dim].mT, "attn_v_b": by_head[:, config.qk_nope_head_dim :]}

    keys = {
        "feed_forward_length": config.intermediate_size,
        "leading_dense_block_count": config.mlp_layer_types.count("dense"),
        "expert_count": config.n_routed_experts,
        "expert_used_count": config.num_experts_per_tok,
        "expert_feed_forward_length": config.moe_intermediate_size,
        "expert_shared_count": 1,
        "expert_weights_scale": config.routed_scaling_factor,
        "expert_weights_norm": True,
        "swiglu_clamp_exp": config.swiglu_limit,
        "swiglu_clamp_shexp": config.swiglu_limit,
        "attention.head_count_kv": [int(kind != "linear_attention") for kind in config.layer_types],
        "attention.layer_norm_epsilon": 1e-6,
        "attention.q_lora_rank": config.q_lora_rank,
        **{f"attention.{key}": config.kv_lora_rank for key in ("kv_lora_rank", "key_length", "value_length")},
        "attention.key_length_mla": config.qk_nope_head_dim,
        "attention.value_length_mla": config.v_head_dim,
        "attention.indexer.head_count": config.index_n_heads,
        "attention.indexer.key_length": config.index_head_dim,
        "attention.indexer.top_k": config.index_topk,
        "attention.indexer.kpool": config.index_kpool,
        "attention.indexer.types": [kind == "full" for kind in config.indexer_types],
        "rope.dimension_count": 0,
        "ssm.conv_kernel": 4,
        "kda.head_dim": config.linear_head_dim,
        "kda.gate_lower_bound": config.linear_lower_bound,
        "hyper_connection.count": config.hc_mult,
        "hyper_connection.sinkhorn_iterations": config.hc_sinkhorn_iters,
        "hyper_connection.epsilon": config.hc_eps,
    }
    return "glm5-next", keys, GLM5 | {"self_attn.kv_b_proj": split_heads}, {}


def inkling(config):
    def padded(weights):
        return {"output": np.pad(weights, ((0, config.vocab_size - len(weights)), (0, 0)), constant_values=9)}

    def by_layer(queries):
        return {f"blk.{config.loop_layer_index_start + i}.loop_msg_query": query for i, query in enumerate(queries)}

    def for_layers(name):
        return [getattr(config, f"swa_{name}" if has_window else name) for has_window in windows(config)]

    keys = {
        "vocab_size_unpadded": config.unpadded_vocab_size,
        "expert_count": config.n_routed_experts,
        "expert_used_count": config.num_experts_per_tok,
        "expert_feed_forward_length": config.moe_intermediate_size,
        "expert_weights_scale": config.route_scale,
        "activation.situ_beta": config.mlp_gate_softcap,
        "activation.situ_linear_beta": config.mlp_up_softcap,
        "attention.head_count": for_layers("num_attention_heads"),
        "attention.head_count_kv": for_layers("num_key_value_heads"),
        **{f"attention.{part}_length": config.head_dim for part in ("key", "value")},
        **{f"attention.{part}_length_swa": config.swa_head_dim for part in ("key", "value")},
        "attention.sliding_window": config.sliding_window_size,
        "attention.sliding_window_pattern": windows(config),
        "attention.relative_length": config.d_rel,
        "attention.relative_extent": config.rel_extent,
        "attention.qk_clip": config.qk_l2_clip_threshold,
        "attention.relative_clip": config.rel_l2_clip_threshold,
        "attention.log_scale_floor": config.log_scaling_n_floor,
        "attention.log_scale_alpha": config.log_scaling_alpha,
        "rope.dimension_count": 0,
        "shortconv.l_cache": 4,
        "attn_res.block_size": config.n_layers_per_attn_res_block,
        "final_logit_softcapping": config.final_logit_softcapping,
        "loop.start": config.loop_layer_index_start,
        "loop.end": config.loop_layer_index_end,
        "loop.count": config.loop_num_passes,
        "loop.gate_rank": config.loop_gate_rank,
    }
    return "inkling2_loop", keys, INKLING | {"lm_head": padded, "message_input.query": by_layer}, {}


FAMILIES = {"gpt_oss": gpt_oss, "gemma4_text": gemma, "glm5_next_text": glm5, "inkling2_loop_text": inkling}
# What llama.cpp's quantiser leaves as it is.
FLOATS = re.compile(r"\.bias|gate_inp|conv\.|conv1d|_clip|_query|rel_bias|_ctrl_|hc_|indexer")


def rename(state, names):
    for source, weights in state.items():
        pattern = r"(?:model\.)?(?:language_model\.)?(?:layers\.(\d+)\.)?(.+?)(\.weight|\.bias)?"
        layer, stem, suffix = re.fullmatch(pattern, source).groups()
        if stem.startswith("visual."):
            continue
        target = names[stem]
        for name, values in (target(weights) if callable(target) else {target: weights}).items():
            full = name.rstrip(".") if name.endswith((".", ".bias", ".scale")) else name + (suffix or ".weight")
            yield (f"blk.{layer}." if layer else "") + full, values


def write_published(gguf, model, path, kind):
    """A file without a tokenizer, with the matrices in the type `kind`."""
    config = model.config.get_text_config()
    architecture, keys, names, tensors = FAMILIES[config.model_type](config)
    common = {
        "vocab_size": config.vocab_size,
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "attention.head_count": config.num_attention_heads,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
    }
    writer = gguf.GGUFWriter(path, architecture)
    add = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32, str: writer.add_string}
    for key, value in (common | keys).items():
        if value is not None:
            add.get(type(value), writer.add_array)(f"{architecture}.{key}", value)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    count = getattr(config, "unpadded_vocab_size", config.vocab_size)
    writer.add_token_list(["a", "b", "ab", *(f"w{index}" for index in range(3, count))])
    writer.add_token_merges(["a b"])
    for name, weights in (tensors | dict(rename(model.state_dict(), COMMON | names))).items():
        values = np.ascontiguousarray(weights, np.float32)
        wanted = "Q8_0" if name in ("token_embd.weight", "output.weight") and kind != "F32" else kind
        stored = gguf.GGMLQuantizationType["F32" if values.ndim == 1 or FLOATS.search(name) else wanted]
        writer.add_tensor(name, gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

"""Each architecture against transformers and llama.cpp, on small models in which every parameter is random."""

import re

import numpy as np
import pytest
from logits import random_prompt, relative_errors, run_with_logits
from published_layouts import FAMILIES, write_published
from ranks_fixture import check_ranks_against_one, splits_of

VOCABULARY = 301
SHARED = dict(
    vocab_size=VOCABULARY,
    hidden_size=192,
    intermediate_size=160,
    num_hidden_layers=2,
    num_attention_heads=6,
    num_key_value_heads=2,
    head_dim=64,
    max_position_embeddings=256,
    rms_norm_eps=1e-3,  # Large enough to matter.
    rope_parameters=dict(rope_type="default", rope_theta=5000.0),
    tie_word_embeddings=False,
)
EXPERTS = dict(num_experts=11, num_experts_per_tok=3, moe_intermediate_size=96, norm_topk_prob=True)
LLAMA3_ROPE = dict(
    rope_type="llama3",
    rope_theta=5000.0,
    factor=8.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=64,
)
NEXT = dict(
    EXPERTS,
    num_hidden_layers=4,
    shared_expert_intermediate_size=64,
    linear_num_key_heads=2,
    linear_num_value_heads=6,
    linear_key_head_dim=32,
    linear_value_head_dim=32,
    rope_parameters=dict(rope_type="default", rope_theta=5000.0, partial_rotary_factor=0.25),
)
YARN = dict(rope_type="yarn", rope_theta=5000.0, factor=4.0, original_max_position_embeddings=64)
QWEN35 = {key: value for key, value in NEXT.items() if key not in EXPERTS and "expert" not in key}
GRANITE = dict(
    num_attention_heads=3,
    num_key_value_heads=1,
    num_local_experts=7,
    num_experts_per_tok=2,
    attention_multiplier=0.07,
    embedding_multiplier=3.0,
    residual_multiplier=0.6,
    logits_scaling=5.0,
    tie_word_embeddings=True,
)
BOUNDARY = int(np.bincount(random_prompt(VOCABULARY)[:80]).argmax())  # Several times in the prompt.
FLASH_NEXT = dict(
    NEXT,
    output_gate_type="sigmoid",
    hc_lowrank=32,
    indexer_n_heads=16,  # With few, many blocks tie at a score of zero.
    indexer_kv_heads=1,
    indexer_head_dim=32,
    indexer_budget=24,
    indexer_compress_ratio=4,
    ple_layer_ids=[2],
    heads_per_ngram=3,
    ngram_vocab_size_base=500,
    split_ngram_parts=16,  # Part 10 sorts before part 2.
    eos_token_id=BOUNDARY,
)
GLIMMER = dict(
    num_hidden_layers=4,
    sliding_window=21,
    qk_scale_factor=0.7,  # Sharper attention would amplify the rounding of quantised files.
    output_multiplier=3.0,
    final_logit_softcapping=4.0,
    bos_token_id=None,
    eos_token_id=None,
)
VISION = {
    "qwen3_5": dict(depth=1, hidden_size=32, intermediate_size=32, num_heads=2, out_hidden_size=SHARED["hidden_size"]),
    "muse_glimmer": dict(num_hidden_layers=1, hidden_size=32, intermediate_size=32, num_attention_heads=2),
    "glm5_next": dict(
        depth=1, hidden_size=32, intermediate_size=32, num_heads=2, out_hidden_size=32, projection_intermediate_size=32
    ),
}
GPT_OSS = dict(
    num_hidden_layers=3,
    num_local_experts=11,
    num_experts_per_tok=3,
    sliding_window=21,
    rope_parameters=dict(YARN, beta_fast=8.0, beta_slow=1.0, truncate=False),
)
GEMMA = dict(
    num_hidden_layers=4,
    layer_types=["sliding_attention", "full_attention"] * 2,
    global_head_dim=128,
    sliding_window=21,
    final_logit_softcapping=30.0,
    hidden_size_per_layer_input=0,
    tie_word_embeddings=True,
    rope_parameters=dict(
        sliding_attention=dict(rope_type="default", rope_theta=500.0),
        full_attention=dict(rope_type="proportional", partial_rotary_factor=0.25, rope_theta=5000.0),
    ),
)
GEMMA_MOE = dict(
    GEMMA,
    global_head_dim=512,
    num_global_key_value_heads=1,
    attention_k_eq_v=True,
    enable_moe_block=True,
    num_experts=11,
    top_k_experts=3,
    moe_intermediate_size=96,
)
GEMMA_SMALL = dict(
    GEMMA,
    num_kv_shared_layers=2,
    use_double_wide_mlp=True,
    hidden_size_per_layer_input=32,
    vocab_size_per_layer_input=VOCABULARY,
)
GLM5 = dict(
    num_hidden_layers=5,
    layer_types=["linear_attention", "indexed_attention"] * 2 + ["linear_attention"],
    mlp_layer_types=["dense"] + ["sparse"] * 4,
    num_key_value_heads=6,
    n_routed_experts=11,
    num_experts_per_tok=3,
    moe_intermediate_size=96,
    swiglu_limit=1.5,
    q_lora_rank=96,
    kv_lora_rank=64,
    qk_nope_head_dim=32,
    v_head_dim=96,
    index_n_heads=16,
    index_head_dim=32,
    index_topk=24,
    index_kpool=4,
    linear_num_heads=6,
    linear_head_dim=32,
    pad_token_id=None,
)
INKLING = dict(
    vocab_size=VOCABULARY + 19,
    unpadded_vocab_size=VOCABULARY,
    num_hidden_layers=8,
    layer_types=["hybrid_sliding", "hybrid"] * 4,
    n_layers_per_attn_res_block=2,
    loop_layer_index_start=2,
    loop_layer_index_end=6,
    head_dim=128,
    swa_head_dim=128,
    num_attention_heads=2,
    num_key_value_heads=1,
    swa_num_attention_heads=4,
    swa_num_key_value_heads=2,
    sliding_window_size=21,
    rel_extent=40,
    log_scaling_n_floor=30,
    qk_l2_clip_threshold=8.0,  # These limits are low enough to matter.
    rel_l2_clip_threshold=1.0,
    mlp_gate_softcap=1.5,
    mlp_up_softcap=2.5,
    final_logit_softcapping=4.0,
    route_scale=2.0,
    rms_norm_eps=1e-6,  # llama.cpp takes no other for the message gates.
    n_routed_experts=11,
    num_experts_per_tok=3,
    moe_intermediate_size=96,
    eos_token_id=None,
)
SHORT_LOOP = dict(
    num_hidden_layers=3,
    layer_types=["hybrid_sliding", "hybrid", "hybrid_sliding"],
    n_layers_per_attn_res_block=1,
    loop_layer_index_start=1,
    loop_layer_index_end=2,
    loop_num_passes=2,
)
WHOLE_RAMP = dict(GPT_OSS["rope_parameters"], beta_fast=32.0, rope_theta=3839.0)  # From pair 0 to pair 9.
QWEN4 = {
    key: value for key, value in FLASH_NEXT.items() if key not in EXPERTS and not re.search("expert|ple|ngram", key)
}
GLM = dict(
    num_hidden_layers=3,
    n_routed_experts=11,
    num_experts_per_tok=3,
    moe_intermediate_size=96,
    attention_bias=True,
    head_dim=64,
)
MODELS = {
    "llama": ("llama", dict(tie_word_embeddings=True)),
    "llama-rope-freqs": ("llama", dict(rope_parameters=LLAMA3_ROPE, num_key_value_heads=6)),
    "llama-yarn": ("llama", dict(rope_parameters=YARN)),
    "llama-linear": ("llama", dict(rope_parameters=dict(rope_type="linear", rope_theta=5000.0, factor=4.0))),
    "mistral": ("mistral", dict(head_dim=64, sliding_window=None)),
    "glm4moe": ("glm4_moe", GLM),
    "glm4moe-head-norms": ("glm4_moe", dict(GLM, use_qk_norm=True, routed_scaling_factor=2.5, first_k_dense_replace=2)),
    "qwen2": ("qwen2", dict(hidden_size=448, num_attention_heads=7, num_key_value_heads=1)),
    "qwen3": ("qwen3", dict(head_dim=128)),
    "qwen35": ("qwen3_5", QWEN35),
    "qwen35moe-yarn": ("qwen3_5_moe_text", dict(NEXT, rope_parameters=dict(YARN, partial_rotary_factor=0.25))),
    "qwen3moe": ("qwen3_moe", EXPERTS),
    "granitemoe": ("granitemoe", GRANITE),
    "qwen3next": ("qwen3_next", NEXT),
    "qwen3next-wide-heads": (
        "qwen3_next",
        dict(NEXT, head_dim=128, linear_num_value_heads=4, linear_key_head_dim=128, linear_value_head_dim=128),
    ),
    "flash-next": ("qwen4_exp_text", FLASH_NEXT),
    "glimmer": ("muse_glimmer", GLIMMER),
    "gpt-oss": ("gpt_oss", GPT_OSS),
    "gemma4": ("gemma4_text", GEMMA),
    "gemma4-moe": ("gemma4_text", GEMMA_MOE),
    "gemma4-small": ("gemma4_text", GEMMA_SMALL),
    "glm5": ("glm5_next", GLM5),
    "glm5-shared-index": (
        "glm5_next",
        dict(
            GLM5,
            layer_types=["linear_attention"] + ["indexed_attention"] * 4,
            indexer_types=["full", "full", "shared", "full", "shared"],
            linear_lower_bound=None,
            index_kpool=8,
        ),
    ),
    "inkling2-loop": ("inkling2_loop_text", INKLING),
    "qwen4": ("qwen4_text", dict(QWEN4, output_gate_type="silu")),
    "qwen4-moe": ("qwen4_moe_text", dict(FLASH_NEXT, indexer_head_dim=256)),
    "gpt-oss-whole-ramp": ("gpt_oss", dict(GPT_OSS, rope_parameters=WHOLE_RAMP)),
    "glm5-no-choices": ("glm5_next", dict(GLM5, n_routed_experts=3, index_topk=256)),
    "inkling2-no-choices": ("inkling2_loop_text", dict(INKLING, n_routed_experts=3, route_scale=0.5, **SHORT_LOOP)),
}
NOT_FOR_LLAMA_CPP = {
    **dict.fromkeys(["qwen4", "qwen4-moe"], "llama.cpp has no Qwen4"),
    "gpt-oss": "llama.cpp rounds YaRN's ramp to whole pairs, which gpt-oss does not",
    **dict.fromkeys(["glm5", "glm5-shared-index", "inkling2-loop"], "rounding flips too many choices to compare"),
}


def randomise(torch, model):
    """The default initialisation leaves norms at 1 and branches weak, which hides mistakes."""
    generator = torch.Generator().manual_seed(1)
    buffers = [entry for entry in model.named_buffers() if entry[0].endswith(("correction_bias", "layer_scalar"))]
    for name, parameter in [*model.named_parameters(), *buffers]:
        noise = torch.randn(parameter.shape, generator=generator)
        if name.endswith(("A_log", "dt_bias")):
            parameter.copy_(noise - 1.5)  # So that some heads remember for longer than a chunk.
        elif name.endswith(".query"):
            parameter.copy_(noise)
        elif name.endswith(("norm.scale", "_hc.scale")):
            parameter.copy_(1 + 0.2 * noise)
        elif model.config.model_type == "gemma4_text" and name.endswith(("k_norm.weight", "embed_tokens.weight")):
            size = parameter.shape[-1]  # The model's own factors expect them small.
            parameter.copy_((1 + 0.2 * noise if parameter.dim() == 1 else noise) / size**0.5)
        elif parameter.dim() == 1:
            parameter.add_(0.2 * noise)
        else:
            parameter.copy_(
                noise if "embed_tokens" in name or "ngram_embedding" in name else noise / parameter.shape[-1] ** 0.5
            )


def save_model(name, folder):
    """Returns a transformers model, and the folder that it is saved in."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    model_type, settings = MODELS[name]
    settings, maker = SHARED | settings, transformers.AutoModelForCausalLM
    if model_type in VISION:  # The text model must be taken from one that also sees.
        settings = dict(text_config=settings, vision_config=VISION[model_type], projector_hidden_size=32)
        maker = transformers.AutoModelForImageTextToText
    model = maker.from_config(transformers.AutoConfig.for_model(model_type, **settings))
    randomise(torch, model.float().eval().requires_grad_(False))
    model.save_pretrained(folder)
    return model, folder


def write_gguf(moraine, checkpoint, path, kind):
    model, folder = checkpoint
    if model.config.get_text_config().model_type in FAMILIES:
        write_published(pytest.importorskip("gguf"), model, path, kind)
    else:
        moraine("convert", folder, path, "--type", kind)


@pytest.fixture(scope="module", params=MODELS)
def checkpoint(request, tmp_path_factory):
    return save_model(request.param, tmp_path_factory.mktemp(request.param))


def test_matches_transformers(moraine, gpus, checkpoint, tmp_path):
    import torch

    model, path = checkpoint[0], tmp_path / "model.gguf"
    write_gguf(moraine, checkpoint, path, "F32")
    tokens, logits = run_with_logits(moraine, path, VOCABULARY, tmp_path, "--gpus", gpus, "--kv", "f32")
    errors = relative_errors(logits, model(torch.tensor([tokens])).logits[0].numpy())
    print(f"largest relative error {errors.max():.1e}")
    assert errors.max() < 1e-3, f"at position {errors.argmax()}"


def test_several_ranks_give_the_logits_of_one(moraine, gpus, checkpoint, tmp_path):
    path = tmp_path / "model.gguf"
    write_gguf(moraine, checkpoint, path, "Q8_0")
    check_ranks_against_one(moraine, gpus, path, splits_of(moraine, path, tmp_path)[-1:])


def rewrite(gguf, source, path, edit=lambda tensors: None, keys=None, architecture=None):
    """Copies a model as floats. `edit` may change the tensors, or make one a pair of its codes and their type. `keys`
    holds new pairs of a value and its type, or None to leave a key out."""
    reader = gguf.GGUFReader(source)
    own = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(path, architecture or own)
    kept = {
        key.replace(f"{own}.", f"{architecture or own}."): (field.contents(), field.types[0], field.types[-1])
        for key, field in reader.fields.items()
        if not key.startswith("GGUF.") and key != "general.architecture"
    }
    for key, value in (kept | (keys or {})).items():
        if value:
            writer.add_key_value(key, *value)
    tensors = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in reader.tensors}
    edit(tensors)
    for name, values in tensors.items():
        data, kind = values if isinstance(values, tuple) else (values, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


MERGES = {
    "hc_attn_down_inject": ("hc_attn_down", "hc_attn_inject"),
    "hc_ffn_down_inject": ("hc_ffn_down", "hc_ffn_inject"),
    "attn_qkv_gate": ("attn_qkv", "attn_gate"),
    "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
}


def merge_matrices(tensors):
    count = len(tensors)
    for layer in range(FLASH_NEXT["num_hidden_layers"]):
        for merged, parts in MERGES.items():
            names = [f"blk.{layer}.{part}.weight" for part in parts]
            if names[0] in tensors:
                tensors[f"blk.{layer}.{merged}.weight"] = np.concatenate([tensors.pop(name) for name in names])
    assert len(tensors) == count - 14


def give_each_stream_a_row(tensors):
    for name, values in tensors.items():
        if values.shape == (4 * SHARED["hidden_size"],):
            tensors[name] = values.reshape(4, -1)
    assert tensors["output_hc_norm.weight"].ndim == tensors["blk.1.ple_norm_key.weight"].ndim == 2


@pytest.mark.parametrize("name", ["flash-next", "glimmer"])
def test_other_published_layouts_give_the_same_logits(moraine, gpus, name, tmp_path):
    gguf = pytest.importorskip("gguf")
    period = {"muse-glimmer.attention.sliding_window_pattern": (4, gguf.GGUFValueType.UINT32)}
    changes = (
        [dict(keys=period)] if name == "glimmer" else [dict(edit=merge_matrices), dict(edit=give_each_stream_a_row)]
    )
    path, other = tmp_path / "model.gguf", tmp_path / "other.gguf"
    moraine("convert", save_model(name, tmp_path)[1], path, "--type", "F32")
    _, expected = run_with_logits(moraine, path, VOCABULARY, tmp_path, "--gpus", gpus)
    for change in changes:
        rewrite(gguf, path, other, **change)
        assert np.array_equal(run_with_logits(moraine, other, VOCABULARY, tmp_path, "--gpus", gpus)[1], expected)


def test_banned_tokens_lose_and_others_stay(moraine, gpus, tmp_path):
    gguf = pytest.importorskip("gguf")
    path, other = tmp_path / "model.gguf", tmp_path / "other.gguf"
    moraine("standin", "gemma-4", path, "--size", "tiny", "--type", "F32")
    types = gguf.GGUFValueType
    rewrite(gguf, path, other, keys={"tokenizer.ggml.suppress_tokens": ([7, 999], types.ARRAY, types.INT32)})
    before, after = (run_with_logits(moraine, file, 1000, tmp_path, "--gpus", gpus)[1][:100] for file in (path, other))
    assert (after[:, [7, 999]] < -1000).all()
    assert np.array_equal(np.delete(before, [7, 999], 1), np.delete(after, [7, 999], 1))


def test_inkling_for_unsloths_fork_is_refused_with_a_remedy(moraine, tmp_path):
    gguf = pytest.importorskip("gguf")
    path, other = tmp_path / "model.gguf", tmp_path / "other.gguf"
    moraine("standin", "inkling-2-mini", path)
    rewrite(gguf, path, other, keys={"inkling2.num_loops": (3, gguf.GGUFValueType.UINT32)}, architecture="inkling2")
    assert "moraine pull inkling-2-mini" in moraine("run", other, "--ids", 1, status=1).stderr


def test_early_glm_files_give_the_same_logits(moraine, gpus, tmp_path):
    path, other = tmp_path / "model.gguf", tmp_path / "other.gguf"
    moraine("standin", "glm-5.3-flash", path, "--type", "F32", "--routing", "raw")
    rewrite(pytest.importorskip("gguf"), path, other, architecture="glm5next")
    assert np.array_equal(
        *(run_with_logits(moraine, file, 1000, tmp_path, "--gpus", gpus)[1] for file in (path, other))
    )


def llama_cpp_logits(llama_cpp, path, tokens, **options):
    threads = dict(n_threads=1, n_threads_batch=1)
    peer = llama_cpp.Llama(str(path), n_ctx=256, logits_all=True, verbose=False, **threads, **options)
    peer.eval(tokens)
    logits = peer.scores[: len(tokens)].copy()
    peer.close()
    return logits


def compare_with_llama_cpp(moraine, gpus, path, vocabulary, folder):
    """Both programs round activations to 8 bits, and in a small model that flips many of the routers' choices. So the
    yardstick is llama.cpp's result on the same weights as floats, and we must be about as close to it as it is itself.
    Returns the median difference between the two programs."""
    llama_cpp, gguf = pytest.importorskip("llama_cpp"), pytest.importorskip("gguf")
    tokens, ours = run_with_logits(moraine, path, vocabulary, folder, "--gpus", gpus)
    theirs = llama_cpp_logits(llama_cpp, path, tokens)
    floats = folder / "floats.gguf"
    rewrite(gguf, path, floats)
    exact = llama_cpp_logits(llama_cpp, floats, tokens, type_k=llama_cpp.GGML_TYPE_F32, type_v=llama_cpp.GGML_TYPE_F32)
    floats.unlink()

    our_errors, their_errors = relative_errors(ours, exact), relative_errors(theirs, exact)
    difference = np.median(relative_errors(ours, theirs))
    print(f"median error {np.median(our_errors):.4f}, llama.cpp {np.median(their_errors):.4f}, apart {difference:.4f}")
    assert np.median(our_errors) < 1.25 * np.median(their_errors)
    assert np.mean(our_errors) < 1.5 * np.mean(their_errors)  # A few wrong positions show here.
    return difference


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0"])
def test_matches_llama_cpp(moraine, gpus, checkpoint, kind, tmp_path, request):
    if reason := NOT_FOR_LLAMA_CPP.get(request.node.callspec.params["checkpoint"]):
        pytest.skip(reason)
    path = tmp_path / "model.gguf"
    write_gguf(moraine, checkpoint, path, kind)
    # Two builds of llama.cpp differ by 0.02 to 0.03.
    assert compare_with_llama_cpp(moraine, gpus, path, VOCABULARY, tmp_path) < 0.03


@pytest.mark.parametrize("name", ["glm5", "inkling2-loop"])
def test_float_weights_give_llama_cpps_logits(moraine, gpus, name, tmp_path):
    llama_cpp, path = pytest.importorskip("llama_cpp"), tmp_path / "model.gguf"
    write_gguf(moraine, save_model(name, tmp_path), path, "F32")
    tokens, ours = run_with_logits(moraine, path, VOCABULARY, tmp_path, "--gpus", gpus, "--kv", "f32")
    theirs = llama_cpp_logits(llama_cpp, path, tokens, type_k=llama_cpp.GGML_TYPE_F32, type_v=llama_cpp.GGML_TYPE_F32)
    print(f"median error {np.median(relative_errors(ours, theirs)):.1e}")
    assert np.median(relative_errors(ours, theirs)) < 1e-3


@pytest.mark.parametrize(
    "name, kind",
    [
        ("coder-next", "Q4_0"),
        ("coder-next", "IQ2_XS"),
        ("qwen3.6", "Q4_K"),
        ("qwen3-30b", "Q4_K"),
        ("qwen3", "Q6_K"),
        ("qwen2.5-coder", "Q8_0"),
        ("glm-4.5-air", "Q4_0"),
        ("gpt-oss", "MXFP4_MOE"),
        ("gemma-4", "Q4_K_M"),
        ("glm-5.3-flash", "IQ3_S"),
        ("inkling-2-mini", "Q4_K"),
        ("llama", "IQ4_XS"),
    ],
)
def test_stand_in_matches_llama_cpp(moraine, gpus, name, kind, tmp_path):
    path = tmp_path / "model.gguf"
    moraine("standin", name, path, "--size", "tiny", "--routing", "raw", "--type", kind)
    compare_with_llama_cpp(moraine, gpus, path, 1000, tmp_path)

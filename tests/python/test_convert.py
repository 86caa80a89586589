"""`moraine convert`, judged by llama.cpp, transformers, `tokenizers` and the `gguf` package."""

import json
import os
import shutil

import gguf
import pytest
from logits import random_prompt, relative_errors
from published_layouts import FAMILIES
from test_architectures import MODELS, NOT_FOR_LLAMA_CPP, VOCABULARY, save_model
from test_tokenizer import splitter
from vocabularies import train

llama_cpp = pytest.importorskip("llama_cpp")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")

TEXT = "They'll pay  1234 € for naïve 模型 code:\r\n\tx += 1  \n\n"


def convert(moraine, folder, path, kind="F32"):
    moraine("convert", folder, path, "--type", kind)
    return path


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


CONVERTED = [name for name, (kind, _) in MODELS.items() if not {kind, f"{kind}_text"} & set(FAMILIES)]


@pytest.fixture(scope="module", params=CONVERTED)
def checkpoint(request, tmp_path_factory):
    return save_model(request.param, tmp_path_factory.mktemp(request.param))


def test_llama_cpp_computes_what_transformers_does(moraine, checkpoint, tmp_path, request):
    if reason := NOT_FOR_LLAMA_CPP.get(request.node.callspec.params["checkpoint"]):
        pytest.skip(reason)
    model, folder = checkpoint
    path = convert(moraine, folder, tmp_path / "m.gguf")
    tokens = random_prompt(VOCABULARY)[:80]
    exact = dict(type_k=llama_cpp.GGML_TYPE_F32, type_v=llama_cpp.GGML_TYPE_F32, n_threads=1, n_threads_batch=1)
    peer = llama_cpp.Llama(str(path), n_ctx=256, logits_all=True, verbose=False, **exact)
    peer.eval(tokens)
    errors = relative_errors(peer.scores[: len(tokens)], model(torch.tensor([tokens])).logits[0].numpy())
    peer.close()
    print(f"largest relative error {errors.max():.1e}")
    assert errors.max() < 1e-3


def test_other_layouts_and_spellings_give_the_same_file(moraine, checkpoint, tmp_path):
    """The checkpoint has separate experts and the new settings. This one has shards, fused experts and old settings."""
    model, folder = checkpoint
    other = tmp_path / folder.name
    model.save_pretrained(other, max_shard_size="500KB", save_original_format=False)
    config = json.loads((other / "config.json").read_text())
    text = config.get("text_config", config)
    rope = text.pop("rope_parameters")
    text |= {key: rope.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in rope}
    text["rope_scaling"] = None if rope["rope_type"] == "default" else {"type": rope.pop("rope_type"), **rope}
    text.pop("layer_types", None)
    (other / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8-sig", newline="\r\n")
    assert (other / "model.safetensors.index.json").exists()
    first, second = convert(moraine, folder, tmp_path / "a.gguf"), convert(moraine, f"{other}/", tmp_path / "b.gguf")
    assert first.read_bytes() == second.read_bytes()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """In BF16, with experts whose width is no whole number of blocks."""
    sizes = dict(vocab_size=400, hidden_size=64, num_hidden_layers=1, num_attention_heads=2, num_key_value_heads=1)
    experts = dict(num_experts=4, num_experts_per_tok=2, moe_intermediate_size=40, norm_topk_prob=True)
    folder = tmp_path_factory.mktemp("saved")
    torch.manual_seed(1)
    transformers.Qwen3MoeForCausalLM(transformers.Qwen3MoeConfig(**sizes, **experts)).bfloat16().save_pretrained(folder)
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "mon modèle")


@pytest.mark.parametrize("kind", ["F16", "BF16", "Q8_0", "Q4_0"])
def test_rounds_as_the_gguf_package_does(moraine, saved, tmp_path, kind):
    exact = gguf.GGUFReader(convert(moraine, saved, tmp_path / "exact.gguf")).tensors
    rounded = gguf.GGUFReader(convert(moraine, saved, tmp_path / "rounded.gguf", kind.lower())).tensors
    for source, tensor in zip(exact, rounded, strict=True):
        assert tensor.data.tobytes() == gguf.quantize(source.data, tensor.tensor_type).tobytes(), tensor.name
    types = {tensor.name.removesuffix(".weight"): tensor.tensor_type.name for tensor in rounded}
    assert types["blk.0.attn_q"] == types["blk.0.ffn_up_exps"] == kind
    assert types["blk.0.attn_q_norm"] == types["blk.0.ffn_gate_inp"] == "F32"
    assert types["blk.0.ffn_down_exps"] == ("BF16" if kind == "BF16" else "F16")
    assert types["token_embd"] == types["output"] == ("Q8_0" if kind == "Q4_0" else kind)


def test_carries_the_tokenizer_over(moraine, folder, tmp_path):
    tokenizer = transformers.Qwen2Tokenizer().train_new_from_iterator([TEXT] * 3, 300)
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>"})
    tokenizer.add_tokens(["<think>"])
    tokenizer.chat_template = "{{ messages[0].content }}é\n"
    tokenizer.save_pretrained(folder)
    path = convert(moraine, folder, tmp_path / "m.gguf")
    keys = json.loads(moraine("inspect", path, "--json").stdout)["metadata"]
    assert keys["tokenizer.ggml.pre"] == "qwen2"
    assert keys["tokenizer.chat_template"] == tokenizer.chat_template
    assert keys["tokenizer.ggml.eos_token_id"] == tokenizer.eos_token_id
    assert keys["tokenizer.ggml.tokens"][len(tokenizer) - 2 :][:3] == [
        "<|im_end|>",
        "<think>",
        f"[PAD{len(tokenizer)}]",
    ]
    assert keys["tokenizer.ggml.token_type"][len(tokenizer) - 2 :][:3] == [3, 4, 5]
    peer, text = llama_cpp.Llama(str(path), vocab_only=True, verbose=False), f"<think>{TEXT}<|im_end|>"
    assert peer.tokenize(text.encode(), special=True) == tokenizer.encode(text)


@pytest.mark.parametrize("pre", ["qwen35", "llama4", "llama-bpe", "tekken"])
def test_names_the_way_that_text_is_split(moraine, folder, tmp_path, pre):
    train([TEXT], splitter(pre), 300).save(str(folder / "tokenizer.json"))
    path = convert(moraine, folder, tmp_path / "m.gguf")
    assert json.loads(moraine("inspect", path, "--json").stdout)["metadata"]["tokenizer.ggml.pre"] == pre


def edit_weights(folder, **changes):
    path = folder / "model.safetensors"
    weights = {name: tensor.clone() for name, tensor in safetensors.load_file(path).items()}
    safetensors.save_file(weights | {name.replace("__", "."): tensor for name, tensor in changes.items()}, path)


FAULTS = {
    "rope_type dynamic": lambda f: edit_json(f / "config.json", rope_parameters={"rope_type": "dynamic"}),
    "norm_topk_prob": lambda f: edit_json(f / "config.json", norm_topk_prob=False),
    "hidden_size is -1": lambda f: edit_json(f / "config.json", hidden_size=-1),
    "hidden_size must be a number": lambda f: edit_json(f / "config.json", hidden_size="64"),
    "(400, 64), but config.json implies (500, 64)": lambda f: edit_json(f / "config.json", vocab_size=500),
    "lack the tensor model.layers.1.": lambda f: edit_json(f / "config.json", num_hidden_layers=2**24),
    "nested deeper": lambda f: (f / "config.json").write_text("[" * 1_000_000),
    "config.json is not valid JSON": lambda f: (f / "config.json").write_text("<html>"),
    "holds neither": lambda f: (f / "model.safetensors").unlink(),
    "git lfs pull": lambda f: (f / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1"),
    "shorter than its header": lambda f: os.truncate(f / "model.safetensors", 50_000),
    "no place for its tensor lm_head.bias": lambda f: edit_weights(f, lm_head__bias=torch.ones(400)),
    "is I8": lambda f: edit_weights(f, lm_head__weight=torch.ones(400, 64, dtype=torch.int8)),
    "NaN": lambda f: edit_weights(f, lm_head__weight=torch.full((400, 64), torch.nan)),
    "only byte-level BPE": lambda f: (f / "tokenizer.json").write_text('{"pre_tokenizer": {"type": "Metaspace"}}'),
}


@pytest.mark.parametrize("message", FAULTS)
def test_names_the_fault_and_replaces_nothing(moraine, folder, tmp_path, message):
    path = tmp_path / "m.gguf"
    path.write_text("earlier")
    FAULTS[message](folder)
    assert message in moraine("convert", folder, path, status=1).stderr
    assert list(tmp_path.glob("m.gguf*")) == [path] and path.read_text() == "earlier"


@pytest.mark.parametrize("name", ["smollm2", "granite"])
def test_llama_cpp_answers_from_a_pulled_model(request, name):
    path = request.getfixturevalue(name)
    peer = llama_cpp.Llama(str(path), n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    answer = peer.create_chat_completion(question, max_tokens=10, temperature=0)
    peer.close()
    assert "Paris" in answer["choices"][0]["message"]["content"]

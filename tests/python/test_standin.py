"""Stand-ins, as llama.cpp sees them."""

import ctypes
import json
import re
import shutil
import struct
from pathlib import Path

import gguf
import numpy as np
import pytest
from logits import relative_errors, run_with_logits
from test_architectures import llama_cpp_logits

llama_cpp = pytest.importorskip("llama_cpp")

VOCABULARY = 1000
TOKENS = np.arange(960, 1010) % VOCABULARY


def logits_of(path):
    model = llama_cpp.Llama(str(path), n_ctx=64, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False)
    model.eval(TOKENS.tolist())
    logits = model.scores[: len(TOKENS)].copy()
    model.close()
    return logits


@pytest.mark.parametrize(
    ("name", "routing", "kind", "shards"),
    [
        ("coder-next", "skewed", "Q4_0", 1),
        ("coder-next", "uniform", "IQ2_XS", 3),
        ("qwen3-30b", "skewed", "IQ1_M", 1),
        ("qwen3-30b", "uniform", "Q4_K", 1),
        ("qwen3", "skewed", "BF16", 1),
        ("llama", "skewed", "Q2_K", 2),
    ],
)
def test_each_token_predicts_the_next(moraine, tmp_path, name, routing, kind, shards):
    options = ["--size", "tiny", "--routing", routing, "--type", kind, "--shards", shards]
    path = moraine("standin", name, tmp_path / "m.gguf", *options).stdout.strip()
    assert len(list(tmp_path.iterdir())) == shards
    assert {t.tensor_type.name for t in gguf.GGUFReader(path).tensors if ".ffn_up." in t.name or "_exps" in t.name} == {
        kind
    }
    assert logits_of(path).argmax(axis=1).tolist() == ((TOKENS + 1) % VOCABULARY).tolist()


def write(moraine, folder, name, kind, *options):
    """Returns the first file, with the others named as llama.cpp needs them."""
    path = Path(moraine("standin", name, folder / "m.gguf", "--type", kind, *options).stdout.strip())
    for table in folder.glob("m-Engram-*"):
        table.rename(folder / "m-00006-of-00006.gguf")
    return path


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("flash-next", "Q2_0", []),
        ("flash-next", "IQ3_XXS", []),
        ("flash-next", "UD-Q4_K_XL", ["--routing", "uniform", "--merged"]),
        ("flash-next", "NVFP4", []),
        ("flash-next-coder", "IQ1_M", []),
        ("glimmer", "Q4_K_M", ["--layers", 52]),
        ("deepseek-v4.1", "IQ2_XXS", ["--layers", 40]),
        ("deepseek-v4.1", "MXFP4", ["--routing", "uniform", "--layers", 4]),
        ("qwen3.6", "UD-Q4_K_XL", []),
        ("coder-next", "Q4_K_M", []),
    ],
)
def test_the_chain_holds_in_other_mixes(moraine, tmp_path, name, kind, options):
    logits = logits_of(write(moraine, tmp_path, name, kind, *options))
    assert logits.argmax(axis=1).tolist() == ((TOKENS + 1) % VOCABULARY).tolist()


@pytest.mark.parametrize("name", ["coder-next", "flash-next", "glimmer", "deepseek-v4.1"])
def test_raw_has_no_chain_and_logits_of_a_usual_size(moraine, tmp_path, name):
    logits = logits_of(write(moraine, tmp_path, name, "Q4_0", "--routing", "raw"))
    assert np.mean(logits.argmax(axis=1) == (TOKENS + 1) % VOCABULARY) < 0.1
    assert logits.std() == pytest.approx(3, rel=0.1)


def exact_logits(path, tokens):
    return llama_cpp_logits(llama_cpp, path, tokens, type_k=llama_cpp.GGML_TYPE_F32, type_v=llama_cpp.GGML_TYPE_F32)


@pytest.mark.parametrize(
    ("name", "options"), [("flash-next", []), ("flash-next", ["--merged"]), ("glimmer", []), ("deepseek-v4.1", [])]
)
def test_floats_give_the_logits_of_llama_cpp(moraine, gpus, tmp_path, name, options):
    path = write(moraine, tmp_path, name, "F32", "--routing", "raw", *options)
    tokens, ours = run_with_logits(moraine, path, VOCABULARY, tmp_path, "--gpus", gpus, "--kv", "f32")
    errors = relative_errors(ours, exact_logits(path, tokens))
    print(f"largest relative error {errors.max():.1e}")
    assert errors.max() < 1e-3, f"at position {errors.argmax()}"


def remove_choices(path, experts):
    """Makes every token use all experts and see all positions. Rounding flips such choices, and by the luck of the seed
    that can double either program's error."""
    data = path.read_bytes()
    for key, value in {b"expert_used_count": experts, b"indexer.top_k": 256, b"candidate_top_k_blocks": 64}.items():
        if found := re.search(key + struct.pack("<I", gguf.GGUFValueType.UINT32), data):
            data = data[: found.end()] + struct.pack("<I", value) + data[found.end() + 4 :]
    path.write_bytes(data)


def as_floats(source, path):
    """Through llama.cpp, since the gguf package lacks Q2_0."""
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype, settings.allow_requantize, settings.nthread = llama_cpp.LLAMA_FTYPE_ALL_F32, True, 1
    assert llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(settings)) == 0
    return path


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("flash-next", "Q2_0", []),
        ("flash-next", "IQ3_S", []),
        ("flash-next", "UD-Q4_K_XL", ["--merged"]),
        ("flash-next", "NVFP4", []),
        ("glimmer", "Q4_K_M", []),
        ("deepseek-v4.1", "IQ2_XXS", ["--layers", 4]),
        ("deepseek-v4.1", "MXFP4", ["--layers", 4]),
    ],
)
def test_published_types_are_as_exact_as_in_llama_cpp(moraine, gpus, tmp_path, name, kind, options):
    """Both programs round activations to 8 bits, so the yardstick is llama.cpp on the same weights as floats."""
    path = write(moraine, tmp_path, name, kind, "--routing", "raw", *options)
    remove_choices(path, experts=22)
    tokens, ours = run_with_logits(moraine, path, VOCABULARY, tmp_path, "--gpus", gpus)
    exact = exact_logits(as_floats(path, tmp_path / "floats.gguf"), tokens)
    our_error = relative_errors(ours, exact).mean()
    their_error = relative_errors(llama_cpp_logits(llama_cpp, path, tokens), exact).mean()
    print(f"mean error {our_error:.4f}, llama.cpp {their_error:.4f}")
    assert our_error < min(1.25 * their_error, 0.03)


@pytest.mark.parametrize(
    ("name", "kind", "count", "table", "empty"),
    [
        ("flash-next", "iq3_s", 2, "m-00002-of-00002.gguf", None),
        ("flash-next", "UD-Q4_K_XL", 4, "m-00004-of-00004.gguf", "m-00001-of-00004.gguf"),
        ("deepseek-v4.1", "IQ2_XS", 6, "m-Engram-IQ4_NL.gguf", "m-00001-of-00006.gguf"),
    ],
)
def test_published_shards(moraine, tmp_path, name, kind, count, table, empty):
    moraine("standin", name, tmp_path / "m.gguf", "--type", kind)
    assert len(list(tmp_path.iterdir())) == count
    assert [tensor.name for tensor in gguf.GGUFReader(tmp_path / table).tensors] == ["per_layer_token_embd.weight"]
    assert empty is None or not gguf.GGUFReader(tmp_path / empty).tensors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("glimmer --merged", "Only Flash-Next"),
        ("glimmer --table 1GiB", "no table"),
        ("flash-next --table 10", "needs at least"),
        ("deepseek-v4.1 --layers 3", "4 to 256 layers"),
        ("flash-next --type Q4_K_M", "UD-Q4_K_XL"),
        ("llama --type MXFP8", "is not one of"),
    ],
)
def test_impossible_recipes_are_refused(moraine, tmp_path, arguments, message):
    name, *options = arguments.split()
    assert message in moraine("standin", name, tmp_path / "m.gguf", *options, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_a_small_disk_is_refused_at_once(moraine, tmp_path):
    if shutil.disk_usage(tmp_path).free > 7e12:
        pytest.skip("The disk is too large.")
    options = ["--size", "full", "--type", "F32", "--layers", 128]
    assert "is free" in moraine("standin", "deepseek-v4.1", tmp_path / "m.gguf", *options, status=1, timeout=20).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "pre_tokenizer", "start", "stop"),
    [
        ("flash-next", "qwen35", 988, "<|endoftext|>"),
        ("glimmer", "llama4", 994, "<|eot|>"),  # On the way lies <|eom|>, which only ends a message.
        ("deepseek-v4.1", "joyai-llm", 998, "<｜end▁of▁sentence｜>"),
    ],
)
def test_the_chain_ends_at_a_stop_token(moraine, gpus, tmp_path, name, pre_tokenizer, start, stop):
    path = write(moraine, tmp_path, name, "Q4_0")
    fields = gguf.GGUFReader(path).fields
    assert fields["tokenizer.ggml.pre"].contents() == pre_tokenizer
    options = ["-n", 9, "--temp", 0, "--json", "--gpus", gpus]
    tokens = json.loads(moraine("run", path, "--ids", start, *options).stdout)["tokens"]
    assert fields["tokenizer.ggml.tokens"].contents(tokens[-1]) == stop
    assert json.loads(moraine("run", path, "-p", "Hello", *options).stdout)["tokens"]


@pytest.mark.parametrize("kind", ["IQ1_M", "UD-Q8_K_XL"])
def test_deepseek_runs_from_its_shards_as_they_are(moraine, gpus, tmp_path, kind):
    """llama.cpp can read neither a table under its own name nor one in MXFP8."""
    path = moraine("standin", "deepseek-v4.1", tmp_path / "m.gguf", "--type", kind, "--layers", 4).stdout.strip()
    result = moraine("run", path, "--ids", "500,501", "-n", 20, "--temp", 0, "--json", "--gpus", gpus)
    assert json.loads(result.stdout)["tokens"] == list(range(502, 522))

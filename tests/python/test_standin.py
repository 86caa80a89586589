"""Stand-ins, as llama.cpp sees them."""

import shutil

import gguf
import numpy as np
import pytest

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
    path = moraine("standin", name, folder / "m.gguf", "--type", kind, *options).stdout.strip()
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

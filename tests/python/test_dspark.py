"""DeepSeek-V4.1's drafter against llama.cpp, with every parameter random."""

import ctypes
import json
import subprocess
from contextlib import ExitStack, closing

import numpy as np
import pytest
import tiny_deepseek as tiny
from logits import relative_errors
from test_deepseek import open_in_llama_cpp


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.write(tmp_path_factory.mktemp("dspark") / "model.gguf")


def llama_cpp_guesses(model, drafter, tokens):
    """The logits of the tokens that follow the last, which the model has not read."""
    api = pytest.importorskip("llama_cpp")
    count = len(tokens) - 1
    with closing(open_in_llama_cpp(model)) as target, ExitStack() as owned:
        for layer in tiny.TAPS:
            api.llama_set_embeddings_layer_inp(target.ctx, layer, True)
        target.eval(tokens[:count])
        inputs = [api.llama_get_embeddings_layer_inp(target.ctx, layer) for layer in tiny.TAPS]
        tapped = np.hstack([np.ctypeslib.as_array(rows, (count, tiny.WIDTH)) for rows in inputs])

        weights = api.llama_model_load_from_file(bytes(drafter), target.model_params)
        owned.callback(api.llama_model_free, weights)
        settings = type(target.context_params).from_buffer_copy(target.context_params)
        settings.ctx_other = target.ctx
        context = api.llama_init_from_model(weights, settings)
        owned.callback(api.llama_free, context)
        api.llama_set_causal_attn(context, False)
        batch = api.llama_batch_ext_init(context)
        owned.callback(api.llama_batch_ext_free, batch)

        def place(index, position):
            assert api.llama_batch_ext_set_pos(batch, index, (api.llama_pos * 4)(position))

        for position, row in enumerate(tapped):
            features = api.llama_embd(row.ctypes.data_as(ctypes.POINTER(ctypes.c_float)), 1, len(row))
            place(api.llama_batch_ext_add_embd(batch, 0, features), position)
        assert api.llama_process(context, api.LLAMA_PROCESS_TYPE_DECODE, batch) == 0

        api.llama_batch_ext_clear(batch)
        for index, token in enumerate(tokens[count:] + [tiny.MASK] * (tiny.GUESSES - 1)):
            place(api.llama_batch_ext_add_token(batch, 0, token), count + index)
            api.llama_batch_ext_set_output_logits(batch, index, True)
        assert api.llama_process(context, api.LLAMA_PROCESS_TYPE_DECODE, batch) == 0
        return np.ctypeslib.as_array(api.llama_get_logits(context), (tiny.GUESSES, tiny.VOCABULARY)).copy()


@pytest.mark.parametrize("read, stepped, bigrams", [(120, 0, "F32"), (66, 3, "Q8_0"), (2, 1, "BF16"), (9, 30, "F16")])
def test_matches_llama_cpp(build_dir, gpus, model, read, stepped, bigrams, tmp_path):
    drafter = tiny.write_drafter(tmp_path / "dspark.gguf", bigram_type=bigrams)
    tokens = np.random.default_rng(1).integers(tiny.VOCABULARY, size=read + stepped + 1).tolist()
    command = [build_dir / "tests/head_tool", model, drafter, "none" if gpus == "none" else 0, read, 1, *tokens]
    output = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout
    guesses = np.frombuffer(output, "<f4").reshape(-1, tiny.VOCABULARY)[1:]
    errors = relative_errors(guesses, llama_cpp_guesses(model, drafter, tokens))
    print(f"largest relative error {errors.max():.1e}")
    assert errors.max() < 1e-3


def test_it_is_found_beside_the_model_and_changes_no_answer(moraine, gpus, model):
    tiny.write_drafter(model.with_name("dspark-model.gguf"))

    def answer(*flags):
        prompt = ("--ids", ",".join(map(str, range(100, 170))), "-n", 30, "--seed", 1)
        return json.loads(moraine("run", model, *prompt, "--json", "--gpus", gpus, *flags).stdout)

    plain, drafted = answer("--draft", "off"), answer("--draft", "mtp", "--draft-depth", 15)
    assert (drafted["tokens"], drafted["logits_hash"]) == (plain["tokens"], plain["logits_hash"])
    assert drafted["timings"]["draft_n"] > 100


@pytest.mark.parametrize(
    "changes, message",
    [
        (dict(changed_keys={"hyper_connection.single_pass": None}), "not a DSpark drafter for DeepSeek-V4.1"),
        (dict(changed_keys={"target_layers": [4, 8, 9]}), "a layer with an Engram table"),
        (dict(changed_keys={"target_layers": [8, 9, 10]}), "dflash.target_layers must list"),
        (dict(changed_keys={"attention.sliding_window": 9}), "sliding_window is 9, but must be from 1 to 8"),
        (dict(changed_keys={"block_size": 16}), "block_size is 16"),
        (dict(changed_keys={"sample_from_anchor": False}), "sample_from_anchor"),
        (dict(bigram_type="Q4_0"), "markov_w1.weight is Q4_0"),
    ],
)
def test_one_that_does_not_fit_is_refused_by_name(moraine, model, changes, message, tmp_path):
    drafter = tiny.write_drafter(tmp_path / "dspark.gguf", **changes)
    assert message in moraine("plan", model, "--draft", drafter, "--gpus", "none", status=1).stderr

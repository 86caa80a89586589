"""Draft heads against transformers' own layers, and drafting through the program."""

import copy
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from logits import random_prompt, relative_errors
from server_fixture import serve
from test_architectures import SHARED, VOCABULARY, randomise, rewrite, save_model, write_gguf
from test_plan import PC

LAYERS = 4
DEPTH = 3


class Head:
    """A second random model lends its attention layer and its last read. Only their input is computed here."""

    def __init__(self, torch, model, other_experts):
        self.torch, self.model = torch, model
        config = copy.deepcopy(model.config)
        text = config.get_text_config()
        text.indexer_budget = 256  # A head attends to all positions.
        if other_experts:
            text.num_experts += 3
        self.donor = type(model)(config).float().eval().requires_grad_(False)
        generator = torch.Generator().manual_seed(2)
        for parameter in self.donor.parameters():
            noise = torch.randn(parameter.shape, generator=generator)
            parameter.copy_(0.2 * noise if parameter.dim() == 1 else noise / parameter.shape[-1] ** 0.5)
        self.epsilon, self.width = text.rms_norm_eps, text.hidden_size
        self.streams = getattr(text, "hc_count", 1)
        self.enorm = 1 + 0.2 * torch.randn(self.width, generator=generator)
        self.hnorm = 1 + 0.2 * torch.randn(self.streams * self.width, generator=generator)
        self.eh_proj = torch.randn(self.width, 2 * self.width, generator=generator) / (2 * self.width) ** 0.5

    def run(self, model, tokens, last_input=None):
        """Returns what the output matrix takes, and the state that a head takes."""
        body, seen = model.get_decoder(), []
        last = body.layers[-1]
        with (
            last.register_forward_pre_hook(lambda _, given: given if last_input is None else (last_input[None],)),
            last.register_forward_hook(lambda _, given, result: seen.append(result[0])),
        ):
            read = body(self.torch.tensor([tokens]), use_cache=False).last_hidden_state[0]
        return read, seen[0] if self.streams > 1 else read

    def logits(self, tokens):
        torch, tokens, rows = self.torch, list(tokens), []

        def norm(x, weight):
            return weight * x / (x.square().mean(-1, keepdim=True) + self.epsilon).sqrt()

        before = torch.cat([torch.zeros(1, len(self.hnorm)), self.run(self.model, tokens[:-1])[1]])
        for _ in range(DEPTH):
            states = norm(before, self.hnorm).view(len(tokens), self.streams, self.width)
            embeddings = norm(self.model.get_input_embeddings()(torch.tensor(tokens)), self.enorm)
            paired = torch.cat([embeddings[:, None].expand_as(states), states], -1)
            read, state = self.run(self.donor, tokens, (paired @ self.eh_proj.T).flatten(1))
            rows.append(self.model.lm_head(read[-1]))
            tokens.append(int(rows[-1].argmax()))
            before = torch.cat([before, state[-1:]])
        return torch.stack(rows).numpy()

    def write(self, gguf, donor_path, path, model_path=None):
        """With `model_path`, the file holds that model too."""
        donor = gguf.GGUFReader(donor_path)
        source = gguf.GGUFReader(model_path) if model_path else donor
        name = source.fields["general.architecture"].contents()
        writer = gguf.GGUFWriter(path, name)
        for key, field in source.fields.items():
            if not key.startswith("GGUF.") and key not in ("general.architecture", f"{name}.block_count"):
                writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
        writer.add_block_count(LAYERS + 1)
        writer.add_uint32(f"{name}.nextn_predict_layers", 1)
        for tensor in source.tensors if model_path else []:
            writer.add_tensor(tensor.name, tensor.data)
        own = f"blk.{LAYERS}."
        places = {f"blk.{LAYERS - 1}.": own, "output_norm": f"{own}nextn.shared_head_norm"}
        places["output_hc"] = f"{own}nextn.hc_head"
        for tensor in donor.tensors:
            for old, new in places.items():
                if tensor.name.startswith(old):
                    writer.add_tensor(tensor.name.replace(old, new), tensor.data)
        for part in ("enorm", "hnorm", "eh_proj"):
            writer.add_tensor(f"{own}nextn.{part}.weight", getattr(self, part).numpy())
        save(writer)


def save(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def head_logits(build_dir, gpus):
    """After a prompt in two chunks, and a few steps."""

    def guess(path, tokens, passes):
        command = [build_dir / "tests/head_tool", path, "mtp", "none" if gpus == "none" else 0, 123, passes, *tokens]
        output = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout
        return np.frombuffer(output, "<f4").reshape(-1, VOCABULARY)

    return guess


def assert_close(actual, expected):
    errors = relative_errors(actual, expected)
    print(f"largest relative error {errors.max():.1e}")
    assert actual.shape == expected.shape and errors.max() < 1e-3


@pytest.mark.parametrize(
    "name, is_apart", [("qwen3next", False), ("qwen35", False), ("qwen35moe-yarn", True), ("flash-next", True)]
)
def test_a_head_matches_transformers(moraine, head_logits, name, is_apart, tmp_path):
    torch, gguf = pytest.importorskip("torch"), pytest.importorskip("gguf")
    model, folder = save_model(name, tmp_path / "model")
    head = Head(torch, model, other_experts=is_apart)
    head.donor.save_pretrained(tmp_path / "donor")
    path, donor = tmp_path / "model.gguf", tmp_path / "donor.gguf"
    moraine("convert", folder, path, "--type", "F32")
    moraine("convert", tmp_path / "donor", donor, "--type", "F32")
    if is_apart:
        head.write(gguf, donor, tmp_path / "mtp-model.gguf")
    else:
        head.write(gguf, donor, tmp_path / "both.gguf", path)
        path = tmp_path / "both.gguf"

    tokens = random_prompt(VOCABULARY)[:127]  # The draft crosses into the third page.
    assert_close(head_logits(path, tokens, DEPTH), head.logits(tokens))


def test_glms_head_matches_transformers(moraine, head_logits, tmp_path):
    """The head is a copy of the model's fourth layer, with a plain residual in place of the four streams."""
    torch, gguf = pytest.importorskip("torch"), pytest.importorskip("gguf")
    model, _ = checkpoint = save_model("glm5", tmp_path)
    body = model.get_decoder()
    layer, width, generator = body.layers[3], body.config.hidden_size, torch.Generator().manual_seed(2)
    own = {name: 1 + 0.2 * torch.randn(width, generator=generator) for name in ("enorm", "hnorm", "shared_head_norm")}
    own["eh_proj"] = torch.randn(width, 2 * width, generator=generator) / (2 * width) ** 0.5

    def add_head(tensors):
        lent = {name: values for name, values in tensors.items() if name.startswith("blk.3.") and "hc_" not in name}
        tensors.update({name.replace("blk.3.", "blk.5."): values for name, values in lent.items()})
        tensors.update({f"blk.5.nextn.{name}.weight": values.numpy() for name, values in own.items()})

    types, plain, path = gguf.GGUFValueType, tmp_path / "plain.gguf", tmp_path / "model.gguf"
    keys = {
        "glm5-next.block_count": (6, types.UINT32),
        "glm5-next.nextn_predict_layers": (1, types.UINT32),
        "glm5-next.attention.head_count_kv": ([0, 1, 0, 1, 0, 1], types.ARRAY, types.INT32),
    }
    write_gguf(moraine, checkpoint, plain, "F32")
    rewrite(gguf, plain, path, add_head, keys)

    def norm(x, name):
        return torch.nn.functional.rms_norm(x, [width], own[name], body.config.rms_norm_eps)

    prompt, rows, masks = random_prompt(VOCABULARY)[:127], [], []
    tokens = list(prompt)
    before = torch.cat([torch.zeros(1, width), body(torch.tensor([tokens[:-1]]), use_cache=False)[0][0]])
    for _ in range(DEPTH):
        with layer.register_forward_pre_hook(
            lambda _, __, given: masks.append(given["attention_mask"]), with_kwargs=True
        ):
            body(torch.tensor([tokens]), use_cache=False)
        paired = torch.cat([norm(body.embed_tokens(torch.tensor(tokens)), "enorm"), norm(before, "hnorm")], -1)
        x = (paired @ own["eh_proj"].T)[None]
        x = x + layer.self_attn(layer.input_layernorm(x), masks[-1])[0]
        read = norm(x + layer.mlp(layer.post_attention_layernorm(x)), "shared_head_norm")[0, -1:]
        rows.append(model.lm_head(read[0]))
        tokens.append(int(rows[-1].argmax()))
        before = torch.cat([before, read])
    assert_close(head_logits(path, prompt, DEPTH), torch.stack(rows).numpy())


BLOCK = 16
MASK = 7
TAPS = [1, 3]
DFLASH_NAMES = {
    "encoder.fc": "fc",
    "encoder.output_norm_enc": "enc.output_norm",
    "layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    "self_attn.": "attn_",
    "mlp.": "ffn_",
    "_proj": "",
}


def make_dflash(window):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    settings = SHARED | dict(num_key_value_heads=3, intermediate_size=96, rms_norm_eps=1e-2, sliding_window=window)
    config = transformers.AutoConfig.for_model("muse_glimmer_assistant", target_layer_ids=TAPS, **settings)
    drafter = transformers.AutoModel.from_config(config, attn_implementation="eager")
    randomise(torch, drafter.float().eval().requires_grad_(False))
    return drafter


def write_dflash(drafter, path, extra=(), **changes):
    config = drafter.config
    writer = pytest.importorskip("gguf").GGUFWriter(path, "dflash")
    keys = {
        "block_count": config.num_hidden_layers,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": config.head_dim,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "attention.sliding_window": config.sliding_window,
        "attention.sliding_window_pattern": [True] * config.num_hidden_layers,
        "rope.freq_base": config.rope_parameters["rope_theta"],
        "block_size": BLOCK,
        "target_layers": TAPS,
    }
    adders = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array, bool: writer.add_bool}
    for key, value in (keys | changes).items():
        adders[type(value)](f"dflash.{key}", value)
    writer.add_mask_token_id(MASK)
    for name, parameter in drafter.named_parameters():
        for old, new in DFLASH_NAMES.items():
            name = name.replace(old, new)
        writer.add_tensor("output_norm.weight" if name == "norm.weight" else name, parameter.numpy())
    for name in extra:
        writer.add_tensor(name, np.ones(4, np.float32))
    save(writer)


@pytest.fixture(scope="module")
def glimmer(moraine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("glimmer")
    model, _ = save_model("glimmer", folder / "model")
    moraine("convert", folder / "model", folder / "model.gguf", "--type", "F32")
    return model, folder / "model.gguf"


@pytest.mark.parametrize("window", [256, 40])
def test_dflash_matches_transformers(head_logits, glimmer, window):
    import torch

    model, path = glimmer
    drafter = make_dflash(window)
    write_dflash(drafter, path.with_name("dflash-model.gguf"))
    tokens = random_prompt(VOCABULARY)[:127]
    inputs = model(torch.tensor([tokens[:-1]]), output_hidden_states=True).hidden_states
    block = model.get_input_embeddings().weight[[tokens[-1]] + [MASK] * (BLOCK - 1)]
    positions = len(tokens) - 1 + BLOCK
    mask = None
    if window < positions:  # Our window ends with the block for all of its rows.
        hidden = torch.arange(positions) < positions - window
        mask = {"sliding_attention": torch.where(hidden, -torch.inf, 0).expand(1, 1, BLOCK, -1)}
    context = torch.cat([inputs[tap] for tap in TAPS], -1)
    read = drafter(block[None], context, attention_mask=mask, use_cache=False).last_hidden_state[0]
    assert_close(head_logits(path, tokens, 1), model.lm_head(read).numpy())


def test_dflash_changes_no_answer_and_other_drafters_are_refused(moraine, answer, glimmer, tmp_path):
    drafter, path, head = make_dflash(40), glimmer[1], tmp_path / "dflash-other.gguf"
    write_dflash(drafter, head)
    flags = ("--ctx", 26)
    plain, drafted = (answer(path, *flags, "--draft", mode, "--draft-depth", 15) for mode in ("off", head))
    assert drafted["logits_hash"] == plain["logits_hash"] and drafted["timings"]["draft_n"] > 100
    for cause, changes in {
        "selector_hidden": dict(extra=["selector_hidden.weight"]),
        "attention.causal": {"attention.causal": True},
        "target_layers": dict(target_layers=[1, 4]),
        "fc.weight": dict(target_layers=[1]),
        "Its width is 64": dict(embedding_length=64),
    }.items():
        write_dflash(drafter, head, **changes)
        assert cause in moraine("plan", path, "--draft", head, status=1).stderr


def test_dflash_gives_way_to_a_model_on_two_devices(moraine, glimmer, tmp_path):
    write_dflash(make_dflash(40), glimmer[1].with_name("dflash-model.gguf"))
    (tmp_path / "pc.toml").write_text(PC)
    plan = ("plan", glimmer[1], "--machine", tmp_path / "pc.toml", "--split")
    assert "draft head" not in moraine(*plan, 3).stderr
    assert "Trying without the draft head" in moraine(*plan, 2).stderr
    assert "needs layers 1 to 3 on one device" in moraine(*plan, 2, "--draft", "mtp", status=1).stderr


@pytest.fixture(scope="module")
def headed(moraine, tmp_path_factory):
    """A stand-in with a head beside it."""
    path = tmp_path_factory.mktemp("headed") / "model.gguf"
    moraine("standin", "qwen3.6", path, "--size", "tiny", "--drafter", 0.8)
    return path


@pytest.fixture(scope="module")
def answer(moraine, gpus):
    def run(model, *flags):
        flags = ("--ids", "200,201,202", "-n", 24, "--seed", 1, "--ignore-eos", "--json", "-t", 1, *flags)
        return json.loads(moraine("run", model, "--gpus", gpus, *flags).stdout)

    return run


def planned(moraine, model, *flags):
    return json.loads(moraine("plan", model, "--gpus", "none", "--ctx", 64, "--json", *flags).stdout)


def least_ram(moraine, model, draft):
    run = ("run", model, "--ids", 1, "--gpus", "none", "--ctx", 64, "--draft", draft, "--ram", "1MiB")
    return int(re.search(r"at least (\d+) MiB", moraine(*run, status=1).stderr)[1]) << 20


@pytest.mark.parametrize("name", ["coder-next", "flash-next", "glimmer", "deepseek-v4.1"])
def test_every_way_of_drafting_gives_the_same_answer(moraine, answer, name, tmp_path):
    model = tmp_path / "model.gguf"
    moraine("standin", name, model, "--size", "tiny", "--drafter", 0.7)
    plain = answer(model, "--draft", "off")
    assert plain["timings"]["draft_n"] == 0
    for flags in [(), ("--draft", "mtp", "--draft-depth", 15), ("--draft-depth", 2)]:
        drafted = answer(model, *flags)
        assert (drafted["tokens"], drafted["logits_hash"]) == (plain["tokens"], plain["logits_hash"])
        assert not flags or 0 < drafted["timings"]["draft_n_accepted"] < drafted["timings"]["draft_n"]


@pytest.mark.parametrize("name", ["glimmer", "deepseek-v4.1"])
@pytest.mark.parametrize("share", [0, 1])
def test_a_stand_in_for_a_block_drafter_is_as_right_as_it_was_made_to_be(moraine, answer, name, share, tmp_path):
    moraine("standin", name, tmp_path / "model.gguf", "--drafter", share)
    timings = answer(tmp_path / "model.gguf", "--draft", "mtp", "--draft-depth", 5, "--temp", 0)["timings"]
    assert timings["draft_n"] > 15 and timings["draft_n_accepted"] == share * timings["draft_n"]


def test_auto_gives_up_a_head_that_would_crowd_out_the_experts(moraine, tmp_path):
    model, machine = tmp_path / "model.gguf", tmp_path / "pc.toml"
    moraine("standin", "deepseek-v4.1", model, "--drafter", 1)
    machine.write_text(PC.replace("60GB/s", "1GB/s").replace("25GB/s", "1GB/s"))  # So that misses cost the most.

    def plan(vram, *flags, status=0):
        return moraine("plan", model, "--machine", machine, "--ctx", 64, "--vram", vram, *flags, status=status).stderr

    assert "draft head" not in plan("4GiB")
    least = int(re.search(r"at least (\d+) MiB", plan("1MiB", "--split", 8, "--draft", "mtp", status=1))[1])
    assert "would slow plain steps by" in plan(f"{least}MiB", "--split", 8)
    assert "draft head" not in plan(f"{least}MiB", "--split", 8, "--draft", "mtp")


def test_the_plan_has_the_head_and_its_experts_can_stay_on_disk(moraine, answer, headed):
    without, within = (planned(moraine, headed, "--draft", mode)["ram_bytes"] for mode in ("off", "auto"))
    size = (headed.parent / "mtp-model.gguf").stat().st_size
    assert 0.9 * size < within - without < 2 * size
    assert planned(moraine, headed, "--draft", "lookup")["ram_bytes"] == without

    short = ("--gpus", "none", "--ctx", 64, "--ram", least_ram(moraine, headed, "mtp") + headed.stat().st_size // 3)
    drafted = answer(headed, *short, "--draft-depth", 3)
    assert drafted["experts"]["disk"] > 0 and drafted["timings"]["draft_n_accepted"] > 0
    assert drafted["logits_hash"] == answer(headed, *short, "--draft", "off")["logits_hash"]


def test_a_head_that_leaves_no_room_is_given_up(moraine, headed):
    ram = least_ram(moraine, headed, "off")
    run = ("run", headed, "--ids", 1, "-n", 2, "--gpus", "none", "--ctx", 64, "--ram", ram)
    assert "Trying without the draft head" in moraine(*run).stderr
    assert "--ram" in moraine(*run, "--draft", "mtp", status=1).stderr


def test_a_head_is_found_where_publishers_put_it(moraine, answer, headed, tmp_path):
    model, head = tmp_path / "Q4_0/model.gguf", tmp_path / "MTP/mtp-model-Q8_0.gguf"
    for path in (model, head):
        path.parent.mkdir()
    shutil.copy(headed, model)
    assert "there is none" in moraine("plan", model, "--draft", "mtp", status=1).stderr
    assert answer(model, "--draft", headed.parent / "mtp-model.gguf", "--draft-depth", 1)["timings"]["draft_n"] > 0
    shutil.copy(headed.parent / "mtp-model.gguf", head)
    assert answer(model, "--draft-depth", 1)["timings"]["draft_n"] > 0


def test_a_head_that_does_not_fit_is_refused_by_name_or_passed_over(moraine, headed, tmp_path):
    head = shutil.copy(headed.parent / "mtp-model.gguf", tmp_path)

    def refusal(name, *flags, draft=head):
        moraine("standin", name, tmp_path / "model.gguf", "--size", "tiny", *flags)
        return moraine("run", tmp_path / "model.gguf", "--ids", 1, "--draft", draft, status=1).stderr

    assert "llama has no draft head" in refusal("llama")
    assert "mtp-model.gguf cannot draft for this model" in refusal("coder-next", draft="mtp")
    assert "has no draft head" in refusal("qwen3.6", draft=headed)
    assert "not after 8" in refusal("qwen3.6", "--layers", 8)
    run = ("run", tmp_path / "model.gguf", "--ids", 1, "-n", 2, "--gpus", "none")
    assert "Only lookup will draft" in moraine(*run).stderr
    (tmp_path / "mtp-model.gguf").write_bytes(b"GGUF")
    assert "mtp-model.gguf" in moraine(*run).stderr
    assert "mtp-model.gguf" not in moraine(*run, "--draft", "off").stderr


def test_bench_drafts_only_when_told_to(moraine, gpus, headed):
    def bench(*flags):
        flags = ("-p", 0, "-n", 16, "-r", 1, "-t", 1, "--no-warmup", "-o", "json", "--gpus", gpus, *flags)
        return json.loads(moraine("bench", "-m", headed, *flags, env={"MORAINE_DRAFT": "auto"}).stdout)

    assert [(row["draft"], row["draft_n"]) for row in bench()] == [("off", 0)]
    off, on = bench("--sweep", "draft=off,mtp", "--draft-depth", 2, "--streams", 2)
    assert off["draft_n"] == 0 < on["draft_n_accepted"] <= on["draft_n"]


def test_the_server_reports_its_drafts(moraine, gpus, headed):
    with serve(moraine, headed, "--gpus", gpus, "-t", 1, "--draft-depth", 3) as server:
        timings = server.post("/v1/completions", {"prompt": [300, 301], "max_tokens": 20}).json["timings"]
    assert timings["predicted_n"] == 20 and 0 < timings["draft_n_accepted"] <= timings["draft_n"]


def test_lookup_copies_from_the_prompt_of_a_trained_model(moraine, gpus, smollm2):
    lines = "".join(f"    total += price_of_{item} * count\n" for item in ("tea", "rice", "salt", "oil"))
    prompt = f"def bill(count):\n{lines}\ndef bill_again(count):\n    total += price_of_tea"
    flags = ("run", smollm2, "--raw", "-p", prompt, "-n", 32, "--temp", 0, "--json", "--gpus", gpus, "--draft")
    plain, drafted = (json.loads(moraine(*flags, mode, "--draft-depth", 4).stdout) for mode in ("off", "lookup"))
    assert drafted["logits_hash"] == plain["logits_hash"]
    assert drafted["timings"]["draft_n_accepted"] >= 10

"""Each vision tower, with its preprocessing and the logits after it, against transformers and llama.cpp."""

import ctypes
import json
from contextlib import closing

import gguf
import numpy as np
import pytest
import tokenizers
from conftest import pull, skip_without_download
from logits import relative_errors
from PIL import Image, ImageDraw
from test_architectures import FLASH_NEXT, GLIMMER, NEXT, QWEN35, SHARED, VOCABULARY, randomise, rewrite

DECODED_TOKENS = 6
QUESTION = "What differs between the two?"
QWEN_IMAGE = "<|vision_start|><|image_pad|><|vision_end|>"
# Heads of 72 and a feed-forward width that is no multiple of 32, as in the published tower.
QWEN_TOWER = dict(depth=2, hidden_size=288, num_heads=4, intermediate_size=80, num_position_embeddings=100)
QWEN_TOWER["out_hidden_size"] = SHARED["hidden_size"]
QWEN_AREAS = dict(shortest_edge=12 * 32 * 32, longest_edge=60 * 32 * 32)
GLIMMER_TOWER = dict(num_hidden_layers=5, hidden_size=96, num_attention_heads=2, intermediate_size=80)
GLIMMER_TOWER |= dict(pos_emb_height=8, pos_emb_width=8)  # So the windows are small too.
IDEFICS_TOWER = dict(num_hidden_layers=2, hidden_size=64, num_attention_heads=2, intermediate_size=80)
IDEFICS_TOWER |= dict(image_size=64, patch_size=16)
IDEFICS_SIZES = dict(size=dict(longest_edge=192), max_image_size=dict(longest_edge=64))
COLOURS = dict(image_mean=[0.4, 0.5, 0.6], image_std=[0.3, 0.25, 0.5])
SPECIALS = ["<|image_pad|>", "<|vision_start|>", "<|vision_end|>", "<|patch|>", "<|image_start|>", "<|image_end|>"]
SPECIALS += ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
SPECIALS += [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7) if max(row, column) < 4]


def noise_picture(path, width, height):
    """Noise that is smooth at one scale and sharp at another, so that both the filter and the position matter."""
    rng = np.random.default_rng(width)
    coarse = Image.fromarray(rng.integers(200, size=(5, 7, 3), dtype=np.uint8)).resize((width, height))
    Image.fromarray(np.asarray(coarse) // 4 * 3 + rng.integers(64, size=(height, width, 3), dtype=np.uint8)).save(path)
    return path


def run_with_images(moraine, gpus, model, paths, folder):
    """Returns the tokens that were decoded, and the logits of the prompt and of those."""
    path = folder / "logits.f32"
    result = moraine(
        *("run", model, "-p", QUESTION, *(word for image in paths for word in ("--image", image)), "--json"),
        *("-n", DECODED_TOKENS + 1, "--ignore-eos", "--logits", path, "--temp", 2, "--min-p", 0, "--seed", 1),
        *("--gpus", gpus, "--kv", "f32", "--ctx", 1024),
    )
    return json.loads(result.stdout)["tokens"][:-1], np.fromfile(path, "<f4")


def byte_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: index for index, token in enumerate([*alphabet, "ĊĊ"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("Ċ", "Ċ")]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(SPECIALS)
    return tokenizer


def template_with(image):
    return (
        "{% for m in messages %}Look: {% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
        "{% if part.type == 'text' %}{{ part.text }}{% else %}" + image + ", {% endif %}{% endfor %}{% endif %}"
        "{% endfor %}"
    )


class Qwen:
    image = QWEN_IMAGE
    sizes = [(500, 301), (41, 90)]  # One is shrunk and one enlarged.
    processor = COLOURS | dict(size=QWEN_AREAS, patch_size=16)

    def __init__(self, model_type, text):
        self.model_type, self.text = model_type, text

    def settings(self, token):
        ids = dict(image_token_id=token("<|image_pad|>"), vision_start_token_id=token("<|vision_start|>"))
        return dict(ids, vision_config=QWEN_TOWER)

    def prepare(self, transformers, pictures, _tokenizer):
        inputs = transformers.Qwen2VLImageProcessorPil(**self.processor)(pictures, return_tensors="pt")
        counts = [int(grid.prod()) // 4 for grid in inputs.image_grid_thw]
        return [QWEN_IMAGE.replace("<|image_pad|>", "<|image_pad|>" * count) for count in counts], dict(inputs)


class Glimmer:
    model_type, text, image = "muse_glimmer", GLIMMER, "<|patch|>"
    sizes = [(300, 130), (60, 100)]
    cells = [(11, 5), (2, 3)]
    processor = COLOURS

    def settings(self, token):
        tower = dict(vision_config=GLIMMER_TOWER, out_hidden_size=4 * 96, projector_hidden_size=48)
        return dict(tower, image_token_id=token("<|patch|>"))

    def prepare(self, _transformers, pictures, _tokenizer):
        """As its processor in transformers does, which needs torchvision."""
        import torch

        rows = []
        for picture, (across, down) in zip(pictures, self.cells, strict=True):
            # The width always comes first there. Pillow would sometimes begin with the height, and round differently.
            widened = picture.resize((28 * across, picture.height), Image.LANCZOS)
            pixels = np.asarray(widened.resize((28 * across, 28 * down), Image.LANCZOS)) / 255
            pixels = (pixels - COLOURS["image_mean"]) / COLOURS["image_std"]
            patches = pixels.reshape(2 * down, 14, 2 * across, 14, 3).transpose(0, 2, 4, 1, 3).reshape(-1, 588)
            rows.append(np.tile(patches, 2))
        texts = [f"<|image_start|>{'<|patch|>' * across * down}<|image_end|>" for across, down in self.cells]
        grids = torch.tensor([[1, 2 * down, 2 * across] for across, down in self.cells])
        return texts, dict(pixel_values=torch.tensor(np.concatenate(rows)).float(), image_grid_thw=grids)


class Idefics:
    model_type, text, image = "idefics3", dict(model_type="llama", pad_token_id=None), "<image>"
    sizes = [(301, 130), (21, 90)]
    processor = COLOURS | IDEFICS_SIZES

    def settings(self, token):
        return dict(vision_config=IDEFICS_TOWER, image_token_id=token("<image>"), pad_token_id=None)

    def prepare(self, transformers, pictures, tokenizer):
        images = transformers.Idefics3ImageProcessorPil(**self.processor)
        inputs = images([pictures], return_row_col_info=True, return_tensors="pt")
        wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)
        processor = transformers.Idefics3Processor(images, wrapped, image_seq_len=4)
        texts = [processor.replace_image_token(inputs, index) for index in range(len(pictures))]
        return texts, dict(pixel_values=inputs.pixel_values)


FAMILIES = {
    "qwen35": Qwen("qwen3_5", QWEN35),
    "qwen35moe": Qwen("qwen3_5_moe", NEXT),
    "flash-next": Qwen("qwen4_exp", FLASH_NEXT),
    "glimmer": Glimmer(),
    "idefics3": Idefics(),
}


def save_sighted_model(family, tokenizer, folder):
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    settings = dict(family.settings(tokenizer.token_to_id), text_config=SHARED | family.text, tie_word_embeddings=False)
    config = transformers.AutoConfig.for_model(family.model_type, **settings)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    randomise(torch, model.float().eval().requires_grad_(False))
    for name, parameter in model.named_parameters():
        if parameter.dim() > 3:  # A convolution's inputs span several axes.
            parameter.mul_((parameter.shape[-1] / parameter[0].numel()) ** 0.5)
        elif "pos_embed" in name or "position_embedding" in name:
            parameter.mul_(parameter.shape[-1] ** 0.5)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    chat = dict(chat_template=template_with(family.image), eos_token="<end_of_utterance>")
    (folder / "tokenizer_config.json").write_text(json.dumps(chat))
    (folder / "preprocessor_config.json").write_text(json.dumps(family.processor))
    return model


@pytest.mark.parametrize("name", FAMILIES)
def test_matches_transformers(moraine, gpus, name, tmp_path):
    family, tokenizer = FAMILIES[name], byte_tokenizer()
    model = save_sighted_model(family, tokenizer, tmp_path / "checkpoint")
    import torch
    import transformers

    moraine("convert", tmp_path / "checkpoint", tmp_path / "model.gguf", "--type", "F32")
    paths = [noise_picture(tmp_path / f"{width}.png", width, height) for width, height in family.sizes]
    decoded, logits = run_with_images(moraine, gpus, tmp_path / "model.gguf", paths, tmp_path)

    texts, inputs = family.prepare(transformers, [Image.open(path) for path in paths], tokenizer)
    prompt = tokenizer.encode(f"Look: {', '.join(texts)}, {QUESTION}").ids
    assert model.config.image_token_id not in decoded, "transformers would take it for a part of an image"
    ids = torch.tensor([prompt + decoded])
    if isinstance(family, Qwen):
        inputs["mm_token_type_ids"] = (ids == model.config.image_token_id).int()
    errors = relative_errors(logits.reshape(-1, VOCABULARY), model(input_ids=ids, **inputs).logits[0].numpy())
    print(f"largest relative error {errors.max():.1e} over {len(errors)} positions")
    assert errors.max() < 1e-3, f"at position {errors.argmax()}"


def llama_cpp_logits(model, mmproj, text, paths, decoded):
    """Those of the prompt's last token, and of each that was decoded."""
    llama_cpp = pytest.importorskip("llama_cpp")
    try:
        from llama_cpp import mtmd_cpp as mtmd
    except FileNotFoundError:
        pytest.skip("llama-cpp-python was built without libmtmd, and MTMD_CPP_LIB names no folder that has one")
    floats = dict(type_k=llama_cpp.GGML_TYPE_F32, type_v=llama_cpp.GGML_TYPE_F32, flash_attn=False)
    with closing(
        llama_cpp.Llama(str(model), n_ctx=1024, verbose=False, n_threads=1, n_threads_batch=1, **floats)
    ) as peer:
        settings = mtmd.mtmd_context_params_default()
        settings.use_gpu, settings.warmup, settings.n_threads = False, False, 1
        settings.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        tower = mtmd.mtmd_init_from_file(bytes(mmproj), peer.model, settings)
        assert tower, "llama.cpp does not load the tower"
        pixels = [np.asarray(Image.open(path)) for path in paths]
        as_bytes = ctypes.POINTER(ctypes.c_uint8)
        bitmaps = [mtmd.mtmd_bitmap_init(*array.shape[1::-1], array.ctypes.data_as(as_bytes)) for array in pixels]
        marked = text.encode().replace(b"IMAGE", mtmd.mtmd_default_marker())
        chunks = mtmd.mtmd_input_chunks_init()
        prompt = ctypes.pointer(mtmd.mtmd_input_text(marked, len(marked), False, True))
        listed = (mtmd.mtmd_bitmap_p_ctypes * len(bitmaps))(*bitmaps)
        assert mtmd.mtmd_tokenize(tower, chunks, prompt, listed, len(bitmaps)) == 0
        end = ctypes.pointer(llama_cpp.llama_pos())
        assert mtmd.mtmd_helper_eval_chunks(tower, peer.ctx, chunks, 0, 0, 512, True, end) == 0

        def latest():
            return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(peer.ctx, -1), [peer.n_vocab()]).copy()

        rows = [latest()]
        for token in decoded:
            single = (llama_cpp.llama_token * 1)(token)
            assert llama_cpp.llama_decode(peer.ctx, llama_cpp.llama_batch_get_one(single, 1)) == 0
            rows.append(latest())
        mtmd.mtmd_free(tower)
        return np.array(rows)


STAND_INS = {
    "qwen3.6": (QWEN_IMAGE, [(330, 230), (41, 90)]),
    # Beyond 32 patches a side, llama.cpp repeats the edge of the table of positions, where transformers has zeros.
    "glimmer": ("<|patch|>", [(300, 130), (60, 100)]),
    "deepseek-v4.1": ("<｜deepseek_image｜>", [(330, 130), (41, 90)]),
}


@pytest.mark.parametrize("name", STAND_INS)
def test_stand_ins_match_llama_cpp(moraine, gpus, name, tmp_path):
    image, sizes = STAND_INS[name]
    (tmp_path / "halves").mkdir()
    moraine("standin", name, tmp_path / "halves/model.gguf", "--routing", "raw", "--type", "F32", "--tower")
    model, mmproj = tmp_path / "model.gguf", tmp_path / "mmproj-model.gguf"
    keys = {"tokenizer.chat_template": (template_with(image), gguf.GGUFValueType.STRING)}
    rewrite(gguf, tmp_path / "halves/model.gguf", model, keys=keys)
    rewrite(gguf, tmp_path / "halves/mmproj-model.gguf", mmproj)  # As floats, so that llama.cpp rounds no activation.

    paths = [noise_picture(tmp_path / f"{width}.png", width, height) for width, height in sizes]
    decoded, logits = run_with_images(moraine, gpus, model, paths, tmp_path)
    expected = llama_cpp_logits(model, mmproj, f"Look: IMAGE, IMAGE, {QUESTION}", paths, decoded)
    errors = relative_errors(logits.reshape(-1, expected.shape[1])[-len(expected) :], expected)
    print(f"largest relative error {errors.max():.1e}")
    assert errors.max() < 1e-3


def test_smolvlm_answers_as_in_transformers(moraine, gpus, tmp_path):
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    repository = "HuggingFaceTB/SmolVLM-256M-Instruct"
    model = pull(moraine, repository)
    try:
        processor = transformers.Idefics3Processor(
            transformers.Idefics3ImageProcessorPil.from_pretrained(repository),
            tokenizer := transformers.PreTrainedTokenizerFast.from_pretrained(repository),
            image_seq_len=64,
        )
        reference = transformers.AutoModelForImageTextToText.from_pretrained(repository, dtype=torch.float32)
    except OSError as error:
        skip_without_download(repository, error)
    picture = Image.new("RGB", (800, 200), "white")  # Four tiles.
    ImageDraw.Draw(picture).ellipse((320, 20, 480, 180), "red")
    picture.save(tmp_path / "circle.png")
    question = "What colour is the shape, and which shape is it?"

    options = ("--image", tmp_path / "circle.png", "-n", 12, "--temp", 0, "--json", "--gpus", gpus)
    answer = json.loads(moraine("run", model, "-p", question, *options).stdout)["text"].lower()
    text = f"<|im_start|>User:<image>{question}<end_of_utterance>\nAssistant:"
    inputs = processor(text=text, images=[picture], return_tensors="pt")
    tokens = reference.generate(**inputs, max_new_tokens=12, do_sample=False)[0, inputs.input_ids.shape[1] :]
    expected = tokenizer.decode(tokens, skip_special_tokens=True).lower()
    print(f"{answer!r}, and in transformers {expected!r}")
    for word in ("red", "circle"):
        assert word in answer
        assert word in expected

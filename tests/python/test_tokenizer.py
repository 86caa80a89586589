"""`moraine tokenize` against the `tokenizers` package."""

import io
import json
import random

import gguf
import pytest
import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download
from tokenizers import pre_tokenizers
from vocabularies import SAMPLES, SEPARATOR, ids_of, small_vocabulary, train, varied_texts, write_vocabulary

SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
PATTERNS = {
    "qwen2": [SUFFIX + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES],
    "qwen35": [SUFFIX + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|" + SPACES],
    "llama-bpe": [SUFFIX + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES],
    "glm4": [SUFFIX + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES],
    "llama4": [
        rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+{SUFFIX}?|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*{SUFFIX}?"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES
    ],
    "tekken": [
        rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
        r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES
    ],
    "deepseek-v3": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
        r"| ?[\p{P}\p{S}]+[\r\n]*|" + SPACES,
    ],
}


def splitter(pre):
    steps = [pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated") for pattern in PATTERNS.get(pre, [])]
    if pre == "refact":
        steps.append(pre_tokenizers.Digits(individual_digits=True))
    return pre_tokenizers.Sequence(
        [*steps, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=pre not in PATTERNS)]
    )


def assert_same_ids(moraine, model, reference, separator=SEPARATOR):
    """One run for all the texts: a special token between them makes each start and end as it would alone."""
    text = separator.join(varied_texts(seed=1, count=2000))
    ours = ids_of(moraine("tokenize", model, input=text))
    theirs = reference.encode(text, add_special_tokens=False).ids
    first = next((i for i, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1]), len(theirs))
    assert ours[first : first + 8] == theirs[first : first + 8], ascii(
        reference.decode(theirs[max(first - 4, 0) : first + 8])
    )
    assert len(ours) == len(theirs)


@pytest.mark.parametrize("pre", [*PATTERNS, "gpt-2", "olmo", "refact"])
def test_each_pre_tokenizer(moraine, tmp_path, pre):
    # Merges that were learnt across word boundaries show any boundary that is out of place.
    unsplit = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    reference = train(varied_texts(seed=1, count=2000), unsplit, 8000)
    reference.pre_tokenizer = splitter(pre)
    reference.model.ignore_merges = pre in ("llama-bpe", "glm4", "llama4", "tekken")
    reference.add_tokens([tokenizers.AddedToken("<think>", normalized=False)])
    assert_same_ids(moraine, write_vocabulary(tmp_path / "v.gguf", reference, pre), reference)


def write_text_vocabulary(path, kind, tokens, describe):
    """Its first token is the unknown one, and the next two are BOS and EOS."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model(kind)
    writer.add_token_list(tokens)
    writer.add_token_types([2, 3, 3] + [6 if token.startswith("<0x") else 1 for token in tokens[3:]])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    describe(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def test_gemmas_bpe_of_characters(moraine, tmp_path):
    texts = varied_texts(seed=1, count=2000)
    trained = tokenizers.Tokenizer(tokenizers.models.BPE())
    trained.normalizer = tokenizers.normalizers.Replace(" ", "\u2581")
    first = ["<unk>", "<bos>", "<eos>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=4000, limit_alphabet=200, special_tokens=first, show_progress=False
    )
    trained.train_from_iterator(texts, trainer)
    learnt = json.loads(trained.to_str())["model"]
    merges = [tuple(pair) for pair in learnt["merges"]]
    reference = tokenizers.Tokenizer(tokenizers.models.BPE(learnt["vocab"], merges, byte_fallback=True))
    reference.normalizer = trained.normalizer
    tokens = sorted(learnt["vocab"], key=learnt["vocab"].get)
    model = write_text_vocabulary(
        tmp_path / "v.gguf", "gemma4", tokens, lambda writer: writer.add_token_merges([" ".join(m) for m in merges])
    )
    text = "".join(texts)
    ids = ids_of(moraine("tokenize", model, input=text))
    assert ids == [1, *reference.encode(text).ids]
    decoded = moraine("tokenize", model, "--decode", input=" ".join(map(str, ids[1:]))).stdout
    assert decoded.startswith(text[:60])


def test_sentencepiece(moraine, tmp_path):
    texts, proto = varied_texts(seed=1, count=2000), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=proto,
        model_type="bpe",
        vocab_size=5000,
        character_coverage=0.98,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    reference = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    ids = range(reference.vocab_size())
    model = write_text_vocabulary(
        tmp_path / "v.gguf",
        "llama",
        [reference.id_to_piece(i) for i in ids],
        lambda writer: writer.add_token_scores([reference.get_score(i) for i in ids]),
    )
    one, other = "".join(texts[:1000]), "".join(texts[1000:])
    expected = [1, *reference.encode(one), 2, *reference.encode(other)]
    assert ids_of(moraine("tokenize", model, input=f"{one}</s>{other}")) == expected


@pytest.mark.parametrize(
    ("model", "repository"),
    [("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct"), ("granite", "ibm-granite/granite-3.1-1b-a400m-instruct")],
)
def test_published_tokenizers(moraine, request, model, repository):
    path = request.getfixturevalue(model)
    reference = tokenizers.Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    assert_same_ids(moraine, path, reference, separator=reference.id_to_token(0))


def test_a_text_of_several_slabs_gets_the_same_ids(moraine, smollm2):
    reference = tokenizers.Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"))
    text = "Two  words\n\n and 12 more, isn't it? " * 60_000
    assert ids_of(moraine("tokenize", smollm2, input=text)) == reference.encode(text, add_special_tokens=False).ids


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return small_vocabulary(tmp_path_factory.mktemp("vocabulary") / "v.gguf", add_bos=True)


def test_any_bytes_round_trip(moraine, model):
    data = random.Random(2).randbytes(20000)
    ids = moraine("tokenize", model, "--no-bos", input=data).stdout
    assert moraine("tokenize", model, "--decode", input=ids).stdout == data


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_argument_file_and_standard_input_agree(moraine, model, tmp_path, encoding):
    text = SAMPLES[1] + SAMPLES[4]
    (tmp_path / "é x.txt").write_bytes(text.encode(encoding))
    expected = moraine("tokenize", model, text).stdout
    assert moraine("tokenize", model, "--file", tmp_path / "é x.txt").stdout == expected
    assert moraine("tokenize", model, input=text.encode(encoding)).stdout.decode() == expected


def test_outputs(moraine, model):
    assert moraine("tokenize", model, "<|im_end|>").stdout == "0,2\n"
    assert moraine("tokenize", model, "", "--no-bos", "-o", "count").stdout == "0\n"
    assert 2 not in ids_of(moraine("tokenize", model, "<|im_end|>", "--literal"))
    pieces = moraine("tokenize", model, "\x1b", "-o", "pieces").stdout.splitlines()
    assert [line.split("\t")[1:] for line in pieces] == [['"<|endoftext|>"', "control"], ['"\\x1b"']]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["x", "--file", "x"], 2, "not both"),
        (["x", "--chat", "--decode"], 2, "only one of"),
        (["x", "--system", "x"], 2, "needs --chat"),
        (["--decode", "1,400"], 2, '"400" is not a token id'),
        (["--file", "absent.txt"], 1, "absent.txt"),
        (["x", "--chat"], 1, "no chat template"),
    ],
)
def test_mistakes_are_named(moraine, model, arguments, status, message):
    assert message in moraine("tokenize", model, *arguments, status=status).stderr

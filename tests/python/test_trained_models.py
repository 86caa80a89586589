"""Small trained models: their answers, and their perplexity against transformers on the original weights."""

import json
import math
from pathlib import Path

import pytest
from conftest import skip_without_download

TEXT = Path(__file__).parent / "data" / "valley.txt"
REPOSITORIES = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "granite": "ibm-granite/granite-3.1-1b-a400m-instruct",
}
WINDOW = 256


@pytest.mark.parametrize("name", REPOSITORIES)
def test_answers_a_question(request, moraine, gpus, name):
    model = request.getfixturevalue(name)
    question = "What is the capital of France? Answer in one sentence."
    result = moraine("run", model, "-p", question, "-n", 40, "--temp", 0, "--json", "--gpus", gpus)
    answer = json.loads(result.stdout)
    assert "Paris" in answer["text"]
    assert answer["stop"] == "eos"


def load_reference(repository):
    """The tokenizer and the model of transformers, with the weights as floats."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    try:
        # AutoTokenizer would rebuild the rules instead of taking those of tokenizer.json.
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(repository)
        model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    except OSError as error:
        skip_without_download(repository, error)
    return tokenizer, model


def reference_losses(repository):
    torch = pytest.importorskip("torch")
    tokenizer, model = load_reference(repository)
    losses = []
    with torch.no_grad():
        for window in torch.tensor(tokenizer.encode(TEXT.read_text())).split(WINDOW):
            logits = model(window[None, :-1]).logits[0]
            losses += torch.nn.functional.cross_entropy(logits, window[1:], reduction="none").tolist()
    return losses


@pytest.mark.parametrize("name", REPOSITORIES)
def test_perplexity_is_within_one_percent_of_transformers(request, moraine, gpus, name):
    model = request.getfixturevalue(name)
    losses = reference_losses(REPOSITORIES[name])
    expected = math.exp(sum(losses) / len(losses))
    result = json.loads(moraine("perplexity", model, "-f", TEXT, "--ctx", WINDOW, "--json", "--gpus", gpus).stdout)
    print(f"perplexity {result['perplexity']:.4f}, transformers {expected:.4f}, {len(losses)} tokens")
    assert result["tokens"] == len(losses)
    assert result["perplexity"] == pytest.approx(expected, rel=0.01)

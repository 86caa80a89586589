"""Gets logits from the program and compares them with another implementation's."""

import json

import numpy as np

PROMPT_TOKENS = 135  # Into the third KV page and the delta net's third chunk.
DECODED_TOKENS = 8


def random_prompt(vocabulary):
    return np.random.default_rng(1).integers(vocabulary, size=PROMPT_TOKENS).tolist()


def run_with_logits(moraine, model, vocabulary, folder, *options):
    """Reads a random prompt and samples on. Returns the tokens that were evaluated, and their logits."""
    prompt = random_prompt(vocabulary)
    path = folder / "logits.f32"
    result = moraine(
        *("run", model, "--ids", ",".join(map(str, prompt)), "-n", DECODED_TOKENS + 1, "--ignore-eos", "--json"),
        *("--logits", path, "--temp", 2, "--min-p", 0, "--seed", 1, *options),
    )
    tokens = prompt + json.loads(result.stdout)["tokens"][:-1]
    return tokens, np.fromfile(path, "<f4").reshape(PROMPT_TOKENS + DECODED_TOKENS, vocabulary)


def relative_errors(actual, expected):
    """One for each position."""
    return np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)

"""Expert prefetch and the disk's policy, on the routing of a trained model that reads code.

A stand-in's layers barely change the residual, so its guesses are nearly always right and say nothing of this.
"""

import csv
import inspect
import itertools
import textwrap

import pytest
from conftest import Moraine
from test_trained_models import REPOSITORIES, load_reference

torch = pytest.importorskip("torch")


def routers_and_their_inputs(code, length):
    tokenizer, model = load_reference(REPOSITORIES["granite"])
    seen = []
    for layer in model.model.layers:
        layer.block_sparse_moe.router.register_forward_pre_hook(lambda router, inputs: seen.append((router, inputs[0])))
    with torch.no_grad():
        model.model(torch.tensor([tokenizer.encode(inspect.getsource(code))[:length]]))
    return seen


def selection(router, rows):
    return [set(row) for row in (rows @ router.weight.T).topk(router.top_k).indices.tolist()]


def test_most_guesses_at_uncached_experts_are_right():
    """The cache here holds what the token before selected: a quarter of the experts."""
    misses = guesses = right = 0
    layers = routers_and_their_inputs(textwrap.TextWrapper._wrap_chunks, 256)
    for (_, earlier), (router, own) in itertools.pairwise(layers):
        selected = selection(router, own)
        for cached, wanted, guessed in zip(selected, selected[1:], selection(router, earlier)[1:], strict=False):
            misses += len(wanted - cached)
            guesses += len(guessed - cached)
            right += len(guessed & wanted - cached)
    print(f"{right / guesses:.0%} of the guesses were right, and they named {right / misses:.0%} of {misses} misses.")
    assert right > guesses / 2 and right > misses / 2


def test_the_disks_policy_reads_no_more_than_that_of_vram(build_dir, tmp_path):
    """The text is cut into turns, each a prompt and then 200 tokens that count as its answer."""
    places = [
        (turn, int(token >= prompt), token)
        for turn, prompt in enumerate((600, 100, 400, 60))
        for token in range(prompt + 200)
    ]
    with open(tmp_path / "granite.route.csv", "w", newline="") as file:
        lines = csv.writer(file)
        for layer, (router, rows) in enumerate(routers_and_their_inputs(textwrap, len(places))):
            for place, experts in zip(places, selection(router, rows), strict=True):
                lines.writerows((*place, layer, rank, expert) for rank, expert in enumerate(experts))
    experts_test = Moraine(build_dir / "tests/experts_test")
    replay = experts_test(
        "--gtest_filter=DiskPolicy.*RecordedRouting", status=None, env={"ROUTING_TRACES": str(tmp_path)}
    )
    print(replay.stdout)
    assert replay.returncode == 0 and "granite.route.csv" in replay.stdout

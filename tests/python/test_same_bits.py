"""Layers of each published shape give the same bits on a GPU, wherever their experts run."""

import json
import re

import pytest

# Past Flash-Next's budget and Glimmer's window.
PROMPT = ",".join(str(index * 7919 % 100_000) for index in range(2700))
FILES = {
    "flash-next": "Q2_0",
    "deepseek-v4.1": "IQ1_M",
    "glimmer": "Q4_K_M",
    "qwen3.6": "UD-Q4_K_XL",
    "glm-4.5-air": "Q4_0",
    "glm-5.3-flash": "IQ2_XXS",
    "gpt-oss": "MXFP4_MOE",
    "gemma-4": "Q4_K_M",
    "inkling-2-mini": "Q4_K",
    "qwen4": "Q4_K",
}


@pytest.fixture(scope="module", params=FILES)
def command(request, moraine, gpus, tmp_path_factory):
    if gpus == "none":
        pytest.skip("needs --gpus")
    folder = tmp_path_factory.mktemp("slice")
    moraine(
        "standin",
        request.param,
        folder / "m.gguf",
        "--size",
        "slice",
        "--routing",
        "raw",
        "--type",
        FILES[request.param],
    )
    yield ["run", folder, "--ids", PROMPT, "-n", "32", "-c", "4096", "--temp", "0", "--ignore-eos", "--json"]
    for path in folder.iterdir():
        path.unlink()


def least(moraine, *command):
    """In MiB, from the refusal."""
    return int(re.search(r"at least (\d+) MiB", moraine(*command, status=1).stderr)[1])


def test_every_placement(moraine, gpus, command, request):
    def answer(*flags):
        result = json.loads(moraine(*command, *flags).stdout)
        print(*flags, result["logits_hash"], result["experts"])
        return result

    resident = answer("--gpus", gpus)
    others = [
        answer(
            "--gpus",
            f"{gpus},{gpus}",
            "--vram",
            "20GiB",
            "--split",
            "3,1" if "inkling" in request.node.name else "2,2",
            "--prefill-chunk",
            "448",
        )
    ]
    if resident["experts"]["vram"] > 0:
        small = ["--gpus", gpus, "--split", "4", "--vram"]
        small.append(f"{least(moraine, *command, *small, '1MiB') + 400}MiB")
        others.append(answer(*small, "-t", "3"))
        assert others[-1]["experts"]["link"] > 0 and others[-1]["experts"]["cpu"] > 0
        ram = least(moraine, *command, *small, "--ram", "1MiB") + 400
        others.append(answer(*small, "--ram", f"{ram}MiB", "--prefill-chunk", "1024"))
        assert others[-1]["experts"]["disk"] > 0
    assert {other["logits_hash"] for other in others} == {resident["logits_hash"]}

#!/usr/bin/env python3
"""Prints the physical limit of each cell of one model: the time that its bytes and products take at a machine's rates.

Keys and values are left out, so the limits are those of a short context. The default rates are the H100 machine's."""

import argparse
import json
import math
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TABLES = ("token_embd.weight", "per_layer_token_embd.weight")


@dataclass
class Token:
    """What one token reads and multiplies."""

    dense_bytes: float = 0
    expert_bytes: float = 0
    weights: float = 0  # Without the head, which a prompt needs only once.


def token_of(model: dict[str, Any]) -> Token:
    keys = model["metadata"]
    prefix = keys["general.architecture"]
    share = keys.get(f"{prefix}.expert_used_count", 1) / keys.get(f"{prefix}.expert_count", 1)
    token = Token()
    for tensor in model["tensors"]:
        name, weights = tensor["name"], math.prod(tensor["dims"])
        if "_exps." in name:
            token.expert_bytes += share * tensor["bytes"]
            token.weights += share * weights
        elif name not in TABLES:
            token.dense_bytes += tensor["bytes"]
            token.weights += weights if name != "output.weight" else 0
    return token


def decode_limit(token: Token, cell: dict[str, Any], rates: argparse.Namespace) -> float:
    """VRAM gives the dense weights and the hits. Then the link and the CPU share the misses."""
    hits = float((cell["summary"]["hits"] or {"vram": 1})["vram"])
    near = (token.dense_bytes + hits * token.expert_bytes) / float(rates.vram)
    return 1 / (near + (1 - hits) * token.expert_bytes / float(rates.misses))


def prompt_limit(token: Token, cell: dict[str, Any], rates: argparse.Namespace) -> float:
    """The slower of the link and the 8-bit matrix units, which work at once."""
    samples = cell["samples"]
    link_bytes = sum((sample["experts"] or {}).get("link_bytes", 0) for sample in samples)
    tokens = len(samples) * cell["workload"]["prompt"]
    return float(1 / max(link_bytes / tokens / rates.link, token.weights / rates.products))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("moraine")
    parser.add_argument("model")
    parser.add_argument("cells", nargs="+", type=Path)
    parser.add_argument("--vram", type=float, default=3095e9, help="bytes a second")
    parser.add_argument("--link", type=float, default=42e9, help="bytes a second")
    parser.add_argument("--misses", type=float, default=75e9, help="bytes a second, by link and CPU together")
    parser.add_argument("--products", type=float, default=989e12, help="8-bit multiply-adds a second")
    arguments = parser.parse_args()

    token = token_of(json.loads(subprocess.check_output([arguments.moraine, "inspect", arguments.model, "--json"])))
    print(f"A token reads {token.dense_bytes / 1e9:.2f} GB and {token.expert_bytes / 1e9:.2f} GB of experts.")
    for path in arguments.cells:
        cell = json.loads(path.read_text())
        for phase, limit_of in (("prompt", prompt_limit), ("decode", decode_limit)):
            if speed := cell["summary"][f"{phase}_per_second"]:
                limit = limit_of(token, cell, arguments)
                print(f"{cell['name']}: {phase} {speed['mean']:.1f} of {limit:.0f}, {speed['mean'] / limit:.0%}")


if __name__ == "__main__":
    main()

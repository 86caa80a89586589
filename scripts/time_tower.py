#!/usr/bin/env python3
"""Sends screenshots of 1920 x 1080 pixels to Moraine and, if it is on PATH, to llama-server, and prints their times.

Moraine's time to encode includes resizing and the weights' way across PCIe. llama.cpp's is the tower's alone."""

import argparse
import base64
import json
import random
import re
import shutil
import struct
import subprocess
import time
import urllib.request
import zlib
from pathlib import Path

PORT = 18080
WIDTH, HEIGHT = 1920, 1080


def screenshot(seed: int) -> bytes:
    generator = random.Random(seed)
    rows = b"".join((b"\0" + generator.randbytes(WIDTH * 3)) * 8 for _ in range(HEIGHT // 8))
    parts = [b"IHDR" + struct.pack(">2I5B", WIDTH, HEIGHT, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows, 1), b"IEND"]
    chunks = (struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part)) for part in parts)
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def ask(png: bytes) -> float:
    """Returns the milliseconds to an answer of one token."""
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(png).decode()}}
    body = json.dumps({"messages": [{"role": "user", "content": [image]}], "max_tokens": 1}).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{PORT}/v1/chat/completions", body, {"Content-Type": "application/json"}
    )
    start = time.perf_counter()
    urllib.request.urlopen(request).read()
    return 1e3 * (time.perf_counter() - start)


def is_ready() -> bool:
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{PORT}/health").read()
    except OSError:
        return False
    return True


def serve(command: list[str], log: Path, count: int) -> list[float]:
    with log.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            while not is_ready():
                if server.poll() is not None:
                    raise SystemExit(f"{command[0]} ended early. See {log}.")
                time.sleep(0.2)
            return [ask(screenshot(seed)) for seed in range(count)]
        finally:
            server.terminate()


def moraine_times(log: str) -> list[float]:
    return [float(taken) for taken in re.findall(r"Encoded an image .* in (\d+) ms", log)]


def llama_cpp_times(log: str) -> list[float]:
    def stamps(words: str) -> list[float]:
        found = re.findall(rf"^(\d+)\.(\d+)\.(\d+\.\d+) .*{words}", log, re.MULTILINE)
        return [60e3 * int(minutes) + 1e3 * int(seconds) + float(rest) for minutes, seconds, rest in found]

    return [
        end - start for start, end in zip(stamps("encoding mtmd batch"), stamps("decoding image batch 1/"), strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("moraine")
    parser.add_argument("model", type=Path, help="a file that has its mmproj-NAME.gguf beside it")
    parser.add_argument("--gpus", default="0")
    parser.add_argument("--count", type=int, default=5)
    given = parser.parse_args()
    model: Path = given.model
    shared = [
        "--mmproj",
        str(model.with_name(f"mmproj-{model.name}")),
        "--port",
        str(PORT),
        "-c",
        "8192",
        "-t",
        "6",
        "-v",
    ]
    place = ["-ngl", "0", "--no-mmproj-offload"] if given.gpus == "none" else ["-ngl", "all"]
    arms = {
        "moraine": ([given.moraine, "serve", str(model), "--gpus", given.gpus], moraine_times),
        "llama.cpp": (
            ["llama-server", "-m", str(model), "-fa", "on", "-np", "1", "-cram", "0", *place],
            llama_cpp_times,
        ),
    }
    for name, (command, encoding_times) in arms.items():
        if not shutil.which(command[0]):
            print(f"SKIPPED {name}, as {command[0]} is not on PATH")
            continue
        log = model.with_name(f"{name}.log")
        answers = serve(command + shared, log, given.count)
        for what, times in (("encodes", encoding_times(log.read_text(errors="replace"))), ("answers", answers)):
            print(f"{name} {what} in", ", ".join(f"{taken:.0f}" for taken in times), "ms", flush=True)


if __name__ == "__main__":
    main()

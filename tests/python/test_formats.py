"""The block formats against the `gguf` package, or against ggml and torch for those that it lacks."""

import ctypes
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants

ROOT = Path(__file__).parents[2]
WRITABLE = ["F32", "F16", "BF16", "Q8_0", "Q4_0"]
READABLE = [
    *WRITABLE,
    *["Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"],
    *[
        "IQ4_NL",
        "IQ4_XS",
        "IQ2_XXS",
        "IQ2_XS",
        "IQ2_S",
        "IQ3_XXS",
        "IQ3_S",
        "IQ1_S",
        "IQ1_M",
        "MXFP4",
        "NVFP4",
    ],
]


def convert(build_dir, direction, name, data):
    command = [build_dir / "tests" / "convert_tool", direction, name]
    return subprocess.run(command, input=data.tobytes(), stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.parametrize("name", READABLE)
def test_random_blocks_decode_exactly(build_dir, name):
    """Enough blocks to reach every codebook entry, with subnormal and infinite scales among them."""
    kind = GGMLQuantizationType[name]
    values, size = GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(1).integers(0, 256, (2**19 // values, size), dtype=np.uint8)
    with np.errstate(invalid="ignore", over="ignore"):
        expected = quants.dequantize(blocks.reshape(1, -1), kind).ravel()
    np.testing.assert_array_equal(np.frombuffer(convert(build_dir, "decode", name, blocks), np.float32), expected)


@pytest.mark.parametrize(("name", "values"), [("Q2_0", 64), ("Q1_0", 128)])
def test_low_bit_blocks_decode_as_in_ggml(build_dir, name, values):
    llama_cpp = pytest.importorskip("llama_cpp")
    ggml = ctypes.CDLL(str(Path(llama_cpp.__file__).parent / "lib" / "libggml-base.so"))
    blocks = np.random.default_rng(1).integers(0, 256, (4096, 18), dtype=np.uint8)
    expected = np.empty(len(blocks) * values, np.float32)
    getattr(ggml, f"dequantize_row_{name.lower()}")(blocks.ctypes, expected.ctypes, ctypes.c_int64(expected.size))
    np.testing.assert_array_equal(np.frombuffer(convert(build_dir, "decode", name, blocks), np.float32), expected)


def test_fp8_decodes_as_in_torch(build_dir):
    torch = pytest.importorskip("torch")
    codes = np.arange(256, dtype=np.uint8)
    found = np.frombuffer(convert(build_dir, "decode", "F8_E4M3", codes), np.float32)
    np.testing.assert_array_equal(found, torch.from_numpy(codes).view(torch.float8_e4m3fn).float().numpy())


def test_mxfp8_rows_decode_as_in_torch(build_dir):
    torch = pytest.importorskip("torch")
    blocks = np.random.default_rng(1).integers(0, 256, (4096, 33), dtype=np.uint8)
    blocks[:, 0] %= 255  # The last exponent is no number.
    stored = torch.from_numpy(blocks)
    expected = stored[:, :1].view(torch.float8_e8m0fnu).float() * stored[:, 1:].view(torch.float8_e4m3fn).float()
    found = np.frombuffer(convert(build_dir, "decode", "MXFP8", blocks), np.float32)
    np.testing.assert_array_equal(found, expected.numpy().ravel())


@pytest.mark.parametrize("name", WRITABLE)
def test_encoding_gives_the_same_bytes(build_dir, name):
    random = np.random.default_rng(2)
    values = (random.standard_normal((4096, 32)) * 10.0 ** random.uniform(-9, 5, (4096, 1))).astype(np.float32)
    values[0] = 0
    with np.errstate(over="ignore"):
        expected = quants.quantize(values, GGMLQuantizationType[name])
    assert convert(build_dir, "encode", name, values) == expected.tobytes()


def test_halves_round_ties_to_even(build_dir):
    halves = np.append(
        np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32),
        np.float32(65536),
    )
    ties = (halves[:-1] + halves[1:]) / 2
    values = np.concatenate(
        [
            halves,
            ties,
            -ties,
            np.nextafter(ties, np.float32(0)),
            np.nextafter(ties, halves[1:]),
        ]
    )
    with np.errstate(over="ignore"):
        assert convert(build_dir, "encode", "F16", values) == values.astype(np.float16).tobytes()


def test_the_codebooks_are_what_their_generator_prints():
    printed = subprocess.check_output([sys.executable, ROOT / "tools" / "generate_codebooks.py"], text=True)
    assert printed == (ROOT / "src" / "quant" / "formats" / "codebooks.h").read_text()

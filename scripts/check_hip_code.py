#!/usr/bin/env python3
"""Checks the machine code of a build's HIP module: the intended instructions are there, and decoding never spills."""

import argparse
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
DOT = r"v_dot4c?_i32_iu?8"
CLOCK = r"(?:s_memrealtime|MSG_RTN_GET_REALTIME)"  # Without it a spinning kernel would never give up.
WMMA_BYTES = "v_wmma_i32_16x16x16_iu8"
WMMA_HALVES = "v_wmma_f32_16x16x16_f16"

# By source file and kernel. The second table holds for targets with matrix instructions.
EVERYWHERE = {
    ("multiply_rows", "multiply"): DOT,
    ("multiply_quantised_tiles_portable", "multiply"): DOT,
    ("exchange", "receive_from_host"): CLOCK,
}
WITH_WMMA = {
    ("multiply_step_tiles", "multiply"): WMMA_BYTES,
    ("multiply_quantised_tiles", "multiply"): WMMA_BYTES,
    ("multiply_half_tiles", "multiply"): "v_wmma_f32_16x16x16_bf16",
    ("attention_tiles", "weigh_blocks"): WMMA_HALVES,
    ("patch_products", "multiply_patches"): "v_wmma_f32_16x16x16_b?f16",
    ("patch_tiles", "attend_window"): WMMA_HALVES,
    ("delta_net_chunks", "prepare_chunk"): WMMA_HALVES,
    ("delta_net_chunks", "walk_chunks"): WMMA_HALVES,
}
MAY_SPILL = "multiply_quantised_tiles"  # Only prefill uses it.
# What streams weights or the KV cache in decode. A flat load is also awaited as if it read shared memory.
GLOBAL_LOADS_ONLY = ("multiply_rows", "multiply_step_tiles", "attention_tiles", "latent_tiles", "delta_net")


@dataclass(frozen=True)
class Kernel:
    target: str
    source: str
    name: str
    registers: int
    spills: int
    scratch_bytes: int
    lanes: int
    code: str

    def count(self, instruction: str) -> int:
        return len(re.findall(rf"\b{instruction}", self.code))


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def code_objects(data: bytes) -> Iterator[tuple[str, bytes]]:
    """The machine code for each target, from the bundle that clang puts into an object file."""
    start = data.index(BUNDLE)
    while not 0 < struct.unpack_from("<Q", data, start + len(BUNDLE))[0] < 256:  # Only a section's name.
        start = data.index(BUNDLE, start + 1)
    position = start + len(BUNDLE) + 8
    for _ in range(struct.unpack_from("<Q", data, position - 8)[0]):
        offset, size, name_size = struct.unpack_from("<QQQ", data, position)
        position += 24 + name_size
        if target := re.search(r"gfx\w+", data[position - name_size : position].decode()):
            yield target[0], data[start + offset : start + offset + size]


def number(notes: str, field: str) -> int:
    return int(re.findall(rf"\.{field}: +(\d+)", notes)[0])


def kernels_of(source: Path) -> Iterator[Kernel]:
    for target, machine_code in code_objects(source.read_bytes()):
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(machine_code)
            notes = output_of("llvm-readelf-19", "--notes", file.name)
            listing = output_of("llvm-objdump-19", "--disassemble", f"--mcpu={target}", file.name)
        parts = re.split(r"(?m)^[0-9a-f]+ <(\w+)>:$", listing)
        functions = dict(zip(parts[1::2], parts[2::2], strict=True))
        for entry in re.split(r"(?m)^  - \.(?:agpr_count|args)", notes)[1:]:
            symbol = re.findall(r"\.symbol: +(\w+)\.kd", entry)[0]
            name = re.findall(r"namespace\)::([\w<>,: ]+)\(", output_of("llvm-cxxfilt-19", symbol))[0]
            fields = ("vgpr_count", "vgpr_spill_count", "private_segment_fixed_size", "wavefront_size")
            registers, spills, scratch_bytes, lanes = (number(entry, field) for field in fields)
            yield Kernel(target, source.stem, name, registers, spills, scratch_bytes, lanes, functions[symbol])


def faults_of(target: str, kernels: list[Kernel]) -> Iterator[str]:
    has_wmma = re.fullmatch(r"gfx(110|115|120).", target) is not None
    for (source, name), instruction in (EVERYWHERE | (WITH_WMMA if has_wmma else {})).items():
        named = [kernel for kernel in kernels if kernel.source == source and kernel.name.split("<")[0] == name]
        if not named or not all(kernel.count(instruction) for kernel in named):
            yield f"{source} {name} lacks {instruction}"
    for kernel in kernels:
        label = f"{kernel.source} {kernel.name}"
        if kernel.source.endswith("_portable") and kernel.count("v_wmma"):
            yield f"{label} is no portable fallback: it has a matrix instruction"
        if kernel.lanes != (64 if target.startswith("gfx9") else 32):
            yield f"{label} has waves of {kernel.lanes} lanes"
        if not kernel.source.startswith(MAY_SPILL) and (kernel.spills or kernel.scratch_bytes):
            yield f"{label} spills {kernel.spills} registers and takes {kernel.scratch_bytes} bytes of scratch memory"
        if kernel.source.startswith("multiply") and kernel.count("s_swappc"):
            yield f"{label} calls a function that was not inlined"
        if kernel.source.startswith(GLOBAL_LOADS_ONLY) and kernel.count("flat_load"):
            yield f"{label} has {kernel.count('flat_load')} flat loads"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder in which moraine-hip.so has been built")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every kernel")
    options = parser.parse_args()
    objects = sorted((options.build / "src/compute/gpu/hip").glob("*.o"))
    kernels = [kernel for path in objects if BUNDLE in path.read_bytes() for kernel in kernels_of(path)]
    if not kernels:
        parser.error(f"{options.build} holds no HIP kernels. Build it with a target such as gfx1201 in MORAINE_GPU.")

    failed = False
    for target in sorted({kernel.target for kernel in kernels}):
        own = [kernel for kernel in kernels if kernel.target == target]
        dots, wmmas = (sum(kernel.count(instruction) for kernel in own) for instruction in (DOT, "v_wmma"))
        print(f"{target}: {len(own)} kernels with {dots} byte dot products and {wmmas} matrix instructions")
        for kernel in own if options.verbose else []:
            usage = f"{kernel.registers} registers, {kernel.spills} spilled, {kernel.scratch_bytes} bytes of scratch"
            print(f"  {kernel.source} {kernel.name}: {usage}")
        for fault in faults_of(target, own):
            print(f"  FAILED: {fault}")
            failed = True
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

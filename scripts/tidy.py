#!/usr/bin/env python3
"""Runs clang-tidy on a build's sources, except those that have passed before exactly as they are now."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "moraine-dev" / "tidy-1"
SETTINGS = ROOT / ".clang-tidy"
TIDY = "clang-tidy-22"  # Older versions also match system headers, which takes four times as long.
CLANG = "clang++-19"
FOREIGN_FLAGS = "-Wno-unknown-warning-option"  # The build's commands may be GCC's.


@dataclass(frozen=True)
class Source:
    path: Path
    folder: Path
    flags: tuple[str, ...]


def members_of(path: Path) -> list[Path]:
    """The files that a unity build's source is made of, or else the source itself."""
    if path.parent.name != "Unity":
        return [path]
    return [Path(name).resolve() for name in re.findall(r'^#include "(.+)"$', path.read_text(), re.MULTILINE)]


def read_sources(build: Path) -> dict[Path, Source]:
    """What the compiler is given for each file."""
    sources = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        path = Path(entry["file"]).resolve()
        if path.suffix != ".rc":  # The resources of a Windows program.
            source = Source(path, Path(entry["directory"]), tuple(words[1 : words.index("-o")]))
            sources.update(dict.fromkeys(members_of(path), source))
    return sources


def output_of(*command: str | Path, folder: Path = ROOT) -> bytes:
    return subprocess.run(command, cwd=folder, capture_output=True).stdout


def fingerprint(source: Source, build: Path, version: bytes) -> str:
    """The same in every clone. Includes are expanded but comments and macros are kept, since checks read those too."""
    text = output_of(CLANG, *source.flags, "-w", "-E", "-frewrite-includes", source.path, folder=source.folder)
    whole = b"\0".join([version, SETTINGS.read_bytes(), "\0".join([str(source.path), *source.flags]).encode(), text])
    return hashlib.sha256(whole.replace(bytes(build), b"BUILD").replace(bytes(ROOT), b"ROOT")).hexdigest()


def check(source: Source, build: Path, version: bytes) -> str:
    """Returns "cached", "passed" or "failed"."""
    mark = PASSED / fingerprint(source, build, version)
    if mark.exists():
        return "cached"
    command = [
        TIDY,
        str(source.path),
        "--quiet",
        f"--config-file={SETTINGS}",
        f"-p={build}",
        f"--extra-arg={FOREIGN_FLAGS}",
    ]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if result.returncode != 0:
        # Headers are reached through links in the build's folder. Name the real ones.
        print(re.sub(rf"{re.escape(str(build))}/include/\w+/", f"{ROOT}/src/", result.stdout), flush=True)
        return "failed"
    if mark.name == fingerprint(source, build, version):  # Unless it was edited meanwhile.
        mark.touch()
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="the files or folders to check")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    build = options.build.resolve()
    if not (build / "compile_commands.json").exists():
        parser.error(f"{options.build} has no compile_commands.json. Configure it with CMake first.")

    known = read_sources(build)
    paths = [path.resolve() for path in options.paths]
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *paths).decode()
    wanted = [ROOT / name for name in names.split("\0") if name.endswith((".cpp", ".cu"))]
    for path in wanted:
        if path not in known:
            print(f"SKIPPED: {path.relative_to(ROOT)} has no C++ compile command in this build.", flush=True)
    sources = list(dict.fromkeys(known[path] for path in wanted if path in known))
    if not sources:
        parser.error("there is no source file to check.")

    PASSED.mkdir(parents=True, exist_ok=True)
    version = output_of(TIDY, "--version").splitlines()[0]
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda source: check(source, build, version), sources))
    cached, failed = results.count("cached"), results.count("failed")
    print(f"clang-tidy: of {len(results)} translation units, {cached} are unchanged and {failed} have findings.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

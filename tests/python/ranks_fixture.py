"""Runs the program on several ranks of this machine."""

import json
import re

import pytest
from conftest import Moraine
from programs import need
from server_fixture import PATIENCE

IDS = [index * 7 % 200 + 10 for index in range(300)]
GREEDY = ["--ids", ",".join(map(str, IDS)), "-n", 12, "--temp", 0, "--ignore-eos", "--json"]


def mpirun(moraine):
    """The start of a command line. Shared memory is left out, so that the ranks talk as those on two PCs do."""
    if not moraine.path.with_name("mpi-transport.so").exists():
        pytest.skip("this build has no MPI module")
    settings = {"pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "lo", "odls_base_sigkill_timeout": 0}
    options = [word for setting in settings.items() for word in ("--mca", *setting)]
    return [need("mpirun"), "--allow-run-as-root", "--oversubscribe", *options]


def launch(moraine, *words, **options):
    program, *start = mpirun(moraine)
    return Moraine(program)(*start, *words, timeout=PATIENCE, **options)


def small_flags(gpus):
    return ["--gpus", gpus, "-t", 1, "-c", 1024, *([] if gpus == "none" else ["--vram", "2GiB"])]


def on_ranks(moraine, split, *args):
    """Runs a command with so many layers on each rank."""
    result = launch(moraine, "-n", len(split), moraine.path, *args, "--split", ",".join(map(str, split)))
    assert len(re.findall(r"Rank \d \S+ runs layers", result.stderr)) == len(split) - 1
    return result


def hash_of(result):
    return json.loads(result.stdout)["logits_hash"]


def splits_of(moraine, model, folder):
    """One for two ranks, and one for three if the model can be cut twice."""
    machine = folder / "pcs.toml"
    machine.write_text('ram = "8GiB"\n[[pc]]\nram = "8GiB"\n')

    def plan(split):
        return moraine("plan", model, "--machine", machine, "--split", split, status=None)

    layers = int(re.search(r"the model has (\d+)", plan("0,0").stderr)[1])
    cuts = [cut for cut in range(1, layers) if plan(f"{layers - cut},{cut}").returncode == 0]
    if not cuts:
        pytest.skip("all its layers must share a device")
    first, middle, last = cuts[0], cuts[len(cuts) // 2], cuts[-1]
    return [(layers - middle, middle), (layers - last, first, last - first)][: len(cuts)]


def check_ranks_against_one(moraine, gpus, model, splits):
    command = ["run", model, *GREEDY, *small_flags(gpus)]
    alone = hash_of(moraine(*command))
    for split in splits:
        assert hash_of(on_ranks(moraine, split, *command, "--prefill-chunk", 128)) == alone, split

"""One model over several ranks, under mpirun. With --gpus, all ranks share that card."""

import contextlib
import json
import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from browser import Tab, chromium
from conftest import Moraine
from ranks_fixture import (
    GREEDY,
    IDS,
    check_ranks_against_one,
    hash_of,
    launch,
    mpirun,
    on_ranks,
    small_flags,
    splits_of,
)
from server_fixture import PATIENCE, chat, running, serve, wait_until

STANDINS = """coder-next deepseek-v4.1 flash-next gemma-4 glimmer glm-4.5-air glm-5.3-flash gpt-oss inkling-2-mini llama
    qwen2.5-coder qwen3 qwen3-30b qwen3.6 qwen4""".split()
COMPLETIONS = "/v1/completions"


@pytest.fixture(scope="module")
def flags(gpus):
    return small_flags(gpus)


@pytest.fixture(scope="module")
def model(moraine, tmp_path_factory):
    """Recurrent, with a draft head and a vision tower."""
    path = tmp_path_factory.mktemp("model") / "m.gguf"
    moraine("standin", "qwen3.6", path, "--layers", 8, "--routing", "raw", "--drafter", 0.7, "--tower")
    return path


@pytest.mark.parametrize("name", STANDINS)
def test_two_and_three_ranks_give_the_logits_of_one(moraine, gpus, tmp_path, name):
    model = tmp_path / "m.gguf"
    moraine("standin", name, model, "--routing", "raw", *(["--layers", 3] if name == "qwen2.5-coder" else []))
    splits = splits_of(moraine, model, tmp_path)
    assert len(splits) == 2
    check_ranks_against_one(moraine, gpus, model, splits)


@pytest.mark.parametrize("routing", ["raw", "skewed"])
def test_drafts_and_images(moraine, flags, routing, tmp_path):
    """Raw layers show any wrong bit, but only the others let a head draft right."""
    model, image = tmp_path / "m.gguf", tmp_path / "image.gif"
    moraine("standin", "qwen3.6", model, "--layers", 8, "--routing", routing, "--drafter", 0.7, "--tower")
    image.write_bytes(bytes.fromhex("47494638396101000100800000ff80000000002c00000000010001000002024401003b"))
    command = ["run", model, "-p", "Look", "--image", image, "-n", 24, "--temp", 0, "--ignore-eos", "--json"]
    alone = moraine(*command, *flags, "--draft", "off")
    together = on_ranks(moraine, (3, 2, 3), *command, *flags, "--draft", "mtp", "--draft-depth", 3)
    assert hash_of(together) == hash_of(alone)
    assert json.loads(together.stdout)["timings"]["draft_n" if routing == "raw" else "draft_n_accepted"] > 0


def test_a_worker_with_a_cpu_and_a_gpu(moraine, build_dir, tmp_path):
    mpirun(moraine)
    emulator = build_dir / "tests" / "moraine-emulator.so"
    if not emulator.exists():
        pytest.skip("the GPU emulator has not been built")
    for module in (emulator, build_dir / "mpi-transport.so"):  # The program loads the modules that lie beside it.
        shutil.copy(module, tmp_path)
    emulated, model = Moraine(Path(shutil.copy(moraine.path, tmp_path))), tmp_path / "m.gguf"
    moraine("standin", "llama", model, "--layers", 6, "--routing", "raw", "--type", "F32")
    flags = [model, "--gpus", 0, "-t", 1, "-c", 256]

    def together(*command):
        rank = ["-n", 1, emulated.path, *command]
        return launch(moraine, *rank, "--split", "1,5", ":", *rank, "--vram", "80MiB")

    on_cpu, on_gpu = json.loads(together("plan", *flags, "--json").stdout)["ranks"][1]["stages"]
    assert (on_cpu["gpu"], on_gpu["gpu"]) == (None, 0) and on_gpu["chunk"] < 140
    command = ["run", *flags, "--ids", ",".join(map(str, IDS[:140])), "-n", 3, "--temp", 0, "--json"]
    assert hash_of(together(*command)) == hash_of(emulated(*command, "--split", on_gpu["layers"] + 1))


def test_bench(moraine, flags, model):
    rows = json.loads(
        on_ranks(moraine, (4, 4), "bench", *flags, "-m", model, "-p", 64, "-n", 4, "-r", 1, "-o", "json").stdout
    )
    assert len(rows) == 2


def rank_processes(server):
    def rank_of(process):
        return re.search(rb"\0OMPI_COMM_WORLD_RANK=(\d+)", Path(f"/proc/{process}/environ").read_bytes())[1]

    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    return sorted((int(child) for task in tasks for child in (task / "children").read_text().split()), key=rank_of)


@contextlib.contextmanager
def serving(moraine, model, *flags):
    """On two ranks. Unless the test has ended it, it must stop cleanly when rank 0 is told to."""
    with running(
        [*mpirun(moraine), "-n", 2, moraine.path, "serve", model, "--port", 0, "--split", "3,5", *flags]
    ) as server:
        server.ranks = rank_processes(server)
        try:
            yield server
            if server.process.returncode is None:
                os.kill(server.ranks[0], signal.SIGTERM)
                assert server.process.wait(PATIENCE) == 0, server.log()
        finally:
            if server.process.poll() is None:
                server.process.terminate()
                server.process.wait(PATIENCE)


def complete(server, prompt, tokens=8):
    request = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True, "logprobs": 1}
    reply = server.post(COMPLETIONS, request).json
    return reply["choices"][0]["logprobs"]["token_logprobs"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def converse(server):
    """Reuses a prefix from its checkpoints, batches, and goes on after a cancelled request."""
    results = [complete(server, IDS), complete(server, [*IDS, 20, 21]), complete(server, [*IDS[:290], 5])]
    assert results[1][1] > 0 and results[2][1] > 0
    with ThreadPoolExecutor() as pool:
        results += pool.map(lambda first: complete(server, [first, *IDS[:100]], 40), range(1, 5))
    endless = chat(stream=True, max_tokens=900, ignore_eos=True)
    with contextlib.closing(server.send("POST", "/v1/chat/completions", endless)) as connection:
        connection.getresponse().close()
    wait_until(lambda: server.get("/monitor").json["requests"]["cancelled"] == 1)
    return [*results, complete(server, [*IDS, 22])]


def cpu_seconds(process):
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_a_server_answers_as_one_rank_does_and_then_rests(moraine, model, flags):
    with serve(moraine, model, *flags) as server:
        alone = converse(server)
    with serving(moraine, model, *flags, "--cache-ram", "64MiB") as server:
        assert converse(server) == alone

        figures = server.get("/monitor/map").json
        assert [(rank["first_layer"], rank["layers"]) for rank in figures["ranks"]] == [(5, 3), (0, 5)]
        assert all(rank["vram_bytes"] + rank["ram_bytes"] > 0 and rank["time_share"] > 0 for rank in figures["ranks"])
        assert sum(rank["time_share"] for rank in figures["ranks"]) == pytest.approx(1)
        assert len(figures["map"]["layers"]) >= 8
        assert re.search(r"^1 \S+ +0-4 .*%$", moraine("monitor", "--url", server.url, "--once").stdout, re.M)

        before = [cpu_seconds(process) for process in server.ranks]
        time.sleep(1.5)
        assert all(cpu_seconds(process) - was < 0.15 for process, was in zip(server.ranks, before, strict=True))


def test_the_page_shows_the_ranks(moraine, model, flags):
    with chromium() as browser, serving(moraine, model, *flags) as server:
        tab = Tab(browser, server.url)
        tab.expect("#state", "Ready")
        tab.click('#views [data-view="both"]')
        tab.expect("#ranks td:nth-child(2)", "5\N{EN DASH}7", "0\N{EN DASH}4")
        assert tab.faults() == []
        tab.close()


def test_the_cache_on_disk_outlives_unloading(moraine, model, flags, tmp_path):
    with serving(moraine, model, *flags, "--cache-dir", tmp_path, "--idle-unload", 0.2) as server:
        first, _ = complete(server, IDS)
        wait_until(lambda: server.get("/monitor").json["state"] == "unloaded")
        assert complete(server, IDS) == (first, 256)


@pytest.mark.parametrize(
    ("blow", "report"),
    [(signal.SIGKILL, r"rank 1 with PID \d+ on node \S+ exited"), (signal.SIGSTOP, r"Rank 1 \(\S+\) has stopped")],
    ids=["dies", "hangs"],
)
def test_a_lost_rank_ends_the_run(moraine, model, flags, blow, report):
    with serving(moraine, model, *flags) as server:
        os.kill(server.ranks[1], blow)
        with contextlib.suppress(ConnectionError):
            assert server.post(COMPLETIONS, {"prompt": IDS, "max_tokens": 1}).status >= 500
        assert server.process.wait(15) != 0
        assert re.search(report, server.log())


def test_another_file_or_build_is_refused(moraine, model, build_dir, tmp_path):
    def refusal(program, file):
        own, other = (
            ["-n", 1, *pair, *GREEDY, "--gpus", "none"]
            for pair in ([moraine.path, "run", model], [program, "run", file])
        )
        result = launch(moraine, *own, ":", *other, status=1)
        assert not result.stdout
        return result.stderr

    other = tmp_path / "other.gguf"
    assert re.search(r"Rank 1 \(\S+\): .*other\.gguf", refusal(moraine.path, other))
    moraine("standin", "qwen3.6", other, "--layers", 8, "--routing", "raw", "--seed", 2)
    assert re.search(r"Rank 1 \(\S+\) has .*other\.gguf, which differs", refusal(moraine.path, other))

    program = Path(shutil.copy(moraine.path, tmp_path))
    program.write_bytes(program.read_bytes() + b"\0")
    shutil.copy(build_dir / "mpi-transport.so", tmp_path)
    assert re.search(r"Rank 1 \(\S+\) runs moraine .* Install the same build", refusal(program, model))


def test_plan_measures_each_rank_and_the_network(moraine, model):
    command = ["-n", 2, moraine.path, "plan", model, "--gpus", "none", "-t", 1, "--json"]
    own, other = json.loads(launch(moraine, *command).stdout)["ranks"]
    assert other["network"]["latency_seconds"] > 0 and other["machine"]["cpu"]["bytes_per_second"] > 0
    assert sum(stage["layers"] for rank in (own, other) for stage in rank["stages"]) == 8


def test_two_described_pcs(moraine, tmp_path):
    def plan(ram, network, *flags, **options):
        pc = f'ram = "{ram}"\ndisk = "1GB/s"\n'
        machine = tmp_path / "pcs.toml"
        machine.write_text(f'{pc}[[pc]]\nname = "attic"\nnetwork = "{network}"\n{pc}')
        folders = ["--models-dir", tmp_path, "--hf-home", tmp_path]
        return moraine("plan", "qwen3-coder-next", "--machine", machine, *folders, *flags, **options)

    divided = json.loads(plan("30GiB", "117MB/s", "--json").stdout)
    assert [len(rank["stages"]) for rank in divided["ranks"]] == [1, 1]
    assert all(stage["expert_bytes"]["disk"] == 0 for stage in divided["stages"])
    alone = json.loads(plan("30GiB", "117MB/s", "--json", "--split", "48,0").stdout)
    assert alone["stages"][0]["expert_bytes"]["disk"] > 0
    assert alone["predicted"]["turn_seconds"] > divided["predicted"]["turn_seconds"]

    # A few experts on disk are no reason for chunks so long that the PCs take turns.
    tight = json.loads(plan("24.75GiB", "117MB/s", "--json").stdout)["stages"]
    assert all(0 < stage["expert_bytes"]["disk"] < 2**30 and stage["chunk"] <= 1024 for stage in tight)
    worker, leader = (stage["expert_bytes"]["ram"] for stage in tight)
    assert worker - leader > 512 * 2**20, "Only rank 0 keeps RAM for requests."

    assert re.search(r"Rank 1 \(attic\).* is left out. The model is faster", plan("120GiB", "100kB/s").stdout)
    for split, refusal in [("48", "each rank: 2, not 1"), ("8,8", "the model has 48"), ("0,48", "give rank 0 a layer")]:
        assert refusal in plan("30GiB", "117MB/s", "--split", split, status=2).stderr


def test_only_the_module_needs_mpi(moraine, tmp_path, model):
    assert "libmpi" not in moraine("run", model, *GREEDY, env={"LD_DEBUG": "libs"}).stderr
    alone = Moraine(shutil.copy(moraine.path, tmp_path))
    alone("run", model, *GREEDY, "--gpus", "none")
    refusal = alone("run", model, *GREEDY, env={"OMPI_COMM_WORLD_SIZE": "2"}, status=1).stderr
    assert "cannot run under mpirun" in refusal

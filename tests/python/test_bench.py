"""Studies, comparisons and their cells, with the real server on a tiny stand-in and with a mock of any other."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from programs import need

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/cell.schema.json").read_text()))
PEER = [sys.executable, "-S", str(Path(__file__).with_name("mock_peer.py"))]
SMALL = 'repetitions = 2\nworkloads = [{ name = "w", prompt = 100, output = 4 }]\n'


def arm(name, *flags, port="{port}"):
    return f'[[arm]]\nname = "{name}"\ncommand = {json.dumps([*PEER, "--port", port, *map(str, flags)])}\n'


def read_cells(folder):
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=folder, check=True)
    cells = {file.stem: json.loads(file.read_text()) for file in folder.glob("*.json")}
    for cell in cells.values():
        SCHEMA.validate(cell)
    return cells


def causes(cell):
    """Without those that a busy test machine adds."""
    return " ".join(cause for cause in cell["causes"] if not cause.startswith(("Other processes", "The host swapped")))


def requests(cell):
    return [request for sample in cell["samples"] for request in sample["requests"]]


def read_journal(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def rows(markdown, title):
    """The table under a heading, as dictionaries."""
    section = markdown.split(f"### {title}\n")[1].split("###")[0]
    header, _, *body = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("|")]
    return [dict(zip(header, row, strict=True)) for row in body]


@pytest.fixture(scope="module")
def model(moraine, tmp_path_factory):
    path = tmp_path_factory.mktemp("bench") / "tiny one.gguf"
    moraine("standin", "qwen3-30b", path, "--size", "tiny", "--routing", "skewed")
    return path


@pytest.fixture
def bench(moraine, tmp_path):
    return lambda *args, **options: moraine("bench", *args, cwd=tmp_path, **options)


@pytest.fixture
def study(bench, tmp_path):
    def run(text, *args, **options):
        (tmp_path / "s.toml").write_text(text)
        bench("study", "s.toml", *args, **options)
        return read_cells(tmp_path / "s-cells")

    return run


def test_plain_bench_sweeps_flags_and_streams_into_cells(bench, model, gpus, tmp_path):
    flags = ("-m", model, "--gpus", gpus, "-p", 8, "-n", 3, "-r", 2, "-t", 1, "--no-warmup", "--bundle", "b")
    output = bench(*flags, "--streams", "1,17", "--sweep", "kv=f16,f32", "--label", "x", "-o", "json").stdout
    cells = read_cells(tmp_path / "b")
    assert sorted(cells) == [f"x-{kv}-{test}" for kv in ("f16", "f32") for test in ("pp8", "tg3", "tg3-x17")]
    printed, cell = json.loads(output)[-1], cells["x-f32-tg3-x17"]
    assert (printed["kv"], printed["n_streams"]) == ("f32", 17)
    assert cell["summary"]["decode_per_second"]["mean"] == pytest.approx(printed["avg_ts"])
    assert [request["first_id"] for request in requests(cell)] == list(range(278, 278 + 34 * 3, 3))
    assert cell["provenance"]["model"]["stand_in"] and cell["usage"]["peak_ram_bytes"] > 0
    assert str(model.parent) not in json.dumps(cell)
    assert 'Did you mean "vram"' in bench(*flags, "--sweep", "vrom=1G", status=2).stderr
    assert "not one of f16, q8, f32" in bench(*flags, "--sweep", "kv=f64", status=2).stderr


def test_a_cell_has_the_settings_from_the_environment_and_a_sweep_has_a_plot(bench, model, tmp_path):
    flags = ("-m", model, "--gpus", "none", "-p", 0, "-n", 2, "-r", 1, "-t", 1, "--no-warmup", "--bundle", "b")
    bench(*flags, "--sweep", "ram=1GiB,2GiB", "--label", "x", env={"MORAINE_KV": "f32"})
    assert read_cells(tmp_path / "b")["x-2gib-tg2"]["provenance"]["settings"]["kv"] == "f32"
    (tmp_path / "a.md").write_text("See <!-- bench b: {plot plots/ram.svg ram decode} --><!-- /bench -->\n")
    bench("check", "--in", "a.md", "--write")
    bench("check", "--in", "a.md")
    picture = tmp_path / "plots/ram.svg"
    assert "2GiB" in ElementTree.parse(picture).getroot().itertext()
    picture.write_text(picture.read_text().replace("2GiB", "3GiB"))
    assert "ram.svg: This differs" in bench("check", "--in", "a.md", status=1).stderr


def test_verifying_times_each_step(bench, model, gpus, tmp_path):
    flags = ("-m", model, "--gpus", gpus, "-p", 0, "-n", 10, "-r", 1, "-t", 1, "--bundle", "b", "--label", "x")
    bench(*flags, "--verify", "1,4")
    steps = {name: len(requests(cell)[0]["gaps_us"]) for name, cell in read_cells(tmp_path / "b").items()}
    assert steps == {"x-tg10": 10, "x-tg10-by-1": 10, "x-tg10-by-4": 3}
    assert "--verify" in bench(*flags, "--verify", 17, status=2).stderr


def test_one_load_serves_several_draft_depths(moraine, bench, tmp_path):
    moraine("standin", "qwen3.6", tmp_path / "headed.gguf", "--drafter", 1)
    flags = ("-m", "headed.gguf", "--gpus", "none", "-p", 0, "-n", 12, "-r", 1, "-t", 1, "-o", "json")
    tests = json.loads(bench(*flags, "--draft", "mtp", "--sweep", "draft-depth=1,3,2").stdout)
    assert [test["draft_n_accepted"] for test in tests] == [6, 9, 8]


def test_decoding_can_come_first(bench, model):
    flags = ("-m", model, "--gpus", "none", "-p", "3,2", "-n", 2, "-r", 1, "-t", 1, "--no-warmup", "-o", "json")
    assert [result["test"] for result in json.loads(bench(*flags, "--decode-first").stdout)] == ["tg2", "pp3", "pp2"]


def test_plain_bench_keeps_a_failure(bench, model, tmp_path):
    bench("-m", model, "--gpus", "none", "--ram", "1M", "-p", 0, "--bundle", "b", status=1)
    [cell] = read_cells(tmp_path / "b").values()
    assert cell["status"] == "failed" and "RAM" in causes(cell)


def test_the_server_meets_the_same_ids_as_plain_bench(study, bench, model, gpus, tmp_path):
    cells = study(
        f"""reuse_server = true
        shuffle = false
        workloads = [{{ name = "tg", prompt = 1, output = 256, repetitions = 1 }},
                     {{ name = "agent", prompt = 70, output = 4, turns = 2, turn_prompt = 8 }}]
        repetitions = 1
        [[arm]]
        name = "m"
        command = "{{moraine}} serve {{model}} --port {{port}} -t 1 --gpus {gpus}"
        """,
        *("-m", model),
    )
    bench("-m", model, "--gpus", gpus, "-p", 0, "-n", 256, "-r", 1, "-t", 1, "--bundle", "b")
    [plain] = read_cells(tmp_path / "b").values()
    served, agent = cells["m-tg"], cells["m-agent"]
    assert causes(served) == causes(agent) == ""
    assert requests(served)[0]["first_id"] == requests(plain)[0]["first_id"] == 512
    picks = [sum(cell["samples"][0]["experts"][tier] for tier in ("vram", "link", "cpu")) for cell in (served, plain)]
    assert picks[0] == picks[1] > 0
    assert served["provenance"]["programs"] == plain["provenance"]["programs"]
    assert [request["cached_tokens"] for request in requests(agent)] == [0, 73]
    assert [request["first_id"] for request in requests(agent)] == [841, 841]


def test_a_conversation_can_have_turns_of_different_lengths(study, model, gpus):
    cells = study(
        f"""workloads = [{{ name = "talk", prompt = 70, output = 4, turn_prompts = [9, 130] }}]
        repetitions = 1
        [[arm]]
        name = "m"
        command = "{{moraine}} serve {{model}} --port {{port}} -t 1 --gpus {gpus}"
        """,
        *("-m", model),
    )
    cell = cells["m-talk"]
    assert causes(cell) == "" and cell["workload"]["turns"] == 3
    assert [request["cached_tokens"] + request["read_tokens"] for request in requests(cell)] == [70, 83, 217]


def test_a_study_runs_the_matrix_on_fresh_servers_with_fresh_prompts(study, bench, tmp_path):
    journal = tmp_path / "journal"
    text = SMALL + '[axes]\nword = ["x", 2]\n' + arm("a", "--word", "{word}", "--journal", journal)
    cells = study(text + 'drafting = { on = "--draft" }\n' + arm("b"), env={"MORAINE_VRAM": "1GiB"})
    assert sorted(cells) == ["a-off-2-w", "a-off-x-w", "a-on-2-w", "a-on-x-w", "b-w"]
    assert [cells[name]["summary"]["acceptance"] for name in ("a-on-x-w", "a-off-x-w")] == [0.75, None]
    assert cells["b-w"]["summary"]["hits"] is None
    assert [len(request["gaps_us"]) for request in requests(cells["b-w"])] == [3, 3]

    sent = read_journal(journal)
    assert len(sent) == 4 * 3 and len({request["process"] for request in sent}) == 4
    assert len({request["messages"][0]["content"][:12] for request in sent[:3]}) == 3
    assert all(request["ignore_eos"] and request["model"] == "mock" for request in sent)

    assert sent[0]["settings"] == {"MORAINE_CONFIG": "none", "MORAINE_EXPERT_HISTORY": "off"}

    report = bench("report", "s-cells", "--html", "s.html").stdout
    assert [row["Drafts accepted"] for row in rows(report, "Speed")] == ["", "", "75%", "75%", ""]
    page = (tmp_path / "s.html").read_text()
    assert "<svg" in page and "src=" not in page and "href=" not in page


def test_moraine_is_run_with_drafting_on_and_off(study, model):
    text = '[[arm]]\nname = "m"\ncommand = "{moraine} serve {model} --port {port} -t 1 --gpus none"\ndrafting = true'
    cells = study(SMALL + text, "-m", model)
    assert cells["m-on-w"]["provenance"]["command"].endswith("--draft auto")
    assert cells["m-off-w"]["provenance"]["command"].endswith("--draft off")
    assert cells["m-on-w"]["summary"]["output_hash"] == cells["m-off-w"]["summary"]["output_hash"]


def test_llama_server_answers_the_same_on_a_stand_in(bench, model, tmp_path):
    peer = f"{need('llama-server')} -m {{model}} --port {{port}} -ngl 0"
    ours = "{moraine} serve {model} --port {port} --gpus none"
    output = bench("compare", peer, ours, "-m", model, "--flags=-t 1 -c 1024", "-r", 2).stdout
    assert [row["Outputs"] for row in rows(output, "Comparison")] == ["identical"] * 2
    assert [causes(cell) for cell in read_cells(tmp_path / "compare-cells").values()] == ["", ""]


def test_a_study_goes_on_where_it_was_and_loses_nothing(study, tmp_path):
    first = study(SMALL + arm("a") + arm("b", "--fault", "short"))
    assert study(SMALL + arm("a") + arm("b", "--fault", "short") + arm("c")).items() > first.items()
    changed = study(SMALL + arm("a", "--word", "other") + arm("b", "--fault", "short"), "--retry")
    for name in ("a-w", "b-w"):
        assert changed[name] != first[name] == json.loads((tmp_path / f"s-cells/earlier/{name}.1.json").read_text())


def test_a_crash_a_refusal_and_a_cheat_are_results(study, tmp_path):
    expected = {
        "start": ("failed", "exited with status 3"),
        "crash": ("failed", "signal 9"),
        "refuse": ("failed", "status 400: <p>too long"),
        "short": ("contaminated", "length that was forced"),
        "cached": ("contaminated", "prefix cache"),
    }
    cells = study(SMALL + "".join(arm(fault, "--fault", fault) for fault in expected), status=1)
    for fault, (status, cause) in expected.items():
        assert cells[f"{fault}-w"]["status"] == status and cause in causes(cells[f"{fault}-w"])
    assert "last words" in (tmp_path / "s-cells/crash-w.log").read_text()


def test_a_run_that_never_ends_is_a_result_and_its_whole_tree_is_ended(study, tmp_path):
    daemon = tmp_path / "daemon"
    cell = study(SMALL + arm("a", "--fault", "hang", "--daemon", daemon), "--timeout", 3, status=1)["a-w"]
    assert cell["status"] == "timed out" and "after 3 s" in causes(cell)
    assert "started as" in (tmp_path / "s-cells/a-w.log").read_text()
    assert not Path("/proc", daemon.read_text()).exists()


def test_an_interrupt_ends_the_server_and_keeps_the_finished_cells(moraine, tmp_path):
    journal = tmp_path / "journal"
    journal.touch()
    (tmp_path / "s.toml").write_text(
        f"shuffle = false\n{SMALL}{arm('a')}{arm('b', '--fault=hang', '--journal', journal)}"
    )
    with subprocess.Popen([moraine.path, "bench", "study", "s.toml", "--timeout", "60"], cwd=tmp_path) as process:
        while not journal.read_text() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 1 and list(read_cells(tmp_path / "s-cells")) == ["a-w"]
    assert not Path("/proc", str(read_journal(journal)[0]["process"])).exists()


def test_a_stray_server_on_the_port_contaminates_the_cell(study):
    with socket.create_server(("127.0.0.1", 0)) as stray:
        port = stray.getsockname()[1]
        cell = study(f"{SMALL}{arm('a', port=str(port))}port = {port}\n", status=1)["a-w"]
    assert (cell["status"], cell["samples"]) == ("contaminated", []) and f"port {port}" in causes(cell)


@pytest.mark.parametrize("stray", [False, True])
def test_a_stray_server_on_the_gpu_contaminates_the_cell(study, tmp_path, stray):
    """The card fills once the server has had a request. As in a container, the driver has other ids for processes."""
    tool = tmp_path / "nvidia-smi"
    tool.write_text(f"""#!/bin/sh
        test -e journal && ours=4000 || ours=0
        case $1 in
          --query-gpu=*) echo "RTX 5070, 00000000:01:00.0, 580.1, 5, 16, 12227, $((ours + {3000 * stray}))" ;;
          *) test $ours = 0 || echo "00000000:01:00.0, 5000001, $ours, [Not Found]"
             test {stray} = False || echo "00000000:01:00.0, 5000002, 3000, /opt/llama-server" ;;
        esac""")
    tool.chmod(0o755)
    cell = study(SMALL + arm("a", "--journal", "journal"), env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})["a-w"]
    assert causes(cell) == ("Another process, llama-server, held 2.9 GiB on RTX 5070." if stray else "")
    assert len(cell["samples"]) == 2 and cell["usage"]["peak_vram_bytes"] >= 4000 << 20
    card = {"name": "RTX 5070", "bytes": 12227 << 20, "link": "PCIe 5.0 x16", "driver": "NVIDIA 580.1"}
    assert cell["provenance"]["machine"]["gpus"][0] == card


def test_a_bundle_has_no_secrets_user_names_or_home_paths(study, tmp_path):
    home = tmp_path / "annika"
    home.mkdir()
    text = SMALL + arm("a", "--api-key", "sk-123", "--fault", "short", "--journal", home / "journal")
    assert len(study(text, env={"HOME": str(home), "USER": "annika"})["a-w"]["samples"]) == 2
    everything = "".join(file.read_text() for file in (tmp_path / "s-cells").iterdir())
    assert "started as" in everything
    assert [word for word in ("sk-123", "annika", str(tmp_path), str(ROOT)) if word in everything] == []


def test_a_server_at_a_url_gets_its_key_and_is_left_running(study):
    with subprocess.Popen([*PEER, "--port", "0", "--api-key", "sk-1"], stdout=subprocess.PIPE, text=True) as server:
        try:
            server.stdout.readline()
            text = f'{SMALL}[[arm]]\nname = "a"\nurl = "{server.stdout.readline().strip()}/v1/"\n'
            assert "api_key_env" in causes(study(text, status=1)["a-w"])
            cell = study(text + 'api_key_env = "KEY"', "--retry", env={"KEY": "sk-1"})["a-w"]
            assert len(cell["samples"]) == 2 and server.poll() is None
        finally:
            server.terminate()


def test_one_command_compares_two_builds_over_all_quantisations(bench, model, tmp_path):
    for name in ("q4.gguf", "iq2.gguf"):
        os.link(model, tmp_path / name)
    common = ("--model", "{model}", "--journal", "journal")
    arms = arm("old", *common, "--slow-on", "q4.") + arm("new", *common, "--slow-on", "iq2.", "--word", "new")
    (tmp_path / "s.toml").write_text('workloads = [{ name = "w", prompt = 1, output = 4 }]\n' + arms)
    table = rows(bench("compare", "s.toml", "-m", "q4.gguf,iq2.gguf", "-r", 6).stdout, "Comparison")
    verdicts = {row["Setup"]: row["Verdict"].removesuffix(" (contaminated)") for row in table}
    assert verdicts == {"new, model q4": "faster", "new, model iq2": "slower"}
    assert {row["Outputs"] for row in table} == {"6 of 6 differ"}

    timed = read_journal(tmp_path / "journal")[1:24:2]  # Of the first model, without the warm-ups.
    assert "".join(request["word"][0] for request in timed) in ("wnnw" * 3, "nwwn" * 3)
    assert len({request["process"] for request in timed}) == 12
    assert [request["prompt"] for request in timed[::2]] == [request["prompt"] for request in timed[1::2]]
    assert sorted(map(str, rows(bench("report", "compare-cells").stdout, "Comparison"))) == sorted(map(str, table))


def test_quality_scores_two_arms_and_counts_identical_answers(bench):
    first, second = (subprocess.list2cmdline([*PEER, "--port", "{port}", "--word", word]) for word in ("15", "Tokyo"))
    scores = rows(bench("quality", first, second).stdout, "Right answers")
    assert [row["A"] for row in scores] == ["1 of 8", "0 of 8", "0 of 3", "1 of 4", "2 of 23"]
    assert [row["B"] for row in scores] == ["0 of 8", "1 of 8", "0 of 3", "1 of 4", "2 of 23"]
    assert scores[-1]["Byte-identical"] == "0 of 23"
    assert rows(bench("quality", first, first).stdout, "Right answers")[-1]["Byte-identical"] == "23 of 23"


def test_check_fails_until_a_figure_is_its_cells(study, bench, tmp_path):
    study(SMALL + arm("a"))
    readme = tmp_path / "README.md"
    readme.write_text("It took <!-- bench s-cells: {a-w runs} -->7<!-- /bench --> runs.\n")
    assert "README.md:1: This differs" in bench("check", "--in", "README.md", status=1).stderr
    bench("check", "--in", "README.md", "--write")
    assert "-->2" in readme.read_text()
    bench("check", "--in", "README.md")
    readme.write_text("A <!-- bench s-cells: {a-w between_tokens / a-w between_tokens} -->1.00<!-- /bench -->\n")
    bench("check", "--in", "README.md")
    readme.write_text("A\n")
    readme.write_text(readme.read_text() + "\nIt does 500 tokens/s.\n")
    assert "README.md:3: This speed comes from no cell" in bench("check", "--in", ".", "--write", status=1).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "version 2"),
        ("repetition = 3", 's.toml:1: There is no key "repetition". Did you mean "repetitions"?'),
        ("\nrepetitions = 0", "s.toml:2: repetitions: This must be a whole number from 1"),
        ('workloads = ["chats"]', 'Did you mean "chat"?'),
        ("shuffle = true", "no [[arm]]"),
        ('[[arm]]\nname = "a"', "a command or a url"),
        ('[[arm]]\nname = "a"\ncommand = "sh {port} > log"', "No shell"),
        ('[[arm]]\nname = "a"\ncommand = "sh"', "needs {port}"),
        ('[[arm]]\nname = "a"\ncommand = "no-such-server {port}"', 'no program "no-such-server"'),
        (arm("a", "{model}"), "needs a model"),
        ("[axes]\nvram = [1]\n" + arm("a", "{vran}"), 'Did you mean "vram"?'),
        ("[axes]\nvram = [1]\n" + arm("a"), "No arm's command has {vram}"),
        (arm("a b") + arm("A-B"), 'Two cells would be called "a-b-chat"'),
        (f"[axes]\nx = {list(range(40))}\ny = {list(range(40))}\n" + arm("a", "{x}{y}"), "more than 1000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_study_is_refused_before_anything_runs(bench, tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    assert message in bench("study", "s.toml", status=1).stderr
    assert not (tmp_path / "s-cells").exists()


def test_a_flag_of_plain_bench_is_not_ignored_by_a_subcommand(bench):
    assert "--vram" in bench("study", "s.toml", "--vram", "1G", status=2).stderr

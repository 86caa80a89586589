"""Command lines of llama-server and llama-cli, and slips in Moraine's own."""

import json
import re
import shlex
import shutil

import pytest
from server_fixture import chat, running, serve, tiny_model

# As model cards and their publishers' guides print them: the line, the file that it names, and the flags that it means.
STARTING = {
    "ggml-org, gpt-oss": (
        "-hf ggml-org/gpt-oss-20b-GGUF -c 0 --jinja",
        "ggml-org/gpt-oss-20b-GGUF/gpt-oss-20b-mxfp4.gguf",
        {"ctx": "0"},
    ),
    "ggml-org, Qwen3.6": (
        "-hf ggml-org/Qwen3.6-35B-A3B-GGUF:BF16",
        "ggml-org/Qwen3.6-35B-A3B-GGUF/Qwen3.6-35B-A3B-BF16.gguf",
        {},
    ),
    "GGUF-my-repo": (
        "--hf-repo ggml-org/Qwen3-4B-Thinking-2507-Q8_0-GGUF --hf-file qwen3-4b-thinking-2507-q8_0.gguf -c 2048",
        "ggml-org/Qwen3-4B-Thinking-2507-Q8_0-GGUF/qwen3-4b-thinking-2507-q8_0.gguf",
        {"ctx": "2048"},
    ),
    "Qwen, Qwen3": (
        "-hf Qwen/Qwen3-8B-GGUF:Q8_0 --jinja --reasoning-format deepseek -ngl 99 -fa -sm row --temp 0.6 --top-k 20 "
        "--top-p 0.95 --min-p 0 -c 40960 -n 32768 --no-context-shift",
        "Qwen/Qwen3-8B-GGUF/Qwen3-8B-Q8_0.gguf",
        {"temp": "0.6", "top-k": "20", "top-p": "0.95", "min-p": "0", "ctx": "40960", "max-tokens": "32768"},
    ),
    "Qwen, Qwen3-Embedding": ("-m model.gguf --embedding --pooling last -ub 8192 --verbose-prompt", "model.gguf", {}),
    "Unsloth, Qwen3-Coder-Next": (
        '--model unsloth/Qwen3-Coder-Next-GGUF/Qwen3-Coder-Next-UD-Q4_K_XL.gguf --alias "unsloth/Qwen3-Coder-Next" '
        "--seed 3407 --temp 1.0 --top-p 0.95 --min-p 0.01 --top-k 40 --port 8001",
        "unsloth/Qwen3-Coder-Next-GGUF/Qwen3-Coder-Next-UD-Q4_K_XL.gguf",
        {"alias": "unsloth/Qwen3-Coder-Next", "seed": "3407", "temp": "1.0", "top-p": "0.95", "min-p": "0.01"}
        | {"top-k": "40", "port": "8001"},
    ),
    "Unsloth, Qwen3.5": (
        '--model unsloth/Qwen3.5-35B-A3B-GGUF/Qwen3.5-35B-A3B-UD-Q4_K_XL.gguf --alias "unsloth/Qwen3.5-35B-A3B" '
        "--temp 0.6 --top-p 0.95 --top-k 20 --min-p 0.00 --port 8001 --kv-unified --cache-type-k q8_0 "
        "--cache-type-v q8_0 --flash-attn on --fit on --ctx-size 131072",
        "unsloth/Qwen3.5-35B-A3B-GGUF/Qwen3.5-35B-A3B-UD-Q4_K_XL.gguf",
        {"alias": "unsloth/Qwen3.5-35B-A3B", "temp": "0.6", "top-p": "0.95", "top-k": "20", "min-p": "0.00"}
        | {"port": "8001", "kv": "q8", "ctx": "131072"},
    ),
    "NVIDIA, Muse Glimmer": (
        "-hf meta-models/Muse-Glimmer-30B-GGUF -hff Muse-Glimmer-30B-KQuant-17GB-Q4_K_M.gguf --spec-type draft-dflash "
        "--n-gpu-layers 999 --spec-draft-ngl 999 --ctx-size 131072 --flash-attn on",
        "meta-models/Muse-Glimmer-30B-GGUF/Muse-Glimmer-30B-KQuant-17GB-Q4_K_M.gguf",
        {"draft": "mtp", "ctx": "131072"},
    ),
}
REFUSED = {
    "Qwen, long texts": (
        "-m model.gguf -c 131072 --rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 32768",
        ["--rope-scaling", "--rope-scale", "--yarn-orig-ctx"],
    ),
}


@pytest.fixture(scope="module")
def model(moraine, tmp_path_factory):
    return tiny_model(moraine, tmp_path_factory.mktemp("model"), "skewed")


@pytest.fixture
def flags_of(moraine):
    """What `serve` takes a line for."""

    def run(line):
        rows = [re.split("  +", row) for row in moraine("config", "show", *shlex.split(line)).stdout.splitlines()]
        return {key: value for key, value, origin in rows if origin == "flag"}

    return run


@pytest.mark.parametrize("card", STARTING)
def test_a_published_line_means_the_same_and_starts(moraine, model, flags_of, tmp_path, monkeypatch, card):
    line, file, expected = STARTING[card]
    assert flags_of(line) == expected

    path = tmp_path / (".lmstudio/models" if "-hf" in line else "") / file
    path.parent.mkdir(parents=True, exist_ok=True)
    if "draft" in expected:
        moraine("standin", "glimmer", path, "--drafter", 0.7)
    else:
        shutil.copy(model, path)
    monkeypatch.chdir(tmp_path)
    command = [moraine.path, "serve", *shlex.split(line), "--port", 0, "--gpus", "none"]
    with running(command, env={"HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}) as server:
        assert server.post("/v1/chat/completions", chat(max_tokens=1)).json["model"] == expected.get("alias", path.stem)
        if "ctx" in expected:
            trained = re.search(r"context\D+(\d+)", moraine("inspect", path).stdout, re.I)[1]
            assert f"Context {int(expected['ctx']) or trained} tokens" in server.log()
        assert all(re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d ", entry) for entry in server.log().splitlines()[-2:])


@pytest.mark.parametrize("card", REFUSED)
def test_a_published_line_is_refused_with_a_remedy_for_each_flag(moraine, card):
    line, flags = REFUSED[card]
    errors = moraine("serve", *shlex.split(line), status=2).stderr.removeprefix("error: ").splitlines()
    assert [error.split(":")[0] for error in errors] == flags
    assert all("Leave it out" in error for error in errors)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-np 2 -t -1 --top_k -1 --temperature=0.5", {"parallel": "2", "threads": "0", "top-k": "0", "temp": "0.5"}),
        ("-np -1 -s -1 --reasoning-budget -1 --sleep-idle-seconds -1 -cram -1 --mirostat 0 --draft 16", {}),
        ("-mm mmproj-F16.gguf --no-mmproj-offload", {"mmproj": "mmproj-F16.gguf"}),
        ("--no-mmproj", {"mmproj": "off"}),
        ("-ctk q8_0", {"kv": "q8"}),
        ("-ngl 0", {"gpus": "none"}),
        ("-dev CUDA1,CUDA0 -ts 3,1", {"gpus": "1,0"}),
        ("-ts 0,1", {"gpus": "1"}),
        ("-sm none -mg 1", {"gpus": "1"}),
        ("-fa off -fit -c 64 -ot exps=CPU --n-cpu-moe 30", {"ctx": "64"}),
        ("-a one,two --reasoning-budget 0", {"alias": "one", "thinking-budget": "0"}),
        ("--reasoning off", {"chat-template-kwargs": '{"enable_thinking":false}'}),
        ("--spec-type draft-mtp,ngram-mod --spec-draft-n-max 2", {"draft": "auto"}),
        ("-md head.gguf --spec-type draft-mtp", {"draft": "head.gguf"}),
        ("--chat-template-file my.jinja", {"chat-template": "my.jinja"}),
        ("--cache-dir -ngl -c64", {"cache-dir": "-ngl", "ctx": "64"}),
    ],
)
def test_values_keep_their_meaning(flags_of, line, expected):
    assert flags_of(line) == expected


def test_needless_flags_cost_one_line(moraine, model):
    line = ["run", "-m", model, "--gpus", "none", "-ngl", 99, "-fa", "--jinja", "--color", "-p", "a", "-n", 1]
    notes = [note for note in moraine(*line).stderr.splitlines() if "-ngl" in note]
    assert notes == ["Ignored, since Moraine sees to that itself: -ngl, -fa, --jinja, --color"]
    assert moraine(*line, "--quiet").stderr == ""


def test_cache_ram_without_a_unit_is_in_mib(moraine, model):
    def set_aside(size):
        with serve(moraine, model, "-c", 256, "--ram", "1GiB", "--cache-ram", size) as server:
            return [line[20:] for line in server.log().splitlines() if "cache" in line.lower()]

    assert set_aside("96") == set_aside("96MiB") != set_aside("32MiB")


def test_a_request_overrules_the_servers_template_variables_and_limit(moraine, model, tmp_path):
    template = tmp_path / "own.jinja"
    template.write_text("{{ messages[0].content }} {{ enable_thinking }} {{ reasoning_effort }} {{ colour }}")
    flags = ["--chat-template-file", template, "--chat-template-kwargs", '{"colour": "red"}', "--reasoning", "off"]
    with serve(moraine, model, *flags, "--reasoning-effort", "high", "-n", 3, "--temp", 0) as server:

        def prompt(**fields):
            return server.post("/apply-template", chat("Hi", **fields)).json["prompt"]

        assert prompt() == "Hi False high red"
        assert prompt(chat_template_kwargs={"enable_thinking": True, "colour": "blue"}) == "Hi True high blue"
        assert prompt(reasoning_effort="low") == "Hi True low red"
        for fields, count in (({}, 3), ({"max_tokens": 5}, 5)):
            assert server.post("/v1/chat/completions", chat(**fields)).json["usage"]["completion_tokens"] == count

    answer = json.loads(moraine("run", model, "Hi", *flags, "-n", 1, "--gpus", "none", "--json").stdout)
    assert answer["timings"]["prompt_n"] == len("Hi False  red")


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("serve m -ctk q4_0", "Use q8_0, f16 or f32"),
        ("serve m -ctk q8_0 -ctv f16", "Give both the same"),
        ("serve m --chat-template chatml", "path of a Jinja file"),
        ("serve m --chat-template-kwargs {enable_thinking:false}", "Mind the shell's quotes"),
        ("serve m --dry-multiplier 0.8", "--presence-penalty"),
        ("serve m --slot-save-path here", "Use --cache-dir"),
        ("serve -m a -hf b/c", "not both"),
        ("serve -hf", "-hf needs a value"),
        ("run m -np 2", "-np: It does not apply"),
        ("run m one -p two", "not both"),
        ("plan -hf owner/repo", 'There is no flag "-hf"'),
        ("serve m --paralel 2", 'Did you mean "--parallel"?'),
        ("run m -vram 8GiB", 'Did you mean "--vram"?'),
        ("sevre m", 'Did you mean "serve"?'),
        ("ls", 'Did you mean "list"?'),
        ("config shwo", 'Did you mean "show"?'),
        ("config set model m", 'Did you mean "default-model"?'),
        ("run m --vram 12", "Did you mean 12GiB?"),
        ("serve m --ram 32000", "Did you mean 32000MiB?"),
    ],
)
def test_what_cannot_be_followed_is_refused_with_its_remedy(moraine, line, remedy):
    assert remedy in moraine(*shlex.split(line), status=2).stderr

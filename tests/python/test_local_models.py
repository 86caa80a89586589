"""`list`, `rm` and the default model, among the folders of other programs."""

import json
import os

import pytest
from huggingface_hub import hf_hub_download
from mock_hub import REPOSITORY
from server_fixture import chat, serve
from test_help import query
from test_pull import NAME, SHARDS, environment, folder, gguf_files, hub, offer_drafter  # noqa: F401


@pytest.fixture
def home(tmp_path, environment, monkeypatch):  # noqa: F811
    places = {"HOME": str(tmp_path), "LLAMA_CACHE": "", "OLLAMA_MODELS": str(tmp_path / ".ollama/models")}
    for name, value in (environment | places | {"XDG_CONFIG_HOME": str(tmp_path / "config")}).items():
        monkeypatch.setenv(name, value)
    return tmp_path


@pytest.fixture
def listed(moraine, home):
    def run(kind="models"):
        return {model["name"]: model["source"] for model in json.loads(moraine("list", "--json").stdout)[kind]}

    return run


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def put_in_ollama(home, manifest, content):
    blob = put(home / ".ollama/models/blobs" / f"sha256-{len(manifest):064}", content)
    layers = [
        {"mediaType": "application/vnd.ollama.image.template", "digest": "sha256:" + "f" * 64},
        {"mediaType": "application/vnd.ollama.image.model", "digest": blob.name.replace("-", ":")},
    ]
    put(home / ".ollama/models/manifests" / manifest, json.dumps({"schemaVersion": 2, "layers": layers}))
    return blob


def files_in(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def others(hub, home):  # noqa: F811
    """A model of each program, with the path that it has there."""
    model = hub.files[NAME]
    paths = {
        "owner/repo:Q4_0": hf_hub_download(REPOSITORY, NAME, endpoint=hub.url, cache_dir=home / "huggingface/hub"),
        "qwen3-30b:Q8_0": put(home / ".lmstudio/models/unsloth/Qwen3-30B-A3B-Instruct-2507-GGUF/Q-Q8_0.gguf", model),
        "bartowski/Qwen_X-GGUF:IQ4_XS": put(home / "llama.cpp/bartowski_Qwen_X-GGUF_Qwen_X-IQ4_XS.gguf", model),
        "tiny:latest": put_in_ollama(home, "registry.ollama.ai/library/tiny/latest", model),
        "someone/tiny:8b": put_in_ollama(home, "registry.ollama.ai/someone/tiny/8b", model),
        "hf.co/a/b:Q6_K": put_in_ollama(home, "hf.co/a/b/Q6_K", model),
        "mine": put(home / "moraine/models/mine.gguf", model),
    }
    hub.requests.clear()
    return {name: str(path) for name, path in paths.items()}


def test_other_programs_models_are_listed_and_used_where_they_lie(moraine, hub, others, listed):  # noqa: F811
    assert {model["name"]: model["path"] for model in json.loads(moraine("list", "--json").stdout)["models"]} == others
    sources = ["Hugging Face", "LM Studio", "llama.cpp", "Ollama", "Ollama", "Ollama", "your files"]
    assert listed() == dict(zip(others, sources, strict=True))
    for name in [*others, "owner/repo", "qwen3-30b", "unsloth/Qwen3-30B-A3B-Instruct-2507-GGUF:q8_0", "TINY", "a/b"]:
        moraine("tokenize", name, input="Hi")
    assert moraine("pull", "qwen3-30b:Q8_0").stdout.strip() == others["qwen3-30b:Q8_0"]
    assert hub.requests == []
    assert 'Did you mean "tiny:latest"?' in moraine("run", "tiny:lates", status=1).stderr
    assert query(moraine, "rm", "ti") == {":files", "tiny:latest"}


def test_only_whole_language_models_are_listed(hub, home, listed):  # noqa: F811
    model, place = hub.files[NAME], home / "elsewhere/o/r"
    put(home / ".lmstudio-home-pointer", f"{home / 'portable'}\r\n")
    put(home / "portable/settings.json", json.dumps({"downloadsFolder": str(home / "elsewhere")}))
    for name in ("mmproj-F16.gguf", "mtp-m-Q8_0.gguf", "downloading_m-Q5_0.gguf.part"):
        put(place / name, model)
    put(place / "m-Q6_K.gguf", model[:-100])
    put(place / "m-F16.gguf", "<html>")
    put(place / SHARDS[0], hub.files[SHARDS[0]])
    put(home / ".ollama/models/manifests/registry.ollama.ai/library/broken/latest", "{")
    put_in_ollama(home, "registry.ollama.ai/library/gone/latest", model).unlink()
    assert listed() == {}
    put(place / SHARDS[1], hub.files[SHARDS[1]])
    assert listed() == {"o/r:Q8_0": "LM Studio"}


def test_rm_never_touches_another_programs_files(moraine, home, others, listed, folder):  # noqa: F811
    before = files_in(home)
    for name, source in listed().items():
        assert f"is from {source}" in moraine("rm", name, status=1).stderr
    assert "There is no local model" in moraine("rm", others["mine"], status=1).stderr
    assert files_in(home) == before

    assert os.path.samefile(moraine("pull", REPOSITORY).stdout.strip(), others["owner/repo:Q4_0"])
    assert listed()["owner/repo:Q4_0"] == "Moraine"
    moraine("rm", REPOSITORY)
    assert listed()["owner/repo:Q4_0"] == "Hugging Face"
    assert {path: content for path, content in files_in(home).items() if folder not in path.parents} == before


def test_rm_of_a_cut_download_or_a_loaded_model_loses_nothing_else(moraine, hub, listed, folder, tmp_path):  # noqa: F811
    offer_drafter(moraine, hub, tmp_path, "mtp-m-Q8_0.gguf")
    moraine("pull", REPOSITORY)
    before = {path: content for path, content in files_in(folder).items() if path.suffix == ".gguf"}
    hub.refuse = lambda name: (404, {}) if name == SHARDS[1] else None
    moraine("pull", REPOSITORY + ":Q8_0", status=1)
    assert (listed(), listed("unfinished")) == ({"owner/repo:Q4_0": "Moraine"}, {"owner/repo:Q8_0": "Moraine"})
    assert "unfinished" in moraine("list").stdout
    assert "Name one in full" in moraine("rm", REPOSITORY, status=1).stderr
    moraine("rm", "owner/repo:q8_0")
    assert sorted(path.name for path in folder.iterdir()) == [".lock", NAME, "mtp-m-Q8_0.gguf", "pulled.json"]
    assert all(path.read_bytes() == content for path, content in before.items())

    hub.refuse = lambda name: None
    moraine("pull", REPOSITORY + ":Q8_0")
    with serve(moraine, REPOSITORY + ":Q8_0", "--draft", "off", "--temp", 0) as server:
        answer = server.post("/v1/chat/completions", chat(max_tokens=4)).json["choices"]
        moraine("rm", REPOSITORY + ":Q8_0")
        assert server.post("/v1/chat/completions", chat(max_tokens=4)).json["choices"] == answer
    assert all(path.read_bytes() == content for path, content in before.items())
    assert (listed(), listed("unfinished")) == ({"owner/repo:Q4_0": "Moraine"}, {})


def test_a_model_that_the_first_release_pulled_is_listed_and_removed(moraine, hub, listed, folder):  # noqa: F811
    record = [{"name": NAME, "size": len(hub.files[NAME])}]
    put(folder / NAME, hub.files[NAME])
    put(folder / "pulled.json", json.dumps({"version": 1, "models": {"(default)": record, "q4_0": record}}))
    assert listed() == {"owner/repo:Q4_0": "Moraine"}
    moraine("rm", "owner/repo:Q4_0")
    assert not (folder / NAME).exists()


def test_the_default_model_serves_a_command_without_one_and_has_its_section(moraine, home, others):
    def tokens(*arguments, **options):
        result = moraine("run", *arguments, "--gpus", "none", "--json", "--ignore-eos", **options)
        return len(json.loads(result.stdout)["tokens"])

    assert "MODEL is required" in moraine("run", "-p", "Hi", status=2).stderr
    for name, count in (("tiny:latest", 2), ("qwen3-30b:Q8_0", 3), (others["mine"], 4)):
        moraine("config", "set", "max-tokens", count, "--model", name)
    moraine("config", "set", "default-model", "tiny")
    assert tokens("-p", "Hi") == 2
    assert tokens("qwen3-30b", "Hi") == tokens("-p", "Hi", env={"MORAINE_DEFAULT_MODEL": "qwen3-30b"}) == 3
    moraine("config", "set", "default-model", "mine.gguf", cwd=home / "moraine/models")
    assert tokens("-p", "Hi") == 4
    assert "NAME is required" in moraine("rm", status=2).stderr

"""`moraine pull` against a mock server."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from mock_hub import REPOSITORY, MockHub
from safetensors.numpy import save
from test_plan import PC

NAME = "m-Q4_0.gguf"
TABLE = "per_layer_token_embd.weight"
SHARDS = ["Q8_0/modèle #1-00001-of-00002.gguf", "Q8_0/modèle #1-00002-of-00002.gguf"]


@pytest.fixture(scope="module")
def gguf_files(moraine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "Q8_0").mkdir()
    moraine("standin", "llama", folder / NAME, "--size", "tiny")
    moraine("standin", "llama", folder / "Q8_0/modèle #1.gguf", "--size", "tiny", "--shards", 2)
    return {"README.md": b"Hello"} | {name: (folder / name).read_bytes() for name in [NAME, *SHARDS]}


@pytest.fixture
def hub(gguf_files):
    with MockHub() as hub:
        hub.files = dict(gguf_files)
        yield hub


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "moraine/models" / REPOSITORY


@pytest.fixture
def environment(hub, tmp_path):
    unset = {name: "" for name in os.environ if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_"))}
    return unset | {"HF_ENDPOINT": hub.url, "XDG_CACHE_HOME": str(tmp_path), "no_proxy": "*"}


@pytest.fixture
def pull(moraine, environment, tmp_path):
    def run(model=REPOSITORY, *flags, status=0, **variables):
        return moraine("pull", model, *flags, status=status, env=environment | variables, cwd=tmp_path)

    return run


def test_pulls_once_and_then_needs_no_network(hub, pull, folder):
    result = pull()
    assert result.stdout == f"{folder / NAME}\n"
    assert "not a local path" in result.stderr and "\r" not in result.stderr
    assert (folder / NAME).read_bytes() == hub.files[NAME]
    hub.requests.clear()
    assert pull().stdout == pull(REPOSITORY + ":q4_0").stdout == result.stdout
    assert hub.requests == []


def test_pulls_every_shard_and_later_mends_a_short_one(hub, pull, folder):
    assert pull(REPOSITORY + ":Q8_0").stdout == f"{folder / SHARDS[0]}\n"
    os.truncate(folder / SHARDS[1], 1000)
    pull(REPOSITORY + ":Q8_0")
    assert [(folder / name).read_bytes() == hub.files[name] for name in SHARDS] == [True, True]
    assert [len(hub.downloads(name)) for name in SHARDS] == [1, 2]


@pytest.mark.parametrize("names", [[NAME], SHARDS])
def test_a_file_named_in_full_needs_no_listing(hub, pull, folder, names):
    hub.has_listing = False
    assert "FILE.gguf" in pull(status=1).stderr
    assert pull(f"{REPOSITORY}:{names[-1]}").stdout == f"{folder / names[0]}\n"


@pytest.mark.parametrize("has_listing", [True, False])
def test_a_short_name_stands_for_a_repository(moraine, hub, pull, environment, has_listing):
    name = "Qwen3-Coder-30B-A3B-Instruct-Q4_K_M.gguf"
    hub.repository, hub.has_listing = "unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF", has_listing
    hub.files[name] = hub.files[NAME]
    path = pull("qwen3-coder-30b").stdout
    assert path.endswith(f"{hub.repository}/{name}\n")
    hub.requests.clear()
    assert pull(hub.repository + ":Q4_K_M").stdout == path
    assert "llama" in moraine("inspect", "Qwen3-Coder-30B:q4_k_m", env=environment).stdout
    assert 'Did you mean "qwen3-coder-30b"?' in pull("qwen-coder-30b", status=1).stderr
    assert hub.requests == []


def shard_file(path, number, count, tensor):
    writer = gguf.GGUFWriter(path, "deepseek41")
    writer.add_uint16("split.no", number)
    writer.add_uint16("split.count", count)
    writer.add_tensor(tensor, np.ones((1000, 32), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path.read_bytes()


def test_a_table_with_a_name_of_its_own_serves_every_quantisation(moraine, hub, pull, folder, tmp_path):
    first = shard_file(tmp_path / "x", 0, 2, "w")
    hub.files = {"Q4_0/m-00001-of-00002.gguf": first, "m-Q8_0-00001-of-00002.gguf": first}
    hub.files["older.gguf"] = shard_file(tmp_path / "x", 1, 3, TABLE)
    assert "complete set" in pull(status=1).stderr
    hub.files["rows.gguf"] = shard_file(tmp_path / "x", 1, 2, TABLE)
    for quant in ("Q4_0", "Q8_0"):
        described = json.loads(moraine("inspect", pull(f"{REPOSITORY}:{quant}").stdout.strip(), "--json").stdout)
        assert described["files"][1] == str(folder / "rows.gguf") and described["table_bytes"] == 128_000
    assert len(list(folder.rglob("*.gguf"))) == 3
    assert len(hub.downloads("rows.gguf")) == 3  # Each pull reads its header, and the first one all of it.


@pytest.mark.parametrize("has_listing", [True, False])
def test_a_short_name_brings_a_table_and_another_repositorys_drafter(moraine, hub, pull, tmp_path, has_listing):
    hub.repository, hub.has_listing = "ISTA-DASLab/DeepSeek-V4.1-Flash-1017-GSQ-RCO-GGUF", has_listing
    names = [f"DeepSeek-V4.1-Flash-1017-GSQ-RCO-IQ2_XS-0000{i}-of-00006.gguf" for i in range(1, 6)]
    names.append("DeepSeek-V4.1-Flash-Engram-IQ4_NL.gguf")
    hub.files = {name: shard_file(tmp_path / "x", i, 6, TABLE if i == 5 else f"w{i}") for i, name in enumerate(names)}
    drafter = "dspark-DeepSeek-V4.1-Flash-1017-Q8_0.gguf"
    assert drafter in pull("deepseek-v4.1", status=1).stderr
    path = Path(pull("deepseek-v4.1", "--draft", "off").stdout.strip())
    assert "in n-grams" in moraine("inspect", path.parent).stdout

    hub.foreign_files = {f"/unsloth/DeepSeek-V4.1-Flash-1017-GGUF/resolve/main/{drafter}": b"A drafter"}
    assert pull("deepseek-v4.1").stdout == f"{path}\n"
    assert (path.parent / drafter).read_bytes() == b"A drafter"


def test_the_tower_comes_with_the_model_or_later_and_goes_with_the_last(moraine, hub, pull, folder, environment):
    tower = "mmproj-F16.gguf"
    hub.files |= {"mmproj-F32.gguf": b"A larger tower", tower: b"A tower"}
    path = pull(REPOSITORY, "--mmproj", "off").stdout
    assert not (folder / tower).exists()

    hub.refuse = lambda name: name == tower and (403, {})
    result = pull()
    assert result.stdout == path and "was not fetched" in result.stderr
    hub.refuse = lambda name: None
    hub.requests.clear()
    assert pull().stdout == path and (folder / tower).read_bytes() == b"A tower" and hub.downloads(NAME) == []
    hub.requests.clear()
    assert pull().stdout == path and hub.requests == []

    (folder / tower).unlink()
    pull(REPOSITORY + ":Q8_0")
    moraine("rm", REPOSITORY + ":Q8_0", env=environment)
    assert sorted(file.name for file in folder.rglob("*.gguf")) == [NAME, tower]
    moraine("rm", REPOSITORY, env=environment)
    assert list(folder.rglob("*.gguf")) == []


def test_no_tower_is_pulled_that_cannot_run(moraine, hub, pull, tmp_path):
    moraine("standin", "coder-next", tmp_path / NAME, "--size", "tiny")
    hub.files = {NAME: (tmp_path / NAME).read_bytes(), "mmproj-F16.gguf": b"A tower"}
    pull()
    assert hub.downloads("mmproj-F16.gguf") == []


def offer_drafter(moraine, hub, folder, name):
    """With a model that can use one."""
    moraine("standin", "qwen3.6", folder / "drafts.gguf", "--size", "tiny")
    hub.files |= {NAME: (folder / "drafts.gguf").read_bytes(), name: b"A draft head"}
    (folder / "drafts.gguf").unlink()


def test_leaves_a_drafter_that_the_architecture_cannot_use(hub, pull, folder):
    drafter = "MTP/mtp-m-Q8_0.gguf"
    hub.files[drafter] = b"A draft head"
    assert pull().stdout == f"{folder / NAME}\n"
    assert hub.downloads(drafter) == []
    hub.requests.clear()
    pull()
    assert hub.requests == []


def test_pulls_the_drafter_unless_drafting_is_off(moraine, hub, pull, folder, tmp_path):
    drafter = "MTP/mtp-m-Q8_0.gguf"
    offer_drafter(moraine, hub, tmp_path, drafter)
    assert "is not auto, off, lookup" in pull(REPOSITORY, "--draft", "of", status=2).stderr
    pull(REPOSITORY, "--draft", "off")
    assert hub.downloads(drafter) == []
    assert pull().stdout == f"{folder / NAME}\n"
    assert (folder / drafter).read_bytes() == b"A draft head" and len(hub.downloads(NAME)) == 1
    (folder / drafter).unlink()
    hub.requests.clear()
    (tmp_path / "off.toml").write_text('draft = "off"')
    pull(REPOSITORY, "--config", "off.toml")
    assert hub.requests == []


def cache_with_hugging_face(hub, cache, names):
    """The official client fills the cache, so that its layout is the real one."""
    paths = [Path(hf_hub_download(REPOSITORY, name, endpoint=hub.url, cache_dir=cache, token=False)) for name in names]
    hub.requests.clear()
    return paths


@pytest.mark.parametrize(
    "variable, value, cache",
    [("HF_HOME", "", "huggingface/hub"), ("HF_HOME", "hf", "hf/hub"), ("HF_HUB_CACHE", "c", "c")],
)
def test_takes_what_hugging_face_has_cached(hub, pull, folder, tmp_path, variable, value, cache):
    [cached] = cache_with_hugging_face(hub, tmp_path / cache, SHARDS[:1])
    pull(REPOSITORY + ":Q8_0", **{variable: value})
    assert [len(hub.downloads(name)) for name in SHARDS] == [0, 1]
    assert (folder / SHARDS[0]).samefile(cached)
    shutil.rmtree(tmp_path / cache)
    assert (folder / SHARDS[0]).read_bytes() == hub.files[SHARDS[0]]


def test_a_damaged_file_in_that_cache_is_neither_used_nor_changed(hub, pull, folder, tmp_path):
    [cached] = cache_with_hugging_face(hub, tmp_path / "huggingface/hub", [NAME])
    damaged = bytes(len(hub.files[NAME]))
    cached.chmod(0o644)
    cached.write_bytes(damaged)
    pull()
    assert (folder / NAME).read_bytes() == hub.files[NAME] and cached.read_bytes() == damaged


def test_that_cache_serves_without_a_network(hub, pull, tmp_path):
    cached = cache_with_hugging_face(hub, tmp_path / "huggingface/hub", SHARDS)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert pull(REPOSITORY + ":Q8_0", HF_ENDPOINT=endpoint).stdout == f"{cached[0]}\n"
        assert "Cannot reach" in pull(REPOSITORY + ":Q4_0", HF_ENDPOINT=endpoint, status=1).stderr


@pytest.mark.parametrize("variable, value", [("HF_HUB_OFFLINE", "1"), ("TRANSFORMERS_OFFLINE", "yes")])
def test_offline_makes_no_request(hub, pull, tmp_path, variable, value):
    cached = cache_with_hugging_face(hub, tmp_path / "huggingface/hub", SHARDS)
    assert pull(REPOSITORY + ":Q8_0", **{variable: value}).stdout == f"{cached[0]}\n"
    assert variable in pull(REPOSITORY + ":Q4_0", status=1, **{variable: value}).stderr
    assert hub.requests == []
    pull(REPOSITORY + ":Q4_0", **{variable: "0"})


def test_a_model_pulled_by_its_short_name_is_found_by_its_repository(hub, pull):
    hub.repository = "unsloth/Qwen3.6-35B-A3B-MTP-GGUF"
    hub.files["Qwen3.6-35B-A3B-UD-Q4_K_XL.gguf"] = hub.files[NAME]
    path = pull("qwen3.6").stdout
    hub.requests.clear()
    assert pull(hub.repository).stdout == pull("hf.co/" + hub.repository.lower()).stdout == path
    assert hub.requests == []


def test_without_a_server_any_name_that_fits_finds_a_pulled_model(hub, pull):
    hub.files["mtp-m-Q8_0.gguf"] = b"A draft head"
    path = pull(REPOSITORY + ":Q8_0", "--draft", "off").stdout
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for offline in ({"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"}, {"HF_HUB_OFFLINE": "1"}):
            for quant in ("", ":Q8_0", f":{SHARDS[1]}"):
                assert pull(REPOSITORY + quant, **offline).stdout == path
            pull(REPOSITORY + ":Q4_0", status=1, **offline)


@pytest.mark.parametrize("has_ranges", [True, False])
def test_plan_reads_only_the_headers(moraine, hub, pull, environment, tmp_path, has_ranges):
    hub.repository, hub.has_ranges = "unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF", has_ranges
    (tmp_path / "pc.toml").write_text(PC)
    (tmp_path / "tmp").mkdir()

    def plan():
        variables = environment | {"TMPDIR": str(tmp_path / "tmp")}
        return moraine("plan", "qwen3-coder-30b:Q4_0", "--machine", tmp_path / "pc.toml", env=variables).stdout

    planned = plan()
    assert hub.downloads(NAME) == [f"bytes={first}-{last}" for first, last in [(0, 255), (256, (256 << 10) - 1)]]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["pc.toml", "tmp"]
    pull("qwen3-coder-30b:Q4_0")
    assert plan() == planned


def test_plan_converts_nothing(moraine, hub, environment, checkpoint):
    assert f'"moraine pull {REPOSITORY}"' in moraine("plan", REPOSITORY, env=environment, status=1).stderr
    assert hub.downloads("1.safetensors") == []


def refuse_in_turn(hub, name, refusals):
    """Answers the first requests for `name` so."""
    refusals = iter(refusals)
    hub.refuse = lambda asked: next(refusals, None) if asked == name else None


@pytest.mark.parametrize("target", ["listing", "file"])
@pytest.mark.parametrize(
    "refusals, waits",
    [
        ([(503, {}), (429, {"RateLimit": '"api";r=3;t=50'})], [1, 2]),
        ([(429, {"RateLimit": '"api"; r=0; t=1', "Retry_After": 50})], [2]),
        ([(502, {"Retry_After": 1}), (0, {})], [2, 1]),
    ],
    ids=["doubling", "rate limit", "retry after"],
)
def test_waits_for_a_busy_server(hub, pull, folder, target, refusals, waits):
    name = hub.listing if target == "listing" else NAME
    refuse_in_turn(hub, name, refusals)
    assert "Trying again in" in pull().stderr
    assert (folder / NAME).read_bytes() == hub.files[NAME]
    times = [time for time, request in zip(hub.times, hub.requests, strict=True) if request["name"] == name]
    for waited, wanted in zip(np.diff(times[: len(waits) + 1]), waits, strict=True):
        assert wanted <= waited < 40


def test_gives_up_after_five_retries_or_on_a_wait_of_hours(hub, pull):
    refuse_in_turn(hub, NAME, [(429, {"Retry_After": 0})] * 6)
    assert "too many requests (HTTP 429). Run the command again" in pull(status=1).stderr
    assert len(hub.downloads(NAME)) == 6
    refuse_in_turn(hub, hub.listing, [(503, {"Retry_After": 86400})])
    assert "a wait of 86401 s" in pull(status=1).stderr


def test_a_large_file_is_asked_for_in_bounded_ranges(hub, pull, tmp_path):
    """The mock has only the file's start, and sends it in place of the first range."""
    hub.claimed_size = (1 << 30) + 5000
    if shutil.disk_usage(tmp_path).free < 2 * hub.claimed_size:
        pytest.skip("The disk has no room for the file that is claimed")
    refuse_in_turn(hub, NAME, [None, (404, {})])
    pull(status=1)
    assert hub.downloads(NAME) == [f"bytes=0-{(1 << 30) - 1}", f"bytes={len(hub.files[NAME])}-{hub.claimed_size - 1}"]


def test_a_mirrors_storage_need_not_describe_a_file(hub, pull, folder):
    with MockHub() as storage:
        storage.files, hub.storage, hub.has_listing = hub.files, storage.url, False
        storage.refuse = lambda name: (400, {}) if storage.requests[-1]["method"] == "HEAD" else None
        pull(f"{REPOSITORY}:{NAME}")
    assert (folder / NAME).read_bytes() == hub.files[NAME]


@pytest.mark.parametrize(
    "variables, file",
    [
        ({}, "huggingface/token"),
        ({"HF_HOME": "~/hf"}, "hf/token"),
        ({"HF_HOME": "hf", "HF_TOKEN_PATH": "key"}, "key"),
        ({"HUGGING_FACE_HUB_TOKEN": "secret"}, "unused"),
    ],
)
def test_takes_the_token_of_hf_auth_login(hub, pull, tmp_path, variables, file):
    hub.token = "secret"
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("secret\n")
    assert "hf auth login" in pull(status=1, HOME=str(tmp_path), HF_TOKEN="other", **variables).stderr
    pull(HOME=str(tmp_path), **variables)


def test_that_token_can_be_withheld_and_bars_no_public_model_once_it_has_expired(hub, pull, tmp_path):
    (tmp_path / "huggingface").mkdir()
    (tmp_path / "huggingface/token").write_text("expired")
    pull(HF_HUB_DISABLE_IMPLICIT_TOKEN="True")
    assert "expired" not in str(hub.requests)
    pull(REPOSITORY + ":Q8_0")
    assert str(hub.requests).count("expired") == 1


def test_flags_override_the_environment(hub, pull, tmp_path):
    result = pull(REPOSITORY, "--models-dir", "my models", "--hf-endpoint", hub.url + "/", "-q", HF_ENDPOINT="nonsense")
    assert (tmp_path / result.stdout.strip()) == tmp_path / "my models" / REPOSITORY / NAME
    assert result.stderr == ""


def test_carries_on_over_cut_connections(hub, pull, folder):
    hub.tamper = lambda name, body: body[:1_000_000]
    pull()
    assert (folder / NAME).read_bytes() == hub.files[NAME]
    assert hub.downloads(NAME)[:3] == [None, "bytes=1000000-", "bytes=2000000-"]


def test_a_broken_download_does_not_look_complete_and_resumes(hub, pull, folder):
    hub.tamper = lambda name, body: body[:5000] if len(hub.downloads(NAME)) == 1 else b""
    assert "again to resume" in pull(status=1).stderr
    assert not (folder / NAME).exists()
    hub.tamper = lambda name, body: body
    pull()
    assert hub.downloads(NAME)[-1] == "bytes=5000-"
    assert (folder / NAME).read_bytes() == hub.files[NAME]


@pytest.mark.parametrize("remains", ["stale", "too long", "complete", "server ignores ranges"])
def test_copes_with_any_earlier_part(hub, pull, folder, remains):
    content = hub.files[NAME]
    hub.has_ranges = remains != "server ignores ranges"
    folder.mkdir(parents=True)
    part = {"stale": b"x" * 5000, "too long": content + b"x", "complete": content}.get(remains, content[:5000])
    (folder / f"{NAME}.partial").write_bytes(part)
    pull()
    assert (folder / NAME).read_bytes() == content
    assert len(hub.downloads(NAME)) == {"stale": 2, "complete": 0}.get(remains, 1)


def test_discards_a_corrupted_download(hub, pull, folder):
    hub.tamper = lambda name, body: body[:-1] + bytes([body[-1] ^ 1])
    assert f"{NAME} does not match its checksum" in pull(status=1).stderr
    assert list(folder.glob("*.gguf*")) == []


def test_refuses_a_file_of_another_size_than_listed(hub, pull, folder):
    hub.claimed_size = 100
    assert "which has 100" in pull(status=1).stderr
    assert not (folder / NAME).exists()


def test_checks_the_disk_before_downloading(hub, pull):
    hub.claimed_size = 1 << 47
    assert "128.0 TiB is needed" in pull(status=1).stderr
    assert hub.downloads(NAME) == []


def test_a_disk_that_fills_up_is_named_and_the_download_resumes(moraine, hub, environment, tmp_path):
    """On a small file system of its own, which another program fills once the download has begun."""
    isolate = ["unshare", "--mount", "--map-root-user"]
    mount = "mount -t tmpfs -o size=64m none disk"
    (tmp_path / "disk").mkdir()
    if not shutil.which("unshare") or subprocess.run([*isolate, *mount.split()], cwd=tmp_path).returncode != 0:
        pytest.skip("This machine does not allow a private file system")
    script = f"""{mount}
        pull() {{ "$0" pull {REPOSITORY} --models-dir disk; echo "status $?"; ls disk/{REPOSITORY}; }}
        pull; rm disk/filler; pull"""

    def fill(name, body):
        if len(hub.downloads(NAME)) == 1:
            Path(f"/proc/{shell.pid}/cwd/disk/filler").write_bytes(bytes(63 << 20))
        return body

    hub.tamper = fill
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": tmp_path}
    shell = subprocess.Popen([*isolate, "sh", "-c", script, moraine.path], env=os.environ | environment, **pipes)
    output, errors = shell.communicate(timeout=120)
    assert "No space left on device" in errors and "again to resume" in errors
    after_failure, after_success = output.split("status 0")
    assert after_failure.splitlines()[:2] == ["status 1", f"{NAME}.partial"]
    assert after_success.split() == [NAME, "pulled.json"]
    assert hub.downloads(NAME) == [None, f"bytes={(1 << 20) - 4096}-"]  # pulled.json takes a page.


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_the_token_does_not_follow_a_redirect(hub, pull, folder, host):
    with MockHub() as storage:
        storage.files = hub.files
        hub.token, hub.storage = "secret", f"http://{host}:{storage.server_port}"
        assert "HF_TOKEN" in pull(status=1).stderr
        assert "secret" not in pull(HF_TOKEN="secret\r\n").stderr
    assert (folder / NAME).read_bytes() == hub.files[NAME]
    assert len(storage.requests) == 1 and "secret" not in str(storage.requests)


def test_a_token_cannot_add_headers(hub, pull):
    assert "token" in pull(status=2, HF_TOKEN="a\r\nX-Other: b").stderr
    assert hub.requests == []


def test_trusts_the_named_certificates_and_never_drops_to_http(hub, pull, tmp_path):
    pem = tmp_path / "mock.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", tmp_path / "mock.key", "-out", pem]
    subprocess.run(request.split() + names, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, tmp_path / "mock.key")
    secure = MockHub()
    secure.socket, secure.files = context.wrap_socket(secure.socket, server_side=True), hub.files
    clean = {"HF_ENDPOINT": secure.url.replace("http", "https"), "CURL_CA_BUNDLE": "", "SSL_CERT_FILE": ""}
    with secure:
        assert "certificate" in pull(status=1, **clean).stderr
        for variable in ("CURL_CA_BUNDLE", "SSL_CERT_FILE"):
            pull(REPOSITORY, "--models-dir", variable, **clean | {variable: str(pem)})
        secure.storage = hub.url
        pull(REPOSITORY, "--ca-bundle", pem, status=1, **clean)
    assert hub.requests == []


@pytest.mark.parametrize("name", ["../escaped.gguf", "a/../../escaped.gguf", "{folder}/escaped.gguf", "\x1b[2J.gguf"])
def test_refuses_unsafe_file_names(hub, pull, tmp_path, name):
    hub.files = {name.format(folder=tmp_path): hub.files[NAME]}
    error = pull(status=1).stderr
    assert "not safe to store" in error and "\x1b" not in error
    assert list(tmp_path.iterdir()) == []


def test_a_second_pull_waits_for_the_first(moraine, hub, pull, environment, folder):
    started, release = threading.Event(), threading.Event()

    def hold(name, body):
        started.set()
        release.wait(60)
        return body

    hub.tamper = hold
    with ThreadPoolExecutor() as pool:
        first = pool.submit(pull)
        assert started.wait(60)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([moraine.path, "pull", REPOSITORY], env=os.environ | environment, **pipes) as second:
            assert any("Waiting for another pull" in line for line in second.stderr)
            release.set()
            assert second.stdout.read() == first.result().stdout == f"{folder / NAME}\n"
    assert len(hub.downloads(NAME)) == 1


def test_a_mistyped_path_is_reported_as_one(hub, pull, tmp_path):
    assert "models/typo.gguf: No such file" in pull("models/typo.gguf", status=1).stderr
    assert hub.requests == []
    error = pull("models/typo", status=1).stderr
    assert "models/typo is not a local path" in error and "HTTP 404" in error
    assert list(tmp_path.iterdir()) == []


def test_lists_the_quantisations_for_a_wrong_one(pull):
    assert "m-Q4_0" in pull(REPOSITORY + ":Q5_K_M", status=1).stderr


def test_survives_damaged_records_and_respects_newer_ones(hub, pull, folder):
    pull()
    (folder / "pulled.json").write_text("{")
    pull()
    assert len(hub.downloads(NAME)) == 1
    (folder / "pulled.json").write_text('{"version": 2}')
    assert "newer Moraine" in pull(status=1).stderr


@pytest.fixture
def checkpoint(hub):
    """A Llama of one layer, in two shards."""
    sizes = {"hidden_size": 32, "intermediate_size": 32, "vocab_size": 32, "max_position_embeddings": 32}
    config = {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 2, **sizes}
    tokenizer = {"pre_tokenizer": {"type": "ByteLevel"}, "model": {"vocab": {"a": 0}, "merges": []}}
    matrices = [f"self_attn.{x}_proj" for x in "qkvo"] + [f"mlp.{x}_proj" for x in ("gate", "up", "down")]
    shapes = {
        "1.safetensors": {name: (32, 32) for name in ["embed_tokens", *(f"layers.0.{m}" for m in matrices)]},
        "2.safetensors": {
            name: 32 for name in ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
        },
    }
    index = {"weight_map": {f"model.{name}.weight": file for file in shapes for name in shapes[file]}}
    texts = {"config.json": config, "tokenizer.json": tokenizer, "model.safetensors.index.json": index}
    hub.files = {name: json.dumps(value).encode() for name, value in texts.items()}
    for file, tensors in shapes.items():
        hub.files[file] = save({f"model.{name}.weight": np.ones(shape, np.float32) for name, shape in tensors.items()})


@pytest.mark.parametrize("has_listing", [True, False])
def test_converts_safetensors_and_keeps_only_the_result(hub, pull, folder, checkpoint, has_listing):
    hub.has_listing = has_listing
    with MockHub() as storage:
        storage.files, storage.is_storage, hub.storage = hub.files, True, storage.url
        assert Path(pull().stdout.strip()) == folder / "repo-Q8_0.gguf"
        assert Path(pull(REPOSITORY + ":bf16").stdout.strip()) == folder / "repo-BF16.gguf"
        assert "F32, F16, BF16, Q8_0, Q4_0" in pull(REPOSITORY + ":Q4_K", status=2).stderr
    assert {path.name for path in folder.iterdir()} == {".lock", "pulled.json", "repo-Q8_0.gguf", "repo-BF16.gguf"}


@pytest.mark.parametrize("has_listing", [True, False])
def test_checks_small_files_by_their_git_hash(hub, pull, checkpoint, has_listing):
    hub.has_listing = has_listing
    hub.tamper = lambda name, body: body.replace(b"32", b"64")
    assert "config.json does not match its checksum" in pull(status=1).stderr


def test_refuses_an_unknown_architecture_before_its_weights(hub, pull, checkpoint):
    hub.files["config.json"] = b'{"model_type": "mamba"}'
    error = pull(status=1).stderr
    assert "mamba" in error and "qwen3_next" in error
    assert hub.downloads("1.safetensors") == []


def test_refuses_rotated_weights_before_they_are_downloaded(hub, pull, checkpoint):
    hub.files["hadamard_packing.json"] = b"{}"
    assert "Hadamard" in pull(status=1).stderr
    assert hub.downloads("1.safetensors") == []


def test_refuses_an_index_that_leaves_the_folder(hub, pull, checkpoint):
    hub.files["model.safetensors.index.json"] = b'{"weight_map": {"w": "../1.safetensors"}}'
    assert "not safe to store" in pull(status=1).stderr

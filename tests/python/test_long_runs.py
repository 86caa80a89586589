"""What befalls a server in a long run: short memory, a file that changes, a limit on files, a pause, a lost GPU."""

import contextlib
import json
import os
import random
import re
import resource
import shutil
import signal
import time

import pytest
from server_fixture import chat, running, scripted, serve, tiny_model, user, wait_until

CHAT = "/v1/chat/completions"
COMPLETE = "/v1/completions"
MIB = 2**20


def request_for(prompt, **fields):
    return {"prompt": prompt, "max_tokens": 4, "ignore_eos": True, "temperature": 0, "logprobs": 2, **fields}


def scores(reply):
    assert reply.status == 200, reply.text
    return reply.json["choices"][0]["logprobs"]


def cached(reply):
    return reply.json["usage"]["prompt_tokens_details"]["cached_tokens"]


def share_on_disk(server):
    tiers = server.get("/monitor").json["memory"]
    on_disk, in_ram = tiers["disk"]["experts"], tiers["ram"]["experts"]
    return on_disk / (on_disk + in_ram)


def test_a_trained_model_holds_a_conversation_with_half_of_its_experts_on_disk(moraine, granite):
    places = "France Japan Italy Spain Egypt Germany Russia China Greece Portugal".split()
    capitals = "Paris Tokyo Rome Madrid Cairo Berlin Moscow Beijing Athens Lisbon".split()
    rules = " ".join(f"Rule {number}: answer in one short sentence, and never guess." for number in range(60))
    messages = [{"role": "system", "content": rules}]
    earlier, reused, reusable, right = [], 0, 0, 0
    with serve(moraine, granite, "--ram", "1150MiB") as server:
        assert int(re.search(r"The prefix cache holds (\d+) tokens", server.log())[1]) >= 4096
        for turn in range(20):
            messages.append(user(f"What is the capital of {places[turn % 10]}?"))
            body = {"messages": messages, "max_tokens": 12, "temperature": 0}
            text = server.post("/apply-template", body).json["prompt"]
            prompt = server.post("/tokenize", {"content": text, "parse_special": True}).json["tokens"]
            reply = server.post(CHAT, body)
            assert reply.status == 200 and reply.json["usage"]["prompt_tokens"] == len(prompt), reply.text
            # At the least, a prompt can reuse what it shares with the one before.
            reusable += len(os.path.commonprefix([earlier, prompt]))
            reused += cached(reply)
            earlier = prompt
            messages.append(reply.json["choices"][0]["message"])
            right += capitals[turn % 10] in messages[-1]["content"]
        print(f"Reused {reused} of {reusable} tokens, with {share_on_disk(server):.0%} of the experts on disk.")
        assert share_on_disk(server) >= 0.5
    assert reused >= reusable
    assert right == 20


@pytest.fixture(scope="module")
def two_models(moraine, tmp_path_factory):
    """Files of the same size and date, each with its answer to the same request."""
    folder = tmp_path_factory.mktemp("models")
    request = request_for(random.Random(0).choices(range(32, 127), k=150))
    models = []
    for seed in (1, 2):
        path = folder / f"{seed}.gguf"
        moraine("standin", "coder-next", path, "--size", "tiny", "--routing", "raw", "--seed", seed)
        os.utime(path, (1e9, 1e9))
        with serve(moraine, path, "--ctx", 256, "--threads", 1) as server:
            models.append((path, scores(server.post(COMPLETE, request))))
    assert models[0][1] != models[1][1]
    return request, *models


def move_over(source, target):
    shutil.copy2(source, target.with_suffix(".new"))
    target.with_suffix(".new").rename(target)


@pytest.mark.parametrize("replace", [shutil.copy2, move_over])
@pytest.mark.parametrize("situation", ["experts on disk", "unloaded"])
def test_a_model_that_is_replaced_is_loaded_anew(moraine, two_models, tmp_path, replace, situation):
    request, (old, old_answer), (new, new_answer) = two_models
    path = tmp_path / "served.gguf"
    shutil.copy2(old, path)
    flags = ["--ctx", 256, "--threads", 1, "--cache-dir", tmp_path / "cache"]
    if situation == "unloaded":
        flags += ["--idle-unload", 0.05]
    else:
        refusal = moraine("serve", path, "--port", 0, "--gpus", "none", "--ram", "1MiB", status=1).stderr
        flags += ["--ram", (int(re.search(r"at least (\d+) MiB", refusal)[1]) + 3) * MIB]

    with serve(moraine, path, *flags) as server:
        assert scores(server.post(COMPLETE, request)) == old_answer
        if situation == "unloaded":
            wait_until(lambda: server.metric("moraine_model_loaded") == 0)
        else:
            assert share_on_disk(server) > 0
        replace(new, path)
        refused = server.post(COMPLETE, request)
        assert refused.status in (500, 503) and "served.gguf has changed" in refused.text
        assert server.get("/health").status == 503
        wait_until(lambda: server.log().count("Serving") == 2)
        assert server.get("/health").status == 200
        assert scores(server.post(COMPLETE, request)) == new_answer
    with serve(moraine, path, *flags) as server:
        again = server.post(COMPLETE, request)
        assert scores(again) == new_answer and cached(again) == 128


def test_a_new_file_brings_its_own_tokenizer_and_is_awaited_while_it_is_written(moraine, smollm2, tmp_path):
    path = tiny_model(moraine, tmp_path)
    with serve(moraine, path, "--ctx", 256, "--idle-unload", 0.05) as server:
        assert len(server.post("/tokenize", {"content": "Hello"}).json["tokens"]) == 5
        wait_until(lambda: server.metric("moraine_model_loaded") == 0)
        with smollm2.open("rb") as source, path.open("wb", buffering=0) as target:
            target.write(source.read(8 * MIB))
            assert server.post(CHAT, chat()).status == 503
            time.sleep(2.2)
            assert server.get("/health").status == 503
            shutil.copyfileobj(source, target)
        wait_until(lambda: server.log().count("Serving") == 2)
        assert len(server.post("/tokenize", {"content": "Hello"}).json["tokens"]) == 1
        reply = server.post(CHAT, chat("What is the capital of France?", max_tokens=12, temperature=0))
        assert "Paris" in reply.text


def test_a_lost_gpu_ends_the_process_for_the_service_manager(moraine, build_dir, tmp_path):
    replies = [{"text": "So", "error": "The GPU is lost.", "loses_gpu": True}]
    with scripted(build_dir, tmp_path, tiny_model(moraine, tmp_path), replies) as server:
        assert "The GPU is lost." in server.post(CHAT, chat()).text
        assert server.get("/health").status == 503
        assert server.process.wait(60) == 1
        assert "The GPU is lost. Start the server again." in server.log()


def test_a_limit_on_the_size_of_files_is_an_error(moraine, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "File too large" in moraine("standin", "llama", tmp_path / "x.gguf", status=1, preexec_fn=limit).stderr
    assert not list(tmp_path.iterdir())

    model = tiny_model(moraine, tmp_path)
    flags = ["--port", 0, "--gpus", "none", "--ctx", 256, "--cache-dir", tmp_path / "cache"]
    with running(["sh", "-c", 'ulimit -f 8 && exec "$@"', "sh", moraine.path, "serve", model, *flags]) as server:
        request = request_for([40] * 100)
        first = server.post(COMPLETE, request)
        wait_until(lambda: "File too large" in server.log())
        again = server.post(COMPLETE, request)
        assert scores(again) == scores(first) and cached(again) == 64
    assert not list((tmp_path / "cache/prefixes").iterdir())


@pytest.fixture(scope="module")
def start_tiered(moraine, gpus, tmp_path_factory):
    """Starts a server whose GPU has no room for all experts of a recurrent model."""
    if gpus == "none":
        pytest.skip("needs --gpus")
    path = tmp_path_factory.mktemp("tiered") / "model.gguf"
    moraine("standin", "coder-next", path, "--size", "full", "--layers", 4, "--routing", "raw")
    return lambda *flags: serve(moraine, path, "--gpus", gpus, "--vram", "3GiB", "--ctx", 131072, *flags)


def test_a_pause_in_mid_answer_changes_no_token(start_tiered):
    request = request_for(list(range(1000, 1100)), max_tokens=1500, temperature=1, seed=3)

    def answer(server, pauses):
        with contextlib.closing(server.send("POST", COMPLETE, {**request, "stream": True})) as connection:
            response = connection.getresponse()
            events = []
            for line in response:
                if not line.startswith(b"data: {"):
                    continue
                events.append(json.loads(line[6:])["choices"][0])
                if pauses and len(events) in (20, 200) and "takes over" not in server.log():
                    server.process.send_signal(signal.SIGSTOP)
                    time.sleep(2)
                    server.process.send_signal(signal.SIGCONT)
        return [score for event in events if event["logprobs"] for score in event["logprobs"]["token_logprobs"]]

    with start_tiered("--draft", "off") as server:
        expected = answer(server, pauses=False)
        assert len(expected) == 1500
        # A pause between two steps times nothing out, so there are as many as it takes.
        for _ in range(10):
            assert answer(server, pauses=True) == expected
            if "--handoff sync takes over" in server.log():
                break
        assert "a step is repeated" in server.log() and "--handoff sync takes over" in server.log()


def test_the_expert_cache_regains_its_size_after_a_first_prompt_of_100_000_tokens(start_tiered):
    def ask(seed, tokens):
        scores(server.post(COMPLETE, request_for(random.Random(seed).choices(range(1000, 9000), k=tokens))))

    with start_tiered("--cache-device", 0) as server:
        at_start = server.metric("moraine_expert_cache_bytes")
        ask(1, 100_000)
        assert server.metric("moraine_expert_cache_bytes") == at_start > 0

    # Here a later prompt's pages lie below the long one's, and stay in VRAM while those leave.
    with start_tiered("--cache-device", "200MiB") as server:
        at_start = server.metric("moraine_expert_cache_bytes")
        ask(1, 100_000)
        assert server.metric("moraine_expert_cache_bytes") < at_start - 190 * MIB
        ask(2, 20_000)
        wait_until(lambda: server.metric("moraine_expert_cache_bytes") >= at_start - 202 * MIB, seconds=20)

"""The real program with real weights, or a stand-in's."""

import contextlib
import json
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from server_fixture import chat, peak_mib, serve, tiny_model, user, wait_until

CHAT = "/v1/chat/completions"
COMPLETE = "/v1/completions"


@pytest.fixture(scope="module")
def tiny(moraine, tmp_path_factory):
    return tiny_model(moraine, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def start(moraine, gpus):
    return lambda model, *flags, **options: serve(moraine, model, "--gpus", gpus, "--ctx", 4096, *flags, **options)


@pytest.fixture(scope="module")
def server(start, tiny):
    with start(tiny, "--threads", 1) as started:
        yield started


@pytest.fixture(scope="module")
def is_sanitized(build_dir):
    """A sanitizer's allocator keeps what is freed. It reports leaks itself, through the exit status."""
    return bool(re.search(r"^MORAINE_SANITIZE:STRING=.", (build_dir / "CMakeCache.txt").read_text(), re.MULTILINE))


def ids(seed, count):
    return random.Random(seed).choices(range(32, 127), k=count)


def complete(server, prompt, **fields):
    body = {"prompt": prompt, "max_tokens": 6, "ignore_eos": True, "seed": 7, "temperature": 1, "logprobs": 5, **fields}
    reply = server.post(COMPLETE, body)
    assert reply.status == 200, reply.text
    return reply.json


def scores(completion):
    return completion["choices"][0]["logprobs"]


def cached(completion):
    return completion["usage"]["prompt_tokens_details"]["cached_tokens"]


def resident_mib(server):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def is_idle(server):
    return server.metric("llamacpp:requests_processing") + server.metric("llamacpp:requests_deferred") == 0


@pytest.mark.parametrize("name", ["tiny", "smollm2"])
def test_log_probabilities_depend_on_neither_company_nor_cache(request, start, name):
    prompt = ids(0, 140)
    with start(request.getfixturevalue(name)) as server:
        alone, again = complete(server, prompt), complete(server, prompt)
        assert cached(alone) == 0 and cached(again) >= 64
        assert len(set(scores(alone)["token_logprobs"])) == 6
        assert scores(again) == scores(alone)

        with contextlib.ExitStack() as others:
            for seed in range(1, 16):
                body = {"prompt": ids(seed, 1 + seed % 4), "ignore_eos": True}
                others.enter_context(contextlib.closing(server.send("POST", COMPLETE, body)))
            wait_until(lambda: server.metric("llamacpp:requests_processing") == 15)
            among = complete(server, prompt, cache_prompt=False)
            assert server.metric("llamacpp:requests_processing") >= 15
        assert cached(among) == 0 and scores(among) == scores(alone)
        wait_until(lambda: is_idle(server))
        assert server.metric("moraine_requests_cancelled_total") == 15


def test_a_turn_computes_only_what_is_new_unless_it_asks_for_a_cold_run(start, server, tiny):
    first = ids(41, 90)
    assert complete(server, first, logit_bias={ord("z"): 100})["choices"][0]["text"] == "zzzzzz"
    second = first + [ord("z")] * 6 + ids(42, 60)
    continued = complete(server, second)
    assert (cached(continued), continued["timings"]["prompt_n"]) == (95, 61)
    cold = complete(server, second, cache_prompt=False)
    with start(tiny, "--threads", 1) as fresh:
        assert (cached(cold), scores(cold)) == (0, scores(complete(fresh, second)))


def test_the_server_answers_as_run_does(moraine, gpus, server, tiny):
    flags = ["--gpus", gpus, "-p", "Hello", "-n", 12, "--seed", 5, "--json"]
    expected = json.loads(moraine("run", tiny, *flags).stdout)["text"]
    assert server.post(CHAT, chat("Hello", max_tokens=12, seed=5)).json["choices"][0]["message"]["content"] == expected


def test_logit_bias_and_ignore_eos(server):
    assert complete(server, "a", logit_bias={ord("z"): 100})["choices"][0]["text"] == "zzzzzz"
    (end,) = server.post("/tokenize", {"content": "<|im_end|>"}).json["tokens"]
    for ignores, count in [(False, 1), (True, 6)]:
        assert complete(server, "a", logit_bias={end: 100}, ignore_eos=ignores)["usage"]["completion_tokens"] == count
    for fields in ({"logit_bias": {1 << 30: 1}}, {"prompt": [1 << 30]}, {"prompt": ""}):
        assert server.post(COMPLETE, {"prompt": "a", **fields}).status == 400


def test_a_bias_that_forbids_all_that_a_schema_allows_is_refused_by_name(server):
    schema = {"type": "json_schema", "json_schema": {"name": "answer", "schema": {"enum": [7]}}}
    bias = [[ord(letter), False] for letter in "7 \t\r\n"]
    reply = server.post(CHAT, chat(response_format=schema, logit_bias=bias, max_tokens=8))
    assert (reply.status, reply.json["error"]["param"]) == (400, "logit_bias")


def test_the_flags_that_shape_answers(start, tiny, tmp_path):
    template = tmp_path / "thinks.jinja"
    template.write_text("{{ messages[0].content }}\r\n<think>\r\n\r\n", encoding="utf-8-sig")
    flags = ["--chat-template", template, "--alias", "mine", "--thinking-budget", 3, "--seed", 1, "--threads", 1]
    schema = {"type": "json_schema", "json_schema": {"name": "answer", "schema": {"enum": ["yes"]}}}
    with start(tiny, *flags) as server:
        assert server.post("/apply-template", chat("Well?")).json["prompt"] == "Well?\n<think>\n"
        first, second = (server.post(CHAT, chat(response_format=schema, max_tokens=99)).json for _ in range(2))
    message = first["choices"][0]["message"]
    assert message["reasoning_content"] and json.loads(message["content"]) == "yes"
    assert (first["model"], first["choices"]) == ("mine", second["choices"])


def test_a_system_prompt_is_reused_when_the_question_ends_on_the_next_page(server):
    system = {"role": "system", "content": "s" * 200}
    answers = [server.post(CHAT, {"messages": [system, user(letter * 60)], "max_tokens": 1}) for letter in "ab"]
    assert [cached(answer.json) for answer in answers] == [0, 192]


def test_interleaved_agents_read_only_their_tails(server):
    system = {"role": "system", "content": bytes(ids(100, 200)).decode()}

    def converse(agent):
        messages, counts = [system], []
        for turn in range(3):
            messages.append(user(bytes(ids(200 + 10 * agent + turn, 60 if turn else 130)).decode()))
            completion = server.post(CHAT, {"messages": messages, "max_tokens": 4}).json
            counts.append((cached(completion), completion["usage"]["prompt_tokens"]))
            messages.append({"role": "assistant", "content": "An edited answer."})
        return counts

    with ThreadPoolExecutor(8) as pool:
        agents = list(pool.map(converse, range(8)))
    tail = 64 + 16  # A checkpoint lies on the last page boundary that is 16 tokens before a prompt's end.
    assert sum(counts[0][0] < 200 - tail for counts in agents) == 1
    for counts in agents:
        assert all(now[0] >= before[1] - tail for before, now in zip(counts, counts[1:], strict=False)), counts


def test_requests_stay_within_a_ram_cap_that_the_context_fills(moraine, smollm2, is_sanitized):
    with serve(moraine, smollm2, "--gpus", "none", "--ram", "500MiB") as server, ThreadPoolExecutor(64) as pool:
        context = server.get("/props").json["default_generation_settings"]["n_ctx"]
        assert context >= 4096
        replies = [server.post(CHAT, chat(" 7" * 15_000_000))]
        complete(server, ids(0, context - 8), max_tokens=1)
        replies += pool.map(lambda _: server.post(CHAT, chat(" word" * 100_000)), range(64))
        assert {reply.json["error"]["code"] for reply in replies} == {"context_length_exceeded"}
        assert is_sanitized or peak_mib(server) <= 500


def test_an_idle_model_gives_its_memory_back_and_returns(start, smollm2, is_sanitized):
    with start(smollm2, "--idle-unload", 0.3) as server:
        first = complete(server, "Once", max_tokens=2)
        wait_until(lambda: server.log().rstrip().endswith("loads it again."))
        assert server.get("/health").status == 200 and server.metric("moraine_model_loaded") == 0
        assert is_sanitized or resident_mib(server) < smollm2.stat().st_size / 2**20 / 3
        assert scores(complete(server, "Once", max_tokens=2)) == scores(first)
        assert server.metric("llamacpp:tokens_predicted_total") == 4


def test_the_disk_cache_survives_a_restart_and_a_kill_while_it_is_saved(start, tiny, tmp_path):
    folder = tmp_path / "cache"
    flags = ["--threads", 1, "--cache-dir", folder]
    with start(tiny, *flags) as server:
        expected = {0: scores(complete(server, ids(0, 300)))}

    for attempt, pause in enumerate([0, 0.001, 0.004], start=1):
        with start(tiny, *flags) as server:
            assert cached(complete(server, ids(0, 300))) >= 256
            files = set(folder.rglob("*"))
            for seed in range(10 * attempt, 10 * attempt + 3):
                expected[seed] = scores(complete(server, ids(seed, 300)))
            server.process.terminate()
            deadline = time.monotonic() + 60
            while set(folder.rglob("*")) == files:
                assert time.monotonic() < deadline
            time.sleep(pause)
            server.process.kill()
            server.process.wait()

    with start(tiny, *flags) as server:
        assert {seed: scores(complete(server, ids(seed, 300))) for seed in expected} == expected


def disturb(server, seed):
    """Sends one request, well or badly."""
    dice = random.Random(seed)
    opening = str(dice.randrange(2) + seed // 250) * 80 if dice.random() < 0.1 else ""
    text = opening + str(seed % 100)
    path, body = dice.choice(
        [
            (CHAT, chat(text, max_tokens=2, logprobs=True, stop="w1")),
            (CHAT, chat(text, max_tokens=3, response_format={"type": "json_object"})),
            (COMPLETE, {"prompt": text, "max_tokens": 2}),
            ("/v1/responses", {"input": text, "max_output_tokens": 2}),
            ("/v1/messages", chat(text, max_tokens=2)),
            ("/tokenize", {"content": text}),
        ]
    )
    body["stream"] = dice.random() < 0.5
    data = json.dumps(body).encode()
    manner = dice.choice(["well", "well", "leaves", "cut short", "malformed", "garbled"])
    if manner == "well":
        reply = server.post(path, data)
        assert reply.status == 200 and '"error":{' not in reply.text, reply.text
    elif manner == "leaves":
        limit = dice.choice([2, 2, 2, 4000])
        longer = {name: limit if name.startswith("max_") else value for name, value in body.items()}
        with contextlib.closing(server.send("POST", path, longer)):
            time.sleep(dice.random() * 0.004)
    elif manner == "cut short":
        server.send("POST", path, data[:10], {"Content-Length": str(len(data))}).close()
    elif manner == "malformed":
        assert server.post(path, data[: dice.randrange(len(data))]).status == 400
    else:
        at = dice.randrange(len(data))
        assert server.post(path, data[:at] + bytes([dice.randrange(1, 9)]) + data[at + 1 :]).status == 400


def test_a_soak_of_mixed_requests(start, tiny, tmp_path, is_sanitized):
    template = tmp_path / "short.jinja"
    template.write_text("{{ messages[-1].content }}")
    flags = ["--threads", 1, "--parallel", 4, "--cache-device", "1MiB", "--cache-ram", "8MiB"]
    one_heap = {"MALLOC_ARENA_MAX": "1"}  # A heap for each thread takes thousands of requests to settle.
    with start(tiny, *flags, "--chat-template", template, env=one_heap) as server, ThreadPoolExecutor(8) as pool:
        expected = scores(complete(server, ids(0, 70)))
        threads = Path(f"/proc/{server.process.pid}/task")
        usual = len(list(threads.iterdir())) + 1  # The prefix cache starts its thread with its first copy.
        sizes = []
        for first in range(0, 2000, 500):
            list(pool.map(lambda seed: disturb(server, seed), range(first, first + 500)))
            wait_until(lambda: len(list(threads.iterdir())) <= usual and is_idle(server))
            sizes.append(resident_mib(server))
        assert is_sanitized or sizes[-1] - sizes[0] < 8, sizes
        assert server.metric("moraine_requests_failed_total") == 0
        assert (
            server.metric("moraine_requests_cancelled_total") > 0 and server.metric("moraine_cached_tokens_total") > 0
        )
        assert scores(complete(server, ids(0, 70))) == expected

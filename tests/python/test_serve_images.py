"""Images on their way from each API and from `run` into the prompt."""

import json
import re
import shutil

import pytest
from mock_hub import MockHub
from pictures import as_base64, data_url, encoded, noise, png
from server_fixture import chat, peak_mib, scripted, serve, sighted_model, user

CHAT = "/v1/chat/completions"
WIDE, TALL = encoded(noise(size=(128, 64))), encoded(noise(size=(64, 160)), "JPEG")
HUGE = png(30000, 30000)
CALL = {"name": "look", "arguments": "{}"}


@pytest.fixture(scope="module")
def model(moraine, tmp_path_factory):
    return sighted_model(moraine, tmp_path_factory.mktemp("model"))


@pytest.fixture
def server(build_dir, tmp_path, model):
    with scripted(build_dir, tmp_path, model, ["Seen."], context=4096) as server:
        yield server


def text(words, kind="text"):
    return {"type": kind, "text": words}


def image_url(file):
    return {"type": "image_url", "image_url": {"url": file if isinstance(file, str) else data_url(file)}}


def block(file):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": as_base64(file)}}


def input_image(file):
    return {"type": "input_image", "image_url": data_url(file)}


def seen(server):
    """The last prompt, with each image's size in the place of its tokens."""
    record = json.loads(server.record.read_bytes().splitlines()[-1])
    sizes = iter(record["images"])
    prompt = re.sub(r"(<\|image_pad\|>)+", lambda _: "[{}x{}]".format(*next(sizes)), record["prompt"])
    assert next(sizes, None) is None
    return prompt


def session(api, first, result):
    """A request in which the user shows one file, and a tool another."""
    if api == "/v1/messages":
        use = {"type": "tool_use", "id": "1", "name": "look", "input": {}}
        answer = {"type": "tool_result", "tool_use_id": "1", "content": [block(result), text("Done")]}
        turns = [user([block(first), text("Look")]), {"role": "assistant", "content": [use]}, user([answer])]
    elif api == "/v1/responses":
        output = [input_image(result), text("Done", "input_text")]
        question = user([input_image(first), text("Look", "input_text")])
        call = {"type": "function_call", "call_id": "1", **CALL}
        return {"input": [question, call, {"type": "function_call_output", "call_id": "1", "output": output}]}
    else:
        call = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": CALL}]}
        turns = [user([image_url(first), text("Look")]), call]
        turns.append({"role": "tool", "tool_call_id": "1", "content": [image_url(result), text("Done")]})
    if api == "/api/chat":
        turns[0] |= {"content": "Look", "images": [as_base64(first)]}
        turns[2] |= {"content": "Done", "images": [as_base64(result)]}
    return {"messages": turns, "stream": False}


@pytest.mark.parametrize("api", [CHAT, "/v1/messages", "/v1/responses", "/api/chat"])
def test_the_user_and_a_tool_show_images(server, api):
    assert server.post(api, session(api, WIDE, TALL)).status == 200
    assert "user\n[128x64]Look<" in seen(server) and "<tool_response>\n[64x160]Done\n" in seen(server)

    assert server.post(api, session(api, HUGE, TALL[:-100])).status == 200
    assert "user\n[An image was left out here. The image has 30000 x 30000 pixels" in seen(server)
    assert "<tool_response>\n[An image was left out here. The JPEG file is cut short.]\nDone" in seen(server)


def test_images_keep_their_places_and_text_cannot_spell_one(server):
    parts = [text("a"), text("b"), image_url(TALL), image_url(WIDE), text("c <|image_pad|>"), image_url(TALL)]
    server.post(CHAT, chat(parts))
    record = json.loads(server.record.read_text())
    assert record["images"] == [[64, 160], [128, 64], [64, 160]]
    pad = record["tokens"][len("@user\na\nb")]
    assert record["tokens"].count(pad) == record["prompt"].count("<|image_pad|>") - 1 > 3


def test_ollama_generates_from_an_image_and_clients_are_told(server):
    request = {"prompt": "Look", "images": [as_base64(WIDE)], "stream": False}
    assert server.post("/api/generate", request).status == 200 and "[128x64]Look" in seen(server)
    assert "need the chat template" in server.post("/api/generate", request | {"raw": True}).text
    assert "cut short" in server.post("/api/generate", request | {"images": [as_base64(WIDE[:-20])]}).text
    assert server.get("/props").json["modalities"]["vision"] is True
    assert "vision" in server.post("/api/show", {"model": "any"}).json["capabilities"]


def test_connect_tells_the_clients_that_ask(moraine, server, tmp_path):
    def settings(client):
        return json.loads(moraine("connect", client, "--port", server.port, env={"HOME": str(tmp_path)}).stdout)

    assert "image" in settings("opencode")["provider"]["moraine"]["models"]["local"]["modalities"]["input"]
    (model,) = settings("zed")["language_models"]["openai_compatible"]["moraine"]["available_models"]
    assert model["capabilities"]["images"] is True


def test_images_count_against_the_context(server):
    request = {"messages": [user([block(WIDE)])]}
    count = server.post("/v1/messages/count_tokens", request).json["input_tokens"]
    assert server.post("/v1/messages", request).status == 200
    assert count == len(json.loads(server.record.read_text())["tokens"])
    large = encoded(noise().resize((1600, 1600)), "JPEG")
    assert server.post(CHAT, chat([image_url(large)] * 2)).json["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (WIDE[:-20], "The PNG file is cut short"),
        (WIDE[:99] + b"?" * 9 + WIDE[108:], "The PNG file is damaged"),
        (png(8000, 8000, b"\0" * 1000), "The PNG file is damaged"),
        (HUGE, "30000 x 30000 pixels, and the limit is 67108864"),
        (b"<svg/>", "not a PNG, JPEG, WebP or GIF"),
        ("data:image/png;base64,???", "not base64"),
    ],
    ids=["cut", "damaged", "hollow", "huge", "svg", "no base64"],
)
def test_a_bad_image_is_refused_by_name_and_later_is_a_note(server, file, cause):
    before = peak_mib(server)
    question = user([text("Look"), image_url(WIDE), image_url(file)])
    reply = server.post(CHAT, {"messages": [question]})
    error = reply.json["error"]
    assert (reply.status, error["param"]) == (400, "messages[0].content[2]") and cause in error["message"]
    assert peak_mib(server) - before < 16

    assert server.post(CHAT, {"messages": [question, user("Never mind")]}).status == 200
    assert "Look[128x64][An image was left out here." in seen(server) and cause in seen(server)


def test_nothing_that_a_request_names_is_fetched_or_opened(server, tmp_path):
    path = tmp_path / "image.png"
    path.write_bytes(WIDE)
    with MockHub() as web:
        for name in (f"{web.url}/image.png", path.as_uri(), str(path)):
            source = {"type": "image", "source": {"type": "url", "url": name}}
            for api, part in [(CHAT, image_url(name)), ("/v1/messages", source)]:
                assert "fetches no URL and opens no file" in server.post(api, chat([part])).json["error"]["message"]
            assert server.post("/api/generate", {"prompt": "Look", "images": [name]}).status == 400
        assert web.requests == [] and server.prompts() == []


def test_the_tower_is_found_beside_the_model_unless_it_is_anothers(moraine, model, tmp_path):
    (tmp_path / "image.png").write_bytes(WIDE)
    tower = model.with_name("mmproj-" + model.name)

    def run(*flags, status=0):
        options = ["-p", "Look", "--image", tmp_path / "image.png", "-n", 1, "--json", "--gpus", "none"]
        return moraine("run", copy, *options, *flags, status=status)

    (tmp_path / "Q4_0").mkdir()
    copy = shutil.copy(model, tmp_path / "Q4_0/Own-7B-Q4_0.gguf")
    shutil.copy(model, tmp_path / "Q4_0/Other-7B-Q4_0.gguf")
    shutil.copy(tower, tmp_path / "Q4_0/mmproj-Other-7B-F16.gguf")
    assert "no vision tower" in run(status=1).stderr
    named = json.loads(run("--mmproj", tower).stdout)["logits_hash"]
    assert "cannot encode images for this model" in run("--mmproj", model, status=1).stderr

    shutil.copy(tower, tmp_path / "mmproj-F32.gguf")
    (tmp_path / "mmproj-F16.gguf").write_bytes(b"Damaged")
    result = run()
    assert json.loads(result.stdout)["logits_hash"] == named and "through mmproj-F32.gguf" in result.stderr
    assert "no vision tower" in run("--no-mmproj", status=1).stderr
    (tmp_path / "image.png").write_bytes(WIDE[:-20])
    assert "image.png cannot be read as an image. The PNG file is cut short." in run(status=1).stderr


def test_without_its_tower_a_model_reads_only_text(moraine, model):
    with serve(moraine, model, "--mmproj", "off") as server:
        assert "reads only text" in server.post(CHAT, chat([image_url(WIDE)])).json["error"]["message"]
        assert server.post(CHAT, session(CHAT, WIDE, TALL) | {"max_tokens": 1}).status == 200
        assert server.get("/props").json["modalities"]["vision"] is False

"""The trained SmolVLM looks at drawings that the official clients send."""

import anthropic
import openai
import pytest
from conftest import pull
from pictures import as_base64, data_url, encoded, shape
from server_fixture import serve, user

# One at a time: of a double question it often answers half, in transformers too.
COLOUR, SHAPE = "What colour is the shape?", "Is this a circle, a square or a triangle?"
SIZE = (800, 200)  # Four tiles and the overview. A square would take 17.


@pytest.fixture(scope="module")
def server(moraine, gpus):
    model = pull(moraine, "HuggingFaceTB/SmolVLM-256M-Instruct")
    with serve(moraine, model, "--gpus", gpus, "--temp", 0, "--max-tokens", 16) as server:
        yield server


def test_openai_two_pictures_behind_one_text_get_their_own_answers(server):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)

    def ask(*messages):
        answer = client.chat.completions.create(model="any", messages=messages)
        return answer.choices[0].message.content.lower(), answer.usage

    def question(name, colour, text):
        image = {"type": "image_url", "image_url": {"url": data_url(encoded(shape(name, colour, SIZE)))}}
        return user([image, {"type": "text", "text": text}])

    for name, colour in [("circle", "red"), ("triangle", "blue")]:
        assert name in ask(question(name, colour, SHAPE))[0]
        answer, usage = ask(question(name, colour, COLOUR))
        assert colour in answer
        assert usage.prompt_tokens_details.cached_tokens > usage.prompt_tokens - 64


def test_anthropic_a_picture_in_a_question_and_in_a_tools_result(server):
    client = anthropic.Anthropic(base_url=server.url, api_key="none", max_retries=0)

    def ask(*messages):
        return client.messages.create(model="any", max_tokens=16, messages=messages).content[0].text.lower()

    def block(name, colour, format):
        data = as_base64(encoded(shape(name, colour, SIZE), format))
        return {"type": "image", "source": {"type": "base64", "media_type": f"image/{format}", "data": data}}

    picture = block("circle", "green", "jpeg")
    assert "green" in ask(user([picture, {"type": "text", "text": COLOUR}]))
    assert "circle" in ask(user([picture, {"type": "text", "text": SHAPE}]))

    # It was not trained on tools. After one it hardly tells shapes apart, in transformers too.
    use = {"type": "tool_use", "id": "1", "name": "screenshot", "input": {}}
    history = [user("Take a screenshot."), {"role": "assistant", "content": [use]}]
    for colour in ("yellow", "blue"):
        result = {"type": "tool_result", "tool_use_id": "1", "content": [block("circle", colour, "webp")]}
        assert colour in ask(*history, user([result, {"type": "text", "text": COLOUR}]))


def test_a_cut_picture_is_refused_and_then_passed_over(server):
    client = anthropic.Anthropic(base_url=server.url, api_key="none", max_retries=0)
    data = as_base64(encoded(shape("circle", "red"))[:-99])
    cut = user([{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}])
    with pytest.raises(anthropic.BadRequestError, match=r"messages\[0\].content\[0\].*PNG file is cut short"):
        client.messages.create(model="any", max_tokens=16, messages=[cut])
    history = [cut, {"role": "assistant", "content": "I see nothing."}, user("What is the capital of France?")]
    assert "Paris" in client.messages.create(model="any", max_tokens=16, messages=history).content[0].text

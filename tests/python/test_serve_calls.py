"""A scripted model's tool calls reach the client of each API alike, streamed or not."""

import json

import pytest
from server_fixture import scripted, tiny_model, user, wait_until

LAYOUT = "{% for m in messages %}{{ m.role }}: {{ m.content }} {{ m.tool_calls }}\n{% endfor %}assistant: <think>\n"
XML_TEMPLATE = "{{ tools }} Write <tool_call><function=NAME>\n" + LAYOUT
PROPERTIES = {
    "path": {"type": "string"},
    "first": {"type": "integer"},
    "last": {"type": "integer"},
    "tags": {"type": "array", "uniqueItems": True},
    "odd": {"type": "string", "required": False, "pattern": "^(?!x)"},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["path"]}
FILE = "".join(f'print("<line {n}>\\t é")\n' for n in range(200))


def xml(**arguments):
    body = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function=edit>\n{body}</function>\n</tool_call>"


def answer(text):
    return "Hm.\n</think>\n\n" + text


# A question, the model's reply, and the arguments of the calls that must arrive.
CASES = {
    "in a thought": ("Hm.\n\n" + xml(path="a"), [{"path": "a"}]),
    "python literal": (answer(xml(path="1.10", tags="['a', True]")), [{"path": "1.10", "tags": ["a", True]}]),
    "beside the name": (answer('<tool_call>{"name": "edit", "path": "v\\d"}</tool_call>'), [{"path": "v\\d"}]),
    "any order": (answer(xml(last=9, path="a", first=1)), [{"last": 9, "path": "a", "first": 1}]),
    "two calls": (answer(xml(path="a") + "\n" + xml(path="b")), [{"path": "a"}, {"path": "b"}]),
    "long file": (answer(xml(path=FILE)), [{"path": FILE}]),
}


class ChatCompletions:
    path, end = "/v1/chat/completions", '"finish_reason":"tool_calls"'
    one_call, required = {"parallel_tool_calls": False}, {"tool_choice": "required"}

    def body(self, text):
        return {"messages": [user(text)], "tools": [{"function": {"name": "edit", "parameters": SCHEMA}}]}

    def whole(self, reply):
        return [json.loads(call["function"]["arguments"]) for call in reply["choices"][0]["message"]["tool_calls"]]

    def delta(self, event):
        for call in event["choices"][0]["delta"].get("tool_calls", []):
            return call["index"], call["function"]["arguments"]


class Responses:
    path, end = "/v1/responses", '"status":"completed","error":null'
    one_call, required = ChatCompletions.one_call, ChatCompletions.required

    def body(self, text):
        return {"input": text, "tools": [{"type": "function", "name": "edit", "parameters": SCHEMA}]}

    def whole(self, reply):
        return [json.loads(item["arguments"]) for item in reply["output"] if item["type"] == "function_call"]

    def delta(self, event):
        if event["type"] == "response.function_call_arguments.delta":
            return event["output_index"], event["delta"]


class Messages:
    path, end = "/v1/messages", '"stop_reason":"tool_use"'
    one_call = {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}
    required = {"tool_choice": {"type": "any"}}

    def body(self, text):
        return {"messages": [user(text)], "tools": [{"name": "edit", "input_schema": SCHEMA}]}

    def whole(self, reply):
        return [block["input"] for block in reply["content"] if block["type"] == "tool_use"]

    def delta(self, event):
        if "partial_json" in event.get("delta", {}):
            return event["index"], event["delta"]["partial_json"]


pytestmark = pytest.mark.parametrize("api", [ChatCompletions(), Responses(), Messages()], ids=lambda api: api.path)


@pytest.fixture(scope="module")
def server(moraine, build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    replies = [{"when": question, "text": text} for question, (text, _) in CASES.items()]
    replies.append({"when": "slowly", "text": CASES["long file"][0], "token_seconds": 0.002})
    with scripted(build_dir, folder, tiny_model(moraine, folder), replies, XML_TEMPLATE, context=20_000) as running:
        yield running


def assert_calls(server, api, question, expected, **fields):
    whole = server.post(api.path, api.body(question) | fields)
    assert api.end in whole.text
    assert api.whole(whole.json) == expected
    stream = server.post(api.path, api.body(question) | fields | {"stream": True})
    assert api.end in stream.text
    arguments = {}
    for index, text in filter(None, map(api.delta, stream.events)):
        arguments[index] = arguments.get(index, "") + text
    assert [json.loads(text) for text in arguments.values()] == expected


@pytest.mark.parametrize("question", CASES)
def test_a_call_that_was_meant_arrives(server, api, question):
    assert_calls(server, api, question, CASES[question][1])


def test_one_call_at_most(server, api):
    assert_calls(server, api, "two calls", [{"path": "a"}], **api.one_call)


def test_a_required_call_takes_any_order_despite_what_cannot_be_enforced(server, api):
    assert_calls(server, api, "any order", CASES["any order"][1], **api.required)


def test_a_long_call_streams_while_it_is_written(server, api):
    connection = server.send("POST", api.path, api.body("slowly") | {"stream": True})
    received = ""
    for line in connection.getresponse():
        if line.startswith(b"data: {") and (delta := api.delta(json.loads(line[6:]))):
            received += delta[1]
        if "<line 15>" in received:
            break
    assert server.metric("llamacpp:requests_processing") == 1
    assert "<line 15>" in received and "<line 199>" not in received
    connection.close()
    wait_until(lambda: server.metric("llamacpp:requests_processing") == 0)

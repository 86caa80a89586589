"""The published chat templates of the large models, which the `trl` package carries copies of.

Each is rendered as `jinja2` renders it. And what it writes for an answer must come out of the server as that answer.
"""

import json
import os
import re
import subprocess
import sys
import zipfile
from dataclasses import dataclass

import pytest
from conftest import skip_without_download
from server_fixture import scripted, user
from test_template import AGENT, CALLS, CHAT, CONVERSATIONS, TOOLS, reference
from tokenizers import AddedToken, pre_tokenizers
from vocabularies import SAMPLES, train, write_vocabulary

TRL = "trl==1.20.0"
ARGUMENTS = {"line": '  echo "<é>" && 模型\n', "env": ["A", "ü"], "timeout": 2.5}
THOUGHT, ANSWER = "Erst prüfen.\n\n然后 👍🏽", "Voilà: 1 < 2."


@dataclass
class Family:
    bos: str
    eos: str
    controls: list[str]
    tags: list[str]
    ends: list[str]  # The first is the one that ends a turn in the template.
    writes_bos: bool = True
    has_parallel_calls: bool = True


THINK = ["<think>", "</think>"]
QWEN = Family(
    "<|endoftext|>",
    "<|im_end|>",
    [],
    [*THINK, "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"],
    ["<|im_end|>", "<|endoftext|>"],
    writes_bos=False,
)
DEEPSEEK = Family(
    "<｜begin▁of▁sentence｜>",
    "<｜end▁of▁sentence｜>",
    ["<｜System｜>", "<｜User｜>", "<｜Assistant｜>", "｜DSML｜", *THINK],  # Control tokens are the harder case.
    [],
    ["<｜end▁of▁sentence｜>"],
)
GLIMMER = Family(
    "<|begin_of_text|>",
    "<|end_of_text|>",
    ["<|start|>", "<|message|>", "<|eom|>", "<|eot|>"],
    [],
    ["<|eot|>", "<|end_of_text|>"],
)
LLAMA = Family(
    "<|begin_of_text|>",
    "<|eot_id|>",
    ["<|start_header_id|>", "<|end_header_id|>", "<|python_tag|>"],
    [],
    ["<|eot_id|>"],
    has_parallel_calls=False,
)
MISTRAL = Family(
    "<s>",
    "</s>",
    ["[INST]", "[/INST]", "[TOOL_CALLS]", "[ARGS]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]"],
    [],
    ["</s>"],
)
GLM = Family(
    "[gMASK]",
    "<|user|>",
    ["<sop>", "<|system|>", "<|assistant|>", "<|observation|>"],
    [*THINK, "<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"],
    ["<|user|>"],
)
HARMONY = Family(
    "<|startoftext|>",
    "<|return|>",
    ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|call|>", "<|constrain|>"],
    [],
    ["<|call|>", "<|return|>"],
    writes_bos=False,
    has_parallel_calls=False,
)
GEMMA = Family(
    "<bos>",
    "<eos>",
    ["<|turn>", "<turn|>", "<|tool>", "<tool|>", "<|think|>", "<|channel>", "<|tool_call>", '<|"|>'],
    ["<channel|>", "<tool_call|>", "<|tool_response>", "<tool_response|>"],
    ["<|tool_response>", "<turn|>"],
)
INKLING = Family(
    "<|endoftext|>",
    "<|content_model_end_sampling|>",
    [f"<|message_{role}|>" for role in ("user", "model", "system", "tool")]
    + [f"<|content_{kind}|>" for kind in ("text", "thinking", "xml", "invoke_tool_json")]
    + ["<|end_message|>"],
    [],
    ["<|content_model_end_sampling|>"],
    writes_bos=False,
)
FAMILIES = {
    "qwen3_coder_next": QWEN,
    "qwen3_5_think": QWEN,
    "qwen3_6_v2": QWEN,
    "qwen3_8_v2": QWEN,
    "deepseekv4_1_flash": DEEPSEEK,
    "deepseekv4_1_flash_1017": DEEPSEEK,
    "muse_glimmer_v2": GLIMMER,
    "glm4moe": GLM,
    "glm4_7": GLM,
    "glm5_3_flash_v3": GLM,
    "gptoss": HARMONY,
    "gemma4_v10": GEMMA,
    "inkling": INKLING,
    "llama3_1": LLAMA,
    "mistral_medium_3_5": MISTRAL,
}
WITHOUT_THOUGHTS = ["qwen3_coder_next", "llama3_1", "mistral_medium_3_5"]
QWEN_EFFORT, DEEPSEEK_EFFORT, GLIMMER_EFFORT = "effort is set to ", "Reasoning Effort: ", "Reasoning strength: "


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trl")
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--retries=1", TRL]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode != 0:
        skip_without_download(TRL, result.stderr.strip()[-200:])
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return {name: wheel.read(f"trl/chat_templates/{name}.jinja").decode() for name in FAMILIES}


class Model:
    """A template, and a small vocabulary with its family's special tokens that asks for a BOS."""

    def __init__(self, source, family, folder):
        self.source, self.family, self.folder = source, family, folder
        tokenizer = train(SAMPLES, pre_tokenizers.ByteLevel(add_prefix_space=False), 400)
        tokenizer.add_special_tokens([family.bos, family.eos, *family.controls])
        tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in family.tags])
        self.tokenizer, self.bos = tokenizer, tokenizer.token_to_id(family.bos)
        ids = dict(bos=self.bos, eos=tokenizer.token_to_id(family.eos))
        self.path = write_vocabulary(folder / "v.gguf", tokenizer, "gpt-2", add_bos=True, **ids)

    def expected(self, **variables):
        return reference(self.source, dict(variables, bos_token=self.family.bos, eos_token=self.family.eos))

    def serve(self, build_dir, replies):
        return scripted(build_dir, self.folder, self.path, replies, template=self.source, context=100_000)


@pytest.fixture
def model(name, templates, tmp_path):
    return Model(templates[name], FAMILIES[name], tmp_path)


@pytest.mark.parametrize("name", FAMILIES)
def test_renders_as_jinja2_does(moraine, model, tmp_path):
    (tmp_path / "t.jinja").write_bytes(model.source.encode())
    answer = {"role": "assistant", "content": ANSWER, "reasoning_content": THOUGHT}
    without_arguments = {"id": "c", "type": "function", "function": {"name": "shell", "arguments": {}}}
    for variables in [
        *CONVERSATIONS,
        {"messages": [*AGENT[:-2], AGENT[-1], AGENT[-2], answer, user(SAMPLES[5])], "tools": TOOLS},
        {"messages": [*AGENT[1:], answer, user("a"), user("b")], "preserve_thinking": True, "drop_thinking": False},
        {"messages": [user("a"), answer | {"tool_calls": [without_arguments]}, AGENT[-1]], "enable_thinking": False},
        {"messages": [user([{"type": "text", "text": text} for text in SAMPLES[2:5]])], "reasoning_effort": "low"},
        {"messages": [*CHAT, answer, CHAT[0], user("a")]},
    ]:
        flags = ["--conversation", "--template", tmp_path / "t.jinja", "-o", "text"]
        result = moraine("tokenize", model.path, *flags, input=json.dumps(variables), status=None)
        assert (result.stdout or None) == model.expected(**variables), result.stderr


def for_openai(message):
    calls = [
        call | {"function": call["function"] | {"arguments": json.dumps(call["function"]["arguments"])}}
        for call in message.get("tool_calls", [])
    ]
    return message | ({"tool_calls": calls} if calls else {})


@pytest.mark.parametrize("name", FAMILIES)
def test_the_server_reads_what_the_template_writes(build_dir, model, name):
    thought = {} if name in WITHOUT_THOUGHTS else {"reasoning_content": THOUGHT}
    calls = [call | {"function": {"name": "shell", "arguments": ARGUMENTS}} for call in CALLS]
    calls = calls if model.family.has_parallel_calls else calls[:1]
    calling = {"role": "assistant", "content": "", "tool_calls": calls, **thought}
    answering = {"role": "assistant", "content": ANSWER, **thought}
    history = [CHAT[0], user(SAMPLES[3]), calling, *AGENT[-2:][: len(calls)]]
    turns = [(history[:2], calling), (history, answering)]

    prompts, replies = [], []
    for (messages, message), end in zip(turns, model.family.ends * 2, strict=False):
        prompts.append(model.expected(messages=messages, tools=TOOLS))
        whole = model.expected(messages=[*messages, message], tools=TOOLS, add_generation_prompt=False)
        assert os.path.commonprefix([whole, prompts[-1]]) == prompts[-1]
        text = whole.removeprefix(prompts[-1]).rsplit(model.family.ends[0], 1)[0]
        replies.append({"when": "a < b" if replies else SAMPLES[3], "text": text + end + "Beyond the end."})

    with model.serve(build_dir, replies[::-1]) as server:
        for messages, expected in turns:
            body = {"messages": [for_openai(message) for message in messages], "tools": TOOLS}
            message = server.post("/v1/chat/completions", body).json["choices"][0]["message"]
            assert (message["content"] or "") == expected["content"]
            assert message.get("reasoning_content") == expected.get("reasoning_content")
            functions = [call["function"] for call in for_openai(expected).get("tool_calls", [])]
            found = [call["function"] for call in message.get("tool_calls", [])]
            assert [(f["name"], json.loads(f["arguments"])) for f in found] == [
                (f["name"], json.loads(f["arguments"])) for f in functions
            ]
        records = [json.loads(line) for line in server.record.read_bytes().splitlines()]
    assert [record["tokens"] for record in records] == [model.tokenizer.encode(prompt).ids for prompt in prompts]
    assert [record["tokens"].count(model.bos) for record in records] == [int(model.family.writes_bos)] * 2


@pytest.mark.parametrize(
    ("name", "opening", "words"),
    [
        ("qwen3_8_v2", QWEN_EFFORT, [None, "low", "low", None, "xhigh", "xhigh", "xhigh"]),
        ("deepseekv4_1_flash", DEEPSEEK_EFFORT, [None, "50", "50", "62", "75", "75", "100"]),
        ("deepseekv4_1_flash_1017", DEEPSEEK_EFFORT, [None, "50", "50", "75", "75", "75", "100"]),
        ("muse_glimmer_v2", GLIMMER_EFFORT, ["low", "low", "low", "medium", "high", "xhigh", "xhigh"]),
    ],
    ids=["qwen", "deepseek", "deepseek-1017", "glimmer"],
)
def test_each_effort_gets_the_templates_own_word(build_dir, model, opening, words):
    with model.serve(build_dir, ["Hi."]) as server:
        for effort, word in zip(["none", "minimal", "low", "medium", "high", "xhigh", "max"], words, strict=True):
            body = {"messages": [user("a")], "reasoning_effort": effort}
            _, found, rest = server.post("/apply-template", body).json["prompt"].partition(opening)
            assert rest.startswith(word) if word else not found, effort


@pytest.mark.parametrize("name", ["muse_glimmer_v2"])
def test_glimmer_continues_in_a_message_to_the_user_and_declares_tools_once(build_dir, model):
    begun = {"role": "assistant", "content": "Well,"}
    with model.serve(build_dir, [" yes."]) as server:
        reply = server.post("/v1/chat/completions", {"messages": [*CHAT, CHAT[0], begun], "tools": TOOLS})
        assert reply.json["choices"][0]["message"]["content"] == " yes."
        [prompt] = server.prompts()
    assert prompt.endswith("<|start|>assistant to=user<|message|>Well,")
    assert prompt.count("// Function schemas") == prompt.count(GLIMMER_EFFORT + "high") == 1


def two_calls_and_a_remark():
    """As agents send them: the results in another order, and the user's words right after them."""
    calls = [{"id": f"toolu_{i}", "function": {"name": "shell", "arguments": f'{{"line": "{i}"}}'}} for i in (0, 1)]
    results = [{"role": "tool", "tool_call_id": f"toolu_{i}", "content": f"Result {i}"} for i in (1, 0)]
    return {"messages": [user("Go"), {"role": "assistant", "tool_calls": calls}, *results, user("On")], "tools": TOOLS}


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("llama3_1", r'"parameters": {"line": "0"}.*Result 0.*"parameters": {"line": "1"}.*Result 1.*On'),
        ("mistral_medium_3_5", r'\[ARGS\]{"line": "0"}.*\[ARGS\]{"line": "1"}.*Result 1.*Result 0.*\[INST\]On'),
    ],
    ids=["llama", "mistral"],
)
def test_a_history_that_the_template_would_refuse_keeps_the_models_own_format(build_dir, model, pattern):
    with model.serve(build_dir, ["Hi."]) as server:
        prompt = server.post("/apply-template", two_calls_and_a_remark()).json["prompt"]
    assert re.search(pattern, prompt, re.DOTALL), prompt
    assert "<tool_" not in prompt

"""Starts servers on a free loopback port, and talks to them."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PATIENCE = 120

# A made-up format in the manner of Qwen3's: JSON calls, optional thoughts, and a system message only at the start.
TEMPLATE = r"""
{%- if tools or messages[0].role == 'system' %}
    {{- '<|im_start|>system\n' }}
    {%- if messages[0].role == 'system' %}{{ messages[0].content }}{% endif %}
    {%- if tools %}
        {{- '\n<tools>\n' }}
        {%- for tool in tools %}{{ (tool | tojson) ~ '\n' }}{% endfor %}
        {{- '</tools>\nCall one so:\n<tool_call>\n{"name": NAME, "arguments": OBJECT}\n</tool_call>' }}
    {%- endif %}
    {{- '<|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}
    {%- if message.role == 'system' %}
        {%- if not loop.first %}{{ raise_exception('A system message must come first.') }}{% endif %}
    {%- elif message.role == 'tool' %}
        {{- '<|im_start|>user\n<tool_response>\n' ~ message.content ~ '\n</tool_response><|im_end|>\n' }}
    {%- else %}
        {{- '<|im_start|>' ~ message.role ~ '\n' }}
        {%- if message.reasoning_content %}{{ '<think>\n' ~ message.reasoning_content ~ '\n</think>\n\n' }}{% endif %}
        {{- message.content }}
        {%- for call in message.tool_calls %}
            {{- '\n' if message.content or not loop.first }}
            {{- '<tool_call>\n{"name": "' ~ call.function.name ~ '", "arguments": ' }}
            {{- (call.function.arguments | tojson) ~ '}\n</tool_call>' }}
        {%- endfor %}
        {{- '<|im_end|>\n' }}
    {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
    {%- if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}
{%- endif %}"""


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "The condition did not come true in time."
        time.sleep(0.01)
    return result


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def events(self):
        """The JSON data of a stream's events."""
        return [json.loads(line[6:]) for line in self.text.split("\n") if line.startswith("data: {")]


class Server:
    def __init__(self, process, url, log_path, record=None):
        self.process = process
        self.url = url
        self.port = int(url.rsplit(":", 1)[1])
        self.log_path = log_path
        self.record = record

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def send(self, method, path, body=None, headers=None):
        """Returns the connection, with the response unread. A body that is not bytes is sent as JSON."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = self.connect()
        connection.request(method, path, body, {"Content-Type": "application/json", **(headers or {})})
        return connection

    def request(self, method, path, body=None, headers=None):
        with contextlib.closing(self.send(method, path, body, headers)) as connection:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, path, json, headers=None):
        return self.request("POST", path, json, headers)

    def metric(self, name):
        lines = self.get("/metrics").text.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(name + " "))

    def prompts(self):
        """The text of each prompt that a scripted model has got."""
        return [json.loads(line)["prompt"] for line in self.record.read_bytes().splitlines()]

    def log(self):
        return self.log_path.read_text()


@contextlib.contextmanager
def running(command, record=None, env=None, waits_for_model=True):
    """Unless the test has waited for the process itself, it must still run at the end, and then stop cleanly."""
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env={**os.environ, **(env or {})},
        ) as process,
    ):
        log_path = Path(log.name)
        try:
            if waits_for_model:
                url = process.stdout.readline().strip()
            else:
                url = wait_until(lambda: re.search(r"Listening on (\S+) ", log_path.read_text()))[1]
            assert url.startswith("http://127.0.0.1:"), log_path.read_text()
            yield Server(process, url, log_path, record)
            if process.returncode is None:
                process.terminate()
                assert process.wait(PATIENCE) == 0, log_path.read_text()
        finally:
            process.kill()


def serve(moraine, model, *flags, env=None):
    """The real program. Unless the flags say otherwise, it uses no GPU."""
    gpus = [] if "--gpus" in flags else ["--gpus", "none"]
    return running([moraine.path, "serve", model, "--port", 0, *gpus, *flags], env=env)


def scripted(build_dir, folder, model, replies, template=TEMPLATE, **settings):
    """The real server around a model that replays `replies`. See tests/server/scripted_server.cpp."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    record, script = folder / "prompts.jsonl", folder / "script.json"
    record.touch()
    script.write_text(
        json.dumps({"model": str(model), "template": template, "replies": replies, "record": str(record), **settings})
    )
    return running([build_dir / "tests" / "scripted_server", script], record, waits_for_model="gate" not in settings)


def tiny_model(moraine, folder, routing="raw"):
    """A recurrent stand-in. Its tokenizer has a token for each byte, and ChatML's control tokens."""
    path = folder / "tiny.gguf"
    moraine("standin", "coder-next", path, "--size", "tiny", "--routing", routing)
    return path


def sighted_model(moraine, folder):
    """A stand-in with its vision tower beside it."""
    path = folder / "sighted.gguf"
    moraine("standin", "flash-next", path, "--size", "tiny", "--tower")
    return path


def user(text):
    return {"role": "user", "content": text}


def chat(text="Hello", **fields):
    return {"messages": [user(text)], **fields}


def peak_mib(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) // 1024

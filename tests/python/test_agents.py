"""Codex and Claude Code work with a scripted model: one tool round trip, and a long session. aider makes an edit.

All their settings are what `moraine connect` wrote. Their flags only choose the output's format and allow the tools.
"""

import importlib.util
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from client_fixture import call
from pictures import encoded, shape
from programs import need
from server_fixture import sighted_model

ISOLATE = ["unshare", "--net", "--mount", "--map-root-user"]
COMMAND = "echo round   trip"  # Only a shell's output has the two words one space apart.
ANSWER = "The shell has answered."
CLOUD_KEYS = {"ANTHROPIC_API_KEY": "sk-cloud", "OPENAI_API_KEY": "sk-cloud"}

TURNS, IMAGE_TURN, WRITING_TURN = 30, 3, 20
SUMMARY = "So far I have counted, and should go on."
LONG_FILE = "".join(f'line {n}: print("a < b", path + "\\n")  # naïve 模型\n' for n in range(400))


def bundled(package, program):
    spec = importlib.util.find_spec(package)
    if not spec:
        pytest.skip(f"{package} is not installed")
    return str(Path(spec.origin).parent / program)


def codex(*flags):
    return [bundled("codex_cli_bin", "bin/codex"), "exec", "--json", "--skip-git-repo-check", *flags, "Try the shell."]


def claude(*flags):
    return [bundled("claude_agent_sdk", "_bundled/claude"), "--print", "Try the shell.", *flags]


@dataclass
class Session:
    output: str
    prompts: list[str]

    @property
    def events(self):
        return [json.loads(line) for line in self.output.splitlines()]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def run_agent(build_dir, tmp_path, project, smollm2):
    """The agent has no network but loopback, an empty home and none of our variables. It must look up no host."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATE, "true"], capture_output=True).returncode != 0:
        pytest.skip("This machine does not allow private namespaces")

    def run(client, command, replies, context, env=None, model=smollm2):
        home, temporary = tmp_path / "home", tmp_path / "tmp"
        home.mkdir()
        temporary.mkdir()
        plan = {
            "build_dir": str(build_dir),
            "folder": str(tmp_path),
            "project": str(project),
            "model": str(model),
            "replies": replies,
            "context": context,
            "client": client,
            "command": command,
            "env": {"HOME": str(home), "TMPDIR": str(temporary), "PATH": "/usr/bin:/bin", **(env or {})},
        }
        helper = Path(__file__).with_name("isolated_agent.py")
        result = subprocess.run(
            [*ISOLATE, sys.executable, helper], input=json.dumps(plan), capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        record = json.loads(result.stdout)
        assert record["hosts"] == []
        return Session(record["output"], record["prompts"])

    return run


@pytest.fixture
def round_trip(run_agent):
    """The user's shell has keys for the vendors, and the server accepts only its own."""

    def run(client, command, tool, arguments):
        reply = f"<think>\nHm.\n</think>\n\n{call(tool, arguments)}"
        replies = [{"when": "<tool_response>", "text": ANSWER}, {"text": reply, "prompt_seconds": 0.3}]
        session = run_agent(client, command, replies, 131072, CLOUD_KEYS)
        first, second = (prompt for prompt in session.prompts if f'"name": "{tool}"' in prompt)
        assert "round trip" in second.split("<tool_response>")[1]
        assert second.startswith(first + reply)
        return session.events

    return run


def test_codex(round_trip):
    events = round_trip("codex", codex(), "exec_command", {"cmd": COMMAND})
    assert ANSWER in [event.get("item", {}).get("text") for event in events]
    assert events[-1]["usage"]["cached_input_tokens"] > 1000


def test_claude_code(round_trip):
    command = claude("--output-format", "stream-json", "--verbose", "--allowedTools", "Bash(echo *)")
    start, *_, result = round_trip("claude-code", command, "Bash", {"command": COMMAND})
    assert start["apiKeySource"] == "none"  # Or that key would be sent too.
    assert result["result"] == ANSWER
    assert result["modelUsage"]["local"]["contextWindow"] == 131072
    assert result["usage"]["cache_read_input_tokens"] > 1000


@pytest.mark.parametrize("client", ["codex", "claude-code"])
def test_an_image_that_a_tool_opens_reaches_the_model(moraine, run_agent, project, tmp_path, client):
    path = project / "square.png"
    path.write_bytes(encoded(shape("square", "red")))
    if client == "codex":
        command, look = codex(), call("view_image", {"path": str(path)})
    else:
        command, look = claude("--allowedTools", "Read"), call("Read", {"file_path": str(path)})
    replies = [{"when": "<tool_response>", "text": ANSWER}, look]
    session = run_agent(client, command, replies, 262144, model=sighted_model(moraine, tmp_path))
    assert ANSWER in session.output
    assert session.prompts[-1].split("<tool_response>")[-1].count("<|image_pad|>") == (480 // 32) * (352 // 32)


@pytest.fixture
def long_session(run_agent, project):
    """The model calls a tool in each turn. Most print numbers, which fill the least context that `connect` accepts."""
    (project / "square.png").write_bytes(encoded(shape("square", "red")))
    assert len(LONG_FILE.encode()) > 20_000

    def run(client, command, context, asks_for_summary, shell, look, write):
        calls = [shell(f"seq {turn}000 {turn}200") for turn in range(1, TURNS + 1)]
        calls[IMAGE_TURN], calls[WRITING_TURN] = look, write
        session = run_agent(client, command, [{"when": asks_for_summary, "text": SUMMARY}, *calls, ANSWER], context)

        turns = [prompt for prompt in session.prompts if asks_for_summary not in prompt]
        assert len(turns) == TURNS + 1
        assert 1 <= len(session.prompts) - len(turns) <= TURNS // 6, "It must compact, but not all the time."
        assert SUMMARY in turns[-1] and f"{TURNS}200" in turns[-1].split("<tool_response>")[-1]
        assert "image" in turns[IMAGE_TURN + 1].split("<tool_response>")[-1].lower()
        assert (project / "long.txt").read_text() == LONG_FILE
        return session.events

    return run


def test_codex_finishes_a_long_session(long_session, project):
    def shell(command):
        return call("exec_command", {"cmd": command})

    events = long_session(
        "codex",
        codex("--sandbox", "workspace-write"),
        context=32768,
        asks_for_summary="CONTEXT CHECKPOINT COMPACTION",
        shell=shell,
        look=call("view_image", {"path": str(project / "square.png")}),
        write=shell(f"cat > long.txt <<'END'\n{LONG_FILE}END"),
    )
    assert events[-1]["type"] == "turn.completed" and events[-2]["item"]["text"] == ANSWER


def test_claude_code_finishes_a_long_session(long_session, project):
    output = ["--output-format", "stream-json", "--verbose", "--include-partial-messages"]
    events = long_session(
        "claude-code",
        claude(*output, "--allowedTools", "Bash(seq *)", "Read", "Write"),
        context=65536,
        asks_for_summary="create a detailed summary",
        shell=lambda command: call("Bash", {"command": command}),
        look=call("Read", {"file_path": str(project / "square.png")}),
        write=call("Write", {"file_path": str(project / "long.txt"), "content": LONG_FILE}),
    )
    assert events[-1]["result"] == ANSWER and not events[-1]["is_error"]
    pieces = [event.get("event", {}).get("delta", {}).get("partial_json", "") for event in events]
    assert max(map(len, pieces)) < len(LONG_FILE) / 4 and sum(map(len, pieces)) > len(LONG_FILE)


def aider(*arguments):
    return [need("aider"), "--no-pretty", "--yes-always", "--no-show-release-notes", *arguments]


def test_aider_edits_a_file_and_commits_it(run_agent, project):
    (project / "greet.py").write_text('print("Hello")\n')
    edit = 'greet.py\n```\nprint("Goodbye")\n```\n'
    replies = [{"when": "commit message", "text": "Say goodbye"}, edit]
    session = run_agent("aider", aider("--message", "Say goodbye instead.", "greet.py"), replies, 32768, CLOUD_KEYS)
    assert (project / "greet.py").read_text() == 'print("Goodbye")\n' and "Warning for" not in session.output
    assert 'print("Hello")' in session.prompts[0] and "Say goodbye" in session.output.partition("Commit ")[2]


def test_aider_is_answered_by_the_real_program(run_agent):
    command = aider("--no-git", "--chat-mode", "ask", "--message", "What is the capital of France?")
    assert "Paris" in run_agent("aider", command, None, 2048).output

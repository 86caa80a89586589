"""The nginx file that is shipped, in real nginx before two real replicas."""

import contextlib
import re
import socket
import subprocess

import pytest
from conftest import ROOT
from programs import need
from server_fixture import Server, chat, scripted, serve, tiny_model, user, wait_until

KEY = {"Authorization": "Bearer team-key"}
HEADERS = ["X-Session-Id", "X-Session-Affinity", "X-Claude-Code-Session-Id", "Session-Id", "session_id"]
# In place of /etc/nginx/nginx.conf, so that any user can run it.
FRAME = """daemon off; pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; scgi_temp_path scgi; uwsgi_temp_path uwsgi;
    include moraine.conf;
}"""


@contextlib.contextmanager
def nginx(folder, first, second):
    """Only the ports differ from the shipped file."""
    with socket.socket() as reserved:  # nginx cannot choose a free port, but it can share one that nobody listens on.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        text = (ROOT / "packaging/nginx.conf").read_text()
        changes = {"127.0.0.1:8080;": f"{address};", ":8081;": f":{first.port};", ":8082;": f":{second.port};"}
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, new)
        (folder / "moraine.conf").write_text(text)
        (folder / "nginx.conf").write_text(FRAME)
        with subprocess.Popen([need("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
            try:
                wait_until(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
                yield Server(process, f"http://{address}", None)
            finally:
                process.terminate()


@pytest.fixture(scope="module")
def model(moraine, tmp_path_factory):
    return tiny_model(moraine, tmp_path_factory.mktemp("model"), "skewed")


@pytest.fixture
def team(moraine, model, tmp_path):
    """The proxy, and the replicas by their addresses."""
    flags = ["--api-key", "team-key", "--threads", 1]
    with (
        serve(moraine, model, *flags) as first,
        serve(moraine, model, *flags) as second,
        nginx(tmp_path, first, second) as proxy,
    ):
        yield proxy, {f"127.0.0.1:{replica.port}": replica for replica in (first, second)}


def replica_of(reply):
    """The last that was tried."""
    assert reply.status == 200, reply.text
    return reply.headers["X-Moraine-Replica"].split(", ")[-1]


def homes(proxy, header="X-Session-Id"):
    """Where 64 conversations go. The ports are random, and no fewer make it certain that both replicas get some."""
    return {f"talk-{n}": replica_of(proxy.get("/health", {header: f"talk-{n}"})) for n in range(64)}


def test_the_shipped_file_listens_on_loopback_only():
    assert re.findall(r"^\s*listen\s+(.*);", (ROOT / "packaging/nginx.conf").read_text(), re.M) == ["127.0.0.1:8080"]


def test_each_header_spreads_conversations_and_without_one_a_client_stays(team):
    proxy, replicas = team
    for header in HEADERS:
        assert set(homes(proxy, header).values()) == set(replicas), header
    assert len({replica_of(proxy.get("/health")) for _ in range(8)}) == 1


def test_a_conversation_finds_its_cache_at_each_turn(team):
    proxy, _ = team
    for home, name in {home: name for name, home in homes(proxy).items()}.items():
        messages, cached = [], []
        for turn in range(3):
            messages.append(user(f"{name}, turn {turn}. " + "Some words. " * 12))
            body = {"messages": messages, "max_tokens": 2, "stream": True, "stream_options": {"include_usage": True}}
            reply = proxy.post("/v1/chat/completions", body, {"X-Session-Id": name, **KEY})
            assert replica_of(reply) == home
            cached.append(reply.events[-1]["usage"]["prompt_tokens_details"]["cached_tokens"])
            messages.append({"role": "assistant", "content": "Yes."})
        assert 0 == cached[0] < cached[1] < cached[2]


def test_the_other_replica_answers_for_one_that_stopped(team):
    proxy, replicas = team
    name, home = homes(proxy).popitem()
    stopped = replicas.pop(home).process
    stopped.terminate()
    assert stopped.wait() == 0
    reply = proxy.post("/v1/chat/completions", chat(max_tokens=2), {"X-Session-Id": name, **KEY})
    assert [replica_of(reply)] == list(replicas)


def test_the_key_is_checked_and_a_large_body_passes(team):
    proxy, _ = team
    body = chat(max_tokens=1, padding="x" * (2 << 20))
    assert proxy.post("/v1/chat/completions", chat()).status == 401
    assert proxy.post("/v1/chat/completions", body, KEY).status == 200


def test_a_stream_is_not_held_back_and_leaving_cancels_it(build_dir, model, tmp_path):
    """The scripted prompt takes an hour, so no buffer ever fills."""
    replies = [{"text": "Never.", "prompt_seconds": 3600}]
    with (
        scripted(build_dir, tmp_path, model, replies, keep_alive_seconds=1) as first,
        scripted(build_dir, tmp_path, model, replies, keep_alive_seconds=1) as second,
        nginx(tmp_path, first, second) as proxy,
    ):

        def running():
            return sum(replica.metric("llamacpp:requests_processing") for replica in (first, second))

        with contextlib.closing(proxy.send("POST", "/v1/chat/completions", chat(stream=True))) as connection:
            received = connection.getresponse().read1()
            assert received.startswith(b"data: ") and len(received) < 2048
            wait_until(lambda: running() == 1)
        wait_until(lambda: running() == 0)

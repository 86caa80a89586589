"""A Hugging Face of our own on the loopback interface, which can misbehave."""

import contextlib
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPOSITORY = "owner/repo"
COMMIT = "c" * 40


def is_large(name):
    return name.endswith((".gguf", ".safetensors"))


def checksum(name, content):
    if is_large(name):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        name = unquote(url.path.removeprefix(f"/{hub.repository}/resolve/main/"))
        hub.requests.append({"method": self.command, "name": name, **self.headers})
        hub.times.append(time.monotonic())
        credentials = self.headers["Authorization"]
        if refusal := hub.refuse(name):
            status, headers = refusal
            if status:
                self.answer(status, **headers)
        elif (hub.token or credentials) and credentials != f"Bearer {hub.token}":
            self.answer(401)
        elif url.path == hub.listing and hub.has_listing:
            self.list_files(int(parse_qs(url.query).get("cursor", [0])[0]))
        elif name in hub.foreign_files:
            self.answer(200, hub.foreign_files[name])
        elif name not in hub.files:
            self.answer(404)
        elif hub.storage:
            linked = {"X_Linked_Etag": f'"{checksum(name, hub.files[name])}"', "X_Linked_Size": len(hub.files[name])}
            self.answer(302, Location=hub.storage + self.path, **linked)
        else:
            self.send_file(name)

    do_HEAD = do_GET

    def list_files(self, first):
        hub, entries = self.server, []
        for name, content in list(hub.files.items())[first : first + 2]:
            entry = {"type": "file", "path": name, "size": hub.claimed_size or len(content)}
            oid = {"oid": checksum(name, content)}
            entries.append(entry | ({"oid": "0" * 40, "lfs": oid} if is_large(name) else oid))
        more = first + 2 < len(hub.files)
        link = {"Link": f'<{hub.url}{hub.listing}?recursive=true&cursor={first + 2}>; rel="next"'} if more else {}
        self.answer(200, json.dumps(entries).encode(), **link)

    def send_file(self, name):
        hub, content = self.server, self.server.files[name]
        headers = {
            "ETag": '"{}"'.format("1" * 64 if hub.is_storage else checksum(name, content)),
            "X_Repo_Commit": COMMIT,
        }
        asked = self.headers["Range"] if hub.has_ranges else None
        if asked:
            first, last = asked.removeprefix("bytes=").split("-")
            size, content = len(content), content[int(first) : int(last) + 1 if last else None]
            headers["Content_Range"] = f"bytes {first}-{int(first) + len(content) - 1}/{size}"
        self.answer(206 if asked else 200, content, lambda body: hub.tamper(name, body), **headers)

    def answer(self, status, body=b"", tamper=lambda body: body, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "GET":
            with contextlib.suppress(ConnectionError):  # A client may hang up once it has seen enough.
                self.wfile.write(tamper(body))

    def log_message(self, *_):
        pass


class MockHub(ThreadingHTTPServer):
    repository = REPOSITORY
    token = None
    has_listing = True
    has_ranges = True
    claimed_size = None
    storage = None  # The address that requests for files are redirected to.
    is_storage = False  # Whose ETags are no checksums.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.foreign_files = {}  # Of other repositories, by their whole paths.
        self.requests = []
        self.times = []  # Of those.
        self.refuse = lambda name: None  # Or a status and headers. Status 0 hangs up.
        self.tamper = lambda name, body: body  # A shorter body cuts the connection.

    @property
    def listing(self):
        return f"/api/models/{self.repository}/tree/main"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def downloads(self, name):
        """The range asked for in each download of a file."""
        return [r.get("Range") for r in self.requests if (r["method"], r["name"]) == ("GET", name)]

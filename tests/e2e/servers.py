"""Servers that tests start on loopback, and what tests read from a result."""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# A run of a second or two: no think times, and the least warmup.
BRIEF = ["--ignore-trace-delays", "--warmup-requests-per-lane", 1, "--benchmark-duration", 1]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, **options):
    process = subprocess.Popen(list(map(str, command)), **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(30)


def records(folder, phase=None):
    rows = map(json.loads, (folder / "profile_export.jsonl").read_text().splitlines())
    return [row for row in rows if phase in (None, row["metadata"]["benchmark_phase"])]


def summary(folder):
    return json.loads((folder / "profile_export_aiperf.json").read_text())


def value(record, metric):
    return record["metrics"][metric]["value"]


def stream(tokens, **usage):
    """A well-formed chat reply."""
    events = [{"choices": [{"delta": {"content": " a"}}]}] * tokens
    events.append({"choices": [{"delta": {}, "finish_reason": "length"}]})
    events.append({"usage": {"prompt_tokens": 100, "completion_tokens": tokens} | usage})
    return 200, "".join(f"data: {json.dumps(e)}\n\n" for e in events) + "data: [DONE]\n\n"


def obey(request):
    return stream(request["body"]["max_completion_tokens"])


class Mock(ThreadingHTTPServer):
    """Keeps each request for a chat completion, and answers it with `answer(request)`."""

    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = obey
        self.models = [{"id": "mock"}]
        self.requests = []
        self.lookups = []
        self.connections = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A client may hang up at any time."""


class MockHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def do_GET(self):
        self.server.lookups.append((self.path, self.headers["Authorization"]))
        listed = self.path.endswith("/v1/models") and self.server.models
        self.reply(*((200, json.dumps({"data": listed})) if listed else (404, "{}")))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.endswith("/v1/chat/completions"):
            return self.reply(404, "{}")
        request = {"path": self.path, "headers": self.headers, "body": json.loads(body)}
        self.server.requests.append(request)
        self.reply(*self.server.answer(request))

    def reply(self, status, text):
        self.send_response(status)
        kind = "text/event-stream" if text.startswith("data:") else "application/json"
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(text.encode()))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass

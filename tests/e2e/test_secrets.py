"""Keys go only to the hosts that they were given for, and no quoted answer holds one."""

import json

import pytest
from servers import Mock, MockHandler

KEY = "sk/dummy+key="
SECRETS = ["--api-key", KEY, "-H", "Cookie: theme=dark; id=dummy-cookie", "--tokenizer", "builtin"]


class Quoting(MockHandler):
    """Quotes the secrets in refusals, escaped as some JSON writers do, and in a metric's label."""

    def secrets(self):
        return f"{self.headers['Authorization']} {self.headers.get('Cookie', '').split('=')[-1]}"

    def do_GET(self):
        if not self.path.endswith("/metrics"):
            return super().do_GET()
        self.server.lookups.append(
            (self.path, self.headers["Authorization"], self.headers["Cookie"])
        )
        self.reply(200, f'vllm:num_requests_waiting{{user="{self.secrets()}"}} 1\n')

    def do_POST(self):
        if not self.server.refusal:
            return super().do_POST()
        self.rfile.read(int(self.headers["Content-Length"]))
        text = json.dumps({"error": f"wrong key {self.secrets()}"})
        self.reply(self.server.refusal, text.replace("/", "\\/").replace("=", "\\u003d"))


@pytest.fixture
def quoting(mock: Mock, tmp_path):
    (tmp_path / "prompts.jsonl").write_text('{"prompt": "hello"}\n')
    mock.RequestHandlerClass = Quoting
    mock.refusal = 401
    return mock


def measure(reprise, mock, *flags):
    command = ["spec", "measure", "prompts.jsonl", "-k", 3, "--url", mock.url]
    return reprise(*command, *SECRETS, *flags, status=1).stderr


def saved(folder):
    return "".join(path.read_text() for path in folder.rglob("*") if path.is_file())


def test_spec_measure_sends_no_secret_to_another_host(reprise, quoting):
    other = quoting.url.replace("127.0.0.1", "localhost") + "/other/metrics"
    measure(reprise, quoting, "--server-metrics", other)
    assert [seen for seen in quoting.lookups if "other" in seen[0]] == [
        ("/other/metrics", None, None)
    ]


@pytest.mark.parametrize("status, words", [(401, "wrong key Bearer ***"), (200, "HTTP 200")])
def test_spec_measure_quotes_no_secret(reprise, quoting, status, words):
    quoting.refusal = status
    message = measure(reprise, quoting)
    assert words in message
    assert "dummy" not in message


def test_a_refused_reset_is_saved_without_secrets(reprise, quoting, tmp_path):
    study = {
        "sweep": {"isl": 10, "osl": 10, "concurrency": [1], "benchmark-duration": 1},
        "configurations": [{"name": "a", "url": quoting.url}, {"name": "b", "simulate": True}],
    }
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    done = reprise("sweep", "study.yaml", "--reset-cache", *SECRETS, "-o", "out", status=1)
    assert "wrong key Bearer ***" in saved(tmp_path / "out")
    assert "dummy" not in saved(tmp_path / "out") + done.stdout + done.stderr


def test_labels_are_saved_without_secrets(reprise, quoting, tmp_path):
    quoting.refusal = None
    load = ["--isl", 100, "--osl", 4, "--request-count", 2]
    reprise("profile", "--url", quoting.url, *load, *SECRETS, "-o", "out")
    assert "Bearer *** ***" in (tmp_path / "out/server_metrics.jsonl").read_text()
    assert "dummy" not in saved(tmp_path / "out")


def test_a_key_that_is_an_engines_word_leaves_its_labels_whole(reprise, mock, tmp_path):
    class Labelled(MockHandler):
        def do_GET(self):
            if not self.path.endswith("/metrics"):
                return super().do_GET()
            labels = 'source="local_cache_hit",user="local"'
            self.reply(200, f"vllm:prompt_tokens_by_source_total{{{labels}}} 1\n")

    mock.RequestHandlerClass = Labelled
    load = ["--isl", 100, "--osl", 4, "--request-count", 2, "--tokenizer", "builtin"]
    reprise("profile", "--url", mock.url, *load, "--api-key", "local", "-o", "out")
    samples = (tmp_path / "out/server_metrics.jsonl").read_text()
    assert "local_cache_hit" in samples and "***" in samples

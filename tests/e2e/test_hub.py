"""The Hugging Face client, against a stand-in for the hub."""

import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from reference_tokenizers import packaged
from sessions import write_sessions

COMMIT = "c0ffee" + "0" * 34
RANKS = packaged("llama_models", "llama3/tokenizer.model")
MODEL_FILE = "/org/model/resolve/main/tiktoken.model"
DATASET_FILE = "/datasets/org/traces/resolve/main/traces.jsonl"


class Host(ThreadingHTTPServer):
    """Serves `files`. With a `storage` host it redirects there, as the hub does for large files."""

    def __init__(self, files, storage=None):
        super().__init__(("127.0.0.1", 0), HostHandler)
        self.files, self.storage = files, storage
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tokens, self.gated, self.cut_short = [], False, False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class HostHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, token = self.server, self.headers["Authorization"]
        host.tokens.append(token)
        content = host.files.get(self.path)
        if host.gated and token != "Bearer hf_secret":
            self.answer(401, {"X-Error-Code": "GatedRepo"})
        elif content is None:
            self.answer(404, {"X-Error-Code": "EntryNotFound"})
        elif host.storage:
            etag = f'"{hashlib.sha256(content).hexdigest()}"'
            target = host.storage.url + self.path
            self.answer(302, {"Location": target, "X-Repo-Commit": COMMIT, "X-Linked-Etag": etag})
        else:
            self.answer(200, {"Content-Length": len(content)})
            self.wfile.write(content[:100] if host.cut_short else content)

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    write_sessions(tmp_path / "trace.jsonl", sessions=2, turns=3)
    files = {MODEL_FILE: RANKS.read_bytes(), DATASET_FILE: (tmp_path / "trace.jsonl").read_bytes()}
    with Host(files) as storage, Host(files, storage) as front:
        for name in [name for name in os.environ if name.startswith(("HF_", "HUGGINGFACE_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_ENDPOINT", front.url + "/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield front
        front.shutdown()
        storage.shutdown()


@pytest.fixture
def render(reprise):
    def run(name="org/model", *flags, **options):
        return reprise("render", "trace.jsonl", "--tokenizer", name, *flags, **options)

    return run


def test_a_download_is_cached_where_the_hubs_own_client_finds_it(hub, render, tmp_path):
    assert render().stdout == render(RANKS).stdout
    cached = huggingface_hub.hf_hub_download(
        "org/model", "tiktoken.model", cache_dir=tmp_path / "hf/hub", local_files_only=True
    )
    assert cached.endswith(f"snapshots/{COMMIT}/tiktoken.model")
    hub.tokens.clear()
    render()
    render("org/model", "--tokenizer-revision", COMMIT)
    assert hub.tokens == []


def test_a_mirror_needs_no_headers_of_the_hubs(hub, render):
    render(env={"HF_ENDPOINT": hub.storage.url})
    render(env={"HF_HUB_OFFLINE": "1"})


def test_the_token_goes_to_the_hub_and_nowhere_else(hub, render):
    hub.gated = True
    refused = render(env={"HF_TOKEN": "hf_wrong"}, status=2)
    assert "HF_TOKEN" in refused.stderr
    assert "hf_wrong" not in refused.stderr
    render(env={"HF_TOKEN": "hf_secret"})
    assert hub.storage.tokens == [None]


def test_a_saved_login_is_used(hub, render, tmp_path):
    hub.gated = True
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/token").write_text("hf_secret\n")
    render()


def test_offline_nothing_is_asked(hub, render):
    assert "HF_HUB_OFFLINE" in render(env={"HF_HUB_OFFLINE": "1"}, status=2).stderr
    assert hub.tokens == []


def test_a_broken_download_leaves_nothing_behind(hub, render, tmp_path):
    hub.storage.cut_short = True
    assert "cannot download tiktoken.model" in render(status=1).stderr
    assert list((tmp_path / "hf/hub").iterdir()) == []
    hub.storage.cut_short = False
    render()


def test_a_model_without_a_tokenizer_points_to_the_server(hub, render):
    assert "--tokenizer server" in render("org/other", status=2).stderr


def test_a_data_set_is_downloaded_once(hub, reprise, mock, tmp_path):
    def dry_run(name, **options):
        return reprise(
            "profile", "--hf-weka-dataset", name, "--dry-run", "--url", mock.url, **options
        )

    assert "2 traces" in dry_run("org/traces").stdout
    assert (tmp_path / f"hf/hub/datasets--org--traces/snapshots/{COMMIT}/traces.jsonl").exists()
    dry_run("org/traces")
    assert len(hub.tokens) == 1
    assert "no data set org/other" in dry_run("org/other", status=2).stderr

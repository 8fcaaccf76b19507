import os
import shutil
import subprocess
from pathlib import Path

import pytest
from servers import Mock

TOP = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def program():
    return Path(os.environ.get("REPRISE", TOP / "build/reprise")).resolve()


@pytest.fixture
def reprise(program, tmp_path):
    """Runs the program in a scratch folder and checks its exit status."""

    def run(*args, status=0, env=None, timeout=120):
        done = subprocess.run(
            [program, *map(str, args)],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def shared():
    """Real traces, logs and captures, which are not part of the repository."""
    folder = TOP.parent / "shared"
    if not folder.exists():
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.fixture
def serve(program):
    """Starts `reprise serve` with the given flags on a free port, and returns its URL."""
    servers = []

    def start(*flags):
        command = [program, "serve", "--port", "0", *map(str, flags)]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return servers[-1].stdout.readline().strip()

    yield start
    for server in servers:
        server.terminate()
        server.communicate(timeout=30)
        assert server.returncode == 0


@pytest.fixture(scope="session")
def small_corpus(program, tmp_path_factory):
    """Sessions with subagents that fit a context of 4,000 tokens."""
    path = tmp_path_factory.mktemp("corpus") / "small.jsonl"
    shape = "--sessions 8 --turns 8 --system-tokens 256 --first-prompt 400 --growth 80"
    shape += " --output-tokens 12 --max-context 3500 --spawn-chance 0.25 --subagent-turns 2"
    subprocess.run([program, "generate", "-o", path, *shape.split()], check=True)
    return path


@pytest.fixture
def mock():
    server = Mock()
    yield server
    server.shutdown()
    server.server_close()


class Llama:
    def __init__(self, program, model):
        self.program, self.model = program, model

    def command(self, port, *extra):
        options = "-a tiny -t 1 --metrics -np 4 -c 32768 -fa off -ctk f32 -ctv f32 -ub 64"
        where = ["--host", "127.0.0.1", "--port", port]
        return list(map(str, [self.program, "-m", self.model, *where, *options.split(), *extra]))


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """How to start llama.cpp's real server, with four slots of 8,192 tokens."""
    from tiny_model import write_tiny_model

    program = shutil.which(os.environ.get("LLAMA_SERVER", "llama-server"))
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("llama-server is not installed")
    model = tmp_path_factory.mktemp("llama") / "tiny.gguf"
    write_tiny_model(model)
    os.environ["MKL_NUM_THREADS"] = "1"
    return Llama(program, model)

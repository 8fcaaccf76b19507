import os
import subprocess
from pathlib import Path

import pytest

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

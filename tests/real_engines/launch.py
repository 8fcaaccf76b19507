#!/usr/bin/env python3
"""Installs real inference engines, and starts them without a GPU or a model's weights.

As a program, it serves one engine until it is interrupted. Other flags go to the engine.
"""

import argparse
import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reprise-dev/engines"
MODEL_SOURCE = "HuggingFaceTB/SmolLM3-3B"
MODEL = CACHE / MODEL_SOURCE.split("/")[1]
MODEL_NAME = "standin"
STARTUP_LIMIT_S = 600
UV_VERSION = "0.13.15"


@dataclass(frozen=True)
class Settings:
    """A step takes `step_ms`, and `token_us` more for each token that it computes."""

    port: int = 8000
    kv_tokens: int = 1 << 20  # Of each worker.
    context: int = 32768
    step_ms: float = 10  # Dynamo's mock workers have a cost model of their own.
    token_us: float = 20
    # For vLLM. Layers beside the one of full attention, which take blocks of `kv_tokens` too.
    sliding_window: int = 0
    window_layers: int = 1
    recurrent_layers: int = 0

    @property
    def vllm_block(self) -> int:
        return 256 if self.recurrent_layers else 16


@dataclass(frozen=True)
class Server:
    url: str
    worker_urls: Sequence[str] = ()

    def get(self, path: str) -> str:
        return fetch(self.url + path)


def fetch(url: str) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=60) as answer:
        return str(answer.read().decode())


def environment(engine: str) -> Path:
    pins = (HERE / f"requirements/{engine}.txt").read_bytes()
    return CACHE / f"{engine}-{hashlib.sha256(pins).hexdigest()[:12]}"


def install() -> None:
    """Uses uv, whose environments share their files: torch and its libraries take 5 GB."""
    uv = CACHE / f"uv-{UV_VERSION}/bin/uv"
    if not uv.exists():
        pip = [sys.executable, "-m", "pip", "install", "-q", f"uv=={UV_VERSION}"]
        subprocess.run([*pip, "--target", uv.parents[1]], check=True)
    for pins in sorted(HERE.glob("requirements/*.txt")):
        venv = environment(pins.stem)
        if not (venv / "complete").exists():
            print(f"Installing {venv}", file=sys.stderr)
            subprocess.run([uv, "venv", "-q", "--clear", "-p", sys.executable, venv], check=True)
            subprocess.run([uv, "pip", "sync", "-q", "-p", venv, pins], check=True)
            (venv / "complete").touch()
    if not (MODEL / "complete").exists():
        files = "config.json generation_config.json tokenizer.json tokenizer_config.json"
        files += " special_tokens_map.json chat_template.jinja"
        download = ["hf", "download", "--quiet", MODEL_SOURCE, *files.split()]
        subprocess.run([*download, "--local-dir", MODEL], check=True)
        (MODEL / "complete").touch()


class Processes(ExitStack):
    """The processes of one engine. They share a log, and end with the `with` block."""

    def __init__(self, engine: str, log: Path) -> None:
        super().__init__()
        # Engines open ports on every address, whatever they are told, and ask for no password.
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise RuntimeError(f"Start engines only under {HERE / 'isolated'}")
        self.engine = engine
        self.log = log
        self.output = self.enter_context(log.open("w"))
        self.started: list[subprocess.Popen[bytes]] = []
        self.callback(self.stop)

    def start(self, module: str, *args: object, **env: object) -> None:
        env = {
            "PYTHONPATH": HERE / "standins" / self.engine,
            "PYTHONDONTWRITEBYTECODE": "",  # Compiling takes half of a first start.
            "PYTHONPYCACHEPREFIX": CACHE / "bytecode",
            "XDG_CACHE_HOME": CACHE / "state",
            "HF_HUB_OFFLINE": 1,
            "DO_NOT_TRACK": 1,
            "OMP_NUM_THREADS": 1,
            "NO_COLOR": 1,
        } | env
        process = subprocess.Popen(
            [environment(self.engine) / "bin/python", "-m", *module.split(), *map(str, args)],
            env=os.environ | {name: str(value) for name, value in env.items()},
            stdout=self.output,
            stderr=self.output,
        )
        self.started.append(process)

    def wait_for(self, url: str, text: str = "") -> None:
        deadline = time.monotonic() + STARTUP_LIMIT_S
        while time.monotonic() < deadline and all(p.poll() is None for p in self.started):
            with suppress(OSError):
                if text in fetch(url):
                    return
            time.sleep(0.25)
        raise RuntimeError(f"{url} is not ready. {self.log} ends:\n{self.log.read_text()[-4000:]}")

    def stop(self) -> None:
        for process in self.started:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()
            process.wait()


def vllm_flags(settings: Settings) -> list[str]:
    block = settings.vllm_block
    flags = (
        *("--max-model-len", settings.context, "--enforce-eager"),
        *("--distributed-executor-backend", "vllm_executor.StandIn"),
        *("--additional-config", json.dumps(asdict(settings))),
        # vLLM keeps one block for itself.
        *("--block-size", block, "--num-gpu-blocks-override", settings.kv_tokens // block + 1),
        *("--max-num-seqs", 256, "--max-num-batched-tokens", 8192),
    )
    return list(map(str, flags))


@contextmanager
def vllm(log: Path, settings: Settings, *flags: str) -> Iterator[Server]:
    """vLLM's API server, scheduler, prefix cache and metrics, over a stand-in executor."""
    server = Server(f"http://127.0.0.1:{settings.port}")
    with Processes("vllm", log) as processes:
        processes.start(
            "vllm.entrypoints.cli.main serve",
            MODEL,
            *vllm_flags(settings),
            *("--host", "127.0.0.1", "--port", settings.port, "--enable-prompt-tokens-details"),
            *("--served-model-name", MODEL_NAME, *flags),
            VLLM_HOST_IP="127.0.0.1",
            VLLM_SERVER_DEV_MODE=1,  # For /reset_prefix_cache.
            VLLM_WORKER_MULTIPROC_METHOD="fork",  # Spares the engine a second round of imports.
        )
        processes.wait_for(f"{server.url}/health")
        yield server


def vllm_in_virtual_time(log: Path, jobs: Sequence[Path]) -> None:
    """See standins/vllm/vllm_virtual.py."""
    with Processes("vllm", log) as processes:
        processes.start("vllm_virtual", MODEL, *jobs, VLLM_HOST_IP="127.0.0.1")
        if processes.started[0].wait() != 0:
            raise RuntimeError(f"{log} ends:\n{log.read_text()[-4000:]}")


@contextmanager
def sglang(log: Path, settings: Settings, *flags: str) -> Iterator[Server]:
    """SGLang's API server, scheduler, radix cache and metrics, over a stand-in forward pass."""
    # SGLang allocates KV memory for the model's shape, so it gets the smallest.
    shape = {"architectures": ["StandIn"], "hidden_size": 64, "layer_types": ["full_attention"]}
    ones = dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1)
    server = Server(f"http://127.0.0.1:{settings.port}")
    with Processes("sglang", log) as processes:
        processes.start(
            "sglang.launch_server",
            *("--model-path", MODEL, "--served-model-name", MODEL_NAME),
            *("--host", "127.0.0.1", "--port", settings.port, "--skip-server-warmup"),
            *("--json-model-override-args", json.dumps(shape | ones), "--load-format", "dummy"),
            *("--device", "cpu", "--attention-backend", "torch_native"),
            *("--grammar-backend", "none", "--disable-overlap-schedule"),
            *("--context-length", settings.context, "--max-total-tokens", settings.kv_tokens),
            *("--max-running-requests", 256, "--enable-cache-report", "--enable-metrics", *flags),
            STANDIN_STEP_MS=settings.step_ms,
            STANDIN_TOKEN_US=settings.token_us,
            SGLANG_USE_CPU_ENGINE=1,
            SGLANG_EXTERNAL_MODEL_PACKAGE="sglang_models",
        )
        processes.wait_for(f"{server.url}/health")
        yield server


@contextmanager
def dynamo(
    log: Path,
    settings: Settings,
    *flags: str,
    workers: int = 2,
    prefill_workers: int = 0,
    worker_flags: Sequence[str] = (),
) -> Iterator[Server]:
    """Dynamo's front end and KV router over its mock workers, which take the next ports."""
    block = 64
    roles = ["decode" if prefill_workers else "agg"] * workers + ["prefill"] * prefill_workers
    ports = [settings.port + 1 + i for i in range(len(roles))]
    server = Server(f"http://127.0.0.1:{settings.port}", [f"http://127.0.0.1:{p}" for p in ports])
    with tempfile.TemporaryDirectory() as registry, Processes("dynamo", log) as processes:
        hosts = "SYSTEM TCP_RPC TCP_RESPONSE_STREAM EVENT_PLANE".split()
        env = {f"DYN_{name}_HOST": "127.0.0.1" for name in hosts} | {
            "DYN_DISCOVERY_BACKEND": "file",
            "DYN_FILE_KV": registry,
            "DYN_REQUEST_PLANE": "tcp",
            "DYN_EVENT_PLANE": "zmq",
            "DYN_LOG": "warn",
        }
        for role, port in zip(roles, ports, strict=True):
            processes.start(
                "dynamo.mocker",
                *("--model-path", MODEL, "--model-name", MODEL_NAME, "--discovery-backend", "file"),
                *("--block-size", block, "--num-gpu-blocks-override", settings.kv_tokens // block),
                *("--max-model-len", settings.context, "--kv-bytes-per-token", 73728),
                *("--disaggregation-mode", role, *worker_flags),
                DYN_SYSTEM_PORT=port,
                **env,
            )
        processes.start(
            "dynamo.frontend",
            *("--http-host", "127.0.0.1", "--http-port", settings.port),
            *("--discovery-backend", "file", "--router-mode", "kv"),
            *("--router-min-initial-workers", prefill_workers or workers, *flags),
            **env,
        )
        for url in server.worker_urls:
            processes.wait_for(f"{url}/metrics")
        processes.wait_for(f"{server.url}/v1/models", MODEL_NAME)
        yield server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("install")
    engines: dict[str, Callable[..., AbstractContextManager[Server]]] = {
        "vllm": vllm,
        "sglang": sglang,
        "dynamo": dynamo,
    }
    for name, start in engines.items():
        command = commands.add_parser(name, help=start.__doc__, allow_abbrev=False)
        command.add_argument("--log", type=Path, default=Path(f"{name}.log"))
        for setting in fields(Settings):
            flag = "--" + setting.name.replace("_", "-")
            command.add_argument(flag, type=setting.type, default=setting.default)
    commands.choices["dynamo"].add_argument("--workers", type=int, default=2)
    commands.choices["dynamo"].add_argument("--prefill-workers", type=int, default=0)
    known, flags = parser.parse_known_args()
    options = vars(known)
    if (name := options.pop("command")) == "install":
        install()
        return
    settings = Settings(**{f.name: options.pop(f.name) for f in fields(Settings)})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        engines[name](options.pop("log"), settings, *flags, **options) as server,
    ):
        print(server.url, flush=True)
        signal.pause()


if __name__ == "__main__":
    main()

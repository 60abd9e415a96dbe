"""What the benchmark needs of any server, and Threadwire set up as one."""

import http.client
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.load import Target, with_children
from tests.support.stack import THREADWIRE, Stack, environment, free_port
from tests.support.waiting import block_until
from threadwire.cli import tether
from threadwire.protocol.errors import SetupError

HERE = Path(__file__).parent
AGENTS = {
    "graph": {"tokens": f"{HERE}/token_graph.py:graph", "model": f"{HERE}/model_graph.py:graph"},
    "native": {"tokens": f"{HERE}/token_agent.py:agent", "model": f"{HERE}/model_agent.py:direct"},
    "litellm": {"model": f"{HERE}/model_agent.py:litellm"},
}


@dataclass(frozen=True)
class Server:
    target: Target
    time_start: Callable[[], float] | None = None
    """Starts another copy on data that exists already, and returns the seconds until it is ready."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="threadwire-bench-") as folder:
        yield Path(folder)


@contextmanager
def running(command: Sequence[Any], log: Path, ready: Callable[[], object], **options: Any) -> Iterator[int]:
    """Run a command for as long as the block lasts, and give its pid once `ready()` holds."""
    with log.open("wb") as output:
        process = tether.spawn(list(map(str, command)), stdout=output, stderr=output, cwd=log.parent, **options)
    try:
        block_until(lambda: process.poll() is not None or ready(), f"{command[0]} to start", timeout=300)
        if process.poll() is not None:
            raise SetupError(f"{command[0]} stopped:\n{log.read_text(errors='replace')[-2000:]}")
        yield process.pid
    finally:
        tether.stop(process, patience=2)


@contextmanager
def confined_to_one_core(pids: tuple[int, ...]) -> Iterator[None]:
    if sys.platform != "linux":
        raise SetupError("the `model` scenario needs Linux, to keep a server on one core")

    def allow(cores: set[int]) -> None:
        for process in with_children(pids):
            with suppress(psutil.NoSuchProcess):
                for thread in process.threads():
                    with suppress(ProcessLookupError):
                        os.sched_setaffinity(thread.id, cores)

    every_core = os.sched_getaffinity(0)
    allow({max(every_core)})
    try:
        yield
    finally:
        allow(every_core)


def seconds_to_enter(context: Any) -> float:
    began = time.monotonic()
    with context:
        return time.monotonic() - began


def answers(port: int, path: str) -> bool:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except OSError:
            return False


def announce(*command: Any) -> None:
    print("+", *command, file=sys.stderr)
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)


@contextmanager
def model_provider() -> Iterator[dict[str, str]]:
    """Gives the environment by which agents find it."""
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.provider", port]
    with scratch_folder() as folder, running(command, folder / "log", lambda: answers(port, "/ok"), env=environment()):
        yield {"BENCHMARK_PROVIDER_URL": f"http://127.0.0.1:{port}/v1"}


@contextmanager
def threadwire(kind: str, provider: dict[str, str]) -> Iterator[Server]:
    """One gateway, one worker and a Redis that syncs every write, all on default settings."""
    with Stack(AGENTS[kind], env=provider, no_auth=False) as stack:
        created = stack.cli("keys", "create", "--tenant", "benchmark")
        if created.returncode:
            raise SetupError(f"could not create a key: {created.stderr}")

        def dev() -> Any:
            log = stack.dir / "dev.log"
            command = [*THREADWIRE, "dev", "--port", free_port(), "--config", stack.dir / "worker-0.toml"]
            # As for the peers, a first start leaves compiled modules for the next.
            env = environment(provider | {"PYTHONDONTWRITEBYTECODE": ""})
            return running(command, log, lambda: "is ready" in log.read_text(), env=env)

        def time_start() -> float:
            seconds_to_enter(dev())
            return seconds_to_enter(dev())

        pids = (stack.redis.pid, stack.gateway.pid, stack.worker.pid)
        yield Server(Target(stack.url, key=created.stdout.strip(), pids=pids), time_start)

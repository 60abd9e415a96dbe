"""A real deployment for tests: a private Redis, and gateway and worker processes on loopback.

    stack = stack_fixture({"echo": "threadwire.agents.echo:echo"}, gateways=2, lease_seconds=1)

    async def test_something(stack):
        stack.gateways[0].kill()

Every method blocks. From an async test whose other tasks must go on meanwhile, call it through `asyncio.to_thread`.
"""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.support.waiting import TIMEOUT, block_until
from threadwire.cli import tether
from threadwire.cli.private_redis import PrivateRedis
from threadwire.settings import PREFIX, Settings

ROOT = Path(__file__).parents[2]
THREADWIRE = (sys.executable, "-P", "-m", "threadwire.cli")


def stack_fixture(*args, scope="module", **kwargs):
    """A fixture that holds `Stack(*args, **kwargs)`, named after the variable that it is assigned to."""

    @pytest.fixture(scope=scope)
    def fixture():
        with Stack(*args, **kwargs) as stack:
            yield stack

    return fixture


def free_port():
    """A port that stays ours for a minute: the kernel hands out none in TIME_WAIT, yet a server can bind it."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return server.getsockname()[1]


def environment(env=None, **settings):
    """The variables for a process under test: this checkout, these settings, and none of the developer's own."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
    variables |= {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
    for name, value in settings.items():
        assert name in Settings.__struct_fields__, f"there is no setting {name}"
        if isinstance(value, list | tuple):
            value = ",".join(value)
        if value is not None:
            variables[PREFIX + name.upper()] = str(value).lower() if isinstance(value, bool) else str(value)
    return variables | (env or {})


class Signals:
    """What can be done to a running process."""

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process.poll() is None

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        """kill -9."""
        tether.stop(self.process)

    def terminate(self, wait=True):
        """SIGTERM. Returns the exit status, unless told not to wait."""
        self.process.terminate()
        return self.wait() if wait else None

    def wait(self):
        return self.process.wait(TIMEOUT)

    def stop(self):
        """Freeze the process (SIGSTOP) until `resume`."""
        self.signal(signal.SIGSTOP)

    def resume(self):
        self.signal(signal.SIGCONT)

    def restart(self):
        """Kill the process if it still runs, start it again at the same address and wait until it is ready."""
        self.kill()
        self.start()
        self.wait_ready()


class Redis(Signals, PrivateRedis):
    @property
    def log(self):
        return self.log_path.read_text(errors="replace")


class Process(Signals):
    """A `threadwire` command, started at once, with its output in `log`."""

    def __init__(self, arguments, log_path, env, cwd):
        self.log_path = log_path
        self.env = env
        self._command = [*THREADWIRE, *arguments]
        self._cwd = cwd
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            self._started_at = log.tell()
            self.process = tether.spawn(self._command, env=self.env, cwd=self._cwd, stdout=log, stderr=log)

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, text, count=1):
        """Wait until the process has logged `text` that many times since it last started."""
        self._wait(lambda: self.log_path.read_bytes().count(text.encode(), self._started_at) >= count, repr(text))

    def _wait(self, condition, what):
        try:
            block_until(lambda: not self.running or condition(), what)
        except TimeoutError:
            pytest.fail(f"gave up waiting for {what} from {self.log_path.stem}:\n{self.log}")
        assert self.running or condition(), f"{self.log_path.stem} exited before {what}:\n{self.log}"


class Worker(Process):
    def wait_ready(self):
        self.wait_for_log("worker ready")


class Gateway(Process):
    @property
    def port(self):
        return int(self.env[PREFIX + "PORT"])

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def ws_url(self):
        return f"ws://127.0.0.1:{self.port}"

    def wait_ready(self):
        self._wait(self._is_ready, "readiness")

    def _is_ready(self):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)) as connection:
            try:
                connection.request("GET", "/ready")
                return connection.getresponse().status == 200
            except OSError:
                return False


class Stack:
    """Entering starts everything and waits until it is ready; leaving kills it.

    `agents` maps ids to "module:name" (importable from the repository's root) or "/path/file.py:name"; with none,
    workers serve `echo`. Other keywords are settings. `redis_url` uses that Redis in place of a private one,
    `redis_options` are further arguments for the private one, and `env` holds further environment variables.
    """

    def __init__(self, agents=None, *, gateways=1, workers=1, redis_url=None, redis_options=(), env=None, **settings):
        self.gateways = []
        self.workers = []
        self.redis = None
        self.redis_url = redis_url
        self._agents = agents
        self._counts = (gateways, workers)
        self._redis_options = redis_options
        self._env = env or {}
        self._settings = {"no_auth": True} | settings

    def __enter__(self):
        with ExitStack() as self._cleanup:
            self.dir = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="threadwire-test-")))
            if self.redis_url is None:
                self.redis = self._cleanup.enter_context(Redis(self.dir / "redis", self._redis_options))
                self._cleanup.callback(self.redis.kill)
                self.redis_url = self.redis.url
                self.redis.wait_ready()
            gateways, workers = self._counts
            starting = [self.add_gateway(wait=False) for _ in range(gateways)]
            starting += [self.add_worker(wait=False) for _ in range(workers)]
            for process in starting:
                process.wait_ready()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, kind, error, traceback):
        with self._cleanup:
            if error:
                print(self.logs())

    @property
    def gateway(self):
        return self.gateways[0]

    @property
    def worker(self):
        return self.workers[0]

    @property
    def url(self):
        return self.gateway.url

    @property
    def ws_url(self):
        return self.gateway.ws_url

    @property
    def settings(self):
        """The stack's settings, for opening its storage in the test's own process."""
        return Settings(**{"redis_url": self.redis_url} | self._settings)

    def add_gateway(self, *, wait=True, env=None, **settings):
        return self._add(Gateway, "gateway", self.gateways, wait, env, {"port": free_port()} | settings)

    def add_worker(self, agents=None, *, wait=True, env=None, **settings):
        if agents := agents or self._agents:
            config = self.dir / f"worker-{len(self.workers)}.toml"
            lines = [f"{json.dumps(name)} = {json.dumps(target)}" for name, target in agents.items()]
            config.write_text("\n".join(["[agents]", *lines]))
            settings = {"config": config} | settings
        return self._add(Worker, "worker", self.workers, wait, env, settings)

    def cli(self, *arguments, input=None, env=None, **settings):
        """Run a `threadwire` command against this stack, to its end."""
        return subprocess.run(
            [*THREADWIRE, *arguments],
            env=self._environment(env, settings),
            cwd=self.dir,
            input=input,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )

    def logs(self, lines=60):
        """The end of each process's log."""
        return "\n".join(
            "\n".join([f"--- {process.log_path.stem} ---", *process.log.splitlines()[-lines:]])
            for process in (*self.gateways, *self.workers)
        )

    def _environment(self, env, settings):
        return environment(self._env | (env or {}), **{"redis_url": self.redis_url} | self._settings | settings)

    def _add(self, kind, command, peers, wait, env, settings):
        process = kind([command], self.dir / f"{command}-{len(peers)}.log", self._environment(env, settings), self.dir)
        self._cleanup.callback(process.kill)
        peers.append(process)
        if wait:
            process.wait_ready()
        return process

"""A Redis of our own: durable, and reachable only through a unix socket that only this user can open."""

import fcntl
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Self

from threadwire.cli import tether
from threadwire.protocol.errors import SetupError

DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction", "--save", "")
LOCK_FILE = "lock"
"""Locked while the data directory is in use, and holds the server's URL."""


def find_server() -> str:
    if path := shutil.which("redis-server") or shutil.which("valkey-server"):
        return path
    raise SetupError(
        "neither redis-server nor valkey-server is on PATH; install one with `apt install redis-server`, "
        "`brew install redis` or `conda install -c conda-forge redis-server`"
    )


def running_url(data_dir: Path) -> str | None:
    """The URL of the private Redis that is using `data_dir` now, if one is."""
    try:
        with (data_dir / LOCK_FILE).open() as lock:
            return None if _try_lock(lock) else lock.read() or None
    except OSError:
        return None


class PrivateRedis:
    """Entering claims the data directory and starts the server; `wait_ready` waits until it has loaded its data."""

    process: subprocess.Popen[bytes]

    def __init__(self, data_dir: Path, options: Sequence[str] = ()) -> None:
        self.log_path = data_dir / "redis.log"
        self._data_dir = data_dir
        self._options = options
        self._server = find_server()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._lock = cleanup.enter_context(self._claim_data_dir())
            self._remove_leftover_socket()
            # A socket's path is limited to about 100 bytes, which the data directory or TMPDIR may exceed.
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="threadwire-", dir="/tmp"))
            self.socket_path = f"{folder}/redis.sock"
            self.url = f"unix://{self.socket_path}"
            self._lock.truncate(0)
            self._lock.write(self.url)
            self._lock.flush()
            self.start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            tether.stop(self.process, patience=5)

    def start(self) -> None:
        address = ("--port", "0", "--unixsocket", self.socket_path, "--unixsocketperm", "700")
        with self.log_path.open("wb") as log:
            self.process = tether.spawn(
                [self._server, *address, *DURABLE, *self._options],
                cwd=self._data_dir,
                stdout=log,
                stderr=log,
                # The lock then lasts as long as anything can write to the data.
                pass_fds=[self._lock.fileno()],
            )

    def wait_ready(self) -> None:
        while not self.answers():
            if self.process.poll() is not None:
                raise self.failure()
            time.sleep(0.005)

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            try:
                probe.connect(self.socket_path)
                probe.sendall(b"PING\r\n")
                return probe.recv(64).startswith(b"+PONG")
            except OSError:
                return False

    def failure(self) -> SetupError:
        last_lines = self.log_path.read_text(errors="replace").splitlines()[-3:]
        return SetupError("\n  ".join([f"{self._server} stopped; {self.log_path} ends with:", *last_lines]))

    def _remove_leftover_socket(self) -> None:
        """A `dev` that was killed could not remove its own."""
        self._lock.seek(0)
        if match := re.fullmatch(r"unix://(/tmp/threadwire-\w+)/redis\.sock", self._lock.read()):
            shutil.rmtree(match[1], ignore_errors=True)

    def _claim_data_dir(self) -> IO[str]:
        try:
            if not self._data_dir.exists():
                self._data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
                (self._data_dir / ".gitignore").write_text("*\n")
            lock = (self._data_dir / LOCK_FILE).open("a+", errors="replace")
        except OSError as error:
            raise SetupError(
                f"cannot keep data in {self._data_dir}: {error.strerror}; choose another folder with --data-dir"
            ) from None
        # The Redis of a `dev` that was killed a moment ago may still be on its way out.
        deadline = time.monotonic() + 0.5
        while not _try_lock(lock):
            if time.monotonic() > deadline:
                lock.close()
                raise SetupError(
                    f"another `threadwire dev` is using {self._data_dir}; stop it, or choose another --data-dir"
                )
            time.sleep(0.02)
        return lock


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

"""Real nginx on deploy/nginx.conf, with nothing changed but the addresses."""

import contextlib
import re
import shutil
import socket

from tests.support.stack import ROOT, free_port
from tests.support.waiting import block_until
from threadwire.cli import tether


@contextlib.contextmanager
def nginx(stack):
    """Yields the URL at which it balances over the stack's gateways."""
    port, folder = free_port(), stack.dir / "nginx"
    folder.mkdir()
    servers = " ".join(rf"server 127.0.0.1:{gateway.port} \1;" for gateway in stack.gateways)
    config, upstreams = re.subn(r"server gateway:8000 resolve (.*);", servers, (ROOT / "deploy/nginx.conf").read_text())
    config, listeners = re.subn(r"listen 8000\b", f"listen 127.0.0.1:{port}", config)
    assert upstreams == listeners == 1
    (folder / "nginx.conf").write_text(config)
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with (folder / "log").open("ab") as log:
        command = [program, "-p", str(folder), "-c", "nginx.conf", "-g", "daemon off;"]
        process = tether.spawn(command, stdout=log, stderr=log)
    try:
        block_until(lambda: process.poll() is not None or _accepts(port), "nginx")
        assert process.poll() is None, (folder / "log").read_text()
        yield f"http://127.0.0.1:{port}"
    finally:
        tether.stop(process)


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

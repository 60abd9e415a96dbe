"""The worker process of `threadwire dev`. It loads the agents, reports them, and takes work only when told to.

So a broken edit fails here while the previous worker is still serving.
"""

import json
import socket
import sys

from msgspec.structs import replace

from threadwire.cli.main import execute
from threadwire.cli.service import adopt_litellm_logs, prepare_process, settle_heap
from threadwire.settings import Settings
from workers.loading import load_runners
from workers.worker import serve


async def run(parent: socket.socket) -> None:
    with parent:
        parent.set_inheritable(False)
        # The metrics port is the gateway's.
        settings = replace(Settings.load(), metrics_port=None)
        prepare_process(settings)
        runners = await load_runners(settings)
        adopt_litellm_logs()
        parent.sendall(json.dumps([runner.info.id for runner in runners]).encode() + b"\n")
        if not parent.recv(1):
            return
    settle_heap()
    await serve(settings, runners)


if __name__ == "__main__":
    execute(run(socket.socket(fileno=int(sys.argv[1]))))

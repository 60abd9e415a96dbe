"""`threadwire dev`: this process is the gateway, and Redis and the worker are its children."""

import argparse
import asyncio
import json
import logging
import os
import shlex
import signal
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from threadwire.cli.options import add_settings, read_settings
from threadwire.cli.private_redis import PrivateRedis
from threadwire.cli.project import Project
from threadwire.cli.reloader import Reloader, race
from threadwire.cli.service import raise_open_file_limit, set_up_logging, settle_heap
from threadwire.settings import PREFIX, Settings

logger = logging.getLogger("threadwire.dev")

HOST = "127.0.0.1"
WORKER_FLAGS = ("config", "model", "log_level")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "port", "config", "data_dir", "model", "log_level")


async def run(args: argparse.Namespace) -> None:
    project = Project(args.config)
    os.environ.update(project.read())
    settings = read_settings(args)
    set_up_logging(settings)
    raise_open_file_limit()
    if settings.host != HOST:
        logger.warning("dev asks for no key, so it listens on %s only; `threadwire gateway` serves others", HOST)
    if settings.redis_url != Settings().redis_url:
        logger.warning("dev runs a Redis of its own, and ignores %sREDIS_URL", PREFIX)

    with PrivateRedis(Path(settings.data_dir).expanduser()) as redis:
        settings = replace(settings, host=HOST, no_auth=True, redis_url=redis.url)
        flags = {PREFIX + name.upper(): value for name in WORKER_FLAGS if (value := getattr(args, name))}
        reloader = Reloader(project, flags | {PREFIX + "REDIS_URL": redis.url, PREFIX + "REDIS_PASSWORD": ""})
        try:
            await race(_signalled(), _serve(settings, redis, reloader))
        finally:
            # A second Ctrl-C cuts the worker's draining short.
            await race(reloader.close(), _signalled())


async def _serve(settings: Settings, redis: PrivateRedis, reloader: Reloader) -> None:
    # Imported only now, while Redis and the worker are starting too.
    from gateway.server import listen, serve
    from threadwire.storage import Storage

    settle_heap()
    with listen(settings) as listener:
        settings = replace(settings, port=listener.getsockname()[1])
        await asyncio.to_thread(redis.wait_ready)
        async with Storage.open(settings) as storage:
            await race(serve(settings, listener), reloader.run(storage, partial(_announce, settings)), _watch(redis))


async def _signalled() -> None:
    """Wait for a request to stop. While the gateway runs, it takes over SIGINT and SIGTERM."""
    signalled = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    await signalled.wait()


async def _watch(redis: PrivateRedis) -> None:
    while redis.process.poll() is None:
        await asyncio.sleep(0.5)
    raise redis.failure()


def _announce(settings: Settings, agents: list[str]) -> None:
    url = f"http://{HOST}:{settings.port}"
    body = json.dumps({"messages": [{"role": "user", "content": "Hello"}]})
    print(
        f"\nThreadwire is ready at {url} (open it for the console)\n"
        f"  Agents  {', '.join(agents)}\n"
        f"  Data    {settings.data_dir}\n"
        f"  Chat    threadwire chat --url {url}\n"
        f"  Try     curl {url}/runs/wait --json {shlex.quote(body)}\n",
        flush=True,
    )

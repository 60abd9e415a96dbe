"""`threadwire worker`"""

import argparse

from threadwire.cli.options import add_settings, read_settings
from threadwire.cli.service import prepare_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "config", "model", "redis_url", "concurrency", "log_level")


async def run(args: argparse.Namespace) -> None:
    from threadwire.storage.storage import wait_for_redis
    from workers.loading import load_runners
    from workers.worker import serve

    settings = read_settings(args)
    prepare_process(settings)
    runners = await load_runners(settings)
    await wait_for_redis(settings)
    await serve(settings, runners)

"""`threadwire gateway`"""

import argparse

from threadwire.cli.options import add_settings, read_settings
from threadwire.cli.service import prepare_process, settle_heap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "host", "port", "redis_url", "no_auth", "log_level")
    add_settings(parser, "log_format", "metrics_port", "metrics_host")


async def run(args: argparse.Namespace) -> None:
    from gateway.server import serve
    from threadwire.storage.storage import wait_for_redis

    settings = read_settings(args)
    prepare_process(settings)
    # Before listening, so that a load balancer is refused and tries another gateway.
    await wait_for_redis(settings)
    settle_heap()
    await serve(settings)

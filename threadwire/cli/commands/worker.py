"""`threadwire worker`"""

import argparse

from threadwire.cli.options import add_settings, read_settings
from threadwire.cli.service import adopt_litellm_logs, prepare_process, settle_heap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "config", "model", "redis_url", "concurrency", "log_level")
    add_settings(parser, "log_format", "metrics_port", "metrics_host")


async def run(args: argparse.Namespace) -> None:
    from workers.loading import load_runners
    from workers.worker import serve

    settings = read_settings(args)
    prepare_process(settings)
    runners = await load_runners(settings)
    adopt_litellm_logs()
    settle_heap()
    await serve(settings, runners)

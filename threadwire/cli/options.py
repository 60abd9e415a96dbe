"""Flags that stand for settings, declared once for every command that takes them."""

import argparse
import os
from pathlib import Path

from msgspec.structs import replace

from threadwire.cli.private_redis import running_url
from threadwire.settings import PREFIX, Settings

FLAGS = {
    "host": ("HOST", "address to listen on"),
    "port": ("PORT", "port to listen on"),
    "redis_url": ("URL", "where Redis is"),
    "no_auth": (None, "serve everyone, without keys, as one tenant"),
    "config": ("FILE", "the list of agents (default: threadwire.toml or langgraph.json in this folder)"),
    "model": ("NAME", "add an agent named assistant, on this LiteLLM model"),
    "concurrency": ("N", "most runs in progress at once"),
    "data_dir": ("DIR", "where `threadwire dev` keeps its data"),
    "log_level": ("LEVEL", "debug, info, warning or error"),
    "log_format": ("FORMAT", "text or json"),
    "metrics_port": ("PORT", "serve Prometheus metrics and probes on this port"),
    "metrics_host": ("HOST", "address for the metrics port"),
}


def add_settings(parser: argparse.ArgumentParser, *names: str) -> None:
    defaults = Settings()
    for name in names:
        metavar, summary = FLAGS[name]
        flag = "--" + name.replace("_", "-")
        if metavar is None:
            parser.add_argument(flag, action="store_true", default=None, help=summary)
        else:
            default = getattr(defaults, name)
            parser.add_argument(flag, metavar=metavar, help=f"{summary} (default: {default})" if default else summary)


def read_settings(args: argparse.Namespace) -> Settings:
    return Settings.load(**{name: getattr(args, name, None) for name in FLAGS})


def read_operator_settings(args: argparse.Namespace) -> Settings:
    """For commands that look into Redis: where none is named, use that of a `threadwire dev` running here."""
    settings = read_settings(args)
    if not getattr(args, "redis_url", None) and not os.environ.get(PREFIX + "REDIS_URL"):
        return replace(settings, redis_url=running_url(Path(settings.data_dir).expanduser()) or settings.redis_url)
    return settings

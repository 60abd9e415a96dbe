"""Parses the command line and runs one command. Only that command's module is imported."""

import argparse
import importlib
import importlib.util
import io
import os
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from threadwire.protocol.errors import SetupError, ThreadwireError

COMMANDS = {
    "init": "write a working agent, its config and a test",
    "dev": "run a private Redis, a gateway and a worker, reloading agents on save",
    "chat": "talk to an agent in the terminal",
    "tail": "follow a thread's events",
    "gateway": "serve clients over WebSocket, SSE and REST",
    "worker": "run agents",
    "keys": "create, list and revoke API keys",
    "tenants": "set quotas, show usage, and export, import or delete a tenant",
    "status": "show Redis, the workers, their agents and the queue",
}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A model's text may be beyond the locale's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    execute(_dispatch(sys.argv[1:]))


def execute(command: Coroutine[Any, Any, None]) -> None:
    """Run a command, turning the failures that a user can cure into one message and an exit status."""
    import uvloop

    try:
        uvloop.run(command)
    except (SetupError, ThreadwireError) as error:
        sys.exit(f"threadwire: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader of a pipe has left. Python would complain again as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


async def _dispatch(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="threadwire",
        description="A WebSocket-first gateway for LLM agents.",
        epilog="Every setting is also an environment variable, such as THREADWIRE_REDIS_URL.",
    )
    commands = parser.add_subparsers(metavar="COMMAND", title="commands")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if argv[:1] == [name]:
            _check_own_packages()
            module = importlib.import_module(f"threadwire.cli.commands.{name}")
            module.add_arguments(command)
    parser.add_argument("--version", action="store_true", help="print the version")
    args = parser.parse_args(argv)
    if args.version:
        from importlib.metadata import version

        print(version("threadwire"))
    elif argv:
        await module.run(args)
    else:
        parser.print_help()


def _check_own_packages() -> None:
    """`gateway` and `workers` are common names, and a project on the import path can hide ours."""
    home = Path(__file__).resolve().parents[2]
    for name in ("gateway", "workers"):
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parents[1] != home:
            raise SetupError(
                f"{spec.origin} hides Threadwire's own `{name}` package; "
                "rename it, or take its folder off the import path (PYTHONPATH)"
            )

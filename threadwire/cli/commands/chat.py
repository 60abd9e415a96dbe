"""`threadwire chat`"""

import argparse
import sys

from threadwire.cli.remote import add_gateway_arguments, open_client


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--agent", metavar="ID", help="who to talk to (default: the thread's agent, or the first one)")
    parser.add_argument("--thread", metavar="ID", help="go on with this thread (default: a new one)")
    add_gateway_arguments(parser)
    parser.epilog = "Ctrl-C stops an answer and Ctrl-D leaves. From a pipe, each line is a message or an answer."


async def run(args: argparse.Namespace) -> None:
    from threadwire.cli.dialogue import Dialogue

    async with open_client(args) as client:
        dialogue = Dialogue(client, client.chat(args.thread, agent=args.agent))
        await dialogue.hold(resume=args.thread is not None)
    if dialogue.failed and not sys.stdin.isatty():
        sys.exit(1)

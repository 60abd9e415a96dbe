"""`threadwire tail`"""

import argparse
import sys
import time
from contextlib import aclosing
from typing import TYPE_CHECKING

from threadwire.cli.remote import add_gateway_arguments, open_client
from threadwire.cli.terminal import harmless
from threadwire.protocol.codec import encode
from threadwire.protocol.errors import InvalidArgument, NoSuchThread
from threadwire.protocol.filters import CHANNELS

if TYPE_CHECKING:
    from threadwire.client import EventFrame

DEFAULT_CHANNELS = tuple(channel for channel in CHANNELS if channel != "values")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("thread", metavar="THREAD", help="the thread's id")
    parser.add_argument("--json", action="store_true", help="print each event as one line of JSON, as it was sent")
    parser.add_argument(
        "--channels",
        metavar="A,B",
        help=f"any of {', '.join(CHANNELS)} and custom:NAME (default: all but values, the whole state at each step)",
    )
    parser.add_argument("--after", metavar="SEQ", help="start after this seq or event id (default: the newest run)")
    add_gateway_arguments(parser)


async def run(args: argparse.Namespace) -> None:
    channels = DEFAULT_CHANNELS if args.channels is None else [name.strip() for name in args.channels.split(",")]
    for name in channels:
        if name not in CHANNELS and not name.startswith("custom:"):
            raise InvalidArgument(f"there is no channel {name!r}; use {', '.join(CHANNELS)} or custom:NAME")
    async with open_client(args) as client:
        events = client.chat(args.thread).events(channels, after=args.after)
        try:
            await client.runs.search(thread_id=args.thread, limit=1)
        except NoSuchThread:
            print(f"There is no thread {args.thread} yet. Waiting for it.", file=sys.stderr)
        async with aclosing(events):
            async for event in events:
                print(harmless(encode(event).decode() if args.json else _describe(event)), flush=True)


def _describe(event: "EventFrame") -> str:
    params = event.params
    data = dict(params.data) if isinstance(params.data, dict) else {"value": params.data}
    details = encode(params.data).decode()
    if event.method in ("messages", "tools", "lifecycle"):
        kind = data.pop("event")
        data.pop("messageId", None)
        data |= {"runId": event.run_id} if event.run_id and not params.namespace else {}
        delta = data.get("delta") if kind == "content-block-delta" else None
        if delta and delta["type"] in ("text-delta", "reasoning-delta"):
            details = f"{delta['type']} {encode(delta[delta['type'].removesuffix('-delta')]).decode()}"
        else:
            details = f"{kind} {encode(data).decode()}"
    clock = time.strftime("%H:%M:%S", time.localtime(params.timestamp // 1000))
    where = f"{encode(params.namespace).decode()} " if params.namespace else ""
    return f"{clock}.{params.timestamp % 1000:03} {event.seq or '-':>6} {event.method:<15} {where}{details}"

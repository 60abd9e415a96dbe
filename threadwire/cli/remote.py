"""What the commands that talk to a gateway share."""

import argparse
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadwire.client import Client

# Control characters but tab and newline, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def add_gateway_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help="the gateway (default: THREADWIRE_URL, or http://127.0.0.1:8000)")
    parser.add_argument("--key", help="an API key (default: THREADWIRE_API_KEY, which other users cannot see in ps)")
    parser.add_argument("--user", metavar="NAME", help="act for this user of the key's tenant")


def open_client(args: argparse.Namespace) -> "Client":
    from threadwire.client import Client

    return Client(args.url, key=args.key, user=args.user)


def harmless(text: str) -> str:
    """Text that a terminal shows and does not obey. JSON stays JSON, with the same value."""
    return _UNSAFE.sub(lambda found: "" if found[0] == "\r" else f"\\u{ord(found[0]):04x}", text)

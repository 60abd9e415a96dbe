"""What the commands that talk to a gateway share."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadwire.client import Client


def add_gateway_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help="the gateway (default: THREADWIRE_URL, or http://127.0.0.1:8000)")
    parser.add_argument("--key", help="an API key (default: THREADWIRE_API_KEY, which other users cannot see in ps)")
    parser.add_argument("--user", metavar="NAME", help="act for this user of the key's tenant")


def open_client(args: argparse.Namespace) -> "Client":
    from threadwire.client import Client

    return Client(args.url, key=args.key, user=args.user)

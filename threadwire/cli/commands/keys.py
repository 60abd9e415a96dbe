"""`threadwire keys`"""

import argparse
import sys

from threadwire.cli.options import add_settings, read_operator_settings
from threadwire.cli.output import print_json, print_table
from threadwire.cli.quantities import duration
from threadwire.protocol.tenants import Role


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    create = actions.add_parser("create", help="print a new key; it is not shown again")
    owner = create.add_mutually_exclusive_group(required=True)
    owner.add_argument("--tenant", metavar="NAME", help="whose key it is; a new tenant is created")
    owner.add_argument("--admin", action="store_true", help="a key for the admin API")
    create.add_argument("--user", metavar="NAME", help="reach only this user's threads and memories")
    create.add_argument("--read-only", action="store_true", help="read and watch, but change nothing")
    create.add_argument("--expires-in", metavar="TIME", type=duration, help="such as 90d, 12h or 30m")
    create.add_argument("--label", metavar="TEXT", default="", help="a reminder of what it is for")

    listing = actions.add_parser("list", help="list keys by their ids")
    listing.add_argument("--tenant", metavar="NAME", help="only this tenant's")
    listing.add_argument("--json", action="store_true", help="print a JSON array")

    revoke = actions.add_parser("revoke", help="revoke a key, closing its open streams")
    revoke.add_argument("key", metavar="ID", help="the key's id, or the key")

    for action in (create, listing, revoke):
        add_settings(action, "redis_url", "data_dir")
        action.set_defaults(refuse=action.error)


async def run(args: argparse.Namespace) -> None:
    from threadwire.storage import Storage

    if args.action == "create" and args.admin and args.read_only:
        args.refuse("an admin key cannot be --read-only")
    async with Storage.open(read_operator_settings(args)) as storage:
        accounts = storage.accounts
        if args.action == "create":
            role: Role = "admin" if args.admin else "read_only" if args.read_only else "full"
            key, _ = await accounts.create_key(role, args.tenant, args.user, args.label, args.expires_in)
            print(key)
        elif args.action == "revoke":
            print(f"Revoked key {(await accounts.revoke_key(args.key.strip())).id}.", file=sys.stderr)
        else:
            if args.tenant is None:
                owners = [None, *(tenant.name for tenant in await accounts.tenants())]
            else:
                owners = [(await accounts.get_tenant(args.tenant)).name]
            keys = [key for owner in owners for key in await accounts.keys(owner)]
            if args.json:
                print_json(keys)
            elif not keys:
                print("There are no keys. Make one with `threadwire keys create --tenant NAME`.", file=sys.stderr)
            else:
                print_table(
                    ["Id", "Tenant", "User", "Role", "Created", "Expires", "Label"],
                    [[k.id, k.tenant, k.user, k.role, k.created_at, k.expires_at, k.label] for k in keys],
                )

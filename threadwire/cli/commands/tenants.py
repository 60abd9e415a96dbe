"""`threadwire tenants`"""

import argparse
import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from threadwire.cli.options import add_settings, read_operator_settings
from threadwire.cli.output import print_json, print_table, show_progress
from threadwire.cli.quantities import amount, duration, show_duration
from threadwire.cli.terminal import read_line
from threadwire.protocol.codec import convert, encode
from threadwire.protocol.errors import SetupError
from threadwire.protocol.tenants import MAX_USAGE_DAYS, Tenant, TenantChange

if TYPE_CHECKING:
    from threadwire.storage import Storage

QUOTAS = {
    "requests_per_minute": "requests and commands a minute",
    "connections": "open sockets, streams and waits",
    "unfinished_runs": "runs that are queued or running",
    "tokens_per_day": "model tokens a day (UTC)",
    "stored_bytes": "bytes in Redis, such as 500MB",
}
SETTINGS = ("agents", "retention_seconds", "suspended")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def add(name: str, summary: str, perform: Callable[..., Any], *, named: bool = True) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=summary, description=summary.capitalize() + ".")
        action.set_defaults(perform=perform)
        if named:
            action.add_argument("name", metavar="NAME")
        add_settings(action, "redis_url", "data_dir")
        return action

    listing = add("list", "list tenants with their settings", _list, named=False)
    _add_changes(add("create", "create a tenant", _create))
    _add_changes(add("set", "change a tenant's quotas and settings; `none` lifts a limit", _set))
    usage = add("usage", "show what a tenant holds, and its runs and tokens by day", _usage)
    usage.add_argument("--days", type=int, default=30, help="how far back to go (default: 30)")
    for action in (listing, usage):
        action.add_argument("--json", action="store_true", help="print JSON")
    export = add("export", "write a tenant's settings and data as JSON Lines", _export)
    export.add_argument("file", metavar="FILE", help="- for standard output")
    restore = add("import", "make a new tenant from an export", _import, named=False)
    restore.add_argument("file", metavar="FILE", help="- for standard input")
    restore.add_argument("--as", dest="name", metavar="NAME", help="a name other than the one exported")
    delete = add("delete", "delete a tenant with its keys and all its data", _delete)
    delete.add_argument("--yes", action="store_true", help="do not ask")


async def run(args: argparse.Namespace) -> None:
    from threadwire.storage import Storage

    async with Storage.open(read_operator_settings(args)) as storage:
        await args.perform(storage, args)


def _add_changes(action: argparse.ArgumentParser) -> None:
    def add(flag: str, summary: str, **options: Any) -> None:
        action.add_argument(flag, help=summary, default=argparse.SUPPRESS, **options)

    def optional(read: Callable[[str], Any], word: str = "none") -> Callable[[str], Any]:
        return lambda text: None if text.lower() == word else read(text)

    def names(text: str) -> list[str]:
        return [] if text.lower() == "none" else [name.strip() for name in text.split(",") if name.strip()]

    for quota, summary in QUOTAS.items():
        add("--" + quota.replace("_", "-"), summary, metavar="N", type=optional(amount))
    add("--agents", "the agents that it may use, or `all` or `none`", metavar="A,B", type=optional(names, "all"))
    idle = "delete threads that have been idle this long, such as 90d"
    add("--retention", idle, dest="retention_seconds", metavar="TIME", type=optional(duration))
    add("--suspend", "refuse its credentials, and keep its data", dest="suspended", action="store_true")
    add("--resume", "undo --suspend", dest="suspended", action="store_false")


def _read_change(args: argparse.Namespace) -> TenantChange:
    given = vars(args)
    quotas = {name: given[name] for name in QUOTAS if name in given}
    return convert({name: given[name] for name in SETTINGS if name in given} | {"quotas": quotas}, TenantChange)


async def _list(storage: "Storage", args: argparse.Namespace) -> None:
    (print_json if args.json else _print_tenants)(await storage.accounts.tenants())


async def _create(storage: "Storage", args: argparse.Namespace) -> None:
    tenant = _read_change(args).apply(storage.accounts.new_tenant(args.name))
    _print_tenants([await storage.accounts.create_tenant(tenant)])


async def _set(storage: "Storage", args: argparse.Namespace) -> None:
    _print_tenants([await storage.accounts.change_tenant(args.name, _read_change(args).apply)])


async def _usage(storage: "Storage", args: argparse.Namespace) -> None:
    if not 1 <= args.days <= MAX_USAGE_DAYS:
        raise SetupError(f"--days must be from 1 to {MAX_USAGE_DAYS}")
    usage = await storage.meters.usage((await storage.accounts.get_tenant(args.name)).name, args.days)
    if args.json:
        print_json(usage)
        return
    print(f"{usage.tenant} stores {usage.stored_bytes:,} bytes and has {usage.unfinished_runs:,} unfinished runs.\n")
    rows: list[list[Any]] = []
    for day in usage.days:
        rows.append([day.day, day.runs, day.tokens, "", "", ""])
        rows += [["", "", "", name, used.input_tokens, used.output_tokens] for name, used in day.models.items()]
    print_table(["Day (UTC)", "Runs", "Tokens", "Model", "In", "Out"], rows)


async def _export(storage: "Storage", args: argparse.Namespace) -> None:
    from threadwire.storage.tenants.exporting import Export

    await storage.accounts.get_tenant(args.name)
    with _writing(args.file) as file, show_progress("Exported", "bytes") as advance:
        async for line in Export(storage, args.name).lines():
            advance(file.write(encode(line) + b"\n"))


async def _import(storage: "Storage", args: argparse.Namespace) -> None:
    from threadwire.storage.tenants.importing import import_tenant

    with _explaining(args.file):
        file = sys.stdin.buffer if args.file == "-" else Path(args.file).expanduser().open("rb")
    with file, show_progress("Imported", "bytes", os.fstat(file.fileno()).st_size or None) as advance:

        def lines() -> Iterator[bytes]:
            for line in file:
                advance(len(line))
                yield line

        tenant = await import_tenant(storage, lines(), args.name)
    print(
        f"The tenant {tenant.name!r} is ready. Keys are not exported: `threadwire keys create` makes one.",
        file=sys.stderr,
    )


async def _delete(storage: "Storage", args: argparse.Namespace) -> None:
    from threadwire.protocol.ids import Scope
    from threadwire.storage.tenants.erasure import delete_tenant

    await storage.accounts.get_tenant(args.name)
    threads = await storage.tenant(Scope(args.name)).threads.search().count()
    question = f"This deletes {args.name!r} and its {threads:,} threads for good. Type its name to go on: "
    if not args.yes and not (sys.stdin.isatty() and await _ask(question) == args.name):
        raise SetupError("nothing was deleted; type the tenant's name when asked, or pass --yes")
    with show_progress("Deleted", "threads", threads) as advance:
        await delete_tenant(storage, args.name, advance)


async def _ask(question: str) -> str:
    try:
        return await read_line(lambda: input(question))
    except EOFError:
        print()
        return ""


@contextlib.contextmanager
def _writing(name: str) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that replaces an earlier one only once it is whole."""
    path = Path(name).expanduser()
    if name == "-":
        with _explaining("standard output"), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
            yield stdout
    elif path.exists() and not path.is_file():
        with _explaining(name), path.open("wb") as device:
            yield device
    else:
        with _explaining(name), tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as folder:
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(file.name, path)


@contextlib.contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"cannot use {name}: {str(error.strerror).lower()}") from None


def _print_tenants(tenants: list[Tenant]) -> None:
    headings = ["Tenant", "State", "Requests/min", "Connections", "Runs", "Tokens/day", "Bytes", "Retention", "Agents"]
    rows = [
        [
            tenant.name,
            "suspended" if tenant.suspended else "active",
            *(getattr(tenant.quotas, quota) for quota in QUOTAS),
            tenant.retention_seconds and show_duration(tenant.retention_seconds),
            "all" if tenant.agents is None else ",".join(tenant.agents) or "none",
        ]
        for tenant in tenants
    ]
    print_table(headings, rows)

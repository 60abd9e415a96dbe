"""Printing results, for people and for pipes."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from threadwire.cli.terminal import harmless
from threadwire.protocol.codec import encode


def print_json(value: Any) -> None:
    print(encode(value).decode())


def print_table(headings: list[str], rows: list[list[Any]]) -> None:
    lines = [headings, *([_show(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


@contextlib.contextmanager
def show_progress(done: str, unit: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal and, anywhere, a line at the end. Both go to standard error."""
    from rich import progress
    from rich.console import Console

    count = progress.DownloadColumn() if unit == "bytes" else progress.MofNCompleteColumn()
    bar = progress.Progress(
        progress.BarColumn(),
        count,
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
    with bar:
        task = bar.add_task(done, total=total)
        yield lambda amount: bar.advance(task, amount)
    print(f"{done} {bar.tasks[0].completed:,.0f} {unit}.", file=sys.stderr)


def _show(cell: Any) -> str:
    if isinstance(cell, datetime):
        return f"{cell:%Y-%m-%d %H:%M}Z"
    return "-" if cell is None else harmless(str(cell))

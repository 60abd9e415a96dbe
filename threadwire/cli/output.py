"""Printing results, for people and for pipes."""

from datetime import datetime
from typing import Any

from threadwire.protocol.codec import encode


def print_json(value: Any) -> None:
    print(encode(value).decode())


def print_table(headings: list[str], rows: list[list[Any]]) -> None:
    lines = [headings, *([_show(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _show(cell: Any) -> str:
    if isinstance(cell, datetime):
        return f"{cell:%Y-%m-%d %H:%M}Z"
    return "-" if cell is None else str(cell)

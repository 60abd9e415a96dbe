"""Lua scripts, and the convention by which they take named arguments.

A script gets one key, the prefix of its shard, and names the keys that it needs from that. The prefix itself never
exists, so while a Cluster moves the slot Redis turns the script away whole instead of failing it halfway.
"""

import hashlib
import re
from importlib.resources import files
from typing import Any

from threadwire.protocol.codec import encode

_INCLUDE = re.compile(r"^--#include (\w+)$", re.MULTILINE)


class Script:
    """`lua/<name>.lua`, with each `--#include library` line replaced, once, by `lua/lib/<library>.lua`."""

    def __init__(self, name: str) -> None:
        self._included: set[str] = set()
        self.source = self._expand(name).encode()
        self.sha = hashlib.sha1(self.source, usedforsecurity=False).hexdigest()

    def _expand(self, name: str) -> str:
        return _INCLUDE.sub(self._include, files(__package__).joinpath(f"lua/{name}.lua").read_text("utf-8"))

    def _include(self, line: re.Match[str]) -> str:
        if line[1] in self._included:
            return ""
        self._included.add(line[1])
        return self._expand(f"lib/{line[1]}")


class Blobs(list[bytes]):
    """A list argument whose items reach the script untouched."""


def pack_arguments(arguments: dict[str, Any]) -> list[bytes]:
    """What `lib/args.lua` unpacks into `args`. `bytes` and `Blobs` bypass cjson; None and False become nil."""
    header: dict[str, Any] = {}
    layout: list[str | int] = []
    packed = [b""]
    for name, value in arguments.items():
        if type(value) is bytes:
            layout += (name, -1)
            packed.append(value)
        elif type(value) is Blobs:
            layout += (name, len(value))
            packed += value
        elif value is not None and value is not False:
            header[name] = value
    header["_layout"] = layout
    packed[0] = encode(header)
    return packed


class Refused(Exception):
    """A script called `refuse(code)` before writing anything."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code

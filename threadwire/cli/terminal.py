"""Text that a terminal will not obey, and prompts that Ctrl-C ends."""

import asyncio
import re
import signal
import sys
from collections.abc import Callable

from threadwire.protocol.errors import InvalidArgument

# Control characters but tab and newline, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Text that a terminal shows and does not obey. JSON stays JSON, with the same value."""
    return _UNSAFE.sub(lambda found: "" if found[0] == "\r" else f"\\u{ord(found[0]):04x}", text)


async def read_line(read: Callable[[], str]) -> str:
    """Blocks the event loop, which has nothing to do meanwhile. Raises EOFError and KeyboardInterrupt."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        line = read()
        line.encode()  # Python reads what it cannot decode as surrogates, which JSON cannot carry.
    except UnicodeError:
        raise InvalidArgument(f"the input is not {sys.stdin.encoding} text") from None
    finally:
        signal.signal(signal.SIGINT, handler)
        # The loop's clock stood still, and a time limit counted from it would already have passed.
        await asyncio.sleep(0)
    return line.removeprefix("\ufeff").strip()

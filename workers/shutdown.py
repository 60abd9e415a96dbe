"""Hearing SIGTERM, and then exiting whatever agent code does."""

import asyncio
import contextlib
import logging
import os
import signal
import threading
from collections.abc import Iterator

logger = logging.getLogger(__name__)

EXIT_SECONDS = 3


@contextlib.contextmanager
def stop_signal(drain_seconds: float) -> Iterator[asyncio.Event]:
    """Set on SIGTERM or SIGINT. The process then ends soon after this block does, or after `drain_seconds`."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def handle(*_: object) -> None:
        _exit_in(drain_seconds + EXIT_SECONDS)
        if not loop.is_closed():
            loop.call_soon_threadsafe(stopping.set)

    # Unlike the loop's own handlers, this runs even while agent code blocks the loop.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    try:
        yield stopping
    finally:
        # Python would wait for a tool's thread, or for a task that ignores its cancellation, for ever.
        _exit_in(EXIT_SECONDS, status=0 if stopping.is_set() else 1)


def _exit_in(seconds: float, status: int = 1) -> None:
    def leave() -> None:
        logger.warning("Exiting, though some agent code has not stopped")
        os._exit(status)

    timer = threading.Timer(seconds, leave)
    timer.daemon = True
    timer.start()

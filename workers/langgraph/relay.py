"""Bringing what a graph does in threads back to the event loop, in order."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Relay:
    """LangGraph calls us on the loop from async nodes, and on any thread from sync ones."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.closed = False
        """Whether the attempt is over. A thread cannot be cancelled, so one may still be calling."""
        self._thread = threading.get_ident()
        self._waiting: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._error: Exception | None = None

    def on_loop(self) -> bool:
        return threading.get_ident() == self._thread

    def post(self, action: Callable[..., object], *arguments: Any) -> None:
        """Call `action` on the loop, after all that was posted before. This never blocks or raises."""
        if self.closed:
            return
        if threading.get_ident() != self._thread:
            self._waiting.append((action, arguments))
            self.loop.call_soon_threadsafe(self._catch_up)
            return
        if self._waiting:
            self._catch_up()
        self._call(action, arguments)

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """From another thread, run `work` on the loop."""
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def check(self) -> None:
        """Do all that was posted, and raise the first error in any of it."""
        self._catch_up()
        if error := self._error:
            self._error = None
            raise error

    def close(self) -> None:
        self._catch_up()
        self.closed = True

    def _catch_up(self) -> None:
        while self._waiting and not self.closed:
            self._call(*self._waiting.popleft())

    def _call(self, action: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        try:
            action(*arguments)
        except Exception as error:  # Raised into one of LangGraph's callbacks, it would be lost or hang the step.
            self._error = self._error or error

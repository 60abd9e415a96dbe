"""A thread's events, once each and in order, across any number of connections."""

import contextlib
from collections.abc import AsyncGenerator

from threadwire.client.endpoint import Backoff
from threadwire.client.errors import Unreachable
from threadwire.client.sockets import EventFrame, Socket, Sockets
from threadwire.protocol.errors import NoSuchRun, ThreadwireError
from threadwire.protocol.filters import Filter


class Subscription:
    """Starts after the event `after`, or else where the run `run_id` does, or else where the newest run does."""

    def __init__(
        self, sockets: Sockets, thread_id: str, wanted: Filter, *, after: str | None = None, run_id: str | None = None
    ) -> None:
        self.finished = False
        """Set it to end `events` and leave its socket fit for another use."""
        self._sockets = sockets
        self._thread_id = thread_id
        self._id = wanted.new_subscription_id()
        self._cursor = after
        self._run_id = run_id
        self._reader: object = None

    async def events(self) -> AsyncGenerator[EventFrame, None]:
        """Goes on from wherever an earlier call was left."""
        reader = self._reader = object()
        backoff = Backoff(self._sockets.endpoint)
        while not self.finished:
            try:
                async with self._sockets.lease(self._thread_id) as socket:
                    await self._subscribe(socket)
                    backoff = Backoff(self._sockets.endpoint)
                    while not self.finished:
                        frame = await socket.receive()
                        if self._reader is not reader:
                            raise RuntimeError("another task has begun to read these events")
                        if type(frame) is EventFrame:
                            # A gap moves the cursor only by the events after it, so one cut short is told again.
                            self._cursor = frame.event_id or self._cursor
                            yield frame
                    with contextlib.suppress(Unreachable):
                        await socket.send("subscription.unsubscribe", {"subscriptionId": self._id})
            except ThreadwireError as error:
                await backoff.wait_out(error)

    async def _subscribe(self, socket: Socket) -> None:
        params = {"subscriptions": [self._id], "lastEventId": self._cursor, "runId": self._run_id}
        reply = await socket.command("subscription.reconnect", params)
        # A run that has been deleted may have no ending left to wait for.
        if self._run_id and "currentNamespaces" not in reply.result:
            raise NoSuchRun(self._run_id)
        if self._cursor is None and reply.result["restored"]:
            self._cursor = str(reply.meta["appliedThroughSeq"])

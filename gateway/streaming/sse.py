"""Server-sent events: a response that is one subscription."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gateway.caller import Caller
from gateway.operations.runs import cancel_if_abandoned
from gateway.streaming.delivery import Presenter, SsePresenter
from gateway.streaming.outlet import Outlet
from gateway.streaming.watcher import Watcher, watch
from threadwire.protocol.events import Batch, Cursor
from threadwire.protocol.filters import Filter
from threadwire.protocol.runs import RunRecord

HEADERS = {"content-type": "text/event-stream", "cache-control": "no-store", "x-accel-buffering": "no"}


class EventStream(Response):
    """A thread's events, until the client leaves. A refusal raised before the first byte is an ordinary error."""

    run_id: str | None = None
    replay = True

    def __init__(
        self,
        caller: Caller,
        thread_id: str,
        wanted: Filter,
        cursor: Cursor | None,
        *,
        presenter: Presenter | None = None,
        headers: Mapping[str, str] | None = None,
        greeting: bytes = b"",
    ) -> None:
        self.init_headers(HEADERS | dict(headers or {}))
        self._caller = caller
        self._thread_id = thread_id
        self._wanted = wanted
        self._cursor = cursor
        self._presenter = presenter or SsePresenter(caller.dialect)
        self._greeting = greeting
        self._started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        services, outlet = self._caller.services, Outlet.of(scope)

        async def begin(*_: object) -> None:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            self._started = True
            outlet.write(self._greeting)

        async with services.gate.hold(self._caller.admission, outlet):
            watcher = watch(self._caller, self._thread_id, outlet, self._presenter, self.run_id)
            streaming = asyncio.create_task(self._stream(watcher, begin))
            try:
                while not await outlet.outlast(streaming, services.settings.heartbeat_seconds):
                    if self._started:
                        outlet.write(b": heartbeat\n\n")
            finally:
                streaming.cancel()
                watcher.close()
        if not outlet.ended.done():
            streaming.result()
            await send({"type": "http.response.body"})
            return
        # Stock clients take a clean end as final, and reconnect only after an abrupt one.
        outlet.abort()
        while (await receive())["type"] != "http.disconnect":
            pass
        await self._left(outlet)

    async def _stream(self, watcher: Watcher, begin: Callable[..., Awaitable[None]]) -> None:
        await watcher.subscribe({"": self._wanted}, self._cursor, begin, replay=self.replay)
        await self._until_complete(watcher)

    async def _until_complete(self, watcher: Watcher) -> None:
        await asyncio.Future()

    async def _left(self, outlet: Outlet) -> None:
        pass


class RunStream(EventStream):
    """One run's events, up to its last. They begin after `cursor` or, without one, with the next to be appended."""

    def __init__(
        self,
        caller: Caller,
        run: RunRecord,
        wanted: Filter,
        cursor: Cursor | None,
        *,
        cancel_on_disconnect: bool = False,
        presenter: Presenter | None = None,
        headers: Mapping[str, str] | None = None,
        greeting: bytes = b"",
    ) -> None:
        if cursor and cursor.seq < run.after_seq:
            cursor = Cursor(run.after_seq)
        super().__init__(caller, run.thread_id, wanted, cursor, presenter=presenter, headers=headers, greeting=greeting)
        self.replay = cursor is not None
        # Injected input is answered by whichever run is active.
        self.run_id = None if run.spec.multitask_strategy == "inject" else run.id
        self._run = run
        self._cancel_on_disconnect = cancel_on_disconnect
        self._may_have_ended = asyncio.Event()
        self._ended = False

    async def _stream(self, watcher: Watcher, begin: Callable[..., Awaitable[None]]) -> None:
        watcher.on_progress = self._note
        await super()._stream(watcher, begin)

    def _note(self, batch: Batch) -> None:
        self._ended |= self._run.id in batch.ended_runs or batch.deletes_thread
        if self._ended or not batch.first:
            self._may_have_ended.set()

    async def _until_complete(self, watcher: Watcher) -> None:
        # The run's last batch may lie before the cursor, or in a gap.
        while not self._ended:
            self._may_have_ended.clear()
            run = await watcher.feed.patiently(lambda: self._caller.data.runs.find(self._run.id))
            await watcher.settled()
            if not run or (run.ended_seq is not None and run.ended_seq <= watcher.position.seq):
                return
            await self._may_have_ended.wait()

    async def _left(self, outlet: Outlet) -> None:
        if self._cancel_on_disconnect:
            await cancel_if_abandoned(self._caller, self._run, outlet)

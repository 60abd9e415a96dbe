"""A thread's WebSocket: commands in; their replies and the subscribed events out."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from starlette.websockets import WebSocket

from gateway.auth.gate import Access
from gateway.caller import Caller
from gateway.commands import COMMANDS, Reply, error_reply, execute, read_command, success_reply
from gateway.dialect import Dialect
from gateway.streaming.delivery import WebSocketPresenter
from gateway.streaming.outlet import Outlet, text_frame
from gateway.streaming.replay import Opening
from gateway.streaming.watcher import Acknowledge, Watcher, watch
from threadwire.protocol.codec import parse
from threadwire.protocol.commands import Command, Reconnect, Subscribe, Unsubscribe, read_params
from threadwire.protocol.errors import OverQuota, ThreadwireError, Unavailable
from threadwire.protocol.events import Cursor
from threadwire.protocol.filters import Filter
from threadwire.protocol.ids import parse_id
from threadwire.storage.log import Page

MAX_COMMANDS_IN_FLIGHT = 64
SERVICE_RESTART = 1012


class ThreadSocket:
    def __init__(
        self, websocket: WebSocket, caller: Caller, thread_id: str, pick_dialect: Callable[[Any], Dialect]
    ) -> None:
        self._websocket = websocket
        self._caller = caller
        self._thread_id = thread_id
        self._pick_dialect = pick_dialect
        self._outlet = Outlet.of(websocket.scope)
        self._watcher: Watcher | None = None
        self._in_flight: set[asyncio.Task[None]] = set()
        self._bytes_in_flight = 0
        # Commands that change the thread take effect in the order sent. The others wait for no slow neighbour.
        self._changing = asyncio.Lock()
        self._changes: set[asyncio.Task[Any]] = set()

    async def serve(self) -> None:
        async with self._caller.services.gate.hold(self._caller.admission, self._outlet):
            await self._websocket.accept()
            reading = asyncio.create_task(self._read())
            reading.add_done_callback(lambda _: self._outlet.end(None))
            try:
                why = await self._outlet.ended
                # What the client sent before it left is still accepted.
                await (asyncio.sleep(0) if why else reading)
            finally:
                for task in (reading, *self._in_flight - self._changes):
                    task.cancel()
                if self._watcher:
                    self._watcher.close()
        if self._changes:
            await asyncio.wait(self._changes)
        if why:
            await refuse(self._websocket, self._outlet, why)

    async def _read(self) -> None:
        while (message := await self._websocket.receive())["type"] == "websocket.receive":
            self._dispatch(message.get("text") or message.get("bytes") or b"")
            # A client that sends without reading is slowed down, not buffered for.
            del message
            await self._outlet.drain()
            while self._bytes_in_flight > self._caller.services.settings.max_body_bytes:
                await asyncio.wait(self._in_flight, return_when=asyncio.FIRST_COMPLETED)

    def _dispatch(self, data: str | bytes) -> None:
        frame = None
        try:
            frame = parse(data)
            command = read_command(frame)
            if len(self._in_flight) >= MAX_COMMANDS_IN_FLIGHT:
                raise OverQuota(f"a socket may have {MAX_COMMANDS_IN_FLIGHT} commands in flight", retry_after=1)
        except ThreadwireError as error:
            self._send(error_reply(frame, error, self._caller.dialect))
            return
        task = asyncio.create_task(self._answer(frame, command))
        self._in_flight.add(task)
        if command.method in COMMANDS and COMMANDS[command.method].access is Access.WRITE:
            self._changes.add(task)
        self._bytes_in_flight += (size := len(data))
        task.add_done_callback(lambda _: self._forget(task, size))

    def _forget(self, task: asyncio.Task[None], size: int) -> None:
        self._in_flight.discard(task)
        self._changes.discard(task)
        self._bytes_in_flight -= size

    async def _answer(self, frame: Any, command: Command) -> None:
        caller = replace(self._caller, dialect=self._pick_dialect(frame))
        try:
            if command.method in _SUBSCRIPTION_COMMANDS:
                async with self._changing:
                    await caller.services.gate.count_request(caller.admission)
                await _SUBSCRIPTION_COMMANDS[command.method](self, caller, command)
                return
            async with self._changing if asyncio.current_task() in self._changes else contextlib.nullcontext():
                await caller.services.gate.count_request(caller.admission)
                reply = await execute(caller, self._thread_id, command)
            await self._outlet.drain()
            self._send(success_reply(command, reply, caller.dialect))
        except Exception as error:  # Whatever went wrong, the command is answered and the socket stays open.
            self._send(error_reply(frame, error, caller.dialect))

    async def _subscribe(self, caller: Caller, command: Command) -> None:
        params = read_params(command.params or {}, Subscribe)
        subscription_id = params.filter.new_subscription_id()

        async def acknowledge(opening: Opening, page: Page, replayed: int | None) -> None:
            result = {
                "subscriptionId": subscription_id,
                "replayedEvents": replayed,
                "missedEvents": opening.missed or None,
            }
            self._send(success_reply(command, Reply(result, opening.start.seq), caller.dialect))

        await self._watch({subscription_id: params.filter}, params.cursor, acknowledge)

    async def _unsubscribe(self, caller: Caller, command: Command) -> None:
        await self._get_watcher().unsubscribe(read_params(command.params or {}, Unsubscribe).subscription_id)
        self._send(success_reply(command, Reply({}), caller.dialect))

    async def _reconnect(self, caller: Caller, command: Command) -> None:
        params = read_params(command.params or {}, Reconnect)
        filters = {key: Filter.from_subscription_id(key) for key in params.subscriptions}
        cursor = Cursor.from_event_id(params.last_event_id) if params.last_event_id else None
        run = params.run_id and await caller.data.runs.find(parse_id(params.run_id, "runId"))
        if run and run.thread_id != self._thread_id:
            run = None
        if run and not cursor:
            cursor = Cursor(run.after_seq)

        async def acknowledge(opening: Opening, page: Page, replayed: int | None) -> None:
            result: dict[str, Any] = {"restored": not opening.missed, "missedEvents": opening.missed}
            if run:
                result["currentNamespaces"] = [
                    {"namespace": node.namespace, "status": node.status} for node in run.nodes
                ]
            self._send(success_reply(command, Reply(result, opening.start.seq), caller.dialect))

        await self._watch(filters, cursor, acknowledge)

    async def _watch(self, filters: dict[str, Filter], cursor: Cursor | None, acknowledge: Acknowledge) -> None:
        # Some clients never look at a subscription's reply, so an outage is waited out instead of reported.
        watcher = self._get_watcher()
        await watcher.feed.patiently(lambda: watcher.subscribe(filters, cursor, acknowledge))

    def _get_watcher(self) -> Watcher:
        if not self._watcher:
            self._watcher = watch(self._caller, self._thread_id, self._outlet, WebSocketPresenter(self._caller.dialect))
        return self._watcher

    def _send(self, reply: bytes) -> None:
        self._outlet.write(text_frame(reply))


_SUBSCRIPTION_COMMANDS = {
    "subscription.subscribe": ThreadSocket._subscribe,
    "subscription.unsubscribe": ThreadSocket._unsubscribe,
    "subscription.reconnect": ThreadSocket._reconnect,
}


async def refuse(websocket: WebSocket, outlet: Outlet, why: ThreadwireError) -> None:
    """End an accepted socket. Stock clients report an error frame without an id, and do not retry most 44xx codes."""
    if not outlet.writable:
        outlet.abort()
        return
    outlet.write(text_frame(error_reply(None, why, None)))
    await websocket.close(SERVICE_RESTART if isinstance(why, Unavailable) else 4000 + why.status, why.code)

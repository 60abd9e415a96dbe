"""A loopback TCP proxy in front of a private Redis, which breaks connections in the ways that networks do."""

import asyncio
import contextlib
import threading

import hiredis

from tests.support.stack import Stack, free_port


class Proxy:
    """It has a thread of its own. Each attribute below may be set at any time."""

    def __init__(self, socket_path):
        self.target = socket_path
        self.lose_reply = None
        """Given a command, whether to break the connection once Redis has answered it."""
        self.hold_command = None
        """Given a command, whether to break the client's side and keep the command back until `deliver_held`."""
        self.lose_message = None
        """Given the payload of a published message, whether to drop it without a sign."""
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._writers = set()
        self._held = []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._server = self._run(asyncio.start_server(self._serve, "127.0.0.1", self.port))
        return self

    def __exit__(self, *error):
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self):
        """Reset every connection."""
        self._loop.call_soon_threadsafe(self._cut)

    def silence(self):
        """Pass nothing on, and close nothing, until `heal`."""
        self._loop.call_soon_threadsafe(self._flowing.clear)

    def heal(self):
        """What was held up arrives now, even on connections that the client has given up."""
        self._loop.call_soon_threadsafe(self._flowing.set)

    def deliver_held(self, *, anew=False):
        """Each on the connection that it came by, or `anew` on another. Returns once Redis has answered or hung up."""
        self._run(self._deliver_held(anew))

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _cut(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _close(self):
        self._server.close()
        self._cut()
        for _, _, writer in self._held:
            writer.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _deliver_held(self, anew):
        while self._held:
            command, reader, writer = self._held.pop(0)
            with contextlib.suppress(OSError):
                if anew:
                    writer.close()
                    reader, writer = await asyncio.open_unix_connection(self.target)
                with contextlib.closing(writer):
                    if not writer.is_closing():
                        writer.write(command + b"QUIT\r\n")
                        await reader.read()

    async def _serve(self, from_client, to_client):
        self._writers.add(to_client)
        with contextlib.suppress(OSError, asyncio.CancelledError):
            from_redis, to_redis = await asyncio.open_unix_connection(self.target)
            doomed, held = asyncio.Event(), []
            pumps = [
                asyncio.create_task(self._pump(from_client, to_redis, lambda item: self._forwards(item, doomed, held))),
                asyncio.create_task(self._pump(from_redis, to_client, lambda item: self._returns(item, doomed))),
            ]
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
            for pump in pumps:
                pump.cancel()
            if held:
                self._held.append((held[0], from_redis, to_redis))
            else:
                to_redis.close()
        self._writers.discard(to_client)
        to_client.close()

    async def _pump(self, reader, writer, passes):
        with contextlib.suppress(OSError, EOFError):
            async for raw, item in _items(reader):
                await self._flowing.wait()
                if passes((raw, item)) and not writer.is_closing():
                    writer.write(raw)

    def _forwards(self, sent, doomed, held):
        raw, command = sent
        if self.hold_command and self.hold_command(command):
            held.append(raw)
            raise ConnectionResetError
        if self.lose_reply and self.lose_reply(command):
            doomed.set()
        return True

    def _returns(self, received, doomed):
        if doomed.is_set():
            raise ConnectionResetError
        match received[1]:
            case [b"smessage", _, payload] if self.lose_message:
                return not self.lose_message(payload)
        return True


async def _items(reader):
    """Each RESP item on a connection, as its bytes and its value."""
    parser, raw = hiredis.Reader(notEnoughData=...), bytearray()
    while line := await reader.readline():
        if line[:1] == b"$" and (size := int(line[1:])) >= 0:
            line += await reader.readexactly(size + 2)
        parser.feed(line)
        raw += line
        if (item := parser.gets()) is not ...:
            yield bytes(raw), item
            raw.clear()


@contextlib.contextmanager
def proxied_stack(*args, gateways=1, workers=1, **settings):
    """A stack in which each process reaches Redis through its own `proxy`. `stack.proxies` lists them."""
    with Stack(*args, gateways=0, workers=0, **settings) as stack, contextlib.ExitStack() as proxies:
        stack.proxies = []
        for add in [stack.add_gateway] * gateways + [stack.add_worker] * workers:
            stack.proxies.append(proxy := proxies.enter_context(Proxy(stack.redis.socket_path)))
            add(redis_url=proxy.url, wait=False).proxy = proxy
        for process in (*stack.gateways, *stack.workers):
            process.wait_ready()
        yield stack

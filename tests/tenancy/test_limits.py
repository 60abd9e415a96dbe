"""Large input works up to the stated limits. Past them, and for nonsense of any kind, the answer is a clear refusal."""

import asyncio
import base64
import contextlib
import json
import random

import psutil
import pytest

from tests.support.waiting import wait_until
from tests.support.wire import api, data, new_thread, open_socket
from tests.tenancy.hosting import close_code, hosting_fixture
from tests.tenancy.probes import PROBES, TENANT_PROBES, World, each
from threadwire import BaseAgent, Function, Message, StepBoundary, TextDelta, ToolCall

MEGABYTE = 1 << 20
ODD_TEXT = [
    "",
    "\0",
    "a\0b",
    "\ud800",
    "\udc00x",
    "é💥\u2028",
    "\r\nx: y",
    "{a}:*/%",
    "x" * 300,
    "9" * 400,
    "-1",
    "0-0",
]
ODD_VALUES = [
    *ODD_TEXT,
    *(None, True, 0, -1, 1.5, 2**31, 2**53, 2**63, 2**64, -(2**63) - 1, 10**400, 1e308, float("inf"), float("nan")),
    *([], {}, [[]], [None], [""], ["\0"], [{}], [2**64], {"": ""}, {"\0": {}}, {"messages": 1}, {"messages": [{}]}),
    {"configurable": []},
    {"configurable": {"checkpoint_id": 5}},
]


class Bulky(BaseAgent):
    async def stream(self, messages, ctx=None):
        yield ToolCall("call", function=Function("fetch", "{}"))
        yield Message(role="tool", tool_call_id="call", content="r" * 6 * MEGABYTE)
        yield StepBoundary()
        yield TextDelta(str(len(messages[-1].content[0]["base64"])))


bulky = Bulky()
host = hosting_fixture({"bulky": "tests.tenancy.test_limits:bulky"}, gateways=1)


@pytest.fixture
async def headers(host):
    return (await host.tenant()).headers


@contextlib.asynccontextmanager
async def raw_connection(host):
    reader, writer = await asyncio.open_connection("127.0.0.1", host.gateway.port)
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


async def test_a_5_mb_image_and_a_6_mb_tool_result_go_through(host, headers):
    image = base64.b64encode(random.Random(1).randbytes(5 * MEGABYTE)).decode()
    message = {"role": "user", "content": [{"type": "image", "mime_type": "image/png", "base64": image}]}
    async with open_socket(host.gateway, thread := new_thread(), headers=headers) as socket:
        await socket.subscribe(channels=["tools", "lifecycle"])
        await socket.result("run.start", assistantId="bulky", input={"messages": [message]})
        events = await socket.until()
    assert data(events[-1])["event"] == "completed" and len(json.dumps(events)) > 6 * MEGABYTE
    stored = (await host.call(headers, "GET", f"/threads/{thread}")).json()["messages"]
    assert (len(stored[-2]["content"]), stored[-1]["content"]) == (6 * MEGABYTE, str(len(image)))


async def test_an_endless_body_is_refused_without_being_kept(host, headers):
    gateway = psutil.Process(host.gateway.pid)
    before = gateway.memory_info().rss
    head = f"POST /threads HTTP/1.1\r\nhost: localhost\r\nauthorization: {headers['authorization']}\r\n"
    async with raw_connection(host) as (reader, writer):
        writer.write(f"{head}content-length: {10**15}\r\n\r\n".encode())
        assert b" 413 " in await reader.readline()
    async with raw_connection(host) as (reader, writer):
        writer.write(f"{head}transfer-encoding: chunked\r\n\r\n".encode())
        for _ in range(200):
            writer.write(b"%x\r\n%b\r\n" % (MEGABYTE, b" " * MEGABYTE))
            await writer.drain()
        assert b" 413 " in await reader.readline()
        assert gateway.memory_info().rss - before < 64 * MEGABYTE


async def test_an_endless_header_is_refused(host):
    async with raw_connection(host) as (reader, writer):
        writer.write(b"GET /ok HTTP/1.1\r\nx-long: " + b"x" * 70_000)
        assert b"may be 65536 bytes" in await reader.read()


async def test_an_oversized_frame_closes_the_socket_at_its_header(host, headers):
    async with open_socket(host.gateway, new_thread(), headers=headers) as socket:
        socket.websocket.transport.write(b"\x81\xff" + (17 * MEGABYTE).to_bytes(8) + b"mask")
        assert await close_code(socket) == 1009


async def test_a_client_that_sends_all_of_an_oversized_frame_is_not_reset(host, headers):
    async with open_socket(host.gateway, new_thread(), headers=headers) as socket:
        # As a browser does, it reads nothing until it has written everything.
        transport = socket.websocket.transport
        transport.pause_reading()
        transport.write(b"\x81\xff" + (17 * MEGABYTE).to_bytes(8) + b"mask" + bytes(17 * MEGABYTE))
        await wait_until(lambda: not transport.get_write_buffer_size())
        transport.resume_reading()
        assert await close_code(socket) == 1009


@pytest.mark.parametrize(("depth", "status"), [(120, 200), (200, 422), (900_000, 422)])
async def test_nesting(host, headers, depth, status):
    async with api(host.gateway, headers) as http:
        response = await http.post("/threads", content='{"metadata":{"a":' + "[" * depth + "]" * depth + "}}")
    assert response.status_code == status and (status == 200 or "128 levels" in response.text)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"values": {"numbers": [0] * 999_000}}, 200),
        ({"values": {"numbers": [0] * 1_000_000}}, 413),
        ({"values": {"texts": ["\\", '"[{,' * 1_100_000, "\\\\", "[" * 200]}}, 200),
        ({"messages": ["hi"] * 20_001}, 413),
    ],
)
async def test_values_and_messages_are_counted_but_not_what_text_holds(host, headers, change, status):
    async with api(host.gateway, headers) as http:
        thread = (await http.post("/threads", json={})).json()["thread_id"]
        assert (await http.patch(f"/threads/{thread}", json=change)).status_code == status


async def test_a_socket_is_limited_in_subscriptions_and_commands_in_flight(host, headers):
    async with open_socket(host.gateway, new_thread(), headers=headers) as socket:
        for _ in range(256):
            await socket.subscribe(channels=["custom:none"])
        assert "256 subscriptions" in (await socket.command("subscription.subscribe", channels=["values"]))["message"]

        host.redis.stop()
        try:
            for number in range(65):
                await socket.websocket.send(json.dumps({"id": 1000 + number, "method": "state.get"}))
            refused = await socket.frame(lambda frame: frame.get("id") == 1064)
        finally:
            host.redis.resume()
        assert "64 commands in flight" in refused["message"]
        await socket.frame(lambda frame: frame.get("id") == 1063)


def field_names(kind):
    # A webhook would be called.
    return sorted(set(getattr(kind, "__struct_fields__", ())) - {"webhook"})


async def test_no_odd_field_path_query_or_header_makes_a_route_fail(host, headers):
    async with api(host.gateway, headers) as http:
        world = await World("puppet").build(host, http)

        async def fuzz(probe):
            chance, failures = random.Random(probe.name), []
            request = probe.request(world)
            for _ in range(8):
                text, changes = chance.choice(ODD_TEXT), {"json": None}
                quoted = "".join(f"%{byte:02x}" for byte in text.encode(errors="surrogatepass"))
                body = json.loads(json.dumps(request["json"]))
                fields = body["params"] if probe.command else body
                if (names := field_names(probe.body)) and chance.random() < 0.8:
                    fields[chance.choice(names)] = chance.choice(ODD_VALUES)
                elif (names := field_names(probe.query)) and chance.random() < 0.8:
                    changes |= {"url": f"{request['url']}?{chance.choice(names)}={quoted}", "params": None}
                elif ids := [value for value in world.samples.values() if str(value) in request["url"].split("/")]:
                    changes["url"] = request["url"].replace(chance.choice(ids), quoted)
                elif body is not None:
                    body = chance.choice(ODD_VALUES)
                if chance.random() < 0.2:
                    name = chance.choice(["last-event-id", "idempotency-key", "x-threadwire-user", "cookie", "origin"])
                    changes["headers"] = {name: chance.choice([quoted.encode(), b"\xff\xfe", b"9" * 400])}
                content = None if body is None else json.dumps(body)
                answer = await probe.send(http, world, content=content, **changes)
                if answer.status == "internal_error" or (type(answer.status) is int and answer.status >= 500):
                    failures.append((changes, body))
            return failures

        lasting = [probe for probe in PROBES if not probe.frees]
        outcomes = await each(lasting, fuzz) | await each([one for one in TENANT_PROBES if one.frees], fuzz)
    assert {name: failures for name, failures in outcomes.items() if failures} == {}
    assert "Traceback" not in host.gateway.log


async def test_no_frame_or_cursor_breaks_a_socket(host, headers):
    chance, thread = random.Random(4), new_thread()
    await host.converse(headers, "say hello", thread=thread)
    async with open_socket(host.gateway, thread, headers=headers) as socket:
        subscription = (await socket.subscribe())["subscriptionId"]
        commands = [
            ("subscription.subscribe", {"channels": ["values"], "namespaces": [["a"]], "depth": 1, "since": 1}),
            ("subscription.subscribe", {"channels": ["values"], "lastEventId": "1-ab"}),
            ("subscription.reconnect", {"runId": new_thread(), "lastEventId": "1", "subscriptions": [subscription]}),
            ("subscription.unsubscribe", {"subscriptionId": subscription}),
        ]
        frames = []
        for method, params in commands:
            whole = {"id": 0, "method": method, "params": params}
            for value in ODD_VALUES:
                frames += [json.dumps(whole | {"params": params | {name: value}}) for name in params]
                frames.append(json.dumps(whole | {chance.choice(list(whole)): value}))
            for _ in range(100):
                damaged = bytearray(json.dumps(whole).encode())
                damaged[chance.randrange(len(damaged))] = chance.randrange(256)
                frames.append(bytes(damaged[: chance.choice([None, chance.randrange(len(damaged))])]))

        for frame in frames:
            await socket.websocket.send(frame)
            reply = await socket.frame(lambda frame: frame["type"] != "event")
            assert reply["type"] == "success" or reply["error"] != "unknown_error", frame
        assert (await socket.result("state.get"))["values"]["messages"]
    assert "Traceback" not in host.gateway.log

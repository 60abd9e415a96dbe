"""The operations. Each case makes what it needs, with sizes that are `scale` times the largest."""

import asyncio
import typing
from functools import partial
from typing import Any

from benchmarks.wide.agents import SENTENCE
from benchmarks.wide.bench import SDK, SPEC, Bench
from gateway.langgraph.modes import Mode
from gateway.rest.runs import StreamMode
from threadwire.protocol.ids import new_id

CHANNELS = ["updates", "messages", "tools", "input", "checkpoints", "tasks", "custom"]
THREAD, RUN = "/threads/{thread_id}", "/threads/{thread_id}/runs/{run_id}"
COMPLETED = rb'"namespace":\[\],"timestamp":\d+,"data":\{[^}]*"event":"completed"'
ORDERS = {"tokens": 10_000, "result": 6_000_000, "agents": 50, "calls": 200, "arguments": 1_000_000}


def say(text: str, earlier: int = 0) -> dict[str, Any]:
    past = [{"role": ("user", "assistant")[number % 2], "content": SENTENCE} for number in range(earlier)]
    return {"messages": [*past, {"role": "user", "content": text}]}


def naming(dialect: str, agent: str) -> dict[str, Any]:
    return {"assistant_id" if dialect == SDK else "agent_id": agent}


async def begin_thread(bench: Bench, agent: str, run_input: dict[str, Any]) -> None:
    thread_id = bench.ids["thread_id"] = new_id()
    start = {"assistant_id": agent, "input": run_input, "config": {"recursion_limit": 10_000}}
    await bench.watch(SDK, "first run", CHANNELS, start)
    bench.ids["run_id"] = (await bench.client.runs.search(thread_id=thread_id))[0].run_id


async def long_thread(bench: Bench, agent: str, scale: float) -> None:
    """2,000 messages. A native agent's come in 1,000 checkpoints, and a graph's, whose steps are slower, in 50."""
    steps = int((1000 if agent == "native" else 50) * scale)
    await begin_thread(bench, agent, say(f"steps {steps}", int(2000 * scale) - steps))
    await every_stream_mode(bench)
    await every_thread_operation(bench, agent, int(1000 * scale))


async def large_message(bench: Bench, agent: str, scale: float) -> None:
    await begin_thread(bench, agent, say("x" * int(6_000_000 * scale)))
    await every_thread_operation(bench, agent, 10)


async def large_run(order: str, bench: Bench, agent: str, scale: float) -> None:
    text = f"{order} {int(ORDERS[order] * scale)}"
    await begin_thread(bench, agent, say(text))
    await every_stream_mode(bench)
    await bench.command("agent.getTree")
    await bench.call("chat.join", partial(finish, bench.client.chat(bench.ids["thread_id"]).join))


async def finish(start: Any, *arguments: Any) -> None:
    await (await start(*arguments)).wait()


async def every_stream_mode(bench: Bench) -> None:
    """The thread's one run, replayed."""
    for dialect in (SPEC, SDK):
        await bench.watch(dialect, "replay", CHANNELS, since=0)
        await bench.watch(dialect, "replay values", ["values"], since=0)
    subscription = {"channels": [*CHANNELS, "lifecycle"]}
    await bench.follow(SPEC, f"POST {THREAD}/stream", subscription, COMPLETED)
    await bench.follow(SDK, f"POST {THREAD}/stream/events", subscription, COMPLETED)
    await bench.follow(SDK, f"GET {THREAD}/stream", None, b'"run_done"')
    await bench.follow(SPEC, f"GET {RUN}/stream", None, COMPLETED)
    for mode in typing.get_args(Mode):
        await bench.request(SDK, f"GET {RUN}/stream?stream_mode={mode}")


async def every_thread_operation(bench: Bench, agent: str, limit: int) -> None:
    client, thread_id = bench.client, bench.ids["thread_id"]
    checkpoint_id = bench.ids["checkpoint_id"] = (await client.threads.history(thread_id))[0].checkpoint.checkpoint_id
    for dialect in (SPEC, SDK):
        run = {**naming(dialect, agent), "input": say("hello")}
        await bench.request(dialect, f"GET {THREAD}")
        await bench.request(dialect, f"GET {THREAD}/history?limit={limit}")
        await bench.request(dialect, f"GET {THREAD}/runs")
        await bench.request(dialect, f"GET {RUN}")
        await bench.request(dialect, f"GET {RUN}/{'join' if dialect else 'wait'}")
        await bench.request(dialect, "POST /threads/search", {"limit": 1}, "newest")
        await bench.request(dialect, f"PATCH {THREAD}", {"metadata": {"seen": dialect}}, "metadata")
        await bench.request(dialect, f"POST {THREAD}/runs/wait", run, "one turn")
        for mode in ("values", "messages-tuple") if dialect else typing.get_args(StreamMode):
            await bench.request(dialect, f"POST {THREAD}/runs/stream", {**run, "stream_mode": mode}, mode)
        await bench.watch(
            dialect, "one turn with values", ["values"], {"input": say("hello"), **_starting(dialect, agent)}
        )
    await bench.request(SPEC, f"PATCH {THREAD}", say("noted"), "messages")
    await bench.request(SDK, f"POST {THREAD}/state", {"values": say("noted")}, "messages")
    await bench.request(SDK, f"GET {THREAD}/state")
    await bench.request(SDK, f"GET {THREAD}/state/{{checkpoint_id}}")
    await bench.request(
        SDK, f"POST {THREAD}/state/checkpoint", {"checkpoint": {"checkpoint_id": checkpoint_id}}, "past"
    )
    await bench.request(SDK, f"POST {THREAD}/history", {"metadata": {"source": "input"}}, "by metadata")
    await bench.request(SDK, f"POST {THREAD}/history", {"limit": limit, "select": ["checkpoint"]}, "ids only")
    await bench.command("state.get")
    await bench.command("state.listCheckpoints", limit=limit)
    await bench.call("threads.get", partial(client.threads.get, thread_id))
    await bench.call("threads.history", partial(client.threads.history, thread_id))
    await bench.call("threads.update", partial(client.threads.update, thread_id, metadata={"seen": 1}))
    await bench.call("runs.wait", partial(client.runs.wait, bench.ids["run_id"]))
    await bench.call("chat.send", partial(finish, client.chat(thread_id, agent=agent).send, "hello"))
    await bench.call("chat.fork", partial(finish, client.chat(thread_id).fork, checkpoint_id, "hello"))
    for dialect in (SPEC, SDK):
        await bench.request(dialect, f"POST {THREAD}/copy", note="whole")
    await bench.command("input.inject", message={"role": "user", "content": "hello"})
    await bench.command("run.cancel")
    await bench.request(SPEC, f"DELETE {THREAD}")


def _starting(dialect: str, agent: str) -> dict[str, Any]:
    return {"assistant_id" if dialect == SDK else "assistantId": agent}


async def full_pages(bench: Bench, scale: float) -> None:
    """1,000 threads, runs and items of 100 kB each, found by one search."""
    client, count, tag = bench.client, int(1000 * scale), {"page": new_id()}
    thread = await client.threads.create(metadata=tag)
    await client.threads.update(thread.thread_id, messages=say("hello", 200)["messages"])
    bench.ids["thread_id"], value = thread.thread_id, {"text": SENTENCE * 200}
    waiting = {"assistant_id": "native", "input": value, "metadata": tag, "after_seconds": 3600}
    copies: list[str] = []

    async def add(number: int) -> None:
        async with bench.http.post(f"/threads/{thread.thread_id}/copy", raise_for_status=True) as response:
            copies.append((await response.content.read(100)).split(b'"')[3].decode())
            await response.read()
        async with bench.http.post(f"{SDK}/threads/{copies[-1]}/runs", json=waiting, raise_for_status=True) as response:
            await response.read()
        await client.store.put([tag["page"]], str(number), value)

    for first in range(0, count, 10):
        await asyncio.gather(*map(add, range(first, first + 10)))
    page = {"metadata": tag, "limit": count}
    for dialect in (SPEC, SDK):
        await bench.request(dialect, "POST /threads/search", page, "all")
        items = {"namespace_prefix": [tag["page"]], "limit": count}
        await bench.request(dialect, "POST /store/items/search", items, "all")
        await bench.request(dialect, "POST /store/namespaces", {"limit": count}, "all")
    for name, more in {
        "sorted": {"sort_by": "status", "select": ["thread_id"]},
        "by id": {"ids": copies, "values": {"absent": 1}},
        "extract": {"select": ["thread_id"], "extract": {"last": "values.messages[-1].content"}},
    }.items():
        await bench.request(SDK, "POST /threads/search", page | more, name)
    await bench.request(SPEC, "POST /threads/search", {"offset": int(99_000 * scale)}, "far down")
    await bench.request(SPEC, "POST /store/items/search", {"offset": int(99_000 * scale)}, "far down")
    await bench.request(
        SPEC, "POST /store/items/search", {"filter": {"number": {"$ne": 0}, "a": None, "team": []}}, "no index"
    )
    await bench.request(SDK, "POST /threads/count", {"metadata": {"rare": False}, "status": "idle"}, "two terms")
    await bench.request(SDK, "POST /threads/count", {"metadata": tag}, "all")
    await bench.request(SPEC, "POST /runs/search", page, "all")
    await bench.call("threads.search", partial(client.threads.search, metadata=tag, limit=count))
    await bench.call("runs.search", partial(client.runs.search, metadata=tag, limit=count))
    await bench.call("store.search", partial(client.store.search, [tag["page"]], limit=count))
    await bench.request(SDK, "POST /threads/prune", {"thread_ids": copies})


async def large_bodies(bench: Bench, scale: float) -> None:
    """Tiny containers up to the limit of a body's length, then as many values and messages as are taken."""
    values = {"16 MB of containers": [[]] * int(5_500_000 * scale), "490,000 containers": [[]] * int(490_000 * scale)}
    for name, value in {**values, "6 MB of text": "x" * int(6_000_000 * scale)}.items():
        bench.ids["thread_id"] = (await bench.client.threads.create()).thread_id
        item = {"namespace": ["large"], "key": "item", "value": {"data": value}}
        await bench.request(SPEC, "PUT /store/items", item, name, refusable=True)
        await bench.request(SPEC, f"PATCH {THREAD}", {"values": {"data": value}}, name, refusable=True)
        await bench.request(SPEC, "POST /runs/wait", {"input": {**say("hello"), "data": value}}, name, refusable=True)
        await bench.request(SPEC, "POST /threads", {"metadata": {"data": value}}, name, refusable=True)
    for count in (10_000, 200_000):
        bench.ids["thread_id"] = (await bench.client.threads.create()).thread_id
        messages = {"messages": ["hi"] * int(count * scale)}
        await bench.request(SPEC, f"PATCH {THREAD}", messages, f"{count:,} messages", refusable=True)
        for agent in ("native", "graph"):
            run = {"agent_id": agent, "input": messages}
            await bench.request(SPEC, "POST /runs/wait", run, f"{count:,} messages, {agent}", refusable=True)


async def the_rest(bench: Bench, scale: float) -> None:
    """What has no size of its own but its metadata, here 100 kB."""
    metadata = {"metadata": {"note": "x" * int(100_000 * scale)}}
    item, address = {"namespace": ["few"], "key": "item"}, "/store/items?namespace=few&key=item"
    for dialect in (SPEC, SDK):
        await bench.request(dialect, "PUT /store/items", {**item, "value": metadata})
        await bench.request(dialect, f"GET {address}")
        await bench.request(dialect, "DELETE /store/items", item)
        await bench.request(dialect, "POST /threads", metadata, keep="thread_id")
        await bench.request(
            dialect, f"POST {THREAD}/runs", {**naming(dialect, "neighbour"), "input": say("tick")}, keep="run_id"
        )
        await bench.request(dialect, f"POST {RUN}/cancel?wait=true")
        await bench.request(dialect, f"DELETE {RUN}")
        await bench.request(dialect, "GET /openapi.json")
    turn = await (await bench.client.chat(agent="native").send(f"ask {int(100_000 * scale)}")).wait()

    async def answer() -> None:
        await turn.answer(turn.questions[0], metadata)
        await turn.wait()

    await bench.call("turn.answer", answer)
    cron = {"assistant_id": "native", "input": say("hello"), "schedule": "0 0 1 1 *", **metadata}
    await bench.request(SDK, "POST /assistants", {"graph_id": "graph", **metadata}, keep="assistant_id")
    await bench.request(SDK, "POST /runs/crons", cron, keep="cron_id")
    batch = [{"assistant_id": "native", "input": say("hello"), "after_seconds": 3600}] * int(1000 * scale)
    assistant = "/assistants/{assistant_id}"
    bodies: dict[str, Any] = {
        **{f"GET {path}": None for path in ("/info", "/agents/native", "/agents/native/schemas", "/webhooks/secret")},
        **{f"GET {assistant}{part}": None for part in ("", "/schemas", "/graph", "/subgraphs")},
        **{f"POST {kind}/{verb}": {} for kind in ("/assistants", "/runs/crons") for verb in ("search", "count")},
        "POST /agents/search": {},
        "POST /webhooks/secret": None,
        f"POST {THREAD}/tickets": {},
        f"PATCH {assistant}": metadata,
        f"POST {assistant}/versions": {},
        f"POST {assistant}/latest": {"version": 1},
        f"DELETE {assistant}": None,
        "GET /runs/crons/{cron_id}": None,
        "PATCH /runs/crons/{cron_id}": metadata,
        "DELETE /runs/crons/{cron_id}": None,
        "POST /runs/batch": batch,
        "POST /runs/cancel": {"status": "pending"},
    }
    for route, body in bodies.items():
        await bench.request(SDK, route, body)


OF_AN_AGENT = {"long": long_thread, "message": large_message, **{order: partial(large_run, order) for order in ORDERS}}
CASES: dict[str, Any] = {
    **{
        f"{name}-{agent}": partial(case, agent=agent)
        for name, case in OF_AN_AGENT.items()
        for agent in ("native", "graph")
    },
    "pages": full_pages,
    "bodies": large_bodies,
    "rest": the_rest,
}

"""Starting, awaiting and cancelling runs."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import msgspec

from gateway.caller import Caller
from gateway.streaming.delivery import Delivery
from gateway.streaming.outlet import Outlet
from threadwire.protocol.codec import convert
from threadwire.protocol.errors import InvalidArgument, NoSuchRun, NotFound, OverQuota, Unavailable
from threadwire.protocol.ids import parse_id
from threadwire.protocol.runs import RunRecord, RunSpec
from threadwire.protocol.webhooks import check_url
from threadwire.storage.runs import Idempotency


async def check_run(caller: Caller, spec: RunSpec) -> RunSpec:
    """The run as it would be stored, or a refusal. An empty `spec.agent_id` means the default agent."""
    spec = await caller.dialect.prepare_run(caller, spec)
    agent = await caller.agents.get(spec.agent_id)
    user = caller.data.scope.user or spec.user
    spec = msgspec.structs.replace(spec, agent_id=agent.info.id, user=user, output_keys=agent.info.output_keys)
    agent.check(spec)
    if spec.webhook is not None:
        check_url(spec.webhook, caller.services.settings.webhook_networks)
    if checkpoint_id := spec.config.get("configurable", {}).get("checkpoint_id"):
        spec.checkpoint_id = spec.checkpoint_id or convert(checkpoint_id, str)
    return spec


async def start_run(
    caller: Caller,
    thread_id: str | None,
    spec: RunSpec,
    *,
    create_thread: bool = True,
    idempotency: Idempotency | None = None,
) -> RunRecord:
    """Check and accept a run, on a new thread if there is no `thread_id`."""

    async def accept() -> RunRecord:
        checked = await check_run(caller, spec)
        async with caller.services.storage.quotas.starting_run(await caller.tenant()):
            return await caller.data.runs.start(
                thread_id,
                checked,
                create_thread=create_thread or thread_id is None,
                idempotency=idempotency,
                awaited=caller.dialect.awaits_runs,
            )

    return await unless_repeated(caller, thread_id, idempotency, accept)


async def unless_repeated(
    caller: Caller, thread_id: str | None, idempotency: Idempotency | None, start: Callable[[], Awaitable[RunRecord]]
) -> RunRecord:
    """What `start` gives. A repeat may be refused only because its first try took the question, or the quota."""
    try:
        return await start()
    except (InvalidArgument, NotFound, OverQuota):
        if idempotency and (earlier := await caller.data.runs.repeated(thread_id, idempotency)):
            return earlier
        raise


async def get_run(caller: Caller, run_id: str, thread_id: str | None = None) -> RunRecord:
    run = await caller.data.runs.get(parse_id(run_id, "run_id"))
    if run.discarded or thread_id not in (None, run.thread_id):
        raise NoSuchRun(run_id)
    return run


async def wait_for_run(caller: Caller, run: RunRecord) -> RunRecord:
    """The run, once it has finished."""
    if run.finished:
        return run
    ending = _Ending(run.id)
    feed = caller.services.hub.join(caller.data, run.thread_id, ending)
    try:
        await feed.patiently(feed.ready)
        while not (run := await feed.patiently(lambda: caller.data.runs.get(ending.run_id))).finished:
            feed.expect_more()
            await ending.possible.wait()
            ending.possible.clear()
    finally:
        caller.services.hub.leave(feed, ending)
    return run


async def wait_while_connected(
    caller: Caller, run: RunRecord, outlet: Outlet, *, cancel_on_disconnect: bool = False
) -> RunRecord:
    """`wait_for_run`, on behalf of an HTTP client that may hang up."""
    async with caller.services.gate.hold(caller.admission, outlet):
        waiting = asyncio.create_task(wait_for_run(caller, run))
        try:
            await outlet.outlast(waiting)
        finally:
            waiting.cancel()
    if waiting.done():
        return waiting.result()
    if cancel_on_disconnect:
        await cancel_if_abandoned(caller, run, outlet)
    raise outlet.ended.result() or Unavailable("the client has gone")


async def cancel_if_abandoned(caller: Caller, run: RunRecord, outlet: Outlet) -> None:
    """A connection that the gateway ended, say to shut down, is not a client that lost interest."""
    if outlet.ended.result() is None and caller.admission.role != "read_only":
        with contextlib.suppress(NotFound, Unavailable):
            await caller.data.runs.cancel(run.id, "interrupt", "its client disconnected")


class _Ending:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.possible = asyncio.Event()

    def offer(self, delivery: Delivery) -> bool:
        if self.run_id in delivery.batch.ended_runs or delivery.batch.deletes_thread:
            self.possible.set()
        return True

    def fall_behind(self) -> None:
        self.possible.set()

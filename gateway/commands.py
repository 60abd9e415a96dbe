"""The commands that work over both HTTP and WebSocket. Subscriptions belong to a socket: see streaming/websocket.py."""

import typing
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

import msgspec

from gateway.auth.gate import Access
from gateway.caller import Caller
from gateway.dialect import SPEC, Dialect
from gateway.failures import make_public
from gateway.operations import continuing, runs, threads
from threadwire.protocol import commands
from threadwire.protocol.codec import convert, encode
from threadwire.protocol.commands import Command, read_params
from threadwire.protocol.errors import InvalidArgument, NoRunsYet, NoSuchInterrupt, NotSupported, UnknownCommand
from threadwire.protocol.events import MAX_SAFE_INTEGER, Namespace
from threadwire.protocol.runs import RunRecord, RunSpec
from threadwire.protocol.times import to_datetime
from threadwire.storage.runs import Idempotency
from threadwire.telemetry import tracing


class Reply(NamedTuple):
    result: dict[str, Any]
    """In camelCase. Fields that are None are left out."""
    applied_through_seq: int | None = None


class Method(NamedTuple):
    handler: Callable[[Caller, str, Any], Awaitable[Reply]]
    params: type
    access: Access


COMMANDS: dict[str, Method] = {}

Handler = TypeVar("Handler", bound=Callable[[Caller, str, Any], Awaitable[Reply]])


def command(name: str, access: Access) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        COMMANDS[name] = Method(handler, typing.get_type_hints(handler)["params"], access)
        return handler

    return register


def read_command(frame: Any) -> Command:
    return convert(frame, Command)


async def execute(caller: Caller, thread_id: str, request: Command) -> Reply:
    if not (method := COMMANDS.get(request.method)):
        if request.method in ("subscription.subscribe", "subscription.unsubscribe", "subscription.reconnect"):
            raise NotSupported(f"{request.method} needs a WebSocket; over HTTP, each event stream is a subscription")
        raise UnknownCommand(f"there is no command {request.method!r}")
    stores = len(encode(request.params)) if method.access is Access.WRITE and request.method != "run.cancel" else None
    with tracing.span(request.method, {"gen_ai.conversation.id": thread_id}):
        async with await caller.services.gate.permit(caller.admission, method.access, stores):
            return await method.handler(caller, thread_id, read_params(request.params or {}, method.params))


def success_reply(request: Command, reply: Reply, dialect: Dialect) -> bytes:
    result = {key: value for key, value in reply.result.items() if value is not None}
    frame = {"type": "success", "id": request.id, "result": dialect.respell(result)}
    if reply.applied_through_seq is not None:
        frame["meta"] = dialect.respell({"appliedThroughSeq": reply.applied_through_seq})
    return encode(frame)


def error_reply(frame: Any, failure: Exception, dialect: Dialect | None) -> bytes:
    """`frame` is whatever the client sent; its id is repeated if it has a valid one."""
    error = make_public(failure)
    given = frame.get("id") if isinstance(frame, dict) else None
    meta = {"code": error.code} | ({"retryAfter": error.retry_after} if error.retry_after else {})
    return encode(
        {
            "type": "error",
            "id": given if type(given) is int and 0 <= given <= MAX_SAFE_INTEGER else None,
            "error": error.command_code,
            "message": str(error),
            "meta": (dialect or SPEC).respell(meta),
        }
    )


@command("run.start", Access.WRITE)
async def start_run(caller: Caller, thread_id: str, params: commands.RunStart) -> Reply:
    spec = RunSpec(
        agent_id=params.assistant_id or "",
        input=params.input,
        config=params.config or {},
        context=params.context or {},
        metadata=params.metadata or {},
        multitask_strategy=params.multitask_strategy or "inject",
        timeout=params.timeout,
    )
    idempotency = Idempotency(params.idempotency_key, params) if params.idempotency_key else None
    return _accepted(await continuing.send_input(caller, thread_id, spec, idempotency))


@command("run.cancel", Access.WRITE)
async def cancel_run(caller: Caller, thread_id: str, params: commands.RunCancel) -> Reply:
    run = await _named_or_newest_run(caller, thread_id, params.run_id)
    await caller.data.runs.cancel(run.id, params.action, "cancelled")
    return Reply({"runId": run.id})


@command("input.respond", Access.WRITE)
async def respond(caller: Caller, thread_id: str, params: commands.InputRespond) -> Reply:
    answers = [read_params(entry, commands.Answer) for entry in params.responses]
    if params.interrupt_id:
        if params.response is msgspec.UNSET:
            raise InvalidArgument("input.respond needs a response")
        answers.append(
            commands.Answer(namespace=params.namespace, interrupt_id=params.interrupt_id, response=params.response)
        )
    responses = {answer.interrupt_id: answer.response for answer in answers}
    if not answers or len(responses) < len(answers):
        raise InvalidArgument("input.respond needs an interruptId, or responses that each name a different one")
    thread = await caller.data.threads.find(thread_id)
    if not thread or not thread.agent_id:
        raise NoSuchInterrupt(answers[0].interrupt_id)
    asked_in = {interrupt.id: interrupt.namespace for interrupt in thread.interrupts}
    for answer in answers:
        # Clients that know an interrupt only from the thread's state send no namespace.
        if answer.namespace and answer.namespace != asked_in.get(answer.interrupt_id, answer.namespace):
            raise InvalidArgument(f"interrupt {answer.interrupt_id!r} was not raised in that namespace")
    spec = RunSpec(
        agent_id="",
        answers=responses,
        update=params.update,
        goto=params.goto,
        config=params.config or {},
        metadata=params.metadata or {},
    )
    idempotency = Idempotency(params.idempotency_key, params) if params.idempotency_key else None
    return _accepted(await continuing.continue_thread(caller, thread, spec, idempotency))


@command("input.inject", Access.WRITE)
async def inject(caller: Caller, thread_id: str, params: commands.InputInject) -> Reply:
    if params.namespace:
        raise NotSupported("namespace must be [], since only the root agent takes injected messages")
    if params.message.get("role") not in ("user", "system"):
        raise InvalidArgument('message.role must be "user" or "system"')
    if not (thread := await caller.data.threads.find(thread_id)):
        raise NoRunsYet(thread_id)
    spec = RunSpec(agent_id="", input={"messages": [params.message]}, multitask_strategy="inject")
    return _accepted(await continuing.continue_thread(caller, thread, spec))


@command("agent.getTree", Access.READ)
async def get_tree(caller: Caller, thread_id: str, params: commands.AgentGetTree) -> Reply:
    run = await _named_or_newest_run(caller, thread_id, params.run_id)
    described: dict[Namespace, dict[str, Any]] = {}
    for node in sorted(run.nodes, key=lambda node: len(node.namespace)):
        fields = {"namespace": node.namespace, "status": node.status, "graphName": node.name, "children": []}
        ancestors = (node.namespace[:length] for length in reversed(range(len(node.namespace))))
        described[node.namespace] = caller.dialect.respell(fields)
        if node.namespace:
            described[next(filter(described.__contains__, ancestors))]["children"].append(described[node.namespace])
    return Reply({"tree": described[()]})


@command("state.get", Access.READ)
async def get_state(caller: Caller, thread_id: str, params: commands.StateGet) -> Reply:
    thread = await caller.data.threads.get(thread_id)
    state = await threads.read_state(caller, thread, params.namespace)
    values = state.raw(caller.dialect.respell_message)
    if params.keys is not None:
        values = {key: values[key] for key in params.keys if key in values}
    return Reply({"values": values, "checkpoint": state.checkpoint and {"id": state.checkpoint.id}})


@command("state.listCheckpoints", Access.READ)
async def list_checkpoints(caller: Caller, thread_id: str, params: commands.ListCheckpoints) -> Reply:
    if params.namespace:
        raise NotSupported("namespace must be [], since only the root agent's checkpoints are listed")
    summaries = []
    async for checkpoint in caller.data.threads.history(thread_id, params.limit, params.before):
        facts = {"source": checkpoint.source, "parentId": checkpoint.parent_id, "runId": checkpoint.run_id}
        summary = {
            "id": checkpoint.id,
            "timestamp": to_datetime(checkpoint.created_at),
            # The specification numbers a thread's first checkpoint -1 in events, but allows no sign here.
            "step": max(checkpoint.step, 0),
            "metadata": checkpoint.metadata | caller.dialect.respell(facts),
        }
        summaries.append(caller.dialect.respell(summary | ({"nodeName": checkpoint.node} if checkpoint.node else {})))
    return Reply({"checkpoints": summaries})


@command("state.fork", Access.WRITE)
async def fork(caller: Caller, thread_id: str, params: commands.StateFork) -> Reply:
    spec = RunSpec(agent_id="", input=params.input, config=params.config or {})
    run = await threads.fork(caller, thread_id, params.checkpoint_id, spec)
    return Reply({"runId": run.id, "threadId": run.thread_id})


def _accepted(run: RunRecord) -> Reply:
    # Clients resume from this: any later would lose events, and any earlier could replay another run's end.
    return Reply({"runId": run.id}, run.after_seq)


async def _named_or_newest_run(caller: Caller, thread_id: str, run_id: str | None) -> RunRecord:
    if not run_id:
        thread = await caller.data.threads.find(thread_id)
        if not thread or not (run_id := thread.run_id):
            raise NoRunsYet(thread_id)
    return await runs.get_run(caller, run_id, thread_id)

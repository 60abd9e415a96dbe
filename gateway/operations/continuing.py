"""Runs that go on from a thread's newest one: answers to its questions, and input that names no agent."""

from typing import Any

import msgspec

from gateway.caller import Caller
from gateway.operations.runs import start_run, unless_repeated
from threadwire.protocol.errors import InvalidArgument, NoRunsYet, NoSuchInterrupt, PermissionDenied
from threadwire.protocol.runs import TEXT_KEYS, RunRecord, RunSpec, has_messages, is_conversation
from threadwire.protocol.threads import ThreadRecord
from threadwire.storage.runs import Idempotency


async def send_input(caller: Caller, thread_id: str, spec: RunSpec, idempotency: Idempotency | None) -> RunRecord:
    """Start a run or, if the thread is paused and the input is not a new message, resume it with that answer.

    A run that names no agent has the thread's.
    """
    may_answer = spec.input is not None and not has_messages(spec.input)
    thread = await caller.data.threads.find(thread_id) if may_answer or not spec.agent_id else None
    if thread and not spec.agent_id:
        spec = msgspec.structs.replace(spec, agent_id=thread.agent_id or "")
    if not (thread and may_answer and await _is_answer(caller, spec, thread)):
        return await start_run(caller, thread_id, spec, idempotency=idempotency)

    async def resume() -> RunRecord:
        answer = msgspec.structs.replace(spec, input=None, answers=read_answers(thread, spec.input))
        return await continue_thread(caller, thread, answer, idempotency)

    return await unless_repeated(caller, thread_id, idempotency, resume)


async def _is_answer(caller: Caller, spec: RunSpec, thread: ThreadRecord) -> bool:
    if not thread.interrupts or (await caller.dialect.prepare_run(caller, spec)).agent_id != thread.agent_id:
        return False
    is_text = isinstance(spec.input, dict) and len(spec.input) == 1 and spec.input.keys() <= set(TEXT_KEYS)
    return not ((is_text or is_conversation(spec.input)) and any(asked.approval for asked in thread.interrupts))


def read_answers(thread: ThreadRecord, response: Any) -> dict[str, Any]:
    """The answers in a response that names no interrupt: a mapping from their ids, or the answer to the only one."""
    pending = [interrupt.id for interrupt in thread.interrupts]
    if isinstance(response, dict) and response and response.keys() <= set(pending):
        return response
    if not pending:
        raise NoSuchInterrupt(f"on thread {thread.id}")
    if len(pending) > 1:
        raise InvalidArgument(f"{len(pending)} interrupts are pending; answer each by its id")
    return {pending[0]: response}


async def continue_thread(
    caller: Caller, thread: ThreadRecord, spec: RunSpec, idempotency: Idempotency | None = None
) -> RunRecord:
    """Start a run with the agent of the thread's newest one, and with its settings where `spec` has none."""
    if not thread.agent_id:
        raise NoRunsYet(thread.id)
    earlier = await settings_so_far(caller, thread)
    spec = msgspec.structs.replace(spec, agent_id=thread.agent_id)
    if spec.answers:
        spec = resuming(caller, earlier, msgspec.structs.replace(spec, multitask_strategy="enqueue"), spec.configurable)
    if spec.answers or spec.edit or not (caller.data.scope.user and earlier.has_tenants_settings):
        spec = spec.over(earlier.config, earlier.context)
        spec.labels = earlier.labels
        spec.confidential |= earlier.has_tenants_settings and bool(earlier.config or earlier.context)
    return await start_run(caller, thread.id, spec, create_thread=False, idempotency=idempotency)


async def settings_so_far(caller: Caller, thread: ThreadRecord) -> RunSpec:
    earlier = await caller.data.runs.newest_spec(thread)
    earlier.config.get("configurable", {}).pop("checkpoint_id", None)
    return earlier


def resuming(caller: Caller, paused: RunSpec, spec: RunSpec, requested: dict[str, Any]) -> RunSpec:
    """An answer goes on as the paused run's user. If the tenant chose its settings, no user may have others."""
    if not caller.data.scope.user:
        is_confidential = paused.has_tenants_settings or bool(spec.config or spec.context or spec.webhook)
        return msgspec.structs.replace(spec, user=paused.user, confidential=is_confidential)
    if not (paused.has_tenants_settings and (fixed := paused.configurable)):
        return spec
    # `useStream` names the thread.
    changed = [key for key, value in requested.items() if key != "thread_id" and fixed.get(key) != value]
    if changed or spec.agent_id != paused.agent_id:
        name = changed[0] if changed else "agent"
        raise PermissionDenied(f"the tenant chose this run's settings, so an answer cannot change its {name!r:.100}")
    return msgspec.structs.replace(spec, config=paused.config, context=paused.context, confidential=True)

"""The SDKs' request for a run, and the `RunSpec` that it stands for."""

from typing import Annotated, Any, Literal

import msgspec

from gateway.caller import Caller
from gateway.langgraph.catalog import resolve_assistant
from gateway.langgraph.modes import Mode, View
from gateway.langgraph.state import FromCheckpoint
from gateway.operations.continuing import read_answers, resuming, settings_so_far
from threadwire.protocol.commands import Closed
from threadwire.protocol.errors import InvalidArgument, NotSupported
from threadwire.protocol.ids import Name
from threadwire.protocol.runs import Duration, RunRecord, RunSpec, Strategy

Nodes = Literal["*"] | list[Name]


class GraphCommand(Closed, kw_only=True):
    resume: Any = None
    update: Any = None
    goto: Any = None


class RunSettings(FromCheckpoint, kw_only=True):
    """What a run and a cron have in common."""

    assistant_id: Name
    input: Any = None
    metadata: dict[str, Any] | None = None
    config: dict[str, Any] | None = None
    context: dict[str, Any] | None = None
    webhook: Annotated[str, msgspec.Meta(min_length=1, max_length=65536)] | None = None
    interrupt_before: Nodes | None = None
    interrupt_after: Nodes | None = None
    multitask_strategy: Strategy | None = None
    timeout: Duration | None = None
    stream_mode: Mode | list[Mode] | None = None
    stream_subgraphs: bool | None = None
    # Every stream is resumable and every step is stored before the next, which is as much as these can ask for.
    stream_resumable: bool | None = None
    durability: Literal["sync", "async", "exit"] | None = None
    checkpoint_during: bool | None = None

    @property
    def view(self) -> View:
        modes = [self.stream_mode] if isinstance(self.stream_mode, str) else self.stream_mode
        return View(tuple(modes or View().modes), bool(self.stream_subgraphs))


class SdkRunCreate(RunSettings, kw_only=True):
    command: GraphCommand | None = None
    on_completion: Literal["delete", "keep"] | None = None
    on_disconnect: Literal["cancel", "continue"] | None = None
    if_not_exists: Literal["create", "reject"] | None = None
    after_seconds: Annotated[float, msgspec.Meta(ge=0, le=366 * 86400)] | None = None
    strict_resume: Literal[True] | None = None
    feedback_keys: Annotated[list[str], msgspec.Meta(max_length=0)] | None = None


async def read_settings(caller: Caller, body: RunSettings) -> RunSpec:
    breakpoints = {"interrupt_before": body.interrupt_before, "interrupt_after": body.interrupt_after}
    options: dict[str, Any] = {name: nodes for name, nodes in breakpoints.items() if nodes}
    spec = RunSpec(
        agent_id=body.assistant_id,
        input=body.input,
        checkpoint_id=body.starting_point,
        config=body.config or {},
        context=body.context or {},
        metadata=body.metadata or {},
        options=options | ({} if body.view == View() else {"view": body.view}),
        multitask_strategy=body.multitask_strategy or "enqueue",
        webhook=body.webhook,
        timeout=body.timeout,
    )
    spec = await resolve_assistant(caller, spec)
    if options and (await caller.agents.get(spec.agent_id)).info.kind != "graph":
        raise NotSupported(f"{next(iter(options))} applies to LangGraph graphs only; guard a tool with an approval")
    return spec


async def read_run(caller: Caller, body: SdkRunCreate, thread_id: str | None) -> RunSpec:
    spec = await read_settings(caller, body)
    spec.delay = body.after_seconds or None
    spec.on_completion = body.on_completion or ("keep" if thread_id else "delete")
    if command := body.command:
        if body.input not in (None, {}):
            raise InvalidArgument("a run takes input or a command, not both; put new values in command.update")
        spec.input, spec.update, spec.goto = None, command.update, command.goto
        if command.resume is not None:
            if not thread_id:
                raise InvalidArgument("command.resume needs a thread")
            return await _with_resume(caller, spec, thread_id, command.resume, body)
    return spec


async def _with_resume(caller: Caller, spec: RunSpec, thread_id: str, resume: Any, body: RunSettings) -> RunSpec:
    thread = await caller.data.threads.get(thread_id)
    has_steps_left = spec.checkpoint_id or (thread.checkpoint and thread.checkpoint.next)
    is_graph = (await caller.agents.get(spec.agent_id)).info.kind == "graph"
    if is_graph and has_steps_left and not thread.interrupts and thread.status != "busy":
        # It stands at a breakpoint, a failure or a fork. Queued, the value could answer a question not yet asked.
        spec.options["resume"], spec.multitask_strategy = resume, "reject"
    else:
        spec.answers = read_answers(thread, resume)
    requested = RunSpec(agent_id="", config=body.config or {}, context=body.context or {})
    return resuming(caller, await settings_so_far(caller, thread), spec, requested.configurable)


def view_of(run: RunRecord) -> View:
    return msgspec.convert(run.spec.options.get("view", {}), View, from_attributes=True)

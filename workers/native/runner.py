"""Driving a `BaseAgent` through one attempt at a run."""

from functools import cached_property

from threadwire.agents.base import BaseAgent, closing_stream
from threadwire.agents.context import Context
from threadwire.agents.errors import AgentError, Interrupted, public_message
from threadwire.agents.events import StepBoundary
from threadwire.agents.messages import to_json
from threadwire.agents.questions import Questions
from threadwire.protocol.agents import AgentInfo
from threadwire.protocol.codec import decode
from threadwire.protocol.state import Interrupt
from workers.attempt import Attempt, Stop
from workers.native.conversation import Conversation
from workers.native.narrator import MODEL_NODE, TOOLS_NODE
from workers.native.recorder import Recorder, RunState
from workers.runner import Pause, RunFailure


class NativeRunner:
    def __init__(self, agent_id: str, agent: BaseAgent) -> None:
        self._id = agent_id
        self._agent = agent

    @cached_property
    def info(self) -> AgentInfo:
        agent, schemas = self._agent, self._agent.schemas()
        return AgentInfo(
            id=self._id,
            description=agent.description or "",
            metadata=dict(agent.metadata),
            input_schema=schemas["input"],
            output_schema=schemas["output"],
            state_schema=schemas["state"],
            config_schema=schemas["config"],
        )

    async def prepare(self) -> None:
        await self._agent.prepare()

    async def run(self, attempt: Attempt) -> Pause | None:
        conversation = Conversation(attempt, self._agent.resumable)
        await conversation.enter()
        ctx = await _context(attempt, conversation)
        run = RunState(attempt, conversation, ctx)
        recorder = Recorder(run, conversation.history, self._id)
        try:
            return await self._drive(run, recorder, ctx)
        except BaseException as error:  # However the run ends, what the user saw is kept.
            if attempt.keeps_partial_output:
                recorder.abandon(None if attempt.stop in (Stop.CANCELLED, Stop.TIMED_OUT) else public_message(error))
            if isinstance(error, AgentError):
                raise RunFailure(str(error)) from error
            raise

    async def _drive(self, run: RunState, recorder: Recorder, ctx: Context) -> Pause | None:
        attempt, outbox, record = run.attempt, run.attempt.outbox, recorder.add
        try:
            async with closing_stream(self._agent, run.conversation.history.messages, ctx) as stream:
                async for event in stream:
                    if record(event):
                        await attempt.flush()
                        run.flushed = True
                    elif outbox.full:
                        await outbox.make_room()
                    # An agent that cannot resume would lose its steps, so it runs on until the drain's deadline.
                    if type(event) is StepBoundary and (self._agent.resumable or not recorder.fold.steps):
                        attempt.step_boundary()
        except Interrupted as paused:
            interrupts = [
                Interrupt(
                    id=asked.id,
                    namespace=asked.namespace,
                    payload=decode(to_json(asked.payload)),
                    approval=asked.approval,
                    node=TOOLS_NODE if asked.tool_call_id else MODEL_NODE,
                    task_id=recorder.narrator.task_of(asked) or "",
                )
                for asked in paused.interrupts
            ]
            recorder.pause(paused.interrupts)
            run.conversation.pause()
            return Pause(interrupts)
        if attempt.stop:
            raise RunFailure("the agent ignored its cancellation")
        recorder.finish()
        return None


async def _context(attempt: Attempt, conversation: Conversation) -> Context:
    turn, histories = conversation.turn, await conversation.child_histories()
    return Context(
        tenant=attempt.scope.tenant,
        user=attempt.spec.user,
        thread_id=attempt.thread.id,
        run_id=attempt.run.id,
        config=dict(turn.config["configurable"]),
        metadata=dict(turn.metadata),
        state={key: decode(value) for key, value in conversation.values.items()},
        input=turn.input,
        store=attempt.store,
        answers=turn.answers,
        histories=histories,
        finished=await conversation.finished_children(histories),
        take_injected=conversation.take_injected,
        turn=turn.id,
        step_limit=turn.config.get("recursion_limit"),
        questions=Questions(turn.spent),
    )

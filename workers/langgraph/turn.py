"""Driving a graph through one attempt at a run."""

import asyncio
import contextlib
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_RUNTIME, CONFIG_KEY_STREAM
from langgraph.config import get_config
from langgraph.constants import START
from langgraph.errors import EmptyInputError, GraphDrained, GraphInterrupt, GraphRecursionError, InvalidUpdateError
from langgraph.pregel.protocol import StreamProtocol
from langgraph.runtime import RunControl, Runtime
from langgraph.store.base import BaseStore
from langgraph.types import Command

from threadwire.agents.errors import public_message
from threadwire.protocol.codec import encode
from threadwire.protocol.runs import has_messages
from threadwire.protocol.state import Checkpoint
from threadwire.storage.queue import Fenced
from workers.attempt import Attempt, Stop
from workers.langgraph import edits, inputs
from workers.langgraph.callbacks import current_call, handlers
from workers.langgraph.config import labels, run_context
from workers.langgraph.journal import Journal
from workers.langgraph.narrator import Narrator
from workers.langgraph.plain import PlainMessages
from workers.langgraph.questions import Questions
from workers.langgraph.relay import Relay
from workers.langgraph.saver import ROOT, Saver
from workers.langgraph.source import Graph
from workers.langgraph.tool_calls import CONFIG_KEY_CALLS, FinishedCalls
from workers.runner import Pause, RunFailure


class _Drain(RunControl):
    """Has LangGraph stop between two steps, in subgraphs too, once the worker is draining."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__()
        self._attempt = attempt

    @property
    def drain_requested(self) -> bool:
        return self._attempt.draining


class Turn:
    def __init__(
        self, attempt: Attempt, graph: Graph, config: RunnableConfig, saver: Saver, store: BaseStore, relay: Relay
    ) -> None:
        self._attempt = attempt
        self._graph = graph
        self._saver = saver
        self._store = store
        self._relay = relay
        self._config: RunnableConfig = {
            **config,
            "configurable": {**config["configurable"], CONFIG_KEY_CHECKPOINTER: saver},
        }
        self._journal = Journal(attempt, graph, saver, attempt.spec.metadata | labels(attempt))
        self._questions = Questions(attempt)
        self._narrator = Narrator(attempt, saver.pool, self._questions)
        self._calls = FinishedCalls(attempt, relay, self._narrator)
        self._plain = PlainMessages()
        self._unfinished = False
        self._input_is_applied = False

    async def run(self) -> Pause | None:
        attempt = self._attempt
        start = attempt.state.checkpoint
        if start and not await self._saver.has(start.id):
            edits.adopt_state(self._graph, self._saver, attempt.state)
        if attempt.spec.edit:
            return await self._edit(start)
        try:
            if attempt.resumed:
                await self._calls.load()
            # An earlier attempt may have died at a breakpoint.
            with contextlib.suppress(GraphInterrupt):
                await self._stream(await self._input(start), self._starting_config(start))
            return await self._end()
        except GraphDrained:
            attempt.step_boundary()
            raise
        except Fenced:
            raise
        except BaseException as error:  # However the run ends, nothing is left open.
            if attempt.keeps_partial_output:
                await self._abandon(None if attempt.stop in (Stop.CANCELLED, Stop.TIMED_OUT) else error)
            if isinstance(error, EmptyInputError):
                raise RunFailure("the run has no input, and the thread has nothing to go on from") from error
            if isinstance(error, GraphRecursionError | InvalidUpdateError):
                raise RunFailure(edits.first_line(error)) from error
            if isinstance(error, TypeError | ValueError | NotImplementedError) and not self._input_is_applied:
                raise RunFailure(f"the graph refused its input: {edits.first_line(error)}") from error
            raise

    def _starting_config(self, start: Checkpoint | None) -> RunnableConfig:
        """A checkpoint's id has LangGraph fork from it. A thread copied at an old checkpoint needs that too."""
        attempt = self._attempt
        if not start or attempt.resumed or not (attempt.spec.checkpoint_id or start.id != self._saver.heads[ROOT]):
            return self._config
        return self._config_at(start.id)

    def _config_at(self, checkpoint_id: str) -> RunnableConfig:
        place = {"checkpoint_ns": ROOT, "checkpoint_id": checkpoint_id}
        return {**self._config, "configurable": self._config["configurable"] | place}

    async def _input(self, start: Checkpoint | None) -> Any:
        attempt, spec = self._attempt, self._attempt.spec
        resume = await self._questions.resume_value(start) if start else None
        if attempt.resumed:
            # Once a step has ended, the tasks that the answers were for are gone.
            return None if resume is None or await self._made_by_this_run() else Command(resume=resume)
        resume = spec.options.get("resume", resume)
        if spec.answers or resume is not None or spec.update is not None or spec.goto is not None:
            command = inputs.command(self._graph, spec, attempt.input, resume)
            return command if resume is not None or command.update or command.goto else None
        if start and start.next and has_messages(attempt.input):
            # Named by its id, a checkpoint is read without the results of its step's tasks, which new input discards.
            saved = await self._graph.aget_state(self._config_at(start.id))
            return inputs.closing_calls(attempt.input, saved.values, attempt.state.messages or [])
        return attempt.input

    async def _stream(self, graph_input: Any, config: RunnableConfig) -> None:
        attempt, graph, spec = self._attempt, self._graph, self._attempt.spec
        self._saver.after_put = self._after_put
        self._saver.after_result = partial(self._relay.post, self._narrator.speech.confirm)
        hooks = {
            CONFIG_KEY_STREAM: StreamProtocol(self._hear, {"values", "updates", "tasks", "checkpoints"}),
            CONFIG_KEY_CALLS: self._calls,
            CONFIG_KEY_RUNTIME: Runtime(store=self._store, stream_writer=self._write_custom),
        }
        callbacks = handlers(attempt, self._relay, self._narrator, self._plain)
        # All that happens is reported through the hooks. The stream itself only pauses the graph before each step.
        steps = graph.astream(
            graph_input,
            {**config, "configurable": config["configurable"] | hooks, "callbacks": callbacks},
            context=run_context(attempt, graph.context_schema),
            stream_mode="checkpoints",
            interrupt_before=inputs.static_interrupts(graph, spec, "interrupt_before"),
            interrupt_after=inputs.static_interrupts(graph, spec, "interrupt_after"),
            durability="sync",
            control=_Drain(attempt),
        )
        async with contextlib.aclosing(steps):  # type: ignore[type-var]
            async for step in steps:
                await self._before_step(step["next"])
        self._relay.check()
        self._narrator.speech.confirm()

    async def _before_step(self, upcoming: Any) -> None:
        if not self._journal.entered and upcoming != [START]:
            # LangGraph hands the saver a command's writes from a task, and they must be stored with the entry.
            await asyncio.sleep(0)
            self._journal.reenter()
        self._relay.check()
        self._calls.drop_saved()
        # No task starts until those that have finished are stored. The last step's go with the run's end.
        if upcoming:
            await self._flush_finished_tasks()

    async def _after_put(self, namespace: str) -> None:
        if namespace == ROOT:
            self._relay.post(self._journal.catch_up)
        elif self._relay.on_loop() and not self._attempt.stop:
            await self._flush_finished_tasks()

    async def _flush_finished_tasks(self) -> None:
        if self._narrator.unflushed:
            self._narrator.unflushed = False
            await self._attempt.flush()

    def _hear(self, event: Any) -> None:
        namespace, mode, data = event
        if mode == "values":
            for origin, message in self._plain.find(namespace, data):
                self._relay.post(self._narrator.returned_message, origin, message, current_call.get())
                # Its task's result is stored already, so no takeover would have it said again.
                self._relay.post(self._narrator.speech.confirm, origin[1]["langgraph_checkpoint_ns"])
        if mode == "checkpoints" and not namespace:
            self._unfinished = bool(data["next"])
            self._input_is_applied = data["next"] != [START]
            self._relay.post(self._narrator.step_saved)
            self._relay.post(self._journal.note, data)
        else:
            self._relay.post(self._narrator.graph_event, namespace, mode, data, current_call.get())

    def _write_custom(self, value: Any) -> None:
        namespace = tuple(get_config()["configurable"]["checkpoint_ns"].split("|")[:-1])
        self._relay.post(self._narrator.custom, namespace, value)

    async def _made_by_this_run(self) -> bool:
        saved = await self._saver.aget_tuple(self._config)
        made = saved.metadata if saved else {}
        return made.get("run_id") == self._attempt.run.id and made.get("source") == "loop"

    async def _end(self) -> Pause | None:
        self._narrator.end_children("interrupted" if self._unfinished else "completed")
        if not self._unfinished and self._journal.entered:
            return None
        stopped = await self._graph.aget_state(self._config)
        self._journal.settle(stopped)
        return Pause(self._questions.pending(stopped)) if stopped.next else None

    async def _abandon(self, error: BaseException | None) -> None:
        """A failed step stays as it is, to be tried again. A cancelled one does too, unless the user saw part of it."""
        self._saver.after_put = None
        self._narrator.cut_off(None if error is None else public_message(error))
        if not self._journal.entered or self._saver.heads[ROOT] is None:
            return
        stopped = await self._graph.aget_state(self._config)
        self._journal.settle(stopped)
        if error is None and await edits.keep_what_was_seen(
            self._graph, self._saver, self._config, stopped, self._narrator
        ):
            self._journal.settle(await self._graph.aget_state(self._config))

    async def _edit(self, start: Checkpoint | None) -> Pause | None:
        attempt, graph, config = self._attempt, self._graph, self._starting_config(start)
        assert attempt.spec.edit is not None
        if attempt.resumed:
            return Pause(attempt.interrupts) if start and start.next else None
        update, foreign = attempt.spec.update, self._journal.foreign
        if isinstance(update, dict):
            foreign |= {key: encode(value) for key, value in update.items() if key in foreign}
            update = {key: value for key, value in update.items() if key not in foreign}
        before, old = await self._saver.aget_tuple(config), await graph.aget_state(config)
        await edits.apply_edit(graph, config, update, attempt.spec.edit.as_node)
        # A branch from an earlier checkpoint has none of the tasks that asked, and so keeps no question.
        new = await graph.aget_state(self._config)
        kept = self._questions.carry_over(self._saver, before, old, new) if before and attempt.interrupts else []
        edited = await graph.aget_state(self._config)
        self._journal.settle(edited)
        return Pause(kept) if old.next and edited.next else None

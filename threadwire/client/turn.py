"""One message and all that the agent does about it, through any pauses, takeovers and lost connections."""

from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal, Self

from threadwire.client import events
from threadwire.client.appending import AppendOnlyText
from threadwire.client.errors import RunFailed
from threadwire.client.events import Question, Reply, TurnEvent
from threadwire.client.http import Http
from threadwire.client.resources import Runs, Threads
from threadwire.client.sockets import EventFrame, Sockets
from threadwire.client.subscription import Subscription
from threadwire.client.transcript import Message, Transcript, messages_in
from threadwire.protocol.errors import NoSuchInterrupt, NoSuchRun
from threadwire.protocol.events import TERMINAL_STATUSES, Namespace
from threadwire.protocol.filters import Filter
from threadwire.protocol.ids import new_id

Status = Literal["queued", "running", "paused", "completed", "cancelled", "failed"]

# Not `values`, each of which holds the whole thread.
_WANTED = Filter(("messages", "tools", "lifecycle", "input", "updates", "checkpoints", "custom"))


class Turn:
    """Iterate over it for its events. Leaving the loop early loses nothing, and does not stop the run."""

    def __init__(self, sockets: Sockets, http: Http, thread_id: str, run_id: str) -> None:
        self.thread_id = thread_id
        self._sockets = sockets
        self._http = http
        self._pending: deque[TurnEvent] = deque()
        self._transcript = Transcript(self._pending.append)
        self._appending = AppendOnlyText()
        self._follow(run_id)

    def _follow(self, run_id: str) -> None:
        self.run_id = run_id
        """Answering the questions of a paused run starts another."""
        self.status: Status = "queued"
        """As of the events that have been read."""
        self.reason: str | None = None
        """Why it failed or was cancelled."""
        self.questions: list[Question] = []
        self._host = run_id
        """The run whose events are ours: another, if that one took our input."""
        self._answers: dict[str, Any] = {}
        self._answer_key = new_id()
        self._rolled_back = False
        self._earlier_replies = set(self._transcript.replies)
        self._input_id: str | None = None
        """The message that the run follows in the thread's state. Only a gap makes it worth asking for."""
        self._after_gap = False
        self._messages_after_gap: list[Message] = []
        self._subscription = Subscription(self._sockets, self.thread_id, _WANTED, run_id=run_id)

    @property
    def replies(self) -> list[Reply]:
        """The messages so far, sub-agents' included, less those discarded."""
        return list(self._transcript.replies.values())

    @property
    def text(self) -> str:
        """The answer: the text of the agent's last reply that called no tool."""
        return answer.text if (answer := self._transcript.answer) else ""

    async def __aiter__(self) -> AsyncGenerator[TurnEvent, None]:
        """Ends when the run completes, is cancelled, or is left paused. Raises `RunFailed` if it fails."""
        pending = self._pending
        while pending or not self._subscription.finished:
            while pending:
                yield pending.popleft()
            try:
                async with aclosing(self._subscription.events()) as frames:
                    async for frame in frames:
                        if frame.method == "custom" and frame.params.data.get("name") == "threadwire.gap":
                            await self._resync()
                        else:
                            self._add(frame)
                        # The last events wait until the socket is free, since a consumer may answer them.
                        while pending and not self._subscription.finished:
                            yield pending.popleft()
            except NoSuchRun:
                if not self._rolled_back:
                    raise
                self._end("interrupted", "cancelled")
        if self.status == "failed":
            raise RunFailed(self.run_id, self.reason)

    async def text_stream(self, restart: str = "\n[starting over]\n") -> AsyncGenerator[str, None]:
        """The agent's own text, for printing. If some is discarded and comes back different, `restart` precedes it."""
        appending = self._appending
        appending.restart = restart
        async with aclosing(self.__aiter__()) as turn:
            async for event in turn:
                if text := appending.add(event):
                    yield text
        # Only when a subgraph returns is it known whether what it said was for the user.
        if (answer := self._transcript.answer) and answer.namespace and (text := appending.add_whole(answer)):
            yield text
        if text := appending.finish():
            yield text

    async def wait(self) -> Self:
        """Read the remaining events."""
        async for _ in self:
            pass
        return self

    async def answer(self, question: Question, response: Any) -> None:
        """Once every one of `questions` has its answer they are sent together, and the turn goes on."""
        if self.status != "paused" or question not in self.questions:
            raise NoSuchInterrupt(question.id)
        if question.id in self._answers and self._answers[question.id] != response:
            self._answer_key = new_id()
        self._answers[question.id] = response
        if len(self._answers) == len(self.questions):
            responses = [{"interruptId": asked, "response": given} for asked, given in self._answers.items()]
            params = {"responses": responses, "idempotencyKey": self._answer_key}
            reply = await self._sockets.command(self.thread_id, "input.respond", params)
            self._transcript.drop_unsaved()
            self._follow(reply.result["runId"])

    async def cancel(self, *, rollback: bool = False) -> None:
        """Ask the run to stop; the events then end. `rollback` also returns the thread to the state before it."""
        self._rolled_back |= rollback
        params = {"runId": self.run_id, "action": "rollback" if rollback else "interrupt"}
        await self._sockets.command(self.thread_id, "run.cancel", params)

    def _add(self, frame: EventFrame) -> None:
        method, namespace, data = frame.method, frame.params.namespace, frame.params.data
        transcript = self._transcript
        if method == "messages" and self.status == "running":
            transcript.add_message_event(data, namespace)
        elif method == "lifecycle" and not namespace:
            self._add_lifecycle(frame.run_id, data)
        elif method == "custom" and data.get("name", "").startswith("threadwire."):
            self._add_notice(data["name"].removeprefix("threadwire."), data["payload"], namespace)
        elif method == "values":
            self._messages_after_gap = messages_in(data)
        elif self.status != "running":
            pass  # The thread is busy with an earlier run.
        elif method == "tools":
            transcript.add_tool_event(data, namespace)
        elif method == "updates":
            transcript.add_update(data["values"], namespace)
        elif method == "checkpoints" and not namespace:
            transcript.add_checkpoint(data["id"], data.get("parentId"), data["source"])
        elif method == "input.requested" and frame.seq:
            self.questions.append(Question(data["interruptId"], data["payload"], namespace))
        elif method == "lifecycle":
            self._pending.append(
                events.SubAgent(data.get("graphName", ""), data["event"], namespace, data.get("error"))
            )
        elif method == "custom":
            self._pending.append(events.CustomEvent(data.get("name"), data["payload"], namespace))

    def _add_lifecycle(self, run_id: str, data: dict[str, Any]) -> None:
        if self._after_gap:
            self._rejoin(run_id)
        if run_id != self._host:
            return
        if data["event"] in TERMINAL_STATUSES:
            self._end(data["event"], data.get("error"))
        else:
            self.status = "running"

    def _add_notice(self, name: str, payload: Any, namespace: Namespace) -> None:
        if name == "deleted":
            self._end("failed", "the thread was deleted")
        elif not isinstance(payload, dict) or payload.get("runId") != self._host:
            pass
        elif name == "injected":
            self._host, self.status = payload["into"], "running"
        elif name == "run_ended":
            self._end("interrupted", payload["reason"])
        elif name == "retry":
            self._transcript.drop_unsaved()
        elif name == "restarted":
            self._transcript.drop_sub_agent(namespace)

    def _end(self, status: str, reason: str | None) -> None:
        self.reason, self._subscription.finished = reason, True
        if status == "interrupted":
            self.status = "cancelled" if reason else "paused"
        else:
            self.status = "completed" if status == "completed" else "failed"
        if self._rolled_back and self.status == "cancelled":
            self._transcript.keep_only(self._earlier_replies)
        self._pending.extend(self.questions)

    async def _resync(self) -> None:
        """The gateway goes on to tell the state and status of the thread's newest run, which may not be ours."""
        self._pending.append(events.Gap())
        runs = Runs(self._http)
        run = await runs.get(self.run_id)
        for message in messages_in(run.input):
            self._input_id = message["id"]
        if run.status == "pending":
            listed = await self._sockets.command(self.thread_id, "state.listCheckpoints", {"limit": 1000})
            for checkpoint in listed.result["checkpoints"]:
                if checkpoint["metadata"]["runId"] == self._host and checkpoint["metadata"]["source"] == "input":
                    self._transcript.add_missed_start(checkpoint["id"])
            self._after_gap = True
            return
        result = await runs.wait(self.run_id)
        paused = result.status == "interrupted" and not result.run.reason
        asked = (await Threads(self._http).get(self.thread_id)).interrupts if paused else []
        self.questions = [Question(one.interrupt_id, one.payload, one.namespace) for one in asked]
        messages = messages_in({"messages": result.messages})
        if result.run.attempts or self._holds_input(messages):
            self._transcript.resync(messages, self._input_id)
        self._end("completed" if result.status == "success" else result.status, result.run.reason)

    def _rejoin(self, active_run_id: str) -> None:
        """Our run had not ended at the gap. It is the active one, has been taken into that one, or is still queued."""
        messages, self._messages_after_gap, self._after_gap = self._messages_after_gap, [], False
        if self._holds_input(messages):
            self._host = active_run_id
        elif active_run_id != self._host or (self._input_id and self.status == "queued"):
            return  # The state holds nothing of ours yet.
        self._transcript.resync(messages, self._input_id)

    def _holds_input(self, messages: list[Message]) -> bool:
        return any(message["id"] == self._input_id for message in messages)

"""The terminal chat: reading what a person types, and following the turns that it starts."""

import asyncio
import contextlib
import signal
import sys
import termios
from collections.abc import Coroutine
from functools import partial
from typing import Any

from threadwire.cli.screen import Screen
from threadwire.cli.terminal import read_line
from threadwire.client import Chat, Client, Question, RunFailed, ThreadwireError, Turn, Unauthenticated
from threadwire.protocol.errors import NoSuchThread, SetupError

RECALLED_MESSAGES = 6


class Dialogue:
    def __init__(self, client: Client, chat: Chat) -> None:
        self.failed = False
        self._client = client
        self._chat = chat
        self._screen = Screen()
        self._interactive = sys.stdin.isatty()
        self._turn: Turn | None = None

    async def hold(self, resume: bool) -> None:
        """Until the input ends."""
        if self._interactive:
            import readline  # Gives `input` editing and history.

            readline.parse_and_bind("set enable-bracketed-paste on")  # Pasted lines are one message.
        with contextlib.suppress(EOFError):
            await self._open(resume)
            while True:
                try:
                    if line := await self._read("> "):
                        await self._converse(self._chat.send(line))
                except KeyboardInterrupt:
                    if not self._interactive:
                        raise
                    self._screen.note("(Ctrl-D leaves)")
        if self._turn and (self._interactive or self._turn.status == "paused"):
            self._screen.note(f"To go on, add: --thread {self._chat.thread_id}")

    async def _open(self, resume: bool) -> None:
        client, chat, thread = self._client, self._chat, None
        if resume:
            with contextlib.suppress(NoSuchThread):
                thread = await client.threads.get(chat.thread_id)
                chat.agent = chat.agent or thread.agent_id
        if self._interactive:
            agents = [agent.agent_id for agent in await client.agents.search(limit=1000)]
            if chat.agent and chat.agent not in agents:
                raise SetupError(f"there is no agent {chat.agent!r}; the gateway has {agents!r:.500}")
            self._screen.greet(chat.agent or next(iter(agents), "no agent yet"), client.url, chat.thread_id)
        if not thread:
            return
        messages, unfinished = thread.messages or [], thread.status in ("busy", "interrupted")
        if self._interactive:
            self._screen.recall(messages, RECALLED_MESSAGES, unfinished)
        if unfinished:
            with contextlib.suppress(KeyboardInterrupt) if self._interactive else contextlib.nullcontext():
                await self._converse(chat.join())

    async def _converse(self, starting: Coroutine[Any, Any, Turn]) -> None:
        self._turn = None
        try:
            await self._stoppably(self._follow(starting))
            while self._turn and self._turn.status == "paused":
                answers = [(question, await self._ask(question)) for question in self._turn.questions]
                if not answers:
                    break
                await self._stoppably(self._follow(_answer(self._turn, answers)))
        except ThreadwireError as error:
            # A script must not go on as if its message had been sent.
            if isinstance(error, Unauthenticated) or not (self._interactive or isinstance(error, RunFailed)):
                raise
            self.failed = True
            self._screen.error(str(error))
        finally:
            if self._turn:
                self._screen.release(self._turn)

    async def _follow(self, starting: Coroutine[Any, Any, Turn]) -> None:
        try:
            self._screen.begin()
            self._turn = turn = await starting
            self._accepted.set_result(turn)
            async for event in turn:
                self._screen.show(event)
        finally:
            self._screen.settle()
        if turn.status == "cancelled":
            self._screen.note("Stopped." if turn.reason == "cancelled" else f"Stopped: {turn.reason}")

    async def _stoppably(self, following: Coroutine[Any, Any, None]) -> None:
        """The first Ctrl-C cancels the run, and the second gives up waiting for it to end."""
        loop = asyncio.get_running_loop()
        self._accepted: asyncio.Future[Turn] = loop.create_future()
        follower = asyncio.create_task(following)
        stopper: asyncio.Task[None] | None = None

        async def stop() -> None:
            try:
                await (await asyncio.shield(self._accepted)).cancel()
            except ThreadwireError as error:
                self._screen.error(f"could not stop the run: {error}")

        def interrupt() -> None:
            nonlocal stopper
            self._screen.interrupted()
            if stopper:
                follower.cancel()
            else:
                stopper = asyncio.create_task(stop())

        loop.add_signal_handler(signal.SIGINT, interrupt)
        try:
            await asyncio.wait([follower])
        finally:
            loop.remove_signal_handler(signal.SIGINT)
            if stopper:
                stopper.cancel()
        if follower.cancelled():
            self._screen.note("No longer waiting. The run may still be going.")
        else:
            follower.result()
        if stopper and not self._interactive:
            raise KeyboardInterrupt

    async def _ask(self, question: Question) -> Any:
        if self._interactive:
            # What was typed before the question appeared cannot be its answer.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        self._screen.ask(question)
        if not question.is_approval:
            said = await self._read("Answer: ")
            return {"true": True, "false": False}.get(said, said)
        said = await self._read("Allow? [y/N, or say why not] ")
        if said.lower() in ("y", "yes"):
            return True
        return False if said.lower() in ("", "n", "no") else {"decision": "deny", "reason": said}

    async def _read(self, prompt: str) -> str:
        return await read_line(partial(self._screen.read, prompt) if self._interactive else input)


async def _answer(turn: Turn, answers: list[tuple[Question, Any]]) -> Turn:
    for question, response in answers:
        await turn.answer(question, response)
    return turn

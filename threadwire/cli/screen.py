"""Showing a chat. All that comes from a model, a tool or a user is made harmless first, and is never read as markup."""

import sys
from typing import Any

from rich.cells import chop_cells
from rich.console import Console
from rich.control import Control
from rich.segment import ControlType
from rich.status import Status
from rich.text import Text

from threadwire.cli.terminal import harmless
from threadwire.client import Call, Question, Reply, Turn, TurnEvent, events
from threadwire.protocol.codec import encode

INDENT = "  "
STARTING_OVER = "(the agent starts over, and replaces what it has just said)"


class Screen:
    """A terminal sees everything as it comes. A pipe gets only the agent's text, once none can be discarded."""

    def __init__(self) -> None:
        self._live = sys.stdout.isatty()
        self._console = Console(stderr=not self._live, soft_wrap=True, markup=False, emoji=False, highlight=False)
        self._spinner: Status | None = None
        self._source: object = None
        """Whose line the cursor is in, if it is not at the start of one."""
        self._written: list[str] = []
        self._starts: dict[Reply, int] = {}
        """Where in `_written` each reply begins."""

    def greet(self, agent: str, url: str, thread_id: str) -> None:
        self._line(f"{agent} at {url}", "bold")
        self.note(f"Thread {thread_id}. Ctrl-C stops an answer, Ctrl-D leaves.\n")

    def recall(self, messages: list[Any], count: int, unfinished: bool) -> None:
        """The end of a thread's conversation. Joining an `unfinished` turn shows the rest of it."""
        said = [(m["role"], _text_of(m.get("content"))) for m in messages if isinstance(m, dict) and "role" in m]
        said = [(role, text) for role, text in said if text and role in ("user", "assistant")]
        while unfinished and said and said[-1][0] != "user":
            said.pop()
        if len(said) > count:
            self.note(f"({len(said) - count} earlier messages)")
        for role, text in said[-count:]:
            self.note(f"> {text}" if role == "user" else f"{text}\n")

    def read(self, prompt: str) -> str:
        try:
            if self._live:
                return input(prompt)
            self._console.print(prompt, end="")
            return input()
        except (EOFError, KeyboardInterrupt):
            self._console.print()
            raise

    def begin(self) -> None:
        """A run is starting. What is above the prompt can no longer be erased."""
        self._written, self._starts = [], {}
        self._spin()

    def interrupted(self) -> None:
        """The terminal has echoed a Ctrl-C."""
        if self._console.is_terminal and not self._spinner:
            self._source = "^C"
            self._written.append("^C")

    def show(self, event: TurnEvent) -> None:
        match event:
            case events.Text(text, reply) if self._live:
                self._stream(text, reply, "text", "dim" if reply.namespace else "")
            case events.Reasoning(text, reply) if self._live:
                self._stream(text, reply, "reasoning", "dim italic")
            case events.ReplyFinished(reply):
                for block in reply.blocks:
                    self.note(f"({block['type']}, not shown)")
                if reply.finish_reason == "length":
                    self.note("(cut short at the model's token limit)")
            case events.Discarded(reply):
                self._take_back(reply)
            case events.ToolRunning(call, again=False):
                self._line(f"{_indent(call)}● {call.name}({_arguments(call.args)})", "cyan", clip=True)
                self._spin()
            case events.ToolOutput(text, call):
                self._write(text, call, "dim", _indent(call) + INDENT)
            case events.ToolFinished(call):
                outcome = _text_of(call.result) or _show(call.result) if call.error is None else call.error
                style = "dim" if call.error is None else "red"
                self._line(f"{_indent(call)}{INDENT}{call.name} → {outcome}", style, clip=True)
                self._spin()
            case events.Gap():
                self.note("(some events were lost; catching up from the thread's state)")

    def settle(self) -> None:
        """The run has ended or paused."""
        self._end_line()
        if self._live:
            self._console.print()

    def release(self, turn: Turn) -> None:
        """The turn is over, so its replies stand. Its answer may be a subgraph's."""
        if not self._live:
            texts = [reply.text for reply in turn.replies if not reply.namespace]
            for text in filter(None, texts if turn.text in texts else [*texts, turn.text]):
                print(harmless(text), flush=True)

    def ask(self, question: Question) -> None:
        """In full, since a person cannot approve what they have not seen."""
        payload = question.payload
        if question.is_approval:
            self._line(f"The agent wants to run {_show(payload['tool'])}({_arguments(payload['args'])})", "bold yellow")
        else:
            self._line(_show(payload), "bold yellow")

    def note(self, text: str) -> None:
        self._line(text, "dim")

    def error(self, text: str) -> None:
        self._line(f"Error: {text}", "red")

    def _stream(self, text: str, reply: Reply, kind: str, style: str) -> None:
        if reply not in self._starts:
            self._end_line()
            self._starts[reply] = len(self._written)
        speaker = f"{INDENT * len(reply.namespace)}{reply.namespace[-1].partition(':')[0]}: " if reply.namespace else ""
        self._write(text, (reply, kind), style, speaker)

    def _write(self, text: str, source: object, style: str, lead: str) -> None:
        if source != self._source:
            self._end_line()
            self._source, text = source, lead + text
        self._put(harmless(text), style)

    def _line(self, text: str, style: str, clip: bool = False) -> None:
        self._end_line()
        if clip:
            line = Text(harmless(text[: self._console.width * 2].replace("\n", " ").replace("\t", " ")))
            line.truncate(self._console.width - 1, overflow="ellipsis")
            text = line.plain
        self._put(harmless(text) + "\n", style)

    def _spin(self) -> None:
        if self._console.is_terminal:
            self._spinner = Status("", console=self._console, spinner_style="dim")
            self._spinner.start()

    def _end_line(self) -> None:
        if self._spinner:
            self._spinner.stop()
            self._spinner = None
        if self._source is not None and not self._written[-1].endswith("\n"):
            self._put("\n", "")
        self._source = None

    def _put(self, text: str, style: str) -> None:
        self._written.append(text)
        if style:
            self._console.out(text, style=style, end="")
        else:
            # Most tokens have no style, and rich is slow.
            print(text, end="", file=self._console.file, flush=True)

    def _take_back(self, reply: Reply) -> None:
        """Erase a reply and what followed it, if that is still on the screen and holds no other reply."""
        if not self._live or not (reply.text or reply.reasoning):
            return
        self._end_line()
        if reply in self._starts and reply is next(reversed(self._starts)) and not self._console.is_dumb_terminal:
            start = self._starts.pop(reply)
            lines = "".join(self._written[start:]).expandtabs().split("\n")[:-1]
            rows = sum(len(chop_cells(line, self._console.width)) or 1 for line in lines)
            if rows < self._console.height:
                self._console.control(Control(*[(ControlType.CURSOR_UP, 1), (ControlType.ERASE_IN_LINE, 2)] * rows))
                del self._written[start:]
                return
        self._starts.clear()
        if self._written[-1:] != [STARTING_OVER + "\n"]:
            self.note(STARTING_OVER)


def _indent(call: Call) -> str:
    return INDENT * len(call.namespace)


def _arguments(args: Any) -> str:
    if not isinstance(args, dict):
        return _show(args)
    return ", ".join(f"{key if key.isidentifier() else _json(key)}={_json(value)}" for key, value in args.items())


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(str(block.get("text", "")) for block in content if isinstance(block, dict))
    return content if isinstance(content, str) else ""


def _show(value: Any) -> str:
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    return encode(value).decode()

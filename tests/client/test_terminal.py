"""`threadwire chat`, `tail` and the commands that prompt, through pipes and on a terminal."""

import contextlib
import json
import os
import pty
import re
import select
import subprocess
import sys
import termios
import uuid

import pytest

from tests.support.puppet import Latch
from tests.support.stack import THREADWIRE, environment, free_port
from tests.support.waiting import TIMEOUT, block_until

TAKE_THE_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
HOSTILE = "[red]x[/red] :smile: \x1b[31m \x1b]0\x07 \x9b2J \u202e"
HOSTILE_SHOWN = r"[red]x[/red] :smile: \u001b[31m \u001b]0\u0007 \u009b2J \u202e"


def chat(stack, lines, *options):
    return stack.cli("chat", "--url", stack.url, *options, input=lines)


class Terminal:
    def __init__(self, descriptor, process):
        self.process = process
        self._descriptor = descriptor
        self._output = b""
        self._seen = 0

    @property
    def screen(self):
        """What is left once styles are dropped and erased lines are gone."""
        text = re.sub(r"\x1b\[(?:[0-9;]*m|\?[0-9]+[hl])", "", self._output.decode(errors="ignore"))
        rows = [""]
        for part in re.split(r"(\x1b\[1A|\x1b\[2K|\r*\n)", text):
            if part == "\x1b[1A":
                rows.pop()
            elif part == "\x1b[2K":
                rows[-1] = ""
            elif part.endswith("\n"):
                rows.append("")
            else:
                rows[-1] += part.replace("\r", "")
        return "\n".join(rows)

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def expect(self, text):
        def arrived():
            with contextlib.suppress(OSError):
                while select.select([self._descriptor], [], [], 0)[0] and (more := os.read(self._descriptor, 65536)):
                    self._output += more
            return self._output.find(text.encode(), self._seen) + 1

        try:
            self._seen = block_until(arrived) - 1 + len(text.encode())
        except TimeoutError:
            pytest.fail(f"no {text!r} in:\n{self.screen}")


@contextlib.contextmanager
def on_a_terminal(stack, *options, command=None):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    arguments = command or ["chat", "--url", stack.url, *options]
    command = [sys.executable, "-c", TAKE_THE_TERMINAL, *THREADWIRE, *arguments]
    env = environment({"TERM": "xterm", "COLUMNS": "120", "LINES": "40"})
    with subprocess.Popen(command, stdin=theirs, env=env) as process:
        os.close(theirs)
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)


def test_piped_lines_are_messages_and_only_the_answers_go_to_stdout(stack):
    result = chat(stack, "\ufeffadd 1 2\r\n\nrefund 5 6\ny\ntoo much", "--agent", "clerk")
    assert result.stdout.splitlines() == [
        "Adding.",
        "Got 3",
        "Got Error: the user denied this call: too much, refunded 5",
    ]
    assert "add(a=1, b=2)" in result.stderr
    assert result.returncode == 0


def test_a_question_left_open_is_asked_again_on_the_same_thread(stack):
    first = chat(stack, "refund 5\n", "--agent", "clerk")
    thread_id = re.search(r"--thread (\S+)", first.stderr)[1]
    second = chat(stack, "y\nhello\n", "--thread", thread_id)
    assert "refund(amount=5)" in second.stderr
    assert second.stdout == "Got refunded 5\nHeard hello\n"


def test_failures_are_one_line_and_a_status(stack):
    failed = chat(stack, "fail\nsay next\n")
    assert (failed.returncode, failed.stdout) == (1, "next \n")
    assert "the run failed" in failed.stderr
    for arguments, cause in [
        (["chat", "--url", stack.url, "--agent", "nobody"], "no agent 'nobody'"),
        (["chat", "--url", f"http://127.0.0.1:{free_port()}"], "cannot reach a gateway"),
        (["tail", "--url", stack.url, "seven"], "must be a UUID"),
        (["tail", "--url", stack.url, str(uuid.uuid4()), "--channels", "mesages"], "no channel 'mesages'"),
    ]:
        result = stack.cli(*arguments, input="hello\n")
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert cause in result.stderr


def test_text_is_neither_escape_codes_nor_markup(stack):
    thread_id = str(uuid.uuid4())
    assert chat(stack, f"say {HOSTILE}\n", "--thread", thread_id).stdout == f"{HOSTILE_SHOWN} \n"
    with on_a_terminal(stack, "--thread", thread_id) as terminal:
        terminal.expect(f"> say {HOSTILE_SHOWN}")
        terminal.expect(HOSTILE_SHOWN)


def test_text_beyond_the_locales_encoding_is_escaped(stack):
    thread_id = str(uuid.uuid4())
    chat(stack, "say 日; ask why?\n", "--thread", thread_id)
    options = ("--url", stack.url, "--thread", thread_id)
    assert stack.cli("chat", *options, input="", env={"PYTHONIOENCODING": "ascii"}).stdout == "\\u65e5 \n"


@pytest.mark.parametrize(("key", "status"), [("\x03", 130), ("\x04", 1)])
def test_ctrl_c_and_ctrl_d_end_the_question_before_a_deletion(stack, key, status):
    with on_a_terminal(stack, command=["tenants", "delete", "default", "--redis-url", stack.redis_url]) as terminal:
        terminal.expect("Type its name to go on: ")
        terminal.type(key)
        assert terminal.process.wait(TIMEOUT) == status
        terminal.expect("nothing was deleted" if status == 1 else "^C")


def test_ctrl_c_stops_the_run_and_ctrl_d_leaves(stack):
    with on_a_terminal(stack) as terminal:
        terminal.expect("> ")
        terminal.type(f"count 3; {Latch(stack)}\n")
        terminal.expect("0 1 2 ")
        terminal.type("\x03")
        terminal.expect("Stopped.")
        terminal.expect("> ")
        terminal.type("count 2\n")
        terminal.expect("0 1 ")
        terminal.expect("> ")
        terminal.type("\x04")
        terminal.expect("--thread")
        assert terminal.process.wait(TIMEOUT) == 0


def test_what_was_typed_before_a_question_does_not_approve_it(stack):
    with on_a_terminal(stack, "--agent", "clerk") as terminal:
        terminal.expect("> ")
        terminal.type("refund 5\ny\n")
        terminal.expect("Allow?")
        terminal.type("\n")
        terminal.expect("denied")


def test_a_discarded_reply_is_erased_from_the_terminal(stack):
    latch = Latch(stack)
    with on_a_terminal(stack, "--agent", "thinker") as terminal:
        terminal.expect("> ")
        terminal.type(f"{latch}\n")
        terminal.expect(f"process {stack.worker.pid}.")
        stack.worker.kill()
        latch.open()
        stack.worker.restart()
        terminal.expect(f"process {stack.worker.pid}.")
        terminal.expect("> ")
        assert terminal.screen.endswith(f"{latch}\nLet me think.\nI am process {stack.worker.pid}.\n\n> ")


@contextlib.contextmanager
def tail(stack, *arguments):
    command = [*THREADWIRE, "tail", "--url", stack.url, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment({"PYTHONUNBUFFERED": ""}), text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_tail_follows_later_runs_and_is_quiet_when_its_pipe_closes(stack):
    thread_id = str(uuid.uuid4())
    with tail(stack, thread_id, "--json", "--channels", "lifecycle,custom", "--after", "0") as process:
        assert "Waiting" in process.stderr.readline()
        chat(stack, "custom \x9bone\nsay two\n", "--thread", thread_id)
        lines = [process.stdout.readline() for _ in range(5)]
        told = [json.loads(line)["params"]["data"] for line in lines]
        assert [data.get("event") or data["name"] for data in told] == [
            *("running", "\x9bone", "completed"),
            *("running", "completed"),
        ]
        assert "\x9b" not in lines[1]

        process.stdout.close()
        chat(stack, "say three\n", "--thread", thread_id)
        assert (process.wait(TIMEOUT), process.stderr.read()) == (141, "")


def test_tail_describes_the_newest_run(stack):
    thread_id = str(uuid.uuid4())
    chat(stack, "say old\nsay new\n", "--thread", thread_id)
    with tail(stack, thread_id) as process:
        lines = []
        while not lines or "completed" not in lines[-1]:
            lines.append(process.stdout.readline())
            assert lines[-1]
    assert [line.split(maxsplit=2)[2].split() for line in lines if "text-delta" in line] == [
        ["messages", "text-delta", '"new', '"']
    ]

import json
import signal
import socket
import uuid
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import block_until
from threadwire.cli.private_redis import running_url

AGENT = """
import os
from threadwire import BaseAgent, TextDelta
{imports}

class Agent(BaseAgent):
    async def stream(self, messages, ctx=None):
        yield TextDelta({answer})

agent = Agent()
"""


def agent(answer, imports=""):
    return AGENT.format(answer=answer, imports=imports)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_however_dev_ends_it_leaves_no_process_and_keeps_its_data(start_dev, project, number):
    dev, thread = start_dev(), uuid.uuid4()
    assert dev.ask("echo", "remember me", thread) == "remember me"
    children = psutil.Process(dev.pid).children(recursive=True)
    assert any("-server" in child.name() for child in children)

    socket_folder = Path(running_url(project / ".threadwire").removeprefix("unix://")).parent

    dev.signal(number)
    assert dev.wait() == (-number if number == signal.SIGKILL else 0)
    assert "Traceback" not in dev.log
    dev.kill()  # Lets go of the harness's own watcher.
    block_until(lambda: not any(map(alive, children)), "the children to end")

    assert "remember me" in json.dumps(next(start_dev().command("state.get", thread)))
    assert not socket_folder.exists()


def test_other_commands_beside_a_running_dev(start_dev, threadwire):
    start_dev()
    second = threadwire("dev", "--port", "0")
    assert second.returncode == 1
    assert "another `threadwire dev` is using .threadwire" in second.stderr

    status = json.loads(threadwire("status", "--json").stdout)
    assert status["agents"] == [{"id": "echo", "workers": 1, "queued": 0}]
    assert "0 of 1000  echo" in threadwire("status").stdout


def test_a_busy_port_is_named(threadwire):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = threadwire("dev", "--port", str(port))
    assert result.returncode == 1
    assert f"port {port}: address already in use" in result.stderr
    assert result.stderr.count("\n") == 1


def test_saving_reloads_and_a_broken_edit_leaves_the_old_code_serving(start_dev, write):
    write("threadwire.toml", '[agents]\nfirst = "./agents.py:agent"\nsecond = "./agents.py:agent"')
    write("agents.py", agent("WORD + os.environ['MARK']", "from lib.words import WORD"))
    write("lib/words.py", "WORD = 'one'")
    write(".env", "MARK=!\nTHREADWIRE_CONCURENCY=5")
    dev = start_dev()
    assert dev.ask("first") == "one!"
    assert "THREADWIRE_CONCURENCY is not a setting (did you mean 'THREADWIRE_CONCURRENCY'?)" in dev.log

    write("lib/words.py", "WORD = 'two")
    dev.wait_for_log("not reloaded")
    assert "words.py" in dev.log
    assert dev.ask("first") == "one!"

    write("lib/words.py", "WORD = 'two'")
    block_until(lambda: dev.ask("first") == "two!")
    write(".env", "MARK=?")
    block_until(lambda: dev.ask("first") == "two?")
    write("threadwire.toml", '[agents]\nfirst = "./agents.py:agent"')
    block_until(lambda: list(dev.agents()) == ["first"])


def test_a_worker_that_dies_is_replaced(start_dev):
    dev = start_dev()
    children = psutil.Process(dev.pid).children()
    next(child for child in children if "threadwire.cli.dev_worker" in child.cmdline()).kill()
    assert dev.ask("echo", "still here") == "still here"


def test_a_project_may_have_its_own_gateway_module_and_relative_imports(start_dev, write):
    write(
        "threadwire.toml", '[agents]\na = "./src/app/main.py:agent"\nb = "./a/graph.py:agent"\nc = "./b/graph.py:agent"'
    )
    write("gateway.py", "NAME = 'mine'")
    write("src/app/__init__.py", "")
    write("src/app/words.py", "from gateway import NAME")
    write("src/app/main.py", agent("NAME", "from .words import NAME"))
    write("a/graph.py", agent("'b'"))
    write("b/graph.py", agent("'c'"))
    dev = start_dev()
    assert [dev.ask(name) for name in "abc"] == ["mine", "b", "c"]


def test_langgraph_json_is_found_and_its_unused_keys_are_named(start_dev, write):
    config = {
        "graphs": {"agent": {"path": "./agent.py:agent", "description": "Mine."}},
        "env": {"MARK": "config"},
        "python_version": "3.12",
    }
    write("langgraph.json", json.dumps(config))
    write(".env", "MARK=dotenv")
    write("agent.py", agent("os.environ['MARK']"))
    dev = start_dev()
    assert dev.ask("agent") == "config"
    assert dev.agents()["agent"]["description"] == "Mine."
    assert "no effect here: 'python_version'" in dev.log


def test_an_agent_that_cannot_load_stops_dev(threadwire, write):
    write("threadwire.toml", '[agents]\nmine = "./agents.py:agent"')
    write("agents.py", "\nimport not_installed")
    result = threadwire("dev", "--port", "0")
    assert result.returncode == 1
    assert 'agents.py", line 2' in result.stderr
    assert "No module named 'not_installed'" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_model_becomes_the_default_agent(start_dev):
    assert list(start_dev("--model", "openai/small").agents()) == ["assistant", "echo"]

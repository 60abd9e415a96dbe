import json
import re
import subprocess
import uuid

import httpx
import pytest
from websockets.sync.client import connect

from tests.support.stack import THREADWIRE, Process, environment
from tests.support.waiting import TIMEOUT


class Dev(Process):
    """`threadwire dev`, on a port of its choice."""

    def wait_ready(self):
        self.wait_for_log("  Try ")
        self.address = re.findall(r"ready at http://(\S+)", self.log)[-1]
        return self

    def agents(self):
        found = httpx.post(f"http://{self.address}/agents/search", json={}, trust_env=False).json()
        return {agent["agent_id"]: agent for agent in found}

    def command(self, method, thread, **params):
        """Yield the frames that follow a command."""
        with connect(f"ws://{self.address}/threads/{thread}/stream", proxy=None) as socket:
            wanted = {"channels": ["messages", "lifecycle"]}
            if method == "run.start":
                socket.send(json.dumps({"id": 1, "method": "subscription.subscribe", "params": wanted}))
            socket.send(json.dumps({"id": 2, "method": method, "params": params}))
            while True:
                yield json.loads(socket.recv(TIMEOUT))

    def ask(self, agent, text="hi", thread=None):
        """The agent's answer, or the error's message."""
        answer = ""
        messages = [{"role": "user", "content": text}]
        for frame in self.command("run.start", thread or uuid.uuid4(), assistantId=agent, input={"messages": messages}):
            data = frame.get("params", {}).get("data", {})
            if frame["type"] == "error" or data.get("event") in ("completed", "failed"):
                return frame.get("message") or data.get("error") or answer
            answer += data.get("delta", {}).get("text", "")
        return None


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    return folder


@pytest.fixture
def write(project):
    def write(name, text):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)

    return write


@pytest.fixture
def threadwire(project):
    """Run a command in the project's folder, to its end."""

    def run(*arguments, env=None):
        command = [*THREADWIRE, *arguments]
        return subprocess.run(command, cwd=project, env=environment(env), capture_output=True, text=True, timeout=60)

    return run


@pytest.fixture
def start_dev(project, tmp_path):
    started = []

    def start(*arguments):
        started.append(
            Dev(["dev", "--port", "0", *arguments], tmp_path / f"{len(started)}.log", environment(), project)
        )
        return started[-1].wait_ready()

    yield start
    for dev in started:
        dev.resume()
        dev.terminate()
        dev.kill()
        print(dev.log)

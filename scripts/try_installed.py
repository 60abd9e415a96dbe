"""A new user's first minute, against whichever Threadwire this Python has installed. Run it in an empty folder."""

import json
import re
import signal
import subprocess
import sys
import sysconfig
import uuid
from pathlib import Path

from websockets.sync.client import connect

CHECKOUT = Path(__file__).resolve().parents[1]
INSTALLED = Path(sysconfig.get_path("purelib"))
THREADWIRE = str(Path(sys.executable).with_name("threadwire"))


def check_no_file_is_missing() -> None:
    for package in ("threadwire", "gateway", "workers"):
        for path in (CHECKOUT / package).rglob("*.*"):
            name = path.relative_to(CHECKOUT)
            if path.is_file() and not any(part.startswith((".", "__pycache__", "node_modules")) for part in name.parts):
                assert (INSTALLED / name).is_file(), f"the wheel lacks {name}"


def chat(address: str, text: str) -> str:
    answer = ""
    with connect(f"ws://{address}/threads/{uuid.uuid4()}/stream", proxy=None) as socket:
        wanted = {"channels": ["messages", "lifecycle"]}
        socket.send(json.dumps({"id": 1, "method": "subscription.subscribe", "params": wanted}))
        run = {"assistantId": "greeter", "input": {"messages": [{"role": "user", "content": text}]}}
        socket.send(json.dumps({"id": 2, "method": "run.start", "params": run}))
        while True:
            frame = json.loads(socket.recv(timeout=60))
            data = frame.get("params", {}).get("data", {})
            assert frame["type"] != "error" and data.get("event") != "failed", frame
            if data.get("event") == "completed":
                return answer
            answer += data.get("delta", {}).get("text", "")


def main() -> None:
    signal.alarm(180)
    check_no_file_is_missing()
    subprocess.run([THREADWIRE, "init", "project"], check=True, stdout=subprocess.DEVNULL)
    with subprocess.Popen([THREADWIRE, "dev", "--port", "0"], cwd="project", stdout=subprocess.PIPE, text=True) as dev:
        try:
            assert dev.stdout
            addresses = (match[1] for line in dev.stdout if (match := re.search(r"http://(\S+)", line)))
            answer = chat(next(addresses), "Ada")
            assert answer == "Hello, Ada!", answer
        finally:
            dev.terminate()
            dev.communicate()
    assert dev.returncode == 0, f"threadwire dev exited with {dev.returncode}"
    print("The installed wheel served a chat.")


if __name__ == "__main__":
    main()

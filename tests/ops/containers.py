"""The containers that the deployment files describe, run as processes with only their addresses changed."""

import contextlib
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.stack import ROOT, environment, free_port
from tests.support.waiting import TIMEOUT, block_until
from threadwire.cli import tether

PASSWORD = "p@ss/w0rd: +#?%41"
"""Has what would break a URL."""


def compose_services():
    def expand(value):
        if isinstance(value, dict):
            return {key: expand(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(expand, value))
        if not isinstance(value, str):
            return value
        return re.sub(r"\$\{REDIS_PASSWORD:\?.*\}", PASSWORD, re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", value))

    return expand(yaml.safe_load((ROOT / "docker-compose.yml").read_text()))["services"]


def manifests():
    folder = ROOT / "deploy/kubernetes"
    names = yaml.safe_load((folder / "kustomization.yaml").read_text())["resources"]
    return [manifest for name in names for manifest in yaml.safe_load_all((folder / name).read_text())]


def pods():
    workloads = [manifest for manifest in manifests() if manifest["kind"] in ("Deployment", "StatefulSet")]
    return {workload["metadata"]["name"]: workload["spec"]["template"]["spec"] for workload in workloads}


class Host:
    def __init__(self, folder: Path):
        self.dir = folder
        self.redis_port = free_port()
        self.cleanup = contextlib.ExitStack()
        (folder / "data").mkdir()

    def container(self, command, variables, cwd=None):
        ports = {6379: self.redis_port, 8000: free_port(), 9090: free_port()}
        return Container(self, command, variables, ports, cwd or self.dir)


@dataclass
class Container:
    host: Host
    command: list
    variables: dict
    ports: dict
    cwd: Path

    @property
    def port(self):
        return self.ports[8000]

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log_path(self):
        return self.host.dir / f"{self.port}.log"

    def start(self):
        bind = ["--bind", "127.0.0.1"] if self.command[0] == "redis-server" else []
        with self.log_path.open("ab") as log:
            command = [*map(self._localise, self.command), *bind]
            self.process = tether.spawn(command, env=self._environment(), cwd=self.cwd, stdout=log, stderr=log)
        self.host.cleanup.callback(tether.stop, self.process)
        return self

    def stop(self, grace):
        """The exit status."""
        self.process.terminate()
        return self.process.wait(grace)

    def execute(self, command, **options):
        command = list(map(self._localise, command))
        options = {"env": self._environment(), "cwd": self.cwd, "capture_output": True, "timeout": TIMEOUT} | options
        return subprocess.run(command, **options)

    def passes(self, command):
        return self.execute(command).returncode == 0

    def wait_until(self, condition):
        block_until(lambda: self.process.poll() is not None or condition(), f"{self.command[:2]} to be healthy")
        assert self.process.poll() is None, self.log_path.read_text()

    def _environment(self):
        path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
        return environment(path | {name: self._localise(value) for name, value in self.variables.items()})

    def _localise(self, text):
        if text == "/data":
            return str(self.host.dir / "data")
        text = text.replace("0.0.0.0", "127.0.0.1").replace("//redis:", "//127.0.0.1:")
        return re.sub(r"(?:^|(?<=[: ]))(6379|8000|9090)\b", lambda port: str(self.ports[int(port[0])]), text)

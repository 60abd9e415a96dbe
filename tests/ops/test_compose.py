import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from functools import partial
from types import SimpleNamespace

import pytest

from tests.faults.nginx import nginx
from tests.ops.containers import PASSWORD, Host, compose_services
from tests.support.stack import ROOT
from tests.support.wire import api, is_notice, is_token, new_thread, open_socket, say, streamed_text

SERVICES = compose_services()
MANUAL = ROOT / "docs/operations.md"


def health_check(name):
    return SERVICES[name]["healthcheck"]["test"][1:]


class Project:
    """What `docker compose up` would start, serving a user's project that was installed as the Dockerfile does it."""

    def __init__(self, host):
        self.host = host
        source, self.app = host.dir / "project", host.dir / "app"
        (source / ".venv").mkdir(parents=True)
        (source / ".env").write_text("OPENAI_API_KEY=secret")
        (source / ".env.production").write_text("OPENAI_API_KEY=secret")
        (source / "threadwire.toml").write_text('[agents]\npuppet = "./agents.py:puppet"')
        shutil.copy(ROOT / "tests/support/puppet.py", source / "agents.py")
        (source / "agents.py").chmod(0o600)
        self.app.mkdir()
        subprocess.run(["sh", ROOT / "deploy/install-agents.sh", source], cwd=self.app, check=True)

        def containers(name):
            service = SERVICES[name]
            count = service.get("deploy", {}).get("replicas", 1)
            return [host.container(service["command"], service["environment"], self.app) for _ in range(count)]

        self.containers = {name: containers(name) for name in ("redis", "gateway", "worker")}
        [self.redis], self.gateways = self.containers["redis"], self.containers["gateway"]

    def up(self):
        for tier in (["redis"], ["gateway", "worker"]):
            started = [(name, container.start()) for name in tier for container in self.containers[name]]
            for name, container in started:
                container.wait_until(partial(container.passes, health_check(name)))

    def stop(self):
        for name in ("worker", "gateway", "redis"):
            for container in self.containers[name]:
                assert container.stop(int(SERVICES[name]["stop_grace_period"].removesuffix("s"))) == 0

    def restore(self, backup):
        return self.redis.execute(["sh", str(ROOT / "deploy/restore.sh")], input=backup, cwd=self.host.dir / "data")


def documented(start):
    """The rest of the manual's command that begins so."""
    return shlex.split(re.search(rf"^docker compose {start} (.*)", MANUAL.read_text(), re.MULTILINE)[1])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("compose"))
    with host.cleanup:
        project = Project(host)
        project.up()
        key = project.gateways[0].execute(documented("exec gateway"), text=True, check=True).stdout.strip()
        project.headers = {"x-api-key": key}
        with nginx(SimpleNamespace(dir=host.dir, gateways=project.gateways)) as url:
            project.front = SimpleNamespace(url=url, ws_url=url.replace("http", "ws"))
            yield project


async def test_a_users_agent_is_served_through_nginx(project):
    async with open_socket(project.front, new_thread(), headers=project.headers) as socket:
        await socket.subscribe()
        await socket.start("puppet", "say hello")
        assert streamed_text(await socket.until()) == "hello "
    async with api(project.front) as http:
        assert (await http.get("/ready")).status_code == 200
        assert (await http.post("/threads", json={})).status_code == 401
        assert (await http.get("/metrics", headers=project.headers)).status_code == 404
    for container in (*project.gateways, *project.containers["worker"]):
        log = container.log_path.read_text()
        assert PASSWORD not in log
        assert {json.loads(line)["level"] for line in log.splitlines()} == {"info"}


def test_redis_needs_its_password(project):
    assert not project.redis.passes(["env", "-u", "REDISCLI_AUTH", *health_check("redis")])


def test_the_image_gets_a_projects_code_and_not_its_secrets(project):
    assert {path.name for path in project.app.iterdir()} - {"__pycache__"} == {"agents.py", "threadwire.toml"}
    assert (project.app / "agents.py").stat().st_mode & 0o004


async def test_a_backup_restores_threads_keys_and_runs_in_progress(project):
    kept, busy, later = new_thread(), new_thread(), new_thread()
    latch, backup = project.host.dir / "latch", project.host.dir / "backup.rdb"

    async def turn(http, thread, text):
        body = {"thread_id": thread, "if_not_exists": "create", "input": say(text)}
        (await http.post("/runs/wait", json=body)).raise_for_status()

    async with api(project.front, project.headers) as http:
        await turn(http, kept, "say kept")
        before = (await http.get(f"/threads/{kept}")).json()
        async with open_socket(project.front, busy, headers=project.headers) as socket:
            await socket.subscribe()
            run_id = await socket.start("puppet", f"say half; wait {latch}; say whole")
            await socket.until(is_token)
            command = [part.replace("/tmp/backup.rdb", str(backup)) for part in documented("exec redis")]
            # Redis would wait 5 s for other replicas to share the snapshot.
            assert project.redis.passes(["redis-cli", "-p", "6379", "config", "set", "repl-diskless-sync-delay", "0"])
            assert project.redis.passes([command[0], "-p", "6379", *command[1:]])
            latch.touch()
            await socket.until()
        await turn(http, later, "say later")
        async with open_socket(project.front, kept, headers=project.headers) as socket:
            await socket.subscribe(since=0)
            await socket.until()
            await socket.start("puppet", "say lost")
            seen = (await socket.until())[-1]["seq"]

    project.stop()
    refused = project.restore(backup.read_bytes()[:-20])
    assert (refused.returncode, (project.host.dir / "data/appendonlydir").exists()) == (1, True)
    assert project.restore(backup.read_bytes()).returncode == 0
    project.up()

    async with api(project.front, project.headers) as http:
        assert (await http.get(f"/threads/{kept}")).json() == before
        assert (await http.get(f"/threads/{later}")).status_code == 404
        async with open_socket(project.front, kept, headers=project.headers) as socket:
            await socket.subscribe(since=seen)
            assert is_notice(await socket.event(), "gap")
        finished = (await http.get(f"/runs/{run_id}/wait")).json()
        assert finished["run"]["status"] == "success"
        assert finished["messages"][-1]["content"] == "half whole "

        # What was restored, and what was written since, outlast a crash.
        project.redis.process.kill()
        project.redis.process.wait()
        project.redis.start().wait_until(lambda: project.redis.passes(health_check("redis")))
        assert (await http.get(f"/threads/{kept}")).json() == before
        assert (await http.get(f"/runs/{run_id}")).json()["status"] == "success"


def test_the_build_context_is_enough_to_build_from(tmp_path):
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    assert all((tmp_path / name).exists() for name in re.findall(r"/source/(\S+)", dockerfile))
    assert re.search(r"^USER [1-9]", dockerfile, re.MULTILINE)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True)
    [wheel] = tmp_path.glob("dist/*.whl")
    assert "threadwire/storage/lua/claim.lua" in zipfile.ZipFile(wheel).namelist()


def test_compose_accepts_the_file_only_with_a_password():
    def run(*command, **variables):
        return subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)

    candidates = [command for command in (["docker", "compose"], ["docker-compose"]) if shutil.which(command[0])]
    if not (compose := next((command for command in candidates if run(*command, "version").returncode == 0), None)):
        pytest.skip("needs Docker Compose, though not an engine")
    config = [*compose, "--env-file", os.devnull, "config", "--format", "json"]
    assert "REDIS_PASSWORD" in run(*config, REDIS_PASSWORD="").stderr
    services = json.loads(run(*config, REDIS_PASSWORD=PASSWORD).stdout)["services"]
    for name in ("redis", "gateway", "worker"):
        assert services[name]["command"] == SERVICES[name]["command"]
        # Either would keep a service from scaling, and a port would expose it.
        assert not {"ports", "container_name"} & services[name].keys()
    assert [port["host_ip"] for port in services["nginx"]["ports"]] == ["127.0.0.1"]

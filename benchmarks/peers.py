"""Installs and starts the servers that Threadwire is compared with, each on loopback with data of its own."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.load import Target
from benchmarks.servers import HERE, Server, announce, answers, running, scratch_folder, seconds_to_enter
from tests.support.stack import free_port
from threadwire.cli.private_redis import PrivateRedis
from threadwire.protocol.errors import SetupError

PACKAGES = {
    "aegra": ["aegra-cli==0.11.0", "aegra-api==0.11.0", "uvloop", "httptools", "langchain-openai"],
    "langgraph": ["langgraph-cli[inmem]==0.4.40", "langgraph-api==0.16.7", "langchain-openai"],
}
NCHAN_MODULE = Path("/usr/lib/nginx/modules/ngx_nchan_module.so")
NCHAN_CONFIG = """
load_module {module};
daemon off;
pid nginx.pid;
worker_rlimit_nofile 16384;
events {{ worker_connections 16000; }}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port};
        location = /ok {{ return 200; }}
        location ~ ^/publish/(.+) {{ nchan_publisher websocket; nchan_channel_id $1; }}
        location ~ ^/watch/(.+) {{ nchan_subscriber websocket eventsource; nchan_channel_id $1; }}
    }}
}}
"""
QUIET = {"LOG_LEVEL": "WARNING", "LANGSMITH_TRACING": "false"}


def install(name: str, peers_dir: Path) -> Path:
    """The `bin` folder of the peer's own environment, which is made on first use."""
    folder = peers_dir / name
    if not (folder / "installed").exists():
        python = _python_312(peers_dir) if name == "aegra" else sys.executable
        if uv := shutil.which("uv"):
            announce(uv, "venv", "--quiet", "--allow-existing", "--no-project", "--python", python, folder)
            announce(uv, "pip", "install", "--quiet", "--python", folder, *PACKAGES[name])
        else:
            announce(python, "-m", "venv", folder)
            announce(folder / "bin/python", "-m", "pip", "install", "--quiet", *PACKAGES[name])
        (folder / "installed").touch()
    return folder / "bin"


@contextmanager
def langgraph_dev(peers_dir: Path, provider: dict[str, str]) -> Iterator[Server]:
    programs = install("langgraph", peers_dir)
    env = _environment(LANGGRAPH_CLI_NO_ANALYTICS="1", LANGGRAPH_NO_VERSION_CHECK="true", **provider)

    @contextmanager
    def launch(port: int) -> Iterator[int]:
        command = [programs / "langgraph", "dev", "--host", "127.0.0.1", "--port", port, "--no-browser", "--no-reload"]
        command += ["--allow-blocking", "--n-jobs-per-worker", 300]
        with (
            _project("langgraph.json") as folder,
            running(command, folder / "log", lambda: answers(port, "/ok"), env=env) as pid,
        ):
            yield pid

    with launch(port := free_port()) as pid:
        yield Server(
            Target(f"http://127.0.0.1:{port}", pids=(pid,)),
        )


@contextmanager
def aegra(peers_dir: Path, provider: dict[str, str]) -> Iterator[Server]:
    programs = install("aegra", peers_dir)
    with (
        _project("aegra.json") as folder,
        _postgres() as (database_url, postgres_pid),
        # PostgreSQL is Aegra's durable store, so its Redis is spared the cost of syncing.
        PrivateRedis(folder / "redis", ["--appendonly", "no"]) as redis,
    ):
        redis.wait_ready()
        env = _environment(
            DATABASE_URL=database_url,
            REDIS_URL=redis.url,
            REDIS_BROKER_ENABLED="true",
            N_JOBS_PER_WORKER="100",
            ENV_MODE="PRODUCTION",
            **provider,
        )

        def launch(port: int) -> Any:
            command = [programs / "uvicorn", "aegra_api.main:app", "--host", "127.0.0.1", "--port", port]
            command += ["--log-level", "warning"]
            return running(command, folder / f"{port}.log", lambda: answers(port, "/live"), env=env)

        with launch(port := free_port()) as pid:
            target = Target(f"http://127.0.0.1:{port}", pids=(pid, postgres_pid, redis.process.pid))
            yield Server(target, lambda: seconds_to_enter(launch(free_port())))


@contextmanager
def nchan() -> Iterator[Server]:
    nginx = shutil.which("nginx")
    if not nginx or not NCHAN_MODULE.exists():
        raise SetupError("Nchan is missing: apt install nginx libnginx-mod-nchan")
    port = free_port()
    with scratch_folder() as folder:
        (folder / "nginx.conf").write_text(NCHAN_CONFIG.format(module=NCHAN_MODULE, port=port))
        command = [nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        with running(command, folder / "log", lambda: answers(port, "/ok")) as pid:
            yield Server(Target(f"http://127.0.0.1:{port}", pids=(pid,), relay=True))


def _python_312(peers_dir: Path) -> str | Path:
    """Aegra needs Python 3.12."""
    if sys.version_info >= (3, 12):
        return sys.executable
    prefix = peers_dir / "python-3.12"
    if not (prefix / "bin/python").exists():
        conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
        if not conda:
            raise SetupError("Aegra needs Python 3.12: run the benchmark on it, or put micromamba or conda on PATH")
        announce(conda, "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", "python=3.12")
    return prefix / "bin/python"


def _environment(**variables: str) -> dict[str, str]:
    """Nothing of the caller's but the basics, so that no peer picks up their keys or databases."""
    return {name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ} | QUIET | variables


@contextmanager
def _project(config_name: str) -> Iterator[Path]:
    with scratch_folder() as folder:
        graphs = {"tokens": "token_graph.py", "model": "model_graph.py"}
        for file in graphs.values():
            shutil.copy(HERE / file, folder)
        config = {"dependencies": ["."], "graphs": {name: f"./{file}:graph" for name, file in graphs.items()}}
        (folder / config_name).write_text(json.dumps(config))
        yield folder


@contextmanager
def _postgres() -> Iterator[tuple[str, int]]:
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        raise SetupError("Aegra needs PostgreSQL: apt install postgresql")
    programs, port, password = Path(initdb).resolve().parent, free_port(), secrets.token_hex()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with scratch_folder() as folder:
        (folder / "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        setup = [initdb, "-D", "data", "-U", "aegra", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8"]
        subprocess.run(setup, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
        probe = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        with running(command, folder / "log", lambda: subprocess.call(probe) == 0, user=user) as pid:
            yield f"postgresql://aegra:{password}@127.0.0.1:{port}/postgres", pid

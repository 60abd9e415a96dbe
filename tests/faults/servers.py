"""Replicated Redis on loopback: a Sentinel group and a Cluster, each with TLS and passwords."""

import contextlib
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.stack import Signals, free_port
from tests.support.waiting import TIMEOUT, block_until
from threadwire.cli import tether
from threadwire.cli.private_redis import find_server
from threadwire.storage.transport.topology import SLOTS

PASSWORD = "p@ss/word"
SENTINEL_PASSWORD = "watch&word"
MASTER = "main"


def tls_files(home):
    """One self-signed certificate serves as the authority's, every server's and every client's."""
    certificate = str(home / "certificate.pem")
    return {"ssl_ca_certs": certificate, "ssl_certfile": certificate, "ssl_keyfile": str(home / "key.pem")}


class Server(Signals):
    """`command` sends it one, and `info` reads a section of INFO."""

    def __init__(self, home, lines, password=PASSWORD, flags=()):
        self.port = free_port()
        self._folder = home / str(self.port)
        self._folder.mkdir()
        self._flags = flags
        certificate = home / "certificate.pem"
        common = [
            f"bind 127.0.0.1\nport 0\ntls-port {self.port}\ntls-replication yes",
            f'tls-cert-file "{certificate}"\ntls-ca-cert-file "{certificate}"\ntls-key-file "{home / "key.pem"}"',
            f"requirepass {password}",
        ]
        (self._folder / "redis.conf").write_text("\n".join([*common, *lines, ""]))
        self._client = redis.Redis(
            "127.0.0.1",
            self.port,
            password=password,
            ssl=True,
            **tls_files(home),
            protocol=2,
            decode_responses=True,
            socket_timeout=TIMEOUT,
            retry=Retry(NoBackoff(), 1),
        )
        self._client.response_callbacks.clear()
        self.command = self._client.execute_command
        self.start()

    def start(self):
        with (self._folder / "log").open("ab") as log:
            command = [find_server(), "redis.conf", *self._flags]
            self.process = tether.spawn(command, cwd=self._folder, stdout=log, stderr=log)

    def wait_ready(self):
        block_until(self._answers, f"Redis on port {self.port}")

    def info(self, section):
        return dict(line.split(":", 1) for line in self.command("INFO", section).splitlines() if ":" in line)

    def close(self):
        self._client.close()
        self.kill()

    def _answers(self):
        assert self.running, (self._folder / "log").read_text()
        with contextlib.suppress(redis.ConnectionError):
            return self.command("PING")


class Servers(contextlib.ExitStack):
    def __enter__(self):
        with contextlib.ExitStack() as failing:
            failing.push(self)
            self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="threadwire-test-")))
            request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
            files = ["-keyout", "key.pem", "-out", "certificate.pem"]
            subprocess.run([*request.split(), *files], cwd=self.home, check=True, capture_output=True)
            self.query = urlencode(tls_files(self.home))
            self.set_up()
            failing.pop_all()
        return self

    def add(self, *lines, **options):
        server = Server(self.home, lines, **options)
        self.callback(server.close)
        server.wait_ready()
        return server

    def add_data_server(self, *lines):
        return self.add(f"masterauth {PASSWORD}", "appendonly yes", 'save ""', "repl-diskless-sync-delay 0", *lines)


def wait_in_step(replica):
    block_until(lambda: replica.info("replication").get("master_link_status") == "up", "replication")


class SentinelGroup(Servers):
    """A master, a replica and three sentinels."""

    def set_up(self):
        first = self.add_data_server()
        self._data = [first, self.add_data_server(f"replicaof 127.0.0.1 {first.port}")]
        wait_in_step(self._data[1])
        lines = [
            f"sentinel monitor {MASTER} 127.0.0.1 {first.port} 2",
            f"sentinel auth-pass {MASTER} {PASSWORD}",
            f"sentinel down-after-milliseconds {MASTER} 1500",
            f"sentinel failover-timeout {MASTER} 3000",
        ]
        self.sentinels = [self.add(*lines, password=SENTINEL_PASSWORD, flags=["--sentinel"]) for _ in range(3)]
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        self.url = (
            f"rediss+sentinel://:{quote(PASSWORD, safe='')}@{hosts}/{MASTER}"
            f"?{self.query}&sentinel_password={quote(SENTINEL_PASSWORD)}"
        )

    def wait_for_quorum(self):
        for sentinel in self.sentinels:
            block_until(lambda s=sentinel: "slaves=1,sentinels=3" in s.info("sentinel")["master0"], "a quorum")

    @property
    def master(self):
        _, port = self.sentinels[-1].command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", MASTER)
        return next(server for server in self._data if server.port == int(port))

    @property
    def replica(self):
        master = self.master
        return next(server for server in self._data if server is not master)


class Cluster(Servers):
    """Three masters, each with a replica. The URL names only the first master."""

    def set_up(self):
        lines = ["cluster-enabled yes", "tls-cluster yes", "cluster-node-timeout 1500"]
        buses = [free_port() for _ in range(6)]
        nodes = [self.add_data_server(*lines, f"cluster-port {bus}") for bus in buses]
        self.masters, self.replicas = nodes[:3], nodes[3:]
        for index, node in enumerate(nodes):
            node.id = node.command("CLUSTER", "MYID")
            node.command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        for index, master in enumerate(self.masters):
            master.command("CLUSTER", "ADDSLOTSRANGE", SLOTS * index // 3, SLOTS * (index + 1) // 3 - 1)
        for index, node in enumerate(nodes):
            for other, bus in zip(nodes[:index], buses, strict=False):
                node.command("CLUSTER", "MEET", "127.0.0.1", other.port, bus)
        for master, replica in zip(self.masters, self.replicas, strict=True):
            block_until(lambda m=master, r=replica: m.id in r.command("CLUSTER", "NODES"), "the nodes to meet")
            replica.command("CLUSTER", "REPLICATE", master.id)
        for replica in self.replicas:
            wait_in_step(replica)
        for node in nodes:
            block_until(lambda n=node: n.command("CLUSTER", "NODES").count("slave") == 3, "the replicas to be known")
            block_until(lambda n=node: "cluster_state:ok" in n.command("CLUSTER", "INFO"), "the cluster")
        self.url = f"rediss://:{quote(PASSWORD, safe='')}@127.0.0.1:{nodes[0].port}?{self.query}"

    def move_slot(self, slot, source, target):
        """A few keys at a time, as `redis-cli --cluster reshard` does it. Returns how many there were."""
        target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        moved = 0
        while keys := source.command("CLUSTER", "GETKEYSINSLOT", slot, 3):
            source.command("MIGRATE", "127.0.0.1", target.port, "", 0, 10_000, "AUTH", PASSWORD, "KEYS", *keys)
            moved += len(keys)
        for node in dict.fromkeys([target, source, *self.masters]):
            node.command("CLUSTER", "SETSLOT", slot, "NODE", target.id)
        return moved

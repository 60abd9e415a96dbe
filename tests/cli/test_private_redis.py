import pytest
import redis

from tests.support.stack import Redis, stack_fixture
from tests.support.waiting import block_until
from threadwire.cli.private_redis import PrivateRedis, running_url
from threadwire.protocol.errors import SetupError

stack = stack_fixture(gateways=0, workers=0)


def test_an_acknowledged_write_survives_a_kill(stack):
    with redis.from_url(stack.redis_url) as client:
        client.set("kept", "yes")
        assert client.config_get("appendfsync", "maxmemory-policy", "port") == {
            "appendfsync": "always",
            "maxmemory-policy": "noeviction",
            "port": "0",
        }
    stack.redis.restart()
    with redis.from_url(stack.redis_url) as client:
        assert client.get("kept") == b"yes"


def test_the_data_directory_may_have_a_long_path_with_spaces(tmp_path):
    data_dir = tmp_path / ("my 'projects' " * 12) / "data"
    with Redis(data_dir) as server:
        server.wait_ready()
        assert running_url(data_dir) == server.url
    assert (data_dir / "appendonlydir").is_dir()
    block_until(lambda: running_url(data_dir) is None)


def test_damaged_data_is_reported_with_the_servers_own_words(tmp_path):
    (tmp_path / "appendonly.aof").write_text("not a log\r\n")
    with PrivateRedis(tmp_path) as server, pytest.raises(SetupError, match="Bad file format"):
        server.wait_ready()


def test_a_missing_server_names_the_cure(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="apt install redis-server"):
        PrivateRedis(tmp_path)

import json
import subprocess
import sys

from tests.support.stack import ROOT, environment


def figures(command):
    output = subprocess.check_output([sys.executable, "-m", *command.split()], cwd=ROOT, env=environment())
    return json.loads(output)


def test_idle_sockets_share_redis_connections_and_recover_together():
    measured = figures("benchmarks.idle --sockets 100 --seconds 0.1")
    assert measured["reconnects_with_loss"] == measured["reconnects_failed"] == 0
    assert measured["redis_connections"] == measured["redis_connections_for_ten"]


def test_sizing_runs():
    measured = figures("benchmarks.sizing --threads 10 --runs 2 --models direct --streams 2 --seconds 0.1")
    assert 0 < measured["kb_per_thread"] < measured["kb_per_turn"] < measured["kb_per_recent_turn"]


def test_the_wide_benchmark_runs():
    command = [sys.executable, "-m", "benchmarks.wide", "--scales", "0.01", "--cases", "rest", "--only", "store"]
    assert "| rest: PUT /store/items |" in subprocess.check_output(command, cwd=ROOT, env=environment(), text=True)

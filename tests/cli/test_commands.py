import subprocess
import sys

import pytest

from tests.support.stack import ROOT, environment


@pytest.fixture
def no_redis(tmp_path):
    return f"unix://{tmp_path}/none"


@pytest.mark.parametrize("arguments", [["--help"], ["dev", "--help"], ["worker", "--help"]])
def test_help_imports_no_server(threadwire, arguments):
    result = threadwire(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "usage: threadwire" in result.stdout
    assert "argparse" in imported
    assert not imported & {"redis", "starlette", "uvicorn", "litellm", "rich"}


@pytest.mark.parametrize("command", [["gateway", "--port", "0"], ["worker"], ["status"]])
def test_a_missing_redis_is_one_message(threadwire, no_redis, command):
    result = threadwire(*command, "--redis-url", no_redis, env={"THREADWIRE_REDIS_WAIT_SECONDS": "0"})
    assert result.returncode == 1
    assert result.stderr.startswith("threadwire: cannot use Redis at")
    assert result.stderr.count("\n") == 1


def test_a_bad_setting_names_its_source(threadwire):
    assert "--port cannot be 'http'" in threadwire("dev", "--port", "http").stderr
    assert "THREADWIRE_PORT cannot be '-1'" in threadwire("dev", env={"THREADWIRE_PORT": "-1"}).stderr


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "there is no file"),
        ({"agents.py": "agnet = 1"}, "defines no 'agent' (did you mean 'agnet'?)"),
        ({"agents.py": "from threadwire import BaseAgent as agent"}, "name an instance"),
        ({"agents.py": "import sys; sys.exit('set a key')"}, "SystemExit: set a key"),
        ({"workers/__init__.py": ""}, "has the name of Threadwire's own `workers` package"),
        ({"agents.py": "import sys; sys.modules['langgraph'] = None\nimport langgraph"}, "`langgraph` extra"),
    ],
)
def test_an_agent_that_cannot_load_is_explained(threadwire, write, no_redis, files, message):
    for name, text in {"threadwire.toml": '[agents]\nmine = "./agents.py:agent"', **files}.items():
        write(name, text)
    result = threadwire("worker", "--redis-url", no_redis)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_module_that_hides_ours_is_named(threadwire, write, project, no_redis):
    write("gateway.py", "")
    result = threadwire("gateway", "--redis-url", no_redis, env={"PYTHONPATH": f"{project}:{ROOT}"})
    assert "gateway.py hides Threadwire's own `gateway` package" in result.stderr


def test_init_writes_a_project_whose_tests_pass_and_overwrites_nothing(threadwire, write, project):
    assert threadwire("init").returncode == 0
    env = environment({"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    tests = subprocess.run([sys.executable, "-m", "pytest"], cwd=project, env=env, capture_output=True, text=True)
    assert "2 passed" in tests.stdout

    write("agents.py", "mine")
    assert "would overwrite" in threadwire("init").stderr
    assert (project / "agents.py").read_text() == "mine"


def test_the_open_file_limit_is_raised():
    code = """
import resource
from threadwire.cli.service import raise_open_file_limit
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 2000))
raise_open_file_limit()
print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
"""
    assert subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True) == "2000\n"

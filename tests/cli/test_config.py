import json

import pytest

from threadwire.protocol.errors import SetupError
from workers.config import Target, read_config, read_env


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def langgraph_json(folder, **keys):
    return write(folder, "langgraph.json", json.dumps({"graphs": {"agent": "./graph.py:graph"}} | keys))


def test_agents_keep_their_order_and_paths_start_at_the_file(tmp_path):
    path = write(tmp_path, "app/threadwire.toml", '[agents]\nzed = "../z.py:one"\nabe = "package.module:two"')
    assert list(read_config(path).agents.items()) == [
        ("zed", Target(tmp_path / "z.py", "one")),
        ("abe", Target("package.module", "two")),
    ]


def test_files_saved_on_windows_read_the_same(tmp_path):
    path = write(tmp_path, "threadwire.toml", "\ufeff[agents]\r\n'café' = '.\\src\\a.py:one'\r\n")
    assert read_config(path).agents == {"café": Target(tmp_path / "src/a.py", "one")}
    assert read_env(write(tmp_path, ".env", '\ufeffA=1\r\nexport B = "x y" # note\r\n')) == {"A": "1", "B": "x y"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("threadwire.toml", '[agent]\na = "a.py:a"', "unknown key 'agent' .did you mean 'agents'"),
        ("threadwire.toml", "[agents]\na = ./a.py:a", "line 2"),
        ("threadwire.toml", '[agents]\na = "./a.py"', "agent 'a' is './a.py'; write"),
        ("threadwire.toml", "[agents]", "lists no agents"),
        ("threadwire.toml", "[agents]".encode("utf-16"), "save it as UTF-8"),
        ("langgraph.json", '{"grahps": {"a": "a.py:a"}}', "'grahps' .did you mean 'graphs'"),
        ("langgraph.json", '{"graphs": {"a": {"paht": "a.py:a"}}}', "did you mean 'path'"),
        ("langgraph.json", '{"graphs": {"a": "a.py:a", "a": "b.py:b"}}', "'a' appears 2 times"),
        ("langgraph.json", '{"graphs": {"a": "a.py:a"}, "auth": {"path": "auth.py:auth"}}', "under 'auth'"),
        ("langgraph.json", '{"graphs": {"a": "a.py:a"}, "dependencies": ["./gone"]}', "'./gone' does not exist"),
        ("langgraph.json", "[]", "must hold an object"),
    ],
)
def test_a_faulty_config_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(SetupError, match=message):
        read_config(write(tmp_path, name, content))


def test_a_faulty_env_line_is_named_but_not_quoted(tmp_path):
    with pytest.raises(SetupError, match="line 3") as caught:
        read_env(write(tmp_path, ".env", 'A=1\n\nKEY="secret\n'))
    assert "secret" not in str(caught.value)


def test_a_graph_may_be_an_object(tmp_path):
    path = langgraph_json(tmp_path, graphs={"agent": {"path": "./graph.py:graph", "description": "Helps."}})
    assert read_config(path).agents == {"agent": Target(tmp_path / "graph.py", "graph", "Helps.")}


def test_env_is_a_file_or_a_mapping(tmp_path):
    write(tmp_path, "local.env", "KEY=from-file")
    assert read_config(langgraph_json(tmp_path, env="local.env")).env == {"KEY": "from-file"}
    assert read_config(langgraph_json(tmp_path, env={"KEY": "x", "N": 2})).env == {"KEY": "x", "N": "2"}


def test_local_dependencies_join_the_import_path(tmp_path):
    (tmp_path / "lib/src").mkdir(parents=True)
    config = read_config(langgraph_json(tmp_path, dependencies=[".", "langchain_openai", "./lib"]))
    assert config.import_paths == [tmp_path, tmp_path / "lib", tmp_path / "lib/src"]


def test_keys_without_effect_are_listed(tmp_path):
    config = read_config(langgraph_json(tmp_path, http={"app": "./app.py:app"}, dependecies=["."]))
    assert config.ignored == ["'http'", "'dependecies' (did you mean 'dependencies'?)"]

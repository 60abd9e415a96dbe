"""Reads `threadwire.toml`, `langgraph.json` and `.env`. Runs none of the project's code."""

import difflib
import io
import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from dotenv import dotenv_values
from dotenv.parser import parse_stream

from threadwire.protocol.errors import SetupError

CONFIG_NAMES = ("threadwire.toml", "langgraph.json")
LANGGRAPH_KEYS = ("graphs", "env", "dependencies", "auth", "$schema")


@dataclass(frozen=True)
class Target:
    """Where an agent is: the object `name` in `source`, which is a file or an importable module."""

    source: Path | str
    name: str
    description: str | None = None


@dataclass(frozen=True)
class Config:
    path: Path
    agents: dict[str, Target]
    """In the file's order: the first is the default."""
    import_paths: list[Path]
    env: dict[str, str] = field(default_factory=dict)
    env_file: Path | None = None
    ignored: list[str] = field(default_factory=list)
    """Keys of a `langgraph.json` that have no effect here."""


def find_config(chosen: str | None) -> Path | None:
    """The file that the user chose, else the usual one in the working directory, if any."""
    if chosen:
        return Path(chosen).expanduser().absolute()
    return next((path.absolute() for path in map(Path, CONFIG_NAMES) if path.exists()), None)


def read_config(path: Path) -> Config:
    return _read_langgraph(path) if path.suffix.lower() == ".json" else _read_threadwire(path)


def read_env(path: Path) -> dict[str, str]:
    text = _read_text(path)
    for binding in parse_stream(io.StringIO(text)):
        # python-dotenv would skip such a line, and the missing key would surface much later.
        if binding.error or "\0" in binding.original.string:
            entry = binding.original.string
            line = binding.original.line + entry[: -len(entry.lstrip())].count("\n")
            raise SetupError(f"{path}: line {line} is not NAME=value; check its quotes")
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None}


def suggest(word: str, known: Collection[str], prefix: str = "") -> str:
    """A hint to append to a message about an unknown word, or nothing."""
    by_lowercase = {name.lower(): prefix + name for name in known}
    matches = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=0.7)
    return f" (did you mean {by_lowercase[matches[0]]!r}?)" if matches else ""


def _read_threadwire(path: Path) -> Config:
    document = _parse(path, tomllib.loads)
    for key in document:
        if key != "agents":
            raise SetupError(
                f"{path}: unknown key {key!r}{suggest(key, ['agents'])}; "
                "this file holds only an [agents] table, and settings are THREADWIRE_ variables"
            )
    entries = _expect(path, "agents", document.get("agents", {}), dict[str, Any])
    if not entries:
        raise SetupError(f'{path} lists no agents; under [agents], add a line such as support = "./agents.py:support"')
    return Config(path, {name: _target(path, name, entry) for name, entry in entries.items()}, [path.parent])


def _read_langgraph(path: Path) -> Config:
    document = _parse(path, lambda text: json.loads(text, object_pairs_hook=_without_repeats))
    if document.get("auth"):
        raise SetupError(
            f"{path}: Threadwire does not run the handlers under 'auth', so the access rules in them would not hold; "
            "remove that key and use Threadwire's keys and tenants"
        )
    ignored = [f"{key!r}{suggest(key, LANGGRAPH_KEYS)}" for key in document if key not in LANGGRAPH_KEYS]
    graphs = _expect(path, "graphs", document.get("graphs", {}), dict[str, Any])
    if not graphs:
        unknown = f"; unknown keys: {', '.join(ignored)}" if ignored else ""
        raise SetupError(f'{path} lists no graphs, such as "graphs": {{"agent": "./agent.py:graph"}}{unknown}')

    agents = {}
    for name, entry in graphs.items():
        details = entry if isinstance(entry, dict) else {"path": entry}
        known = ("path", "description")
        unknown_keys = [f"'graphs.{name}.{key}'{suggest(key, known)}" for key in details if key not in known]
        if "path" not in details:
            raise SetupError(f"{path}: graph {name!r} needs a 'path', and has {', '.join(unknown_keys) or 'none'}")
        description = _expect(path, f"graphs.{name}.description", details.get("description"), str | None)
        agents[name] = _target(path, name, details["path"], description)
        ignored += unknown_keys

    import_paths = [path.parent]
    for dependency in _expect(path, "dependencies", document.get("dependencies") or [], list[str]):
        # The others name packages, which belong to the environment that the worker runs in.
        if dependency.startswith((".", "/")):
            folder = _beside(path, dependency)
            if not folder.exists():
                raise SetupError(f"{path}: the dependency {dependency!r} does not exist (looked for {folder})")
            import_paths += [root for root in (folder, folder / "src") if root.is_dir() and root not in import_paths]

    env = _expect(path, "env", document.get("env") or {}, str | dict[str, str | int | float | bool])
    if isinstance(env, dict):
        values = {name: value if isinstance(value, str) else json.dumps(value) for name, value in env.items()}
        for name, value in values.items():
            if not name or "=" in name or "\0" in name + value:
                raise SetupError(f"{path}: {name!r} under 'env' cannot be an environment variable")
        return Config(path, agents, import_paths, values, None, ignored)
    env_file = _beside(path, env)
    # Projects commit the key but not the file, and in production the variables come from the environment.
    if not env_file.exists():
        ignored.append(f"'env' ({env_file} does not exist)")
    return Config(path, agents, import_paths, read_env(env_file) if env_file.exists() else {}, env_file, ignored)


def _target(path: Path, agent_id: str, entry: object, description: str | None = None) -> Target:
    if not re.fullmatch(r"\S(.{0,126}\S)?", agent_id) or "/" in agent_id or not agent_id.isprintable():
        raise SetupError(
            f"{path}: {agent_id!r:.200} cannot name an agent; use 1 to 128 characters, unpadded and with no /"
        )
    source, _, name = (part.strip() for part in entry.rpartition(":")) if isinstance(entry, str) else ("", "", "")
    if not source or not name.isidentifier():
        raise SetupError(
            f'{path}: agent {agent_id!r} is {entry!r:.200}; write "./file.py:name" or "package.module:name"'
        )
    is_module = not source.endswith(".py") and all(part.isidentifier() for part in source.split("."))
    return Target(source if is_module else _beside(path, source), name, description)


def _beside(config: Path, relative: str) -> Path:
    return (config.parent / Path(relative.replace("\\", "/")).expanduser()).resolve()


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _parse(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    try:
        document = parse(_read_text(path))
    except (ValueError, RecursionError) as error:
        raise SetupError(f"cannot parse {path}: {error}") from None
    if not isinstance(document, dict):
        raise SetupError(f"{path} must hold an object, not {document!r:.60}")
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} appears {count} times")
    return dict(pairs)


def _expect(path: Path, key: str, value: object, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise SetupError(f"{path}: {key!r} is wrong: {error}") from None

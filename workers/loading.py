"""Imports the agents that a project lists, and wraps each in the runner for its kind."""

import importlib
import importlib.util
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from threadwire import BaseAgent, LiteLLMAgent
from threadwire.agents.echo import echo
from threadwire.protocol.errors import SetupError
from threadwire.settings import Settings
from workers.config import Config, Target, find_config, read_config, suggest
from workers.native import NativeRunner
from workers.runner import Runner

logger = logging.getLogger(__name__)

MODEL_AGENT = "assistant"
INSTALL_LANGGRAPH = "install Threadwire with its `langgraph` extra (in its checkout: pip install '.[langgraph]')"


async def load_runners(settings: Settings) -> list[Runner]:
    """Prepared runners: the project's agents, then the one for `--model`. With no project, `echo` comes last."""
    runners: list[Runner] = []
    if path := find_config(settings.config):
        config = read_config(path)
        if settings.model and MODEL_AGENT in config.agents:
            raise SetupError(f"--model adds an agent named {MODEL_AGENT!r}, but {path} has one; drop or rename either")
        _enter_project(config)
        for agent_id, target in config.agents.items():
            runner = await _prepare(agent_id, _import_target(agent_id, target))
            runner.info.description = target.description or runner.info.description
            runners.append(runner)
    if settings.model:
        runners.append(await _prepare(MODEL_AGENT, LiteLLMAgent(model=settings.model)))
    if not path:
        runners.append(await _prepare("echo", echo))
    return runners


def _enter_project(config: Config) -> None:
    if config.ignored:
        logger.warning("%s: these keys have no effect here: %s", config.path.name, ", ".join(config.ignored))
    for name, value in config.env.items():
        os.environ.setdefault(name, value)
    folders = [str(folder) for folder in config.import_paths]
    _check_name_is_free(folders)
    sys.path[:0] = folders


def _check_name_is_free(folders: list[str]) -> None:
    """This package is already imported, so a project's own `import workers` would quietly get ours."""
    if spec := PathFinder.find_spec("workers", folders):
        found = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))
        if found.resolve() != Path(__file__).resolve().parent and (found.is_file() or any(found.glob("*.py"))):
            raise SetupError(
                f"{found} has the name of Threadwire's own `workers` package, so your agents could not import it; "
                "rename it, or move it into a package of yours"
            )


def _import_target(agent_id: str, target: Target) -> object:
    source = target.source
    with _explaining_failure(agent_id):
        module = _import_file(source) if isinstance(source, Path) else importlib.import_module(source)
        if not hasattr(module, target.name):
            raise SetupError(f"{source} defines no {target.name!r}{suggest(target.name, dir(module))}")
        return getattr(module, target.name)


async def _prepare(agent_id: str, found: object) -> Runner:
    with _explaining_failure(agent_id):
        runner = _runner_for(agent_id, found)
        await runner.prepare()
    return runner


def _runner_for(agent_id: str, found: object) -> Runner:
    if isinstance(found, BaseAgent):
        return NativeRunner(agent_id, found)
    if isinstance(found, type) and issubclass(found, BaseAgent):
        raise SetupError(f"it is the class {found.__name__}; name an instance: {found.__name__}()")
    if not importlib.util.find_spec("langgraph"):
        raise SetupError(
            f"it is a {type(found).__name__}, not a BaseAgent; if it is meant to be a graph, {INSTALL_LANGGRAPH}"
        )
    from workers.langgraph import GraphRunner

    return GraphRunner(agent_id, found)


def _import_file(path: Path) -> ModuleType:
    """Import a file under the name that its neighbours know it by, so that it runs once and relative imports work."""
    if not path.is_file():
        raise SetupError(f"there is no file {path}; paths are relative to the config file")
    top = path.parent
    while (top / "__init__.py").is_file():
        top = top.parent
    if str(top) not in sys.path:
        _check_name_is_free([str(top)])
        sys.path.append(str(top))

    roots = [Path(entry).resolve() for entry in sys.path]
    for root in (top, *(parent for parent in top.parents if parent in roots)):
        source = path.parent if path.name == "__init__.py" else path.with_suffix("")
        parts = source.relative_to(root).parts
        if _resolves_to(parts, path):
            return importlib.import_module(".".join(parts))

    # The name is taken (two folders each hold a graph.py, say) or is no module name.
    name = "_threadwire_" + "_".join(path.with_suffix("").parts[1:]).replace(".", "_")
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if not spec or not spec.loader:
            raise SetupError(f"{path} is not a Python file")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _resolves_to(parts: tuple[str, ...], path: Path) -> bool:
    if any("." in part for part in parts):
        return False
    try:
        spec = importlib.util.find_spec(".".join(parts))
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != parts[0]:
            raise
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == path)


@contextmanager
def _explaining_failure(agent_id: str) -> Iterator[None]:
    """Show the error and the lines of the user's code that led to it, without our frames or the import system's."""
    try:
        yield
    except SetupError as error:
        raise SetupError(f"cannot load agent {agent_id!r}: {error}") from None
    except (Exception, SystemExit) as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename not in (__file__, importlib.__file__) and not frame.filename.startswith("<frozen")
        ]
        lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
        if isinstance(error, ModuleNotFoundError):
            wants_langgraph = (error.name or "").partition(".")[0] in ("langgraph", "langchain_core")
            cure = INSTALL_LANGGRAPH if wants_langgraph else f"install it for {sys.executable}"
            lines.append(f"To cure it, {cure}.")
        raise SetupError(f"cannot load agent {agent_id!r}:\n{''.join(lines).rstrip()}") from None

"""The user's project as `threadwire dev` sees it: its variables, and the files whose change calls for a reload."""

import asyncio
import logging
import os
from collections.abc import Iterator
from contextlib import aclosing, suppress
from importlib.util import cache_from_source
from pathlib import Path

from threadwire.settings import PREFIX
from workers.config import CONFIG_NAMES, find_config, read_config, read_env

logger = logging.getLogger("threadwire.dev")

NOT_SOURCE = {"__pycache__", "node_modules", "site-packages", "appendonlydir"}
# A config saved in a home folder must not make us watch the whole disk. The shallowest folders win.
MOST_FOLDERS = 2000


class Project:
    def __init__(self, chosen_config: str | None) -> None:
        self._chosen_config = chosen_config
        self._shell = dict(os.environ)
        self._roots: list[Path] = []
        self._files: set[Path] = set()

    def read(self) -> dict[str, str]:
        """Read the files afresh and return the environment. The shell wins over the config's `env`, then `.env`."""
        here = Path.cwd()
        self._files |= {here / name for name in (".env", *CONFIG_NAMES)}
        variables = _read_dotenv(here)
        if path := find_config(self._chosen_config or (variables | self._shell).get(PREFIX + "CONFIG")):
            config = read_config(path)
            variables |= _read_dotenv(path.parent) | config.env
            sources = [target.source for target in config.agents.values() if isinstance(target.source, Path)]
            self._roots = [*config.import_paths, *(source.parent for source in sources)]
            self._files |= {path, path.parent / ".env", config.env_file or path}
        return variables | self._shell

    async def watch(self, changed: asyncio.Event) -> None:
        """Set `changed` whenever a Python file, the config or its variables are saved."""
        while True:
            try:
                await self._watch_present_folders(changed)
            except FileNotFoundError:
                await asyncio.sleep(0.1)  # A folder went away between listing and watching.
            except (OSError, RuntimeError) as error:
                logger.warning("cannot watch for edits, so agents will not reload: %s", error)
                await asyncio.Future()

    async def _watch_present_folders(self, changed: asyncio.Event) -> None:
        """Return when there are other folders to watch."""
        from watchfiles import awatch

        # Folders are watched one by one, as a recursive watch would take in virtual environments and every write
        # that Redis makes. The timeout lets a config that has just been read add its folders.
        roots = self._roots
        batches = awatch(
            *await asyncio.to_thread(self._folders),
            watch_filter=None,
            recursive=False,
            ignore_permission_denied=True,
            rust_timeout=500,
            yield_on_timeout=True,
        )
        async with aclosing(batches):
            async for batch in batches:
                paths = {Path(name) for _, name in batch}
                new_folders = [path for path in paths if roots and path.is_dir() and _holds_source(path)]
                sources = [path for path in paths if roots and path.suffix == ".py" and not path.name.startswith(".")]
                sources += [path for folder in new_folders for path in folder.glob("*.py")]
                for source in sources:
                    # Bytecode is checked by size and whole seconds, so it could hide a quick second edit.
                    with suppress(OSError):
                        os.unlink(cache_from_source(source))
                if sources or paths & self._files:
                    changed.set()
                if new_folders or roots != self._roots:
                    return

    def _folders(self) -> set[Path]:
        folders = list(dict.fromkeys(self._roots))
        for folder in folders:
            if len(folders) < MOST_FOLDERS:
                folders += _subfolders(folder)
        return {folder for folder in (*folders, *(file.parent for file in tuple(self._files))) if folder.is_dir()}


def _read_dotenv(folder: Path) -> dict[str, str]:
    return read_env(folder / ".env") if (folder / ".env").is_file() else {}


def _subfolders(folder: Path) -> Iterator[Path]:
    _, names, _ = next(os.walk(folder), ("", [], []))
    return filter(_holds_source, (folder / name for name in names))


def _holds_source(folder: Path) -> bool:
    is_environment = os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")
    return not (folder.name.startswith(".") or folder.name in NOT_SOURCE or is_environment or folder.is_symlink())

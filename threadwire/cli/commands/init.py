"""`threadwire init`"""

import argparse
import shlex
from importlib.resources import files
from pathlib import Path

from threadwire.protocol.errors import SetupError

STARTER = {
    "threadwire.toml": "threadwire.toml",
    "agents.py": "agents.py.txt",
    "test_agents.py": "test_agents.py.txt",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="where to write (default: here)")


async def run(args: argparse.Namespace) -> None:
    folder: Path = args.folder
    try:
        if taken := [str(folder / name) for name in STARTER if (folder / name).exists()]:
            raise SetupError(f"this would overwrite {', '.join(taken)}; name another folder: threadwire init FOLDER")
        if (folder / "langgraph.json").exists():
            raise SetupError(f"{folder / 'langgraph.json'} already lists agents, and `threadwire dev` serves them")
        folder.mkdir(parents=True, exist_ok=True)
        for name, template in STARTER.items():
            (folder / name).write_bytes((files("threadwire.cli") / "starter" / template).read_bytes())
        if not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text(".env\n__pycache__/\n")
    except OSError as error:
        raise SetupError(f"cannot write to {folder}: {error.strerror}") from None

    print(f"Wrote {', '.join(STARTER)}. Next:\n")
    if folder != Path():
        print(f"  cd {shlex.quote(str(folder))}")
    print("  threadwire dev    # serve the agents, reloading them as you edit")
    print("  pytest            # test them, with no server and no key")

"""The hardware and the versions that a set of results was taken on."""

import os
import platform
import re
import shutil
import subprocess
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from benchmarks.peers import PACKAGES

LIBRARIES = ("threadwire", "langgraph", "langchain-openai", "litellm", "uvicorn")


def describe() -> dict[str, Any]:
    cpu_info = Path("/proc/cpuinfo")
    model = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    redis = shutil.which("redis-server") or shutil.which("valkey-server")
    banner = subprocess.check_output([redis, "--version"], text=True) if redis else ""
    return {
        "date": date.today().isoformat(),
        "machine": {
            "cpu": model[1] if model else platform.machine(),
            "cores": os.cpu_count(),
            "memory_gb": round(psutil.virtual_memory().total / 2**30),
            "system": f"{platform.system()} {platform.machine()}",
            "load_at_start": round(os.getloadavg()[0], 1),
        },
        "versions": {
            "Python": platform.python_version(),
            **dict(re.findall(r"^(\w+) .*?v=(\S+)", banner)),
            **{name: version(name) for name in LIBRARIES},
            **dict(pin.split("==") for pins in PACKAGES.values() for pin in pins if "-api==" in pin),
        },
    }

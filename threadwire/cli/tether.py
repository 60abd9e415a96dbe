"""Child processes that cannot outlive their parent, even one ended by `kill -9`."""

import contextlib
import subprocess
from collections.abc import Sequence
from typing import Any

# The shell leaves a watcher reading a pipe that only the parent holds, then becomes the command. The pipe closes
# however the parent ends, and the watcher then kills the child's process group, itself included.
WATCH_PARENT = 'exec 9<&0 </dev/null; (read -r _ <&9; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 9<&-'


def spawn(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start `command` in a session of its own, out of Ctrl-C's reach. End it with `stop`."""
    return subprocess.Popen(
        ["/bin/sh", "-c", WATCH_PARENT, "threadwire", *command],
        stdin=subprocess.PIPE,
        start_new_session=True,
        **options,
    )


def stop(process: subprocess.Popen[bytes], patience: float = 0) -> None:
    """Give the process `patience` seconds to obey SIGTERM, then kill it and whatever it started."""
    if patience:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(patience)
    process.kill()
    process.wait()
    assert process.stdin
    process.stdin.close()

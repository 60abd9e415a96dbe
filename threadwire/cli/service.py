"""What every long-running process does first."""

import contextlib
import gc
import logging
import os
import resource

from threadwire.settings import PREFIX, Settings
from threadwire.telemetry.logs import JsonFormatter, TextFormatter
from workers.config import suggest

# Linux's usual ceiling, then macOS's, which reports an unlimited hard limit but refuses to grant it.
OPEN_FILE_LIMITS = (1 << 20, 10_240)
# Python's default of 700 objects has it search for cycles several times in each run. Its default of ten such searches
# to one of the next generation would then make that one hold up every stream for over 10 ms.
COLLECTION_THRESHOLDS = (5000, 1, 50)


def prepare_process(settings: Settings) -> None:
    set_up_logging(settings)
    _name_misspelt_settings()
    raise_open_file_limit()


def settle_heap() -> None:
    """Call once the imports are done. They last, and every stream would wait while a full collection walked them."""
    gc.freeze()
    gc.set_threshold(*COLLECTION_THRESHOLDS)


def set_up_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if settings.log_format == "json" else TextFormatter())
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper())
    logging.captureWarnings(True)
    # These log every request or file change, and at debug level whole frames with users' text and keys.
    for library in ("httpx", "httpx2", "httpcore", "httpcore2", "openai", "LiteLLM", "watchfiles", "websockets"):
        logging.getLogger(library).setLevel(max(logging.WARNING, logging.root.level))


def adopt_litellm_logs() -> None:
    """Importing LiteLLM adds a handler, which would repeat each line in its own format. It stays, as it hides keys."""
    for name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
        logger = logging.getLogger(name)
        for handler in logger.handlers:
            handler.setFormatter(logging.root.handlers[0].formatter)
            logger.propagate = False


def _name_misspelt_settings() -> None:
    known = [name.upper() for name in Settings.__struct_fields__]
    for variable in os.environ:
        name = variable[len(PREFIX) :]
        # Only near misses: clients, tests and Kubernetes have variables with this prefix too.
        if variable.startswith(PREFIX) and name not in known and (hint := suggest(name, known, prefix=PREFIX)):
            logging.getLogger("threadwire").warning("%s is not a setting%s", variable, hint)


def raise_open_file_limit() -> None:
    """Each client is an open file, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for limit in OPEN_FILE_LIMITS:
        wanted = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        if soft == resource.RLIM_INFINITY or soft >= wanted:
            return
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return

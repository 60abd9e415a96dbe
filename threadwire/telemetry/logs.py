"""Log records that say whose work they are about, and that no text inside them can split or imitate."""

import json
import logging
import re
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import UTC, datetime

_labels: ContextVar[Mapping[str, str]] = ContextVar("log_labels")

# What a terminal or a log reader might take for a command or the end of a line. Tabs and newlines are left.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_PLAIN = re.compile(r"[\w.@-]+", re.ASCII)
_RECORD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def label(**labels: str) -> None:
    """Put these on all that the current task logs from now on, and the tasks that it starts."""
    _labels.set({**_labels.get({}), **labels})


class TextFormatter(logging.Formatter):
    """Labels come before the message, and further lines are marked, so a message cannot pass for either."""

    def format(self, record: logging.LogRecord) -> str:
        labels = " ".join(f"{name}={_quoted(value)}" for name, value in _labels.get({}).items())
        head = f"{self.formatTime(record)} {record.levelname:<7} {record.name}{f' [{labels}]' if labels else ''}"
        text = _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], f"{head}: {super().format(record)}")
        return text.replace("\n", "\n  | ")


class JsonFormatter(logging.Formatter):
    """One object a line. A record's `extra` fields are kept, but cannot replace ours."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_labels.get({}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        if record.stack_info:
            line["stack"] = record.stack_info
        extras = {name: value for name, value in vars(record).items() if name not in _RECORD_FIELDS}
        for name, value in extras.items():
            line.setdefault(name, _as_json(value))
        return json.dumps(line)


def _quoted(value: str) -> str:
    return value if _PLAIN.fullmatch(value) else json.dumps(value)


def _as_json(value: object) -> object:
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False))
    except (TypeError, ValueError):
        return repr(value)

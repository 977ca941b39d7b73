"""The daemon's log: one JSON object a line, with nothing of a site's data in it."""

import json
import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path

# Only these of a record's `extra` are written.
_FIELDS = ("study", "site", "round", "kind", "bytes", "port", "reason")


class JsonFormatter(logging.Formatter):
    """An exception gives its type and places, but not its text, which may quote data."""

    def format(self, record: logging.LogRecord) -> str:
        own = record.name.startswith("fedpca")
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            # Another library's message may quote a request.
            "event": record.getMessage() if own else f"{record.name} line {record.lineno}",
            **{field: vars(record)[field] for field in _FIELDS if field in vars(record)},
        }
        if record.exc_info and (error := record.exc_info[1]):
            entry["error"] = type(error).__name__
            entry["trace"] = [
                f"{Path(frame.filename).name}:{frame.lineno} {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]
        return json.dumps(entry)


def log_as_json() -> None:
    """Send the process's log to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("fedpca_server").setLevel(logging.INFO)

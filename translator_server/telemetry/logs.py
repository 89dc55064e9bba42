"""Gives every line that the process logs one format: plain text, or JSON."""

import json
import logging
import os
import time
import traceback


class _Formatter(logging.Formatter):
    """Writes a record's `fields` after its message as key=value, or beside it in JSON."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = getattr(record, "fields", {})
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        message = record.getMessage()
        if self._as_json:
            line = {"time": when, "level": record.levelname, "message": message, **fields}
            if record.exc_info:
                line["traceback"] = self.formatException(record.exc_info)
            return json.dumps(line)
        pairs = [f"{key}={_as_word(value)}" for key, value in fields.items()]
        text = " ".join([when, record.levelname, message, *pairs])
        return f"{text}\n{self.formatException(record.exc_info)}" if record.exc_info else text


def _as_word(value: object) -> object:
    """Quote a name such as `Customer care`, so that it stays one value."""
    if isinstance(value, str) and (" " in value or '"' in value):
        return json.dumps(value, ensure_ascii=False)
    return value


def configure_logging(debug: bool = False, level: int = logging.INFO) -> None:
    """Log to standard error, in JSON if TRANSLATOR_LOG_FORMAT says so."""
    as_json = os.environ.get("TRANSLATOR_LOG_FORMAT", "").lower() == "json"
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    # Other libraries log only their warnings, because their debug lines may hold keys or text.
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("translator_server").setLevel(logging.DEBUG if debug else level)


def without_message(error: BaseException) -> str:
    """Return an error's type and traceback, but not its message, which may quote a user's text."""
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    return f"{type(error).__name__}\n{frames}"


def hide_error_message(record: logging.LogRecord) -> bool:
    """Apply `without_message` to a library's record. This is a filter for its logger."""
    if record.exc_info and (error := record.exc_info[1]):
        record.msg = f"{record.name} met an error: {without_message(error)}"
        record.args = ()
        record.exc_info = None
    return True

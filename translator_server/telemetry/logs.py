"""One format for every line that the process logs."""

import json
import logging
import os
import time
import traceback

_PLAIN = "%(asctime)s %(levelname)s %(message)s"


class _Formatter(logging.Formatter):
    """A record's `fields` follow its message as key=value, or stand beside it in JSON."""

    def __init__(self, as_json: bool) -> None:
        super().__init__(_PLAIN, "%Y-%m-%dT%H:%M:%SZ")
        self.converter = time.gmtime
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = getattr(record, "fields", {})
        if not self._as_json:
            return " ".join([super().format(record), *(f"{k}={v}" for k, v in fields.items())])
        line = {
            "time": self.formatTime(record, self.datefmt),
            "level": record.levelname,
            "message": record.getMessage(),
            **fields,
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure_logging(debug: bool = False, level: int = logging.INFO) -> None:
    """Other libraries log only warnings: their debug lines may hold keys or text."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(os.environ.get("TRANSLATOR_LOG_FORMAT", "").lower() == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("translator_server").setLevel(logging.DEBUG if debug else level)


def without_message(error: BaseException) -> str:
    """An error's kind and frames. Its message may quote a user's text, so it is left out."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__)).rstrip()}"

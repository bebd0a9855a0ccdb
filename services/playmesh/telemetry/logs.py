"""One line for each event, on standard error and in the run directory."""

import contextlib
import datetime
import fcntl
import json
import logging
import os
import threading
from collections.abc import Iterator
from pathlib import Path

_borrowing = threading.Lock()
_borrowed: list[
    tuple[int, bool]
] = []  # for each borrower, the logger's level and propagation before them all


class _Lines(logging.Formatter):
    def __init__(self, service: str, as_json: bool, clock: str) -> None:
        super().__init__()
        self.service, self._as_json, self._clock = service, as_json, clock

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created).astimezone()
        message = record.getMessage()
        if self._as_json:
            event = {
                "time": time.isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "service": self.service,
                "pid": record.process,
                "message": message,
            }
            return json.dumps(event | ({"traceback": self._traceback(record)} if record.exc_info else {}))
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        # A name from outside must not start a line of its own, or steer the terminal.
        printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
        return f"{time:{self._clock}} {self.service:9} {level}{printable}\n{self._traceback(record)}".rstrip()

    def _traceback(self, record: logging.LogRecord) -> str:
        return self.formatException(record.exc_info) if record.exc_info else ""


class _SharedFile(logging.Handler):
    """A file that all of a host's services append to. The standard rotating handler allows one process."""

    def __init__(self, path: Path, max_bytes: float) -> None:
        super().__init__()
        self._path, self._max_bytes = path, max_bytes

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # a full disk, or another process that is moving the file
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab", buffering=0) as file:
                file.write(f"{self.format(record)}\n".encode(errors="replace"))
                if file.tell() > self._max_bytes / 2:
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if os.path.samestat(os.fstat(file.fileno()), self._path.stat()):
                        self._path.replace(f"{self._path}.1")


def stderr_handler(service: str, as_json: bool = False) -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(service, as_json, "%H:%M:%S"))
    return handler


def file_handler(service: str, as_json: bool, path: Path, max_bytes: float) -> logging.Handler:
    handler = _SharedFile(path, max_bytes) if max_bytes else logging.NullHandler()
    handler.setFormatter(_Lines(service, as_json, "%Y-%m-%d %H:%M:%S"))
    return handler


def set_up(*handlers: logging.Handler) -> None:
    """For a process of playmesh's own."""
    logging.basicConfig(handlers=handlers, force=True)
    logging.getLogger("playmesh").setLevel(logging.INFO)
    logging.raiseExceptions = False  # a closed terminal must not stop a service from saving its work


def to_stderr(service: str, as_json: bool = False) -> None:
    set_up(stderr_handler(service, as_json))


@contextlib.contextmanager
def borrowed(*handlers: logging.Handler) -> Iterator[None]:
    """For this thread's events, in a user's process, whose own logging is left as it was."""
    logger, thread = logging.getLogger("playmesh"), threading.get_ident()
    with _borrowing:
        _borrowed.append(_borrowed[0] if _borrowed else (logger.level, logger.propagate))
        logger.setLevel(logging.INFO)
        logger.propagate = False
    for handler in handlers:
        handler.addFilter(lambda record: record.thread == thread)
        logger.addHandler(handler)
    try:
        yield
    finally:
        for handler in handlers:
            logger.removeHandler(handler)
        with _borrowing:
            level, propagate = _borrowed.pop()
            if not _borrowed:
                logger.setLevel(level)
                logger.propagate = propagate


def are_set_up() -> bool:
    return any(isinstance(handler.formatter, _Lines) for handler in logging.getLogger().handlers)

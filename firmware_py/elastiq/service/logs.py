"""Logging that can neither hold up the links nor flood the journal."""

import contextlib
import logging
import logging.handlers
import queue
import time
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def logging_at_start() -> Iterator[None]:
    """Straight to the journal, which would otherwise be silent for as long as kernels compile."""
    logger, handler = logging.getLogger("elastiq"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextlib.contextmanager
def logging_off_the_links() -> Iterator[None]:
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    handler = logging.handlers.QueueHandler(records)
    handler.addFilter(RateLimit(time.monotonic))
    logging.getLogger("elastiq").addHandler(handler)
    logging.getLogger("elastiq").setLevel(logging.INFO)
    listener = logging.handlers.QueueListener(records, logging.StreamHandler())
    listener.start()
    try:
        yield
    finally:
        listener.stop()


class RateLimit:
    """A log filter that passes a burst of records, then one a second."""

    BURST = 20

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._spent_until = clock, -float("inf")

    def filter(self, record: logging.LogRecord) -> bool:
        now = self._clock()
        if self._spent_until > now + self.BURST - 1 and record.levelno < logging.CRITICAL:
            return False
        self._spent_until = max(self._spent_until, now) + 1.0
        return True

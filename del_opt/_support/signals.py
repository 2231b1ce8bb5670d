"""Signals that arrive at a bad moment: inside a solver's callback, or half-way through a write."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def held_back(number: signal.Signals) -> Iterator[Callable[[], bool]]:
    """Deliver this signal only at the end of the block, which gets a function that tells whether one has come."""
    handler = signal.getsignal(number)
    # Only the main thread runs handlers, and None stands for one that Python could not put back.
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or handler in (None, signal.SIG_IGN):
        yield lambda: False
        return

    came: list[int] = []
    signal.signal(number, lambda *_: came.append(number))
    try:
        yield lambda: bool(came)
    finally:
        signal.signal(number, handler)
        if came:
            signal.raise_signal(number)


@contextmanager
def stopping_on_ctrl_c(should_stop: Callable[[], bool]) -> Iterator[Callable[[], bool]]:
    """A solver's stop test that also obeys Ctrl-C. A KeyboardInterrupt raised in a callback would be lost there."""
    with held_back(signal.SIGINT) as interrupted:
        yield lambda: interrupted() or should_stop()

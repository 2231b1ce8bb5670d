"""Giving up in the middle of a step, when a time limit has passed by more than its allowance can bear.

A search stops between its steps, at its deadline. On a large model one step, or the set-up, can take far longer than
the limit. Those call `check_time`, between blocks or beforehand. Whoever holds a valid result catches `OutOfTime`.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from math import inf
from time import monotonic
from typing import Any

from numba.core import event

_MOMENT = 0.2  # seconds

_cutoff = ContextVar("cutoff", default=inf)
_is_firm = ContextVar("is_firm", default=True)


class OutOfTime(Exception):
    """The cutoff has passed. It never reaches the user."""


class _Clock(event.Listener):
    """It stands still while numba compiles. That cannot be stopped, and would leave a first call with no result."""

    depth = 0
    stopped_at = 0.0
    lost = 0.0

    def now(self) -> float:
        return self.stopped_at if self.depth else monotonic() - self.lost

    def on_start(self, _: Any) -> None:
        self.stopped_at = self.now()
        self.depth += 1

    def on_end(self, _: Any) -> None:
        self.lost = monotonic() - self.stopped_at
        self.depth -= 1


CLOCK = _Clock()
event.register("numba:compile", CLOCK)


@contextmanager
def cut_off_at(moment: float, at_least: float = 0.0, *, firm: bool = True) -> Iterator[None]:
    """`moment` is on `CLOCK`. Even if it has passed, the work gets `at_least` so many seconds.

    Unless it is `firm`, ordinary steps are finished, and only `optional` ones and long `Repeats` are given up.
    """
    moment_before = _cutoff.set(max(moment, CLOCK.now() + at_least))
    firm_before = _is_firm.set(firm)
    try:
        yield
    finally:
        _is_firm.reset(firm_before)
        _cutoff.reset(moment_before)


def optional() -> AbstractContextManager[None]:
    """For work that a result can do without. Its caller catches `OutOfTime`."""
    return cut_off_at(_cutoff.get())


class Repeats:
    """Steps whose number or length the size of the MDP does not limit, such as the calls of a user's function."""

    def __init__(self) -> None:
        self.seconds = 0.0

    @contextmanager
    def step(self) -> Iterator[None]:
        with optional() if self.seconds > _MOMENT else nullcontext():
            check_time()
        start = monotonic()
        try:
            yield
        finally:
            self.seconds += monotonic() - start


def check_time(*_: object, needed: float = 0.0) -> None:
    """Raise `OutOfTime` if the cutoff has passed, or would pass during a step that cannot be stopped.

    `needed` is the seconds of such a step. Other arguments are ignored, so that this can be a solver's callback.
    """
    if seconds_left() <= needed:
        raise OutOfTime


def seconds_left() -> float:
    left = _cutoff.get() - CLOCK.now() if _is_firm.get() else inf
    if left <= 0:
        raise OutOfTime
    return left

"""When to stop, on the clock of `time.monotonic`."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from math import inf
from time import monotonic
from typing import TypeVar

from del_opt._support.arrays import Ints

ShouldStop = Callable[[], bool]
Result = TypeVar("Result")

_GRACE = 0.25  # seconds
_GLANCE = 0.02


def never() -> bool:
    return False


def soon_after(deadline: float, grace: float = 0.0, is_over: ShouldStop = never) -> ShouldStop:
    """For work that is better done whole: it gets a moment even if the time is up, so small jobs are never cut.

    Several such moments would add up, so they all end once a large job `is_over`.
    """
    if deadline == inf:
        return never
    end = max(deadline, monotonic() + max(grace, _GRACE))
    return lambda: monotonic() >= end or is_over()


def awaited(future: "Future[Result]", should_stop: ShouldStop) -> Result | None:
    """The result, or None if it is time to stop first. A factorisation or a compiler cannot be stopped, only left."""
    while not wait([future], _GLANCE).done:
        if should_stop():
            return None
    return future.result()


def in_blocks(items: Ints, size: float, should_stop: ShouldStop = never) -> Iterator[Ints]:
    """`items`, about `size` at a time, for as long as there is time."""
    step = max(1, int(size))
    for start in range(0, len(items), step):
        if should_stop():
            return
        yield items[start : start + step]

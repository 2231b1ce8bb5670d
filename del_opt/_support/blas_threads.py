"""BLAS on one thread: its threads gain little on our sizes, and on a busy machine they lose tenfold."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import RLock

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)
_setting = RLock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so only one thread at a time sets it. Another would restore that one's 1."""
    with ExitStack() as stack:
        if _setting.acquire(blocking=False):
            stack.callback(_setting.release)
            stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
        yield

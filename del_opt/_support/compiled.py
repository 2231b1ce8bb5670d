"""The adapter to numba, which compiles our loops and keeps them between runs where it has a folder to write to."""

import gc
from collections.abc import Callable
from contextlib import suppress
from inspect import signature
from pathlib import Path
from time import thread_time
from types import FunctionType
from typing import Any, NamedTuple

from numba import njit, types
from numba.core import event
from numba.extending import typeof_impl

from del_opt._support.interpreted import NeedsMachineCode, arrays_in, interpret
from del_opt._support.sources import source_digest

Decorator = Callable[[Any], Any]

_ANY_ORDER = {"reassoc"}  # Sums can then use vector instructions.
_LONG_ROW = 8  # entries
_LARGE_ARRAY = 2_000
_TICK = 0.02  # seconds


class Light(NamedTuple):
    """How long a loop runs as plain Python before it is compiled."""

    seconds: float = 0.5
    """Of all its calls so far, in all runs: about what compiling it takes."""
    entries: float = 2_000
    """A call with more than these in its arrays has it compiled at once."""


def compiled(
    *, light: Light | bool = False, reorders: str | None = None, allocates: bool = True, **options: Any
) -> Decorator:
    """`numba.njit` with these options, for a function that Python calls.

    Args:
        light: whether to put off compiling it. It must then keep the rules of `interpreted.py`, as must all that it
            calls, so that no result depends on what has been compiled.
        reorders: the name of an array argument. If that is large, sums may be taken in any order.
        allocates: without this, it counts no references to the arrays that it is given, and can make none.
    """

    def decorate(function: FunctionType) -> Any:
        in_order = _cached(function, "", allocates, options)
        if light:
            in_order = LightLoop(in_order, Light() if light is True else light)
        if reorders is None:
            return in_order
        any_order = _cached(function, "_any_order", allocates, options | {"fastmath": _ANY_ORDER})
        at = list(signature(function).parameters).index(reorders)
        return lambda *arguments: (any_order if arguments[at].size > _LARGE_ARRAY else in_order)(*arguments)

    return decorate


def inner(*, reorders: str | None = None, allocates: bool = False, **options: Any) -> Decorator:
    """The same for a function that only compiled code calls, with division as in NumPy. `reorders` names a row."""
    options |= {"error_model": "numpy", "no_cpython_wrapper": True}

    def decorate(function: FunctionType) -> Any:
        in_order = _jit(function, allocates, options)
        if reorders is None:
            return in_order
        any_order = _jit(function, allocates, options | {"fastmath": _ANY_ORDER | {"contract"}})
        at = list(signature(function).parameters).index(reorders)

        def by_length(*arguments: Any) -> Any:
            return any_order(*arguments) if len(arguments[at]) > _LONG_ROW else in_order(*arguments)

        by_length.__qualname__ = f"{function.__name__}_by_length"
        return _jit(by_length, allocates, options | {"forceinline": True})

    return decorate


def _jit(function: Callable[..., Any], allocates: bool, options: dict[str, Any]) -> Any:
    # `_nrt` is private, and nothing public stops the counting of references. With tuples of many arrays, that counting
    # takes longer than the arithmetic. Unless `fastmath` is given, a function takes that of its first caller.
    defaults = {"_nrt": allocates, "fastmath": False, "no_cfunc_wrapper": True}
    return njit(**(defaults | options))(function)


def _cached(function: FunctionType, variant: str, allocates: bool, options: dict[str, Any]) -> Any:
    # numba names the cached file after the function, and would keep it for as long as the function's own file
    # stays the same. But the machine code also holds the functions and constants of other files.
    named = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    named.__qualname__ = f"{function.__name__}{variant}_{source_digest(function.__module__)}"
    try:
        return _jit(named, allocates, options | {"cache": True})
    except RuntimeError:  # Neither the package nor the home folder is writable, so each run compiles.
        return _jit(named, allocates, options)


class LightLoop:
    """A loop that runs as plain Python until that has taken about as long as compiling it would.

    The time is kept in a file beside numba's cache, as one byte a tick, so that many short runs add up too.
    """

    may_wait = True
    """Tests and benchmarks switch this off, so that each loop is compiled at its first call."""

    def __init__(self, machine_code: Any, light: Light) -> None:
        self.machine_code = machine_code
        self.py_func = machine_code.py_func
        self.targetoptions = machine_code.targetoptions
        self.light = light
        folder = machine_code.stats.cache_path
        self._log = Path(folder, f"{self.py_func.__qualname__}.ticks") if folder else None
        self._seconds = 0.0
        if self._log is not None:
            with suppress(OSError):
                self._seconds = _TICK * self._log.stat().st_size
        self._waits = self._seconds < light.seconds

    def __call__(self, *arguments: Any) -> Any:
        if self._waits:
            if self.may_wait and sum(array.size for array in arrays_in(arguments)) <= self.light.entries:
                with suppress(NeedsMachineCode):
                    return self._in_python(arguments)
            self._spend(self.light.seconds + _TICK)
        return self.machine_code(*arguments)

    def _in_python(self, arguments: tuple[Any, ...]) -> Any:
        start = thread_time()
        result = interpret(self.py_func, arguments)
        self._spend(thread_time() - start)
        return result

    def _spend(self, seconds: float) -> None:
        ticks = int((self._seconds + seconds) / _TICK) - int(self._seconds / _TICK)
        self._seconds += seconds
        self._waits = self._seconds < self.light.seconds
        if ticks and self._log is not None:
            with suppress(OSError), self._log.open("ab") as log:
                log.write(b"." * ticks)


@typeof_impl.register(LightLoop)
def _typeof(loop: LightLoop, _: Any) -> types.Dispatcher:
    """Compiled callers call the machine code."""
    return types.Dispatcher(loop.machine_code)


class _NoCollecting(event.Listener):
    """Compiling makes millions of objects, and searching them for garbage would take up to a fifth of its time."""

    def __init__(self) -> None:
        self._was_enabled: list[bool] = []

    def on_start(self, compiling: Any) -> None:
        self._was_enabled.append(gc.isenabled())
        if str(compiling.data["dispatcher"].py_func.__module__).startswith("del_opt."):
            gc.disable()

    def on_end(self, _: Any) -> None:
        if self._was_enabled and self._was_enabled.pop():
            gc.enable()


event.register("numba:compile", _NoCollecting())

"""Compiled loops, which numba keeps between runs where it has a folder to write to."""

from collections.abc import Callable
from typing import Any

from numba import njit

from del_opt._support.interpreted import let_wait
from del_opt._support.sources import source_digest


def compiled(*, light: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` with these options.

    A `light` function is quick on small arrays and means the same in plain Python, so a `small_job` runs it as that.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        # numba names the cached file after the function, and would keep it for as long as the function's own file
        # stays the same. But the machine code also holds the functions and constants of other files.
        function.__qualname__ += f"_{source_digest(function.__module__)}"
        try:
            kernel = njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the package nor the home folder is writable, so each run compiles.
            kernel = njit(**options)(function)
        if light:
            let_wait(kernel)
        return kernel

    return decorate


def inner(*, allocates: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """For a function that only compiled code calls, with division as in NumPy.

    It gets no wrapper for Python and, unless it `allocates` arrays, counts no references. Both would take most of
    the time to compile a function that is handed many arrays.
    """
    return njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=allocates, **options)

"""Compiled loops, which numba keeps between runs where it has a folder to write to."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` with these options."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the package nor the home folder is writable, so each run compiles.
            return njit(**options)(function)

    return decorate


def inner(*, allocates: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """For a function that only compiled code calls, with division as in NumPy.

    It gets no wrapper for Python and, unless it `allocates` arrays, counts no references. Both would take most of
    the time to compile a function that is handed many arrays.
    """
    return njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=allocates, **options)

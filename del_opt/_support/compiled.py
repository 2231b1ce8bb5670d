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

"""Pyomo and CVXPY keep global state, so our threads use them in turn.

Pyomo redirects the process's output during a solve, and two that overlap hang. CVXPY numbers its objects
from one counter.
"""

from collections.abc import Callable
from functools import wraps
from threading import RLock
from typing import ParamSpec, TypeVar

MODELLING = RLock()
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def one_at_a_time(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`function`, made to hold the lock while it runs."""

    @wraps(function)
    def in_turn(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with MODELLING:
            return function(*arguments, **options)

    return in_turn

"""The result when `time_limit` passes before a large MDP is even planned."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from del_opt.constants.claims import Kind, Status
from del_opt.constants.figures import outwards
from del_opt.constants.result import RegretConstant

NOTE = "`time_limit` passed during the set-up, so nothing is proved but 0 <= K. Give this MDP more time."


def _after_planning(name: str) -> Any:
    return property(lambda result: getattr(result._planned, name))


class Unplanned(RegretConstant):
    """It proves only 0 ≤ K. Whatever needs the plan, such as `rates` or `to_dict`, takes the time for it then."""

    _complete: Callable[[], RegretConstant]

    rates = _after_planning("rates")
    diagnosis = _after_planning("diagnosis")
    programme = _after_planning("programme")
    row_duals = _after_planning("row_duals")
    _found = _after_planning("_found")

    @classmethod
    def of(cls, method: str, complete: Callable[[], RegretConstant]) -> "Unplanned":
        """`complete` gives the same result with its plan."""
        result = object.__new__(cls)
        result.__dict__.update(value=0.0, lower=0.0, upper=np.inf, kind=Kind.PARTIAL_BOUND, status=Status.TIME_LIMIT)
        result.__dict__.update(method=method, notes=(NOTE,), cuts=(), _complete=complete)
        return result

    @cached_property
    def _planned(self) -> RegretConstant:
        return self._complete()

    def __repr__(self) -> str:
        return (
            f"<RegretConstant [0, inf] ({self.kind}, {self.status}): {outwards(self.lower, self.upper)}; {self.method}>"
        )

    def __str__(self) -> str:
        lines = [f"Proved     {outwards(self.lower, self.upper)}", f"Method     {self.method}, {self.status}"]
        return "\n".join([*lines, f"Note       {NOTE}"])

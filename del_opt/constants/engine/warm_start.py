"""What a search leaves for the next one on a nearby MDP, such as a learner's next estimate.

It only says where to begin. Every cut is priced on the new MDP, and every bound is proved there.
"""

from dataclasses import dataclass

import numpy as np

from del_opt._support.arrays import Floats, Ints

_PREFIX = "warm start: "


@dataclass(frozen=True, eq=False)
class WarmStart:
    memory: dict[str, np.ndarray] | None
    """Its owner may keep other things in it, and may save it with a learner. With None, nothing is kept."""

    def for_columns(self, columns: Ints) -> "WarmStart":
        """Forget all that was kept for other columns, which it would not fit."""
        if self.memory is not None and not np.array_equal(self.memory.get(_PREFIX + "columns", ()), columns):
            for name in [name for name in self.memory if name.startswith(_PREFIX)]:
                del self.memory[name]
            self.keep("columns", columns)
        return self

    def keep(self, name: str, values: np.ndarray) -> None:
        if self.memory is not None:
            self.memory[_PREFIX + name] = np.array(values, order="C")

    def recall(self, name: str, width: int) -> Floats | None:
        """What was kept under this name, if it is finite and its last axis has this width."""
        values = (self.memory or {}).get(_PREFIX + name)
        if values is None or values.shape[-1:] != (width,) or not np.isfinite(values).all():
            return None
        return values.astype(np.float64)


COLD = WarmStart(None)

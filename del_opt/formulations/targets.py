"""The one value that the rows of every programme are made from.

`regret_constant` fills it from the plan of an MDP, and the agent from its estimate. An alternative is confusing when
it lifts u = r + p·h at some suboptimal pair above that pair's target, which is g + h(x) in a plan (S14).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.divergences.k_inf import Lifted, k_inf
from del_opt.divergences.laws import Laws
from del_opt.divergences.rounding import Rounding


@dataclass(frozen=True, eq=False)
class Targets:
    """Pairs are flat indices x*A + a, and every array but `bias` has one entry for each."""

    laws: Laws
    bias: Floats
    """h."""
    span: float
    """H."""
    gaps: Floats
    """δ: 0 at optimal pairs, and inf at unavailable ones."""
    levels: Floats
    """The targets, less any one constant."""
    lifts: Floats
    """How far u is below its target, at the least. Rates that cover these lifts are surely feasible."""
    liftable: Ints
    """The suboptimal pairs whose rise above their targets would raise the gain."""
    rounding: Rounding

    @cached_property
    def optimal(self) -> Ints:
        return np.flatnonzero(self.gaps == 0)

    @cached_property
    def least_gaps(self) -> Floats:
        return self.gaps - self.rounding.gap_errors

    @cached_property
    def own_lifts(self) -> Lifted:
        """The cheapest way for each of `liftable` to reach its target alone. Its cost is K_inf(j; target_j)."""
        pairs = self.liftable
        rounding = self.rounding
        rooms = rounding.rooms[pairs] + rounding.target_errors[pairs]
        return k_inf(self.laws, self.bias, pairs, self.lifts[pairs], rounding.tolerances[pairs], rooms)

    def own_lifts_of(self, pairs: Ints | int) -> Lifted:
        """`own_lifts` for some of the liftable pairs."""
        return self.own_lifts.at(np.searchsorted(self.liftable, pairs))

    def lift(self, pairs: Ints, beyond: Floats | float = 0.0) -> Lifted:
        """The cheapest way for each pair alone to rise by its gap and then by `beyond`."""
        lifts = self.gaps[pairs] + beyond
        rooms = self.rounding.rooms[pairs] - beyond
        return k_inf(self.laws, self.bias, pairs, lifts, rooms=rooms)

    def advantages(self, rows: Floats, means: Floats) -> Floats:
        """u − h(x) at every pair of an alternative, given its dense rows and flat means.

        It comes from the alternative's own numbers, since a difference from a penalty would keep none of their digits.
        """
        own_heights = np.repeat(self.bias, len(means) // len(self.bias))
        return means + (rows * (self.bias - own_heights[:, None])).sum(axis=1)

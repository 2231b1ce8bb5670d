"""What proves the two ends of T*, besides its rates and its witnesses. A table is stored flat, row after row."""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints, read_only
from del_opt.constants.proofs.multipliers import RowMultipliers

MOST_TREE_STATES = 10  # A box of values has 2^(S − 1) corners.
MOST_PARAMETERS = 5
MOST_FAMILY_STATES = 200
_NO_INDICES = read_only(np.zeros(0, np.int64))
_NO_NUMBERS = read_only(np.zeros(0))


class Enclosure(NamedTuple):
    """Bounds on D, the change of the policy's value, in every MDP against which the information is below 1."""

    centre: Floats
    low: Floats
    high: Floats
    """low ≤ D − centre·D ≤ high, where `centre` is a distribution over the states."""
    apart: Floats
    """A table: at [y, z], at least D(y) − D(z)."""
    rise: float
    fall: float
    """The most that a lift of one of the policy's pairs can be under V itself, and minus the least."""


class LiftProof(NamedTuple):
    """That the rates give enough information against the MDPs in which `pair` beats the policy."""

    pair: int
    multipliers: Floats
    """For each box, those of the policy's pairs unless the problem is convex, that of `pair`, and of `constraints`."""
    axes: Ints = _NO_INDICES
    """A tree, each split before its lower half and its upper one: 1 + the axis that is split, or 0 at a leaf.

    With none, the one box is the enclosure itself.
    """
    middles: Floats = _NO_NUMBERS
    constraints: tuple[RowMultipliers, ...] = ()
    """Each is a half-space that holds one and the same branch of the structure. The proof is then only within that."""

    def times(self, factor: float) -> "LiftProof":
        """The proof for rates that are `factor` times as large."""
        return self._replace(multipliers=factor * self.multipliers)


class StepTree(NamedTuple):
    """Boxes of θ, for a structure that is affine in a few parameters. The root is from −1 to 1 on each axis."""

    basis: Floats
    """A table of how θ moves along each axis."""
    axes: Ints
    middles: Floats = _NO_NUMBERS
    """As in a `LiftProof`."""


class InformationProof(NamedTuple):
    """That the rates give an information of 1. A pair that `lifts` leaves out is settled by the closed form."""

    lifts: tuple[LiftProof, ...] = ()
    enclosure: Enclosure | None = None
    """A convex problem needs none."""
    parents: Ints = _NO_INDICES
    """A tree over the states. The axes of a box are the differences of value between a state and its parent."""
    whole_branches: bool = False
    """Whether the branches of a union constrain all states, and not only the lifted pair's."""
    steps: StepTree | None = None
    """It takes the place of all the above."""

    def times(self, factor: float) -> "InformationProof":
        return self._replace(lifts=tuple(each.times(factor) for each in self.lifts))


class SampleProof(NamedTuple):
    discount: float
    is_online: bool
    duals: Floats = _NO_NUMBERS
    """Those of the flow rows, with one for each state."""
    information: InformationProof | None = None
    """None if there is no upper end."""
    links: Floats = _NO_NUMBERS
    """A positive flow, for where the rates link some states poorly."""

"""What proves the two ends of the tight constant, besides its rates and its witnesses."""

from typing import NamedTuple

from del_opt._support.arrays import Floats


class OnePotential(NamedTuple):
    """Under this potential, the rates guard against the lift of every single column."""

    potential: Floats


class MassSplit(NamedTuple):
    """First the flows in which `group` has at most this mass, and then those in which it has at least that."""

    group: int
    mass: float


class ChoiceSplit(NamedTuple):
    """First the policies that play no other column of this pair's group, and then those that do not play the pair."""

    pair: int


class Hopeless(NamedTuple):
    """A leaf in which no policy can gain: under this potential, no column that it can reach can pass its target."""

    potential: Floats


BoxEntry = MassSplit | ChoiceSplit | Hopeless | Floats


class BoxTree(NamedTuple):
    """The tree of each root box in turn, each branch before its children. An ordinary leaf is its point (t·v, t)."""

    entries: tuple[BoxEntry, ...]


class Enumeration(NamedTuple):
    """The structure is finite, or its moves are known and certain: a verifier lists the members or the cycles."""


UpperProof = OnePotential | BoxTree | Enumeration


class FlowProof(NamedTuple):
    duals: Floats
    """The potential under which the witnesses' weights load no column with more than its gap."""
    upper: UpperProof | None
    """None if there is no upper end."""

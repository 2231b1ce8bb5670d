"""What proves the two ends of the tight constant, besides its rates and its witnesses."""

from typing import NamedTuple

from del_opt._support.arrays import Bools, Floats, Ints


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


class ShareTree(NamedTuple):
    """A door's tree, each split before its lower half and its upper one."""

    door: int
    pairs: Ints
    """The first pair of the law that is split; −1 at a leaf."""
    of_parts: Bools
    """Whether it is split at its reward's part, and not at its share."""
    values: Floats


class ShareTrees(NamedTuple):
    """For a stationary horizon, a tree for each door that needs one."""

    trees: tuple[ShareTree, ...]


UpperProof = OnePotential | BoxTree | Enumeration | ShareTrees


class FlowProof(NamedTuple):
    duals: Floats
    """The potential under which the witnesses' weights load no column with more than its gap."""
    upper: UpperProof | None
    """None if there is no upper end."""

"""What proves the two ends of the tight constant, besides its rates and its witnesses."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.constants.proofs.samples.forms import InformationProof


class OnePotential(NamedTuple):
    """Under this potential, the rates give an information of 1 against the lift of every single column."""

    potential: Floats


class SparseTable(NamedTuple):
    """Each row has as many of the `values`, at these `places`, as `counts` says."""

    counts: Ints
    places: Ints
    values: Floats

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "SparseTable":
        return cls(np.diff(matrix.indptr).astype(np.int64), matrix.indices.astype(np.int64), matrix.data)


class RewardRows(NamedTuple):
    """low ≤ matrix·Δ ≤ high, where Δ is the change of the columns' rewards."""

    matrix: sparse.csr_array
    low: Floats
    high: Floats


class AffinePotential(NamedTuple):
    """The potential v + WΔ, for each change Δ of the columns' rewards. A table is stored flat, row after row."""

    potential: Floats
    slopes: Floats
    """W: a table of nodes by columns."""
    prices: Floats
    """κ, for each column."""
    edges: Ints
    """A table of pairs (a, b), whose rewards are within the structure's distance."""
    sums: SparseTable
    """Each row has the multipliers of a sum of the region's constraints."""
    multipliers: SparseTable
    """y: for each column, those of the edges and then of the sums."""


class MassSplit(NamedTuple):
    """First the flows in which `group` has at most this mass, and then those in which it has at least that."""

    group: int
    mass: float


class ChoiceSplit(NamedTuple):
    """First the policies that play no other column of this pair's group, and then those that do not play the pair."""

    pair: int


class NoGain(NamedTuple):
    """A leaf in which no policy can gain: under this potential, no column that it can reach can pass its target."""

    potential: Floats


BoxEntry = MassSplit | ChoiceSplit | NoGain | Floats


class BoxTree(NamedTuple):
    """The tree of each root box in turn, each branch before its children. An ordinary leaf is its point (t·v, t)."""

    entries: tuple[BoxEntry, ...]


class RootPotentials(NamedTuple):
    """Each column is the root of the policies in which its mass is the greatest share of its limit."""

    limits: Floats
    """One for each column."""
    potentials: Floats
    """One in each row. For each root, one of them gives an information of 1."""


class Enumeration(NamedTuple):
    """The checker goes through a finite structure's members, the cycles of known and certain moves, or boxes of θ."""


class ShareTree(NamedTuple):
    """An exit pair's tree, each split before its lower half and its upper one."""

    exit_pair: int
    pairs: Ints
    """The first pair of the law that is split; −1 at a leaf."""
    of_parts: Bools
    """Whether it is split at its reward's part, and not at its share."""
    values: Floats


class ShareTrees(NamedTuple):
    """For a stationary horizon, a tree for each exit pair that needs one."""

    trees: tuple[ShareTree, ...]


UpperProof = OnePotential | AffinePotential | BoxTree | RootPotentials | Enumeration | ShareTrees | InformationProof


class FlowProof(NamedTuple):
    duals: Floats
    """The potential under which the witnesses' weights load no column with more than its gap."""
    upper: UpperProof | None
    """None if there is no upper end."""
